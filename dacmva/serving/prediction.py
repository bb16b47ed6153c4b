"""Using a saved model on new patients."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.reading.frames import Source
from dacmva.errors import InputError
from dacmva.models.model import Model
from dacmva.serving.new_patients import read_profiles
from dacmva.util.arrays import passes
from dacmva.util.options import listed, listed_numbers

DECIMALS = 10  # more would show rounding that depends on the other patients in the file
USEFUL_R2 = 0.1


def predict(
    model: Model | str | Path,
    a: Source | None = None,
    b: Source | None = None,
    clinical: Source | Sequence[Source] | None = None,
    times: str | Sequence[float] = (1, 2.5, 5),
    duplicates: str = "error",
) -> pd.DataFrame:
    """Each patient's `risk` (higher is worse) and `survival_<years>`, indexed by patient.

    `inputs` says what each prediction was made from, and `attrs["notes"]` what reading found.
    """
    model, years = opened(model), listed_numbers("--times", times)
    if min(years, default=-1) < 0:
        raise InputError(f"--times takes years from 0 up, not {','.join(listed(times))!r}.")
    profiles, notes = read_profiles(model, a, b, clinical, duplicates)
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
    a: Source | None = None,
    b: Source | None = None,
    duplicates: str = "error",
) -> pd.DataFrame:
    """The scarce modality, on the scale of the files that it was prepared from."""
    model = opened(model)
    source, given = str(model.source), {"a": a, "b": b}
    if "imputer" not in model.networks:
        raise InputError(f"A {model.about['method']} model has no imputer. Use another --method.")
    if given[source] is None or given[model.scarce] is not None:
        raise InputError(f"This model imputes {model.scarce.upper()}. Pass --{source} alone.")
    profiles, notes = read_profiles(replace(model, covariates=None), a, b, None, duplicates)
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


def opened(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else Model.load(model)
