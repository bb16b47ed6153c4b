"""Feature choice, gap filling and scaling, fitted on training rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.counts import PRIOR_COUNT, DepthReference, at_typical_depth, own_depths
from dacmva.data.matrix import Matrix
from dacmva.errors import InputError
from dacmva.util.arrays import Array, Arrays, nest, unnest

BLOCK = 512  # features handled at once, which bounds the memory for wide matrices
LEAST_OBSERVED = 0.5  # a feature with more gaps would be mostly its own fill value
SPARSE_REACH = 3  # scaled units: what a mutation in a tenth of the patients comes to
STATISTICS = ("fill", "low", "high", "offset", "scale", "spread")


@dataclass(frozen=True)
class Scaler:
    """Maps named features to a network's input: (clip(value or fill) - offset) / scale.

    `spread` is each feature's standard deviation, against which new data are checked. `binary`
    says that every training value was 0 or 1, as with mutations. With `depth`, counts are first
    corrected for sequencing depth.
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
    depth: DepthReference | None = None

    @classmethod
    def fit(cls, matrix: Matrix, patients: pd.Index, most: int, scaling: str) -> "Scaler":
        """Keep the `most` features that vary most among `patients`, and learn their scale."""
        rows = matrix.patients.get_indexer(patients)

        def blocks(columns: Array, depths: Array | None) -> Iterator[Array]:
            for start in range(0, len(columns), BLOCK):
                block = matrix.values.T[columns[start : start + BLOCK]].take(rows, axis=1)
                yield block if depths is None else at_typical_depth(block.T, depths).T

        depths = own_depths(matrix.values, rows) if matrix.log_counts else None
        everything = blocks(np.arange(len(matrix.features)), depths)
        variance = np.concatenate([_variance(block) for block in everything])
        ranked = np.argsort(-variance, kind="stable")[:most]
        kept = np.sort(ranked[variance[ranked] >= 0])
        if not len(kept):
            raise InputError(
                "Every feature of one modality is missing for over half of the training patients "
                "who have that modality. Remove the near-empty patients from its file."
            )
        # From here on only the kept features count, so that a new file needs no others.
        depth = None if depths is None else DepthReference.fit(_cells(matrix, rows, kept))
        depths = depth.depths(_cells(matrix, rows, kept[depth.anchors])) if depth else None
        statistics = np.hstack(
            [feature_statistics(block, scaling) for block in blocks(kept, depths)]
        )
        binary = all(np.isin(b[~np.isnan(b)], (0, 1)).all() for b in blocks(kept, None))
        columns = dict(zip(STATISTICS, statistics.astype(np.float32), strict=True))
        return cls(matrix.features[kept], matrix.log_counts, binary=binary, depth=depth, **columns)

    def transform(self, matrix: Matrix, patients: pd.Index) -> Array:
        """Scaled rows for `patients`, all of whom are in `matrix`. Absent features are filled."""
        scaled = np.empty((len(patients), len(self.features)), np.float32)
        read = self.reader(matrix, patients)
        for start in range(0, len(self.features), BLOCK):
            values = read(part := slice(start, start + BLOCK))
            values = np.where(np.isnan(values), self.fill[part], values)
            values = values.clip(self.low[part], self.high[part])
            scaled[:, part] = (values - self.offset[part]) / self.scale[part]
        return scaled

    def reader(self, matrix: Matrix, patients: pd.Index) -> Callable[[Array | slice], Array]:
        """From positions in `features` to their unscaled values, with counts at a typical depth."""
        rows, columns = matrix.patients.get_indexer(patients), self.columns_in(matrix)
        if not self.depth:
            return lambda part: _cells(matrix, rows, columns[part])
        depths = self.depths(matrix, patients)
        return lambda part: at_typical_depth(_cells(matrix, rows, columns[part]), depths)

    def depths(self, matrix: Matrix, patients: pd.Index) -> Array:
        """Each patient's sequencing depth against the training patients', or 1 without `depth`."""
        if not self.depth:
            return np.ones(len(patients))
        rows, columns = matrix.patients.get_indexer(patients), self.columns_in(matrix)
        return self.depth.depths(_cells(matrix, rows, columns[self.depth.anchors]))

    def columns_in(self, matrix: Matrix) -> Array:
        return matrix.features.get_indexer(self.features)

    def inverse(self, scaled: Array) -> Array:
        """Back to the cohort's scale, with counts at the typical depth."""
        return self.as_stored(scaled * self.scale + self.offset)

    def as_stored(self, values: Array) -> Array:
        """From the scale of `reader` and `fill` to the cohort's."""
        return np.log2(1 + (np.exp2(values) - PRIOR_COUNT).clip(0)) if self.depth else values

    def about(self) -> dict[str, Any]:
        """What a model's manifest keeps, and hands back to `load`."""
        facts = {"log_counts": self.log_counts, "binary": self.binary}
        return facts | {"features": list(self.features)}

    def arrays(self) -> Arrays:
        depth = nest("depth", vars(self.depth)) if self.depth else {}
        return {name: getattr(self, name) for name in STATISTICS} | depth

    @classmethod
    def load(cls, about: dict[str, Any], arrays: Arrays) -> "Scaler":
        fields: dict[str, Any] = about | {name: arrays[name] for name in STATISTICS}
        if depth := unnest("depth", arrays):
            fields["depth"] = DepthReference(**depth)
        return cls(**fields | {"features": pd.Index(about["features"])})


def _cells(matrix: Matrix, rows: Array, columns: Array) -> Array:
    """Rows x columns, with gaps for a column of -1."""
    values = matrix.values.T[np.ix_(columns, rows)].T
    values[:, columns < 0] = np.nan
    return values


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


def feature_statistics(block: Array, scaling: str) -> Array:
    """`STATISTICS` x features, from features x patients."""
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
