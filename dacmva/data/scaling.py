"""Feature choice, gap filling and scaling, fitted on training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.matrix import Matrix
from dacmva.errors import InputError
from dacmva.util.arrays import Array, Arrays

BLOCK = 512  # features handled at once, which bounds the memory for wide matrices
LEAST_OBSERVED = 0.5  # a feature with more gaps would be mostly its own fill value
SPARSE_REACH = 3  # scaled units: what a mutation in a tenth of the patients comes to
STATISTICS = ("fill", "low", "high", "offset", "scale", "spread")


@dataclass(frozen=True)
class Scaler:
    """Maps named features to a network's input: (clip(value or fill) - offset) / scale.

    `spread` is each feature's standard deviation, against which new data are checked. `binary`
    says that every training value was 0 or 1, as with mutations.
    """

    features: pd.Index
    log_counts: bool
    fill: Array
    low: Array
    high: Array
    offset: Array
    scale: Array
    spread: Array
    binary: bool = False

    @classmethod
    def fit(cls, matrix: Matrix, patients: pd.Index, most: int, scaling: str) -> "Scaler":
        """Keep the `most` features that vary most among `patients`, and learn their scale."""
        rows = matrix.patients.get_indexer(patients)

        def blocks(columns: Array) -> Any:
            for start in range(0, len(columns), BLOCK):
                yield matrix.values.T[columns[start : start + BLOCK]].take(rows, axis=1)

        variance = np.concatenate([_variance(b) for b in blocks(np.arange(len(matrix.features)))])
        ranked = np.argsort(-variance, kind="stable")[:most]
        kept = np.sort(ranked[variance[ranked] >= 0])
        if not len(kept):
            raise InputError(
                "Every feature of one modality is missing for over half of the training patients "
                "who have that modality. Remove the near-empty patients from its file."
            )
        statistics = np.hstack([_statistics(block, scaling) for block in blocks(kept)])
        binary = all(np.isin(block[~np.isnan(block)], (0, 1)).all() for block in blocks(kept))
        columns = dict(zip(STATISTICS, statistics.astype(np.float32), strict=True))
        return cls(matrix.features[kept], matrix.log_counts, binary=binary, **columns)

    def transform(self, matrix: Matrix, patients: pd.Index) -> Array:
        """Scaled rows for `patients`, all of whom are in `matrix`. Absent features are filled."""
        rows, columns = matrix.patients.get_indexer(patients), self.columns_in(matrix)
        scaled = np.empty((len(rows), len(columns)), np.float32)
        for start in range(0, len(columns), BLOCK):
            part = slice(start, start + BLOCK)
            values = matrix.values.T[np.ix_(columns[part], rows)].T
            values = np.where(np.isnan(values) | (columns[part] < 0), self.fill[part], values)
            values = values.clip(self.low[part], self.high[part])
            scaled[:, part] = (values - self.offset[part]) / self.scale[part]
        return scaled

    def columns_in(self, matrix: Matrix) -> Array:
        return matrix.features.get_indexer(self.features)

    def inverse(self, scaled: Array) -> Array:
        """Back to the cohort's scale."""
        return scaled * self.scale + self.offset

    def arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in STATISTICS}


def _variance(block: Array) -> Array:
    """Per feature (row), over its observed values; -1 where too few are observed."""
    block = block.astype(np.float64)
    gaps = np.isnan(block)
    if not gaps.any():
        return block.var(axis=1)
    usable = gaps.mean(axis=1) <= 1 - LEAST_OBSERVED
    variance = np.full(len(block), -1.0)
    variance[usable] = np.nanvar(block[usable], axis=1)
    return variance


def _statistics(block: Array, scaling: str) -> Array:
    ordered = np.sort(block, axis=1).astype(np.float64)  # gaps sort last
    last = np.count_nonzero(~np.isnan(ordered), axis=1) - 1

    def quantile(share: float) -> Array:
        place, feature = share * last, np.arange(len(ordered))
        below, above = (ordered[feature, f(place).astype(int)] for f in (np.floor, np.ceil))
        return below + (above - below) * (place % 1)

    fill = quantile(0.5)
    filled = np.where(np.isnan(ordered), fill[:, None], ordered)
    if scaling == "minmax":
        low, high = np.full_like(fill, -np.inf), np.full_like(fill, np.inf)
        offset, scale = quantile(0), quantile(1) - quantile(0)
    else:
        # In a sparse feature the outer 1% may be all that differs from the median. So the bounds
        # reach at least to the middle of the values on each side of it.
        below, above = ((side * ordered > side * fill[:, None]).sum(axis=1) for side in (-1, 1))
        feature = np.arange(len(ordered))
        low = np.minimum(quantile(0.01), ordered[feature, (below - 1).clip(0) // 2])
        high = np.maximum(quantile(0.99), ordered[feature, last - (above - 1).clip(0) // 2])
        filled = filled.clip(low[:, None], high[:, None])
        offset, sparse = filled.mean(axis=1), quantile(0.25) == quantile(0.75)
        least = sparse * np.maximum(high - offset, offset - low) / SPARSE_REACH
        scale = np.where(high > low, np.maximum(filled.std(axis=1), least), 0)
    return np.stack([fill, low, high, offset, np.where(scale > 0, scale, 1), filled.std(axis=1)])
