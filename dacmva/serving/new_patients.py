"""Reading new patients' files for a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import display_name
from dacmva.data.counts import is_per_million
from dacmva.data.matrix import Matrix
from dacmva.data.reading.block import Block
from dacmva.data.reading.clinical import Clinical, clinical_tables
from dacmva.data.reading.frames import Source
from dacmva.data.reading.ids import match
from dacmva.data.reading.log import DUPLICATE_RULES, ReadLog
from dacmva.data.reading.modalities import Modalities, holds_modalities, named_sources
from dacmva.data.reading.omics import read_block, to_matrix
from dacmva.data.reading.orientation import orient_by_features
from dacmva.errors import InputError, check_choice, examples
from dacmva.models.model import Model, Profiles
from dacmva.models.routes import COVARIATES
from dacmva.serving.features import read_feature_map
from dacmva.serving.intake import Intake
from dacmva.util.options import listed


def open_intake(
    model: Model | str | Path, duplicates: str, harmonise: bool, feature_map: Source | None
) -> Intake:
    check_choice("--duplicates", duplicates, DUPLICATE_RULES)
    names = None if feature_map is None else read_feature_map(feature_map)
    intake = Intake(opened(model), ReadLog(duplicates), harmonise, names)
    if intake.model.about.get("simulated"):
        intake.log.notes.append("This model was trained on SIMULATED data.")
    return intake


def opened(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else Model.load(model)


def given_sources(
    a: Any, b: Any, modalities: Modalities | None, clinical: Any = None
) -> tuple[dict[str, Source], Source | Sequence[Source] | None]:
    """The modalities and the clinical tables. A mapping or a MuData may stand for `a` and `b`."""
    if holds_modalities(a) and modalities is None and (b is None or clinical is None):
        return named_sources(a), clinical if b is None else b
    return named_sources(modalities, a, b), clinical


def option_for(modality: str) -> str:
    return f"--{modality}" if modality in ("a", "b") else f"--modality {modality}=FILE"


def read_profiles(
    intake: Intake,
    sources: dict[str, Source],
    clinical: Source | Sequence[Source] | None,
    id_column: str | Sequence[str] | None,
    everyone: bool = False,
) -> Profiles:
    """The patients whom the model can predict, in the order of their files.

    They are those of the omics files. Without any, or with `everyone`, so are those of `clinical`.
    """
    model, log = intake.model, intake.log
    readable = intake.readable(list(sources))
    alone = model.route([COVARIATES]) is not None
    if not readable and (sources or clinical is None or not alone):
        options = [*map(option_for, model.scalers), *["--clinical alone"] * alone]
        raise InputError(f"This model needs {' or '.join(options)}.")
    blocks = {
        n: read_block(sources[own], display_name(n), log, id_column=id_column)
        for n, own in readable.items()
    }
    names = {name: intake.names(name) for name in blocks}
    axes = {n: orient_by_features(block, names[n].index, log) for n, block in blocks.items()}
    for name, block in blocks.items():
        found = names[name][axes[name][1]]
        intake.check_overlap(block.name, name, found, _other_names(block, *axes[name][:2]))
    joined = clinical_tables([] if clinical is None else clinical, blocks, listed(id_column), log)
    tables, samples = None if clinical is None else joined, joined.samples

    matrices: dict[str, Matrix] = {}
    patients = pd.Index([], dtype=str)
    for name, block in blocks.items():
        matrix = to_matrix(block.name, axes[name], samples, log)
        # Someone whose row is blank lacks this modality, and may still have covariates.
        blank = np.array(axes[name][0], object)[np.isnan(axes[name][2]).all(axis=1)]
        named = matrix.patients.append(pd.Index([*map(samples.patient, blank)], dtype=str))
        patients = patients.append(_spelt_as(named.unique(), patients)).unique()
        matrix = intake.admit(block.name, name, matrix, names[name], is_per_million(block.values))
        matrices[name] = replace(matrix, patients=_spelt_as(matrix.patients, patients))
    if tables and (everyone or not blocks):
        patients = patients.append(_spelt_as(pd.Index(tables.patients), patients)).unique()
    patients = patients.rename("patient")
    profiles = Profiles(patients, matrices, _covariates(model, tables, patients, log))
    served = model.serves(profiles)
    if not served.any():
        files = " and ".join(block.name for block in blocks.values())
        raise InputError(
            f"{files} has no tumour sample with values for half of the model's features."
            if files
            else "No patient has a value for any of the model's covariates."
        )
    if tables and (everyone or not blocks):
        log.drop(tables.name, patients[~served], "nothing that the model can predict from")
    return replace(profiles, patients=patients[served])


def _spelt_as(ids: pd.Index, known: pd.Index) -> pd.Index:
    """One patient may be spelt differently in two files."""
    places = match(ids, known)
    return pd.Index(
        [known[p] if p >= 0 else own for p, own in zip(places, ids, strict=True)], dtype=str
    )


def _other_names(block: Block, patients: list[str], found: list[str]) -> list[str]:
    """Names along the features' axis that matched none, for a message."""
    if not found:  # so either axis may be the features'
        return [*block.labels[0][1][:1], *block.columns[:2]]
    axis = block.labels[0][1] if patients == block.columns else block.columns
    return list(pd.Index(axis).difference(found, sort=False)[:4])


def _covariates(
    model: Model, tables: Clinical | None, patients: pd.Index, log: ReadLog
) -> pd.DataFrame | None:
    if not model.covariates:
        return None
    if not tables:
        log.notes.append(
            f"With --clinical it would also use {examples(model.covariates.names, 9)}."
        )
        return None
    known = tables.patients
    places = match(patients, known)
    if len(places) and (places < 0).all():
        raise InputError(
            f"No patient id in {tables.name} ({examples(known)}) matches the omics files "
            f"({examples(patients)}). Use the same ids in both."
        )
    if len(absent := patients[places < 0]):
        log.notes.append(
            f"Warning: {tables.name} has no row for {len(absent):,} of the patients "
            f"({examples(absent)}), who are predicted without covariates."
        )
    ids = [known[place] if place >= 0 else None for place in places]
    columns = {}
    for name in model.covariates.names:
        numeric = name in model.covariates.numbers
        columns[name] = tables.covariate(name, "a covariate of the model", numeric).reindex(ids)
    table = pd.DataFrame({name: column.set_axis(patients) for name, column in columns.items()})
    log.notes += model.covariates.check(tables.name, table)
    if (others := len(known) - (places >= 0).sum()) and model.route([COVARIATES]):
        log.notes.append(
            f"{tables.name}: {others:,} more patients are in no omics file. `predict --everyone` "
            "predicts them from their covariates."
        )
    return table
