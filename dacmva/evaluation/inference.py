"""Intervals and tests, from one test set's resamples or from several folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dacmva.util.arrays import Array
from dacmva.util.imports import late_import

LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. `p` is for a difference: two-sided, against zero."""

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    note: str = ""


def bootstrap_interval(samples: Array) -> Estimate:
    """The percentile interval. `samples[0]` is the estimate, and NaN an undefined resample."""
    resamples = samples[1:][~np.isnan(samples[1:])]
    if len(resamples) < 2:
        return Estimate(float(samples[0]), note="no resample has a value")
    low, high = np.quantile(resamples, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(float(samples[0]), float(low), float(high), note=_lost(samples))


def bootstrap_difference(samples: Array) -> Estimate:
    """A difference over shared resamples, with a test and interval from its standard error.

    Counting resamples instead could not give a p-value below 1 in 1,000, which is too coarse
    once it is adjusted for many comparisons.
    """
    resamples = samples[1:][~np.isnan(samples[1:])]
    if len(resamples) < 2:
        return Estimate(float(samples[0]), note="no resample has a value")
    return _t_test(samples[0], resamples.std(ddof=1), len(resamples) - 1, _lost(samples))


def fold_interval(values: Sequence[float], folds: float, note: str = "") -> Estimate:
    """The mean over folds and repeats, by Nadeau and Bengio's corrected resampled t-test.

    Training sets overlap, so the variance of the mean is not s²/J but s²(1/J + 1/(folds - 1)).
    """
    if len(values) < 2:
        return Estimate(float(values[0]), note="only one fold has a value")
    error = np.std(values, ddof=1) * math.sqrt(1 / len(values) + 1 / (folds - 1))
    return _t_test(float(np.mean(values)), error, len(values) - 1, note)


def holm(p_values: Array) -> Array:
    """Holm's adjustment within one family of tests. NaN stays NaN and does not count."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def wilcoxon_greater(first: Array, second: Array) -> float:
    """The one-sided signed-rank p-value that `first` exceeds `second`."""
    wilcoxon = late_import("scipy.stats").wilcoxon
    differences = (first - second)[~np.isnan(first - second)]
    return float(wilcoxon(differences, alternative="greater").pvalue) if differences.any() else 1.0


def _t_test(value: float, error: float, freedom: int, note: str) -> Estimate:
    if error == 0:
        flat = "it does not vary, so it cannot be tested" if value else note
        return Estimate(float(value), float(value), float(value), math.nan if value else 1.0, flat)
    special = late_import("scipy.special")
    reach = special.stdtrit(freedom, (1 + LEVEL) / 2) * error
    p = 2 * special.stdtr(freedom, -abs(value) / error)
    return Estimate(float(value), float(value - reach), float(value + reach), float(p), note)


def _lost(samples: Array) -> str:
    lost = np.isnan(samples[1:]).mean()
    return f"undefined in {lost:.0%} of the resamples" if lost >= 0.01 else ""
