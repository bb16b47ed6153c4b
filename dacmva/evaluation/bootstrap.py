"""Resamples as counts, so that a metric is computed for all of them at once.

Metrics take `counts` (samples x patients) and return one value a sample. Row 0 is the data
themselves, so entry 0 of a metric is its estimate and the rest are its bootstrap distribution.
"""

import numpy as np

from dacmva.util.arrays import Array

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


def recentred(samples: Array) -> Array:
    """The resamples moved so that their median is the estimate, for a measure of at most 1.

    A resample's repeats add noise of their own, which drags a correlation or an R² down so far
    that a percentile interval can miss the estimate itself.
    """
    defined = samples[1:][~np.isnan(samples[1:])]
    shift = samples[0] - np.median(defined) if len(defined) else 0
    return np.append(samples[0], np.minimum(samples[1:] + shift, 1))


def resampled_mean(values: Array, counts: Array) -> Array:
    """The mean over patients, who are the first axis of `values`."""
    totals = counts.sum(axis=1, dtype=np.float64).reshape(-1, *[1] * (values.ndim - 1))
    return ratio(counts @ values.astype(np.float64), totals, "there are no patients to score")
