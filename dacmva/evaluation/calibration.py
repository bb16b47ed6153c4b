"""Whether predicted probabilities come true."""

import numpy as np

from dacmva.evaluation.bootstrap import Undefined, resampled_mean
from dacmva.evaluation.curves import Curves, kaplan_meier
from dacmva.util.arrays import Array
from dacmva.util.imports import late_import

CURVE_BINS, D_BINS = 5, 10


def risk_bins(risk: Array, count: int = CURVE_BINS) -> Array:
    """Each patient's bin, from 0 for the lowest risk. Equal risks share a bin."""
    return np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)


def observed_risk(time: Array, event: Array, horizon: float, counts: Array) -> Array:
    """The Kaplan-Meier share who are dead by `horizon`."""
    if not len(time):
        raise Undefined("tied predictions leave this bin empty")
    if time.max() < horizon and not event[time == time.max()].all():
        raise Undefined(f"nobody in this bin is followed for {horizon:g} years")
    return 1 - kaplan_meier(time, event, np.array([horizon]), counts)[:, 0]


def d_calibration_shares(time: Array, event: Array, curves: Curves, counts: Array) -> Array:
    """Samples x deciles: where each patient's survival at their own time falls. A calibrated
    model puts a tenth in each. A censored patient is spread evenly over all that lies below.
    """
    survival = curves.at_own(time)[:, None].clip(1e-12, 1)
    edges = np.linspace(0, 1, D_BINS + 1)
    below = np.where(event[:, None], survival <= edges, np.minimum(edges / survival, 1))
    return resampled_mean(np.diff(below, axis=1), counts)


def d_calibration_p(shares: Array, patients: int) -> float:
    """Pearson's test of equal deciles. Censoring makes it conservative."""
    statistic = patients * D_BINS * ((shares - 1 / D_BINS) ** 2).sum()
    return float(late_import("scipy.special").chdtrc(D_BINS - 1, statistic))
