"""Reading new patients for a model, and refusing data that it cannot have learned to read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dacmva.data.counts import log_counts
from dacmva.data.matrix import Matrix
from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.frames import Source
from dacmva.data.reading.ids import Samples, match
from dacmva.data.reading.log import DUPLICATE_RULES, ReadLog
from dacmva.data.reading.omics import read_block, to_matrix
from dacmva.data.reading.orientation import orient_by_features
from dacmva.data.scaling import Scaler
from dacmva.errors import InputError, check_choice, examples
from dacmva.models.model import Model, Profiles

LEAST_OVERLAP = 0.8  # of the model's features; the rest are filled with training medians
LEAST_MEASURED = 0.5  # of them, for any one patient
FARTHEST, FARTHEST_PATIENT = 3, 6  # standard deviations, for a file's or a patient's typical value
NEAREST, ENOUGH_PATIENTS = 0.1, 10  # the least spread, when there are enough to judge it
ENOUGH_FEATURES = 500  # to judge the scale by


def read_profiles(
    model: Model,
    a: Source | None,
    b: Source | None,
    clinical: Source | Sequence[Source] | None,
    duplicates: str,
) -> tuple[Profiles, list[str]]:
    """The patients in the order of their files, and what there is to say about them."""
    check_choice("--duplicates", duplicates, DUPLICATE_RULES)
    log = ReadLog(duplicates)
    if model.about.get("simulated"):
        log.notes.append("This model was trained on SIMULATED data.")
    given = {name: source for name, source in {"a": a, "b": b}.items() if source is not None}
    if not given.keys() & model.scalers.keys():
        raise InputError(f"This model needs {' or '.join(f'--{name}' for name in model.scalers)}.")
    log.notes += [f"This model does not read --{n}." for n in given if n not in model.scalers]
    blocks = {n: read_block(s, n.upper(), log) for n, s in given.items() if n in model.scalers}
    axes = {
        n: orient_by_features(block, model.scalers[n].features, log) for n, block in blocks.items()
    }
    labels = (label for samples, _, _ in axes.values() for label in samples)
    tables = None if clinical is None else Clinical(clinical, labels, log)

    matrices: dict[str, Matrix] = {}
    patients = pd.Index([], dtype=str, name="patient")
    for name, block in blocks.items():
        scaler = model.scalers[name]
        check_overlap(block.name, axes[name][1], scaler, log)
        matrix = to_matrix(block.name, axes[name], tables.samples if tables else Samples(), log)
        matrix = checked(
            block.name, log_counts(matrix) if scaler.log_counts else matrix, scaler, log
        )
        # One patient may be spelt differently in the two files.
        known = match(matrix.patients, patients)
        ids = [
            patients[k] if k >= 0 else own for k, own in zip(known, matrix.patients, strict=True)
        ]
        matrices[name] = Matrix(pd.Index(ids, dtype=str), matrix.features, matrix.values)
        patients = patients.append(matrices[name].patients).unique()
    patients = patients.rename("patient")
    return Profiles(patients, matrices, _covariates(model, tables, patients, log)), log.lines()


def check_overlap(name: str, features: Sequence[str], scaler: Scaler, log: ReadLog) -> None:
    absent = scaler.features.difference(features, sort=False)
    found, total = len(scaler.features) - len(absent), len(scaler.features)
    if found < LEAST_OVERLAP * total:
        raise InputError(
            f"{name} has {found:,} of the model's {total:,} features, and {LEAST_OVERLAP:.0%} are "
            f"needed. It lacks {examples(absent)}. Check that it is the right modality, with the "
            "same kind of feature names."
        )
    filled = f"; {examples(absent)} take their training medians" if len(absent) else ""
    log.notes.append(f"{name}: {found:,} of the model's {total:,} features{filled}")


def checked(name: str, matrix: Matrix, scaler: Scaler, log: ReadLog) -> Matrix:
    """The patients with enough values, provided that the values are on the training scale.

    `matrix` holds none but the model's features.
    """
    columns = scaler.columns_in(matrix)
    enough = (~np.isnan(matrix.values)).sum(axis=1) >= LEAST_MEASURED * len(columns)
    log.drop(name, matrix.patients[~enough], "over half of the model's features are missing")
    if not enough.any():
        raise InputError(
            f"{name} has no tumour sample with values for half of the model's features."
        )
    matrix = matrix if enough.all() else matrix.take(matrix.patients[enough])
    judged = np.flatnonzero((columns >= 0) & (scaler.spread > 0))
    judged = judged[:: 1 + len(judged) // ENOUGH_FEATURES]
    values = matrix.values[:, columns[judged]]
    units = pd.DataFrame((values - scaler.fill[judged]) / scaler.spread[judged])
    distances = units.abs().median(axis=1)
    _check_scale(name, distances, units, scaler)
    astray = (distances > FARTHEST_PATIENT).to_numpy()
    log.drop(name, matrix.patients[astray], "its values are on another scale")
    return matrix.take(matrix.patients[~astray]) if astray.any() else matrix


def _check_scale(name: str, distances: pd.Series, units: pd.DataFrame, scaler: Scaler) -> None:
    typical = distances.median()
    fault = f"typically lie {typical:.1f} standard deviations from" if typical > FARTHEST else ""
    if len(units) >= ENOUGH_PATIENTS:
        spread = units.std().median()
        fault = fault or (f"vary only {spread:.2g} times as much as" if spread < NEAREST else "")
    if fault:
        wanted = "raw counts" if scaler.log_counts else "the same units and transformation"
        raise InputError(
            f"{name} is on another scale: its values {fault} the training values, whose median was "
            f"{np.median(scaler.fill):.3g}. The model needs {wanted}, as in the files that it was "
            "prepared from."
        )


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
    if (places < 0).all():
        raise InputError(
            f"No patient id in {tables.name} ({examples(known)}) matches the omics files "
            f"({examples(patients)}). Use the same ids in both."
        )
    ids = [known[place] if place >= 0 else None for place in places]
    columns = {}
    for name in model.covariates.names:
        numeric = name in model.covariates.numbers
        columns[name] = tables.covariate(name, "a covariate of the model", numeric).reindex(ids)
    table = pd.DataFrame({name: column.set_axis(patients) for name, column in columns.items()})
    log.notes += model.covariates.check(tables.name, table)
    return table
