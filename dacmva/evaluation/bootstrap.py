"""Resamples as counts, so that a metric is computed for all of them at once.

Metrics take `counts` (samples x patients) and return one value a sample. Row 0 is the data
themselves, so entry 0 of a metric is its estimate and the rest are its bootstrap distribution.
"""

import numpy as np

from dacmva.arrays import Array

RESAMPLES = 1000


class Undefined(Exception):
    """A metric has no value on these patients. The message says why."""


def resample_counts(patients: int, resamples: int = RESAMPLES, seed: int = 0) -> Array:
    """A row of ones, then for each resample how often it draws each patient."""
    rng = np.random.default_rng(seed)
    counts = np.ones((1 + resamples, patients), np.float32)
    for row in counts[1:]:
        row[:] = np.bincount(rng.integers(patients, size=patients), minlength=patients)
    return counts


def ratio(numerator: Array, denominator: Array, otherwise: str) -> Array:
    """NaN for a resample that has no denominator; `Undefined` if the data have none."""
    if not denominator[0] > 0:
        raise Undefined(otherwise)
    return numerator / np.where(denominator > 0, denominator, np.nan)


def resampled_mean(values: Array, counts: Array) -> Array:
    """The mean over patients, who are the first axis of `values`."""
    totals = counts.sum(axis=1, dtype=np.float64).reshape(-1, *[1] * (values.ndim - 1))
    return ratio(counts @ values.astype(np.float64), totals, "there are no patients to score")
