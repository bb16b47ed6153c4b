"""How near imputed values come to measured ones. Matrices are patients x features."""

import numpy as np

from dacmva.evaluation.bootstrap import Undefined, ratio, recentred, resampled_mean
from dacmva.util.arrays import Array

TINY_VARIANCE = 1e-10


def patient_errors(actual: Array, imputed: Array) -> Array:
    """Each patient's L_CM."""
    return np.abs(actual - imputed).mean(axis=1, dtype=np.float64)


def correlation_of_means(first: Array, second: Array) -> Array:
    """The paper's equations 3 and 4, from feature means (samples x features)."""
    first, second = (means - means.mean(axis=1, keepdims=True) for means in (first, second))
    spread = np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1))
    products = (first * second).sum(axis=1)
    return recentred(ratio(products, spread, "the features' means are all equal"))


def feature_fit(actual: Array, imputed: Array, counts: Array) -> tuple[Array, Array]:
    """R² and correlation, each samples x features. NaN where the measured feature is constant;
    a constant imputation has correlation 0.
    """
    actual, imputed = actual.astype(np.float64), imputed.astype(np.float64)
    mean_actual, mean_imputed = (resampled_mean(values, counts) for values in (actual, imputed))
    variance = resampled_mean(actual**2, counts) - mean_actual**2
    variance[variance < TINY_VARIANCE] = np.nan
    imputed_variance = resampled_mean(imputed**2, counts) - mean_imputed**2
    imputed_variance[imputed_variance < TINY_VARIANCE] = np.inf
    covariance = resampled_mean(actual * imputed, counts) - mean_actual * mean_imputed
    r2 = 1 - resampled_mean((actual - imputed) ** 2, counts) / variance
    return r2, covariance / np.sqrt(variance * imputed_variance)


def median_over_features(values: Array) -> Array:
    """The median, since one nearly constant feature can have an R² of minus thousands."""
    known: Array = (~np.isnan(values)).sum(axis=1) > 0
    if not known[0]:
        raise Undefined("no feature varies among these patients")
    medians = np.full(len(values), np.nan)
    medians[known] = np.nanmedian(values[known], axis=1)
    return recentred(medians)
