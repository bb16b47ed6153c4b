"""Predicted survival curves, and the Kaplan-Meier estimate."""

from dataclasses import dataclass

import numpy as np

from dacmva.util.arrays import Array, passes


@dataclass(frozen=True)
class Curves:
    """`survival` is patients x `times`, which rise from 0, in years."""

    times: Array
    survival: Array

    def __len__(self) -> int:
        return len(self.survival)

    def __getitem__(self, patients: Array) -> "Curves":
        return Curves(self.times, self.survival[patients])

    def at(self, times: Array) -> Array:
        """Survival, patients x times: linear between knots, then at the last interval's hazard."""
        right = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        start, end = self.survival[:, right - 1], self.survival[:, right]
        share = (times - self.times[right - 1]) / (self.times[right] - self.times[right - 1])
        values = start + (end - start) * np.minimum(share, 1)
        if (late := share > 1).any():
            ratio = end[:, late] / np.maximum(start[:, late], np.finfo(float).tiny)
            values[:, late] = end[:, late] * ratio ** (share[late] - 1)
        return values

    def at_own(self, times: Array) -> Array:
        """Each patient's survival at their own entry of `times`."""
        blocks = passes(len(self), 256)
        return np.concatenate([self[rows].at(times[rows]).diagonal() for rows in blocks])

    def risk(self, horizon: float) -> Array:
        """The share of the time up to `horizon` that each patient is expected to lose."""
        times = np.append(self.times[self.times < horizon], horizon)
        survival = self.at(times)
        years = np.zeros(len(self))
        for knot, width in enumerate(np.diff(times)):  # in one order, so equal curves tie exactly
            years += width * (survival[:, knot] + survival[:, knot + 1]) / 2
        return 1 - years / horizon


def step_values(knots: Array, values: Array, times: Array, before: float) -> Array:
    """Step functions (rows of `values`, which change at `knots`) at `times`."""
    padded = np.hstack([np.full((len(values), 1), before), values])
    return padded[:, np.searchsorted(knots, times, "right")]


def kaplan_meier(
    time: Array, event: Array, at: Array, counts: Array | None = None, censoring: bool = False
) -> Array:
    """The estimate at each of `at`; resamples x `at` if `counts` (resamples x patients) is given.

    With `censoring` it estimates the chance of staying uncensored, and a death at a tied time
    comes before the censoring.
    """
    weights = np.ones((1, len(time))) if counts is None else counts.astype(np.float64)
    order = np.argsort(time)
    knots, first = np.unique(time[order], return_index=True)
    leaving = np.add.reduceat(weights[:, order], first, axis=1)
    deaths = np.add.reduceat((weights * event)[:, order], first, axis=1)
    at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1]
    if censoring:
        at_risk, deaths = at_risk - deaths, leaving - deaths
    steps = np.cumprod(1 - deaths / np.maximum(at_risk, 1), axis=1)
    values = step_values(knots, steps, at, 1)
    return values[0] if counts is None else values
