"""What a model's training patients looked like as a whole, against which new ones are checked."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dacmva.data.scaling import Scaler
from dacmva.util.arrays import Array, Arrays, nan_median

SHARES = np.linspace(0.01, 0.99, 21)  # at which each feature's quantiles are kept
JUDGED_FEATURES = 500  # enough to judge a scale by
LEAST_STEEPNESS = 0.7  # standard deviations between the medians; centred data have no tilt
FARTHEST_VALUE = 15  # standard deviations, so that no one value decides a patient's slope


@dataclass(frozen=True)
class Reference:
    """By modality, and empty for a model that was saved without one. It describes no one patient.

    `ranges` holds the 1st and 99th percentile of each of `summaries`. `risks` is of the risk's log
    odds from that modality alone: its 5th and 95th percentile, and its least standard deviation in
    any group. `record` names the study's file of training patients. `per_million` lists the
    modalities that came as TPM or the like. `quantiles` is `SHARES` x features.
    """

    ranges: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    risks: dict[str, list[float]] = field(default_factory=dict)
    record: str | None = None
    per_million: list[str] = field(default_factory=list)
    quantiles: Arrays = field(default_factory=dict)


def graded_features(scaler: Scaler) -> Array:
    """Positions of some features that vary to both sides of their median, as no mutation does."""
    clipped = np.isfinite(scaler.low)
    low = np.where(clipped, scaler.low, scaler.offset)
    high = np.where(clipped, scaler.high, scaler.offset + scaler.scale)
    graded = np.flatnonzero((low < scaler.fill) & (scaler.fill < high) & (not scaler.binary))
    return graded[:: 1 + len(graded) // JUDGED_FEATURES]


def summaries(scaler: Scaler, values: Array) -> pd.DataFrame:
    """How each patient's profile lies against the training medians, in standard deviations.

    `level` is its typical shift, and `distance` its typical size. `tilt` is how much steeper the
    profile rises from low features to high ones, and `rescaling` is the size of that against what
    remains. An unusual tumour differs feature by feature; another unit shifts or tilts them all.
    `values` is patients x `graded_features`, as the scaler's `reader` gives them.
    """
    graded = graded_features(scaler)
    if not len(graded):
        return pd.DataFrame()
    fill, spread = (x[graded].astype(np.float64) for x in (scaler.fill, scaler.spread))
    gaps = values - fill
    table = {"level": nan_median(gaps / spread, 1), "distance": nan_median(abs(gaps) / spread, 1)}

    spread = spread.clip(np.quantile(spread, 0.25))
    weights = ~np.isnan(gaps) / spread**2

    def centred(values: Array) -> Array:
        total = weights.sum(axis=1, keepdims=True).clip(1e-300)
        return values - (values * weights).sum(axis=1, keepdims=True) / total

    def mean_product(first: Array, second: Array) -> Array:
        return (first * second * weights).sum(axis=1) / (weights > 0).sum(axis=1).clip(1)

    gaps = np.nan_to_num(gaps).clip(-FARTHEST_VALUE * spread, FARTHEST_VALUE * spread)
    profile, gaps = centred(fill), centred(gaps)
    steepness = np.sqrt(mean_product(profile, profile))
    tilt = mean_product(profile, gaps) / np.where(steepness > LEAST_STEEPNESS, steepness, np.inf)
    remainder = np.sqrt((mean_product(gaps, gaps) - tilt**2).clip(1e-9))
    return pd.DataFrame(table | {"tilt": tilt, "rescaling": abs(tilt) / remainder})
