"""Sequencing counts and other unlogged abundances: telling them, their logarithm, and depth."""

from dataclasses import dataclass, replace

import numpy as np

from dacmva.data.matrix import Matrix
from dacmva.util.arrays import Array, nan_median, passes, spaced

LEAST_COUNT_MAXIMUM = 256  # smaller numbers are codes, percentages or pixels
LARGEST_LOGARITHM = 32
LEAST_RELATIVE_SPREAD = 0.25  # quartile range over median; sizes and most lab values vary less
MOST_PATIENTS = 500  # enough to judge a feature by
FEWEST_ANCHORS, MOST_ANCHORS = 10, 2000
PRIOR_COUNT = 8  # added before the logarithm, or the zeros of a shallow library would shift risks
LEAST_ANCHOR_SPREAD = 0.25  # log2 units, so that no one feature decides the depth


@dataclass(frozen=True)
class DepthReference:
    """Brings a patient's counts to the training patients' depth, with nobody else's help.

    This is DESeq's median of ratios against a fixed profile, with steadier features counting more.
    `typical` is each feature's log2 count, or NaN if it is no anchor, and `spread` its deviation.
    """

    typical: Array
    spread: Array

    @classmethod
    def fit(cls, logged: Array) -> "DepthReference | None":
        """From log2(1 + count), patients x features. None if too few features are well measured."""
        logged = spaced(logged, MOST_PATIENTS)
        floor = np.quantile(np.nan_to_num(logged), 0.25, axis=0)
        well_measured = (floor > np.log2(1 + PRIOR_COUNT)).sum()
        anchors = np.argsort(-floor, kind="stable")
        anchors = anchors[: np.clip(well_measured, FEWEST_ANCHORS, MOST_ANCHORS)]
        if (floor[anchors] > 0).sum() < FEWEST_ANCHORS:
            return None
        logs = _log_without_pseudocount(logged[:, anchors])
        logs -= np.nan_to_num(nan_median(logs - nan_median(logs, 0), 1))[:, None]
        typical, spread = np.full((2, logged.shape[1]), np.nan, np.float32)
        typical[anchors] = nan_median(logs, 0)
        deviation = 1.4826 * nan_median(np.abs(logs - typical[anchors]), 0)
        spread[anchors] = deviation.clip(LEAST_ANCHOR_SPREAD)
        return cls(typical, spread)

    @property
    def anchors(self) -> Array:
        return np.flatnonzero(~np.isnan(self.typical))

    def depths(self, logged: Array) -> Array:
        """Each row's depth, 1 being typical, from its log2(1 + count) of the `anchors`."""
        spread = self.spread[self.anchors]
        ratios = _log_without_pseudocount(logged) - self.typical[self.anchors]
        middle = np.nan_to_num(nan_median(ratios, 1))
        # A mean, but bounded, moves less than the median does when some features are absent.
        rest = (ratios - middle[:, None]).clip(-2 * spread, 2 * spread)
        weights = ~np.isnan(rest) / spread**2
        step = np.nansum(rest * weights, axis=1) / weights.sum(axis=1).clip(1e-9)
        return np.exp2(middle + step)


def looks_like_counts(values: Array) -> bool:
    """Whether patients x features are unlogged abundances.

    Whole counts are, and so are estimated counts, TPM, FPKM and raw intensities: many features
    too large to be logarithms, which vary in proportion to their size.
    """
    if not values.size or np.nanmax(values) < LEAST_COUNT_MAXIMUM or np.nanmin(values) < 0:
        return False
    if not any((feature % 1 > 0).any() for feature in values.T):
        return True
    values = spaced(values, MOST_PATIENTS)
    middle = nan_median(values, 0)
    if (large := np.flatnonzero(middle > LARGEST_LOGARITHM)).size < FEWEST_ANCHORS:
        return False
    quartile_range = 2 * nan_median(np.abs(values[:, large] - middle[large]), 0)
    return bool(np.median(quartile_range / middle[large]) >= LEAST_RELATIVE_SPREAD)


def is_per_million(values: Array) -> bool:
    """Whether most rows, or most columns, sum to a million, as a patient's TPM do."""
    totals = (np.nansum(spaced(side, 20), axis=1, dtype=float) for side in (values, values.T))
    return any(2 * (abs(total / 1e6 - 1) < 0.002).sum() > len(total) for total in totals)


def log_counts(matrix: Matrix) -> Matrix:
    """Counts as log2(1 + count), which is how a cohort stores them."""
    return replace(matrix, values=np.log2(1 + np.maximum(matrix.values, 0)), log_counts=True)


def raw_counts(matrix: Matrix) -> Matrix:
    """The values as their file gave them."""
    if not matrix.log_counts:
        return matrix
    return replace(matrix, values=np.exp2(matrix.values) - 1, log_counts=False)


def at_typical_depth(logged: Array, depths: Array) -> Array:
    """log2(PRIOR_COUNT + count / depth) from log2(1 + count), with a depth for each row."""
    return np.log2(PRIOR_COUNT + (np.exp2(logged) - 1) / depths[:, None].astype(logged.dtype))


def own_depths(logged: Array, rows: Array) -> Array | None:
    """The depth of each of `rows` against the others, from all of the features."""
    reference = DepthReference.fit(logged[spaced(rows, MOST_PATIENTS)])
    if reference is None:
        return None
    parts = (logged[np.ix_(rows[some], reference.anchors)] for some in passes(len(rows)))
    return np.concatenate([reference.depths(part) for part in parts])


def _log_without_pseudocount(logged: Array) -> Array:
    """Multiplying every count shifts this exactly. A zero tells nothing of depth, and is NaN."""
    counts = np.exp2(logged.astype(np.float64, order="C")) - 1
    return np.log2(np.where(counts > 0, counts, np.nan))
