"""Recognising a model's training patients, from a record that stays in its study."""

from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.matrix import Matrix
from dacmva.data.reading.ids import BARCODE, match
from dacmva.data.scaling import Scaler
from dacmva.models.model import Model
from dacmva.util.arrays import Array, digest, passes, spaced
from dacmva.util.folders import replacing_file

FOLDER = "training-patients"
RECORDED_FEATURES = 128
SAME_TIME = 0.004  # years: a day, and its rounding
SAME_PROFILE = 0.02  # root mean square difference, in scaled units
# One sample, processed twice, is this much nearer than the next patient. Equal times relax that.
MUCH_NEARER, NEARER, ENOUGH_FEATURES = 0.25, 0.5, 20
FEWEST_FEATURES, FEWEST_VALUES = 4, 10  # with fewer, strangers can have the same profile
BEYOND_CHANCE = 1e-3


def write_record(model: Model, cohort: Cohort, patients: pd.Index, study: Path) -> str:
    """Keep these patients' ids, times and some of their values in `study`. Returns the name."""
    parts = [cohort.clinical.loc[patients, ["time"]]]
    parts += [_marks(name, s, cohort[name].take(patients)) for name, s in model.scalers.items()]
    record = pd.concat(parts, axis=1)
    scalers = (array for s in model.scalers.values() for array in s.arrays().values())
    name = digest(list(patients), record["time"].to_numpy(), list(model.scalers), *scalers)
    with replacing_file(study / FOLDER / f"{name}.parquet") as draft:
        record.to_parquet(draft)
    return name


def find_record(model: Model) -> pd.DataFrame | None:
    """From the study that holds the model's folder, or from any study under runs/."""
    if not model.reference.record:
        return None
    studies = [*(model.folder.parents if model.folder else ()), *Path("runs").glob("*")]
    paths = (study / FOLDER / f"{model.reference.record}.parquet" for study in studies)
    return next((pd.read_parquet(path) for path in paths if path.is_file()), None)


def training_patients(
    model: Model, record: pd.DataFrame, time: pd.Series, matrices: dict[str, Matrix]
) -> tuple[pd.Index, bool]:
    """Those of the patients, who index `time`, that are in the record under any name.

    Also whether even one would be found, which needs measurements that no two people share.
    """
    places = match(time.index, record.index)
    shared = places >= 0
    # Many cohorts number their patients alike. Equal times show that the ids mean the same people.
    same_time = np.abs(time.to_numpy() - record["time"].to_numpy()[places])[shared] < SAME_TIME
    barcodes = np.array([bool(BARCODE.fullmatch(patient)) for patient in time.index])
    found = time.index[shared & (barcodes | (2 * same_time.sum() > shared.sum()))]
    told, codes = time.index[:0], []
    for name, matrix in matrices.items():
        new = _marks(name, model.scalers[name], matrix)
        old = record[new.columns].dropna(how="all")
        if len(old) < 2 or new.empty:
            continue
        if new.shape[1] >= FEWEST_FEATURES and old.nunique().median() > FEWEST_VALUES:
            found = found.union(new.index[_has_twin(new, old, time, record["time"])])
            told = told.union(new.index)
        else:
            codes.append(new)
    untold = time.drop(told).dropna()
    if codes and len(untold):
        columns = [part.columns for part in codes]
        new = pd.concat([part.reindex(untold.index) for part in codes], axis=1).assign(time=untold)
        found = found.union(untold.index[_twins_beyond_chance(new, record, columns)])
    return found, untold.empty


def _marks(name: str, scaler: Scaler, matrix: Matrix) -> pd.DataFrame:
    """Scaled values of a few of the model's features, as far as `matrix` has them."""
    chosen = spaced(np.flatnonzero(scaler.spread > 0), RECORDED_FEATURES)
    chosen = chosen[scaler.columns_in(matrix)[chosen] >= 0]
    parts = (scaler.transform(matrix, matrix.patients[r]) for r in passes(len(matrix.patients)))
    values = np.vstack([part[:, chosen] for part in parts])
    units = (scaler.scale / scaler.spread.clip(1e-30))[chosen] if np.isinf(scaler.low[0]) else 1
    return pd.DataFrame(values * units, matrix.patients, [f"{name}:{place}" for place in chosen])


def _distances(new: Array, old: Array) -> Array:
    new, old = new.astype(np.float64), old.astype(np.float64)
    squares = (new**2).sum(axis=1)[:, None] + (old**2).sum(axis=1) - 2 * new @ old.T
    return np.sqrt(squares.clip(0) / new.shape[1])


def _has_twin(new: pd.DataFrame, old: pd.DataFrame, time: pd.Series, old_time: pd.Series) -> Array:
    found, times, old_times = [], time[new.index].to_numpy(), old_time[old.index].to_numpy()
    for rows in passes(len(new), 256):
        distances = _distances(new.to_numpy()[rows], old.to_numpy())
        nearest, second = np.partition(distances, 1, axis=1)[:, :2].T
        same_time = abs(times[rows] - old_times[distances.argmin(axis=1)]) < SAME_TIME
        reprocessed = nearest < np.where(same_time, NEARER, MUCH_NEARER) * second
        found.append((nearest < SAME_PROFILE) | (reprocessed & (new.shape[1] >= ENOUGH_FEATURES)))
    return np.concatenate(found)


def _twins_beyond_chance(new: pd.DataFrame, old: pd.DataFrame, modalities: list[pd.Index]) -> Array:
    """Rows equal in time and in the modalities that both have, if too many for coincidence."""
    from scipy.special import bdtrc

    def twins(some: pd.DataFrame) -> Array:
        gaps = np.array([_distances(some[c].to_numpy(), old[c].to_numpy()) for c in modalities])
        same_time = abs(some[["time"]].to_numpy() - old["time"].to_numpy()) < SAME_TIME
        return (same_time & (np.fmax.reduce(gaps) < SAME_PROFILE)).sum(axis=1)

    among_new, among_old = (
        np.concatenate([twins(rows.iloc[some]) for some in passes(len(rows), 256)])
        for rows in (new, spaced(old, 1000))
    )
    chance = ((among_old > 1).sum() + 1) / (len(among_old) + 1)  # everyone is their own twin
    found = among_new > 0
    return found & (bdtrc(found.sum() - 1, len(new), chance) < BEYOND_CHANCE)
