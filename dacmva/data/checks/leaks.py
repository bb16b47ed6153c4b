"""Features and covariates that are the outcome under another name."""

import numpy as np
import pandas as pd

from dacmva.data.matrix import Matrix
from dacmva.util.arrays import Array, passes

ALL_BUT_EQUAL = 0.9  # a correlation that no measurement has with a censored time or its status
LEAST_PATIENTS = 12
CHANCE = 1e-4  # of taking any honest feature for the outcome


def outcome_copies(matrix: Matrix, outcomes: pd.DataFrame) -> pd.Index:
    """The features that all but equal the time or the event, or are missing by the event."""
    outcomes = outcomes.reindex(matrix.patients)
    rows = np.flatnonzero(outcomes["time"].notna())
    if len(rows) < LEAST_PATIENTS:
        return matrix.features[:0]
    rows = rows[:: 1 + len(rows) // 2000]
    time, event = (outcomes[name].to_numpy(float)[rows] for name in ("time", "event"))
    targets = np.stack([event, time, _ranks(time)])
    rarer, copies = int(min(event.sum(), len(event) - event.sum())), []
    # With few events, one of many rare mutations will mark just those patients by chance.
    patterns = np.sum(np.log((len(event) - np.arange(rarer)) / (1 + np.arange(rarer))))
    judge_event = patterns > np.log(len(matrix.features) / CHANCE)
    for columns in passes(len(matrix.features)):
        values = matrix.values.T[columns][:, rows].astype(float)
        strength = np.abs(_correlations(values, targets))
        like_event = (strength[:, 0] > ALL_BUT_EQUAL) & judge_event
        like_event &= np.isnan(values).mean(axis=1) < 0.5
        copies += list(columns[like_event])
        for place in np.flatnonzero(strength[:, 1:].max(axis=1) > 0.6):
            if _follows(values[place], time, len(matrix.features)):
                copies.append(columns[place])
    return matrix.features[np.unique(copies).astype(int)]


def outcome_covariates(covariates: pd.DataFrame, outcomes: pd.DataFrame) -> list[str]:
    """The covariates that do so. A category does if its levels sort the patients by status."""
    numbers = {}
    for name, column in covariates.items():
        if pd.api.types.is_numeric_dtype(column):
            numbers[name] = column
        elif column.nunique() <= column.count() / 10:
            known = outcomes["event"].where(outcomes["time"].notna()).astype(float)
            numbers[name] = known.groupby(column.fillna("")).transform("mean")
    table = pd.DataFrame(numbers, covariates.index)
    return (
        list(outcome_copies(Matrix(table.index, table.columns, table.to_numpy(float)), outcomes))
        if numbers
        else []
    )


def _correlations(values: Array, targets: Array) -> Array:
    """Pearson's, of each row with each target, over the patients that the row has."""
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
    values = np.where(known, values - np.nansum(values, axis=1, keepdims=True) / counts, 0)
    spread = known @ targets.T**2 - (known @ targets.T) ** 2 / counts
    scale = np.sqrt((values**2).sum(axis=1, keepdims=True) * np.maximum(spread, 0))
    return np.divide(values @ targets.T, scale, out=np.zeros_like(scale), where=scale > 1e-9)


def _ranks(values: Array) -> Array:
    return pd.Series(values).rank().to_numpy()


def _follows(feature: Array, time: Array, features: int) -> bool:
    """Whether the two rank the patients alike, by more than chance among so many features."""
    known = ~np.isnan(feature)
    if known.sum() < LEAST_PATIENTS:
        return False
    rho = abs(_correlations(_ranks(feature[known])[None], _ranks(time[known])[None])[0, 0])
    by_chance = max(1 - rho**2, 0) ** ((known.sum() - 2) / 2)
    return bool(rho > ALL_BUT_EQUAL and by_chance * features < CHANCE)
