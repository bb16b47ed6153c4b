"""Using a saved model on new patients."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.cohort import display_name, event_word
from dacmva.data.reading.frames import Source
from dacmva.data.reading.modalities import Modalities
from dacmva.errors import InputError
from dacmva.models.model import Model
from dacmva.models.routes import Route
from dacmva.serving.new_patients import (
    given_sources,
    open_intake,
    opened,
    option_for,
    read_profiles,
)
from dacmva.util.arrays import passes
from dacmva.util.options import listed, listed_numbers

DECIMALS = 10  # more would show rounding that depends on the other patients in the file
USEFUL_R2 = 0.1


def predict(
    model: Model | str | Path,
    a: Source | Modalities | None = None,
    b: Source | None = None,
    clinical: Source | Sequence[Source] | None = None,
    times: str | Sequence[float] = (1, 2.5, 5),
    duplicates: str = "error",
    *,
    modalities: Modalities | None = None,
    harmonise: bool = False,
    feature_map: Source | None = None,
    id_column: str | Sequence[str] | None = None,
    everyone: bool = False,
) -> pd.DataFrame:
    """Each patient's `risk` (higher is worse) and `survival_<years>`, indexed by patient.

    Give files or data frames as `predict(model, {"mrna": table}, clinical=...)`; a MuData serves as
    the mapping, and `a` and `b` are the modalities of those names. `harmonise` maps a whole file
    from another platform onto the training distribution, and `feature_map` is a table of the file's
    and the model's names for each feature. With `everyone`, patients who are only in `clinical` are
    predicted too, from their covariates.

    `inputs` says what each prediction was made from, and `attrs["notes"]` what reading found.
    """
    intake = open_intake(model, duplicates, harmonise, feature_map)
    model, years = intake.model, listed_numbers("--times", times)
    if min(years, default=-1) < 0:
        raise InputError(f"--times takes years from 0 up, not {','.join(listed(times))!r}.")
    profiles = read_profiles(
        intake, *given_sources(a, b, modalities, clinical), id_column, everyone
    )
    notes = intake.log.lines()
    if model.endpoint != "OS":
        notes.append(
            f"The endpoint is {model.endpoint}: survival is the chance of having had no "
            f"{event_word(model.endpoint)}. It is not overall survival."
        )
    curves, used = model.curves(profiles)
    columns = {
        f"survival_{t:.12g}": s for t, s in zip(years, curves.at(np.array(years)).T, strict=True)
    }
    table = pd.DataFrame({"risk": curves.risk(model.follow_up), **columns}, profiles.patients)
    table = table.round(DECIMALS).assign(inputs=used)
    if late := [f"{t:g}" for t in years if t > model.follow_up]:
        notes.append(
            f"Warning: the training data support {model.follow_up:.1f} years, so survival at "
            f"{late[0]}{' and later' * (len(late) > 1)} is extrapolated."
        )
    table.attrs["notes"] = notes
    return table


def impute(
    model: Model | str | Path,
    a: Source | Modalities | None = None,
    b: Source | None = None,
    duplicates: str = "error",
    *,
    modalities: Modalities | None = None,
    harmonise: bool = False,
    feature_map: Source | None = None,
    id_column: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """The scarce modality, on the scale of the files that it was prepared from.

    Counts are at the training patients' typical depth. The arguments are as in `predict`.
    """
    intake = open_intake(model, duplicates, harmonise, feature_map)
    model, source = intake.model, str(intake.model.source)
    if "imputer" not in model.networks:
        raise InputError(
            "This model has no imputer. Train with two or more modalities, or another --method."
        )
    given = {name.casefold(): file for name, file in given_sources(a, b, modalities)[0].items()}
    if source.casefold() not in given or model.scarce.casefold() in given:
        raise InputError(
            f"This model imputes {display_name(model.scarce)}. Pass {option_for(source)} alone."
        )
    # Whether or not the model predicts survival from the source alone, it can impute from it.
    routes, reference = [Route([source], {})], replace(model.reference, risks={})
    intake.model = replace(model, covariates=None, fusion=None, routes=routes, reference=reference)
    profiles = read_profiles(intake, {source: given[source.casefold()]}, None, id_column)
    notes = intake.log.lines()
    scaler = model.scalers[model.scarce]
    values = np.empty((len(profiles.patients), len(scaler.features)), np.float32)
    for rows in passes(len(values)):
        scaled = model.scalers[source].transform(profiles.matrices[source], profiles.patients[rows])
        imputed = scaler.inverse(model.networks["imputer"](scaled.astype(np.float64)))
        values[rows] = np.exp2(imputed.clip(0)) - 1 if scaler.log_counts else imputed
    table = pd.DataFrame(values, profiles.patients, scaler.features)
    r2 = imputation_quality(model)
    notes.append(
        f"{(r2 >= USEFUL_R2).sum():,} of {len(r2):,} features have a validation R² of {USEFUL_R2} "
        "or more. The others are little better than their mean."
    )
    table.attrs["notes"] = notes
    return table


def imputation_quality(model: Model | str | Path) -> pd.Series:
    """Each imputed feature's R² on validation patients."""
    model = opened(model)
    features = model.scalers[model.scarce].features.rename("feature")
    return pd.Series(model.imputation_r2, features, name="validation_r2", dtype=float)
