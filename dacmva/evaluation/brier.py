"""The integrated Brier score, and a horizon that the follow-up supports."""

import numpy as np

from dacmva.evaluation.bootstrap import resampled_mean
from dacmva.evaluation.concordance import check_follow_up
from dacmva.evaluation.curves import Curves, kaplan_meier
from dacmva.util.arrays import Array

BRIER_POINTS = 40
FOLLOWED_SHARE = 0.15
ROUND_STEPS = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 7.5])


def supported_horizon(time: Array) -> float:
    """The largest round number of years past which at least 15% of the patients are followed."""
    limit = np.quantile(time, 1 - FOLLOWED_SHARE, method="lower") or time.max() or 1.0
    rounds = np.outer(10.0 ** (np.floor(np.log10(limit)) + np.array([-1, 0])), ROUND_STEPS)
    return float(f"{rounds[rounds < limit].max():.3g}")


def brier_times(horizon: float) -> Array:
    return np.linspace(0, horizon, BRIER_POINTS + 1)[1:]


def integrated_brier(
    time: Array, event: Array, curves: Curves, horizon: float, counts: Array
) -> Array:
    """The censoring-weighted squared error of the curves, averaged over time up to `horizon`."""
    check_follow_up(time, horizon)
    times = brier_times(horizon)
    return resampled_mean(
        brier_errors(curves.at(times), *brier_weights(time, event, times)), counts
    )


def brier_weights(time: Array, event: Array, times: Array) -> tuple[Array, Array]:
    """Patients x `times`: the weight of each known death, and of each known survivor."""

    def inverse(at: Array) -> Array:
        uncensored = kaplan_meier(time, event, at, censoring=True)
        return 1 / np.where(uncensored > 0, uncensored, np.inf)

    alive = time[:, None] > times
    return ~alive * (event * inverse(time))[:, None], alive * inverse(times)


def brier_errors(survival: Array, dead: Array, alive: Array) -> Array:
    """Each patient's error, averaged over evenly spaced times by the trapezoid rule."""
    errors = dead * survival**2 + alive * (1 - survival) ** 2
    return np.trapezoid(errors, axis=1) / (errors.shape[1] - 1)
