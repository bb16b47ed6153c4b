"""The intervals of a discrete hazard model."""

from dataclasses import dataclass

import numpy as np

from dacmva.evaluation.curves import Curves
from dacmva.util.arrays import Array

MOST_INTERVALS, DEATHS_PER_INTERVAL = 12, 10


@dataclass(frozen=True)
class TimeGrid:
    """`edges` rises from 0, in years. Interval k is (edges[k], edges[k + 1]]."""

    edges: Array

    @classmethod
    def yearly(cls) -> "TimeGrid":
        """The paper's grid."""
        return cls(np.arange(31.0))

    @classmethod
    def from_deaths(cls, time: Array, event: Array) -> "TimeGrid":
        """Intervals that hold equally many deaths, up to the last one."""
        deaths = time[event & (time > 0)]
        if not len(deaths):
            return cls(np.array([0, time.max() or 1.0]))
        count = int(np.clip(len(deaths) // DEATHS_PER_INTERVAL, 2, MOST_INTERVALS))
        return cls(np.unique([0, *np.quantile(deaths, np.arange(1, count + 1) / count)]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def targets(self, time: Array, event: Array) -> tuple[Array, Array]:
        """`at_risk` and `died`, each patients x intervals, as 0 or 1.

        A death counts in the interval where it falls. A censored patient is credited with an
        interval if followed past its midpoint.
        """
        interval = np.arange(len(self))
        fatal = np.searchsorted(self.edges[1:], time)[:, None]
        midpoints = (self.edges[:-1] + self.edges[1:]) / 2
        at_risk = np.where(event[:, None], interval <= fatal, time[:, None] > midpoints)
        died = event[:, None] & (interval == fatal)
        return at_risk.astype(np.float32), died.astype(np.float32)

    def curves(self, logits: Array) -> Curves:
        """Survival curves from hazard logits (patients x intervals)."""
        survival = np.exp(-np.logaddexp(0, logits.astype(np.float64)).cumsum(axis=1))
        return Curves(self.edges, np.hstack([np.ones((len(logits), 1)), survival]))

    def logits(self, curves: Curves) -> Array:
        """The inverse of `curves`, for a model that gives survival directly."""
        survival = curves.at(self.edges).clip(1e-12)
        hazard = (1 - survival[:, 1:] / survival[:, :-1]).clip(1e-6, 1 - 1e-6)
        return np.log(hazard / (1 - hazard))


def hazard_losses(logits: Array, at_risk: Array, died: Array) -> Array:
    """Each patient's negative log-likelihood. Intervals are the last axis."""
    return (at_risk * np.logaddexp(0, logits) - died * logits).sum(axis=-1)


def baseline_logits(at_risk: Array, died: Array) -> Array:
    """Logits of the life-table hazard. Intervals that few reach lean on the overall hazard."""
    overall = (died.sum() + 0.5) / (at_risk.sum() + 1)
    hazard = (died.sum(axis=0) + overall) / (at_risk.sum(axis=0) + 1)
    return np.log(hazard / (1 - hazard))
