"""Hazard models that choose their own penalty, and give each patient's leave-one-out score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from dacmva.evaluation.time_grid import baseline_logits
from dacmva.util.arrays import Array

VARIANCES = np.geomspace(3e-3, 30, 13)  # that a score may have beforehand, in squared logits
BASELINE_PENALTY = 0.5  # keeps an interval without deaths finite
AS_LEVEL, AS_TREND = np.eye(2)  # a score's two columns
MOST_STEPS, SETTLED = 12, 0.05  # Newton steps, and the root mean square change that ends them


@dataclass(frozen=True)
class Outcomes:
    """Patients x intervals. A patient without an outcome is never at risk, and so never counts.

    `shapes` says how a score's two columns count in each interval: the level counts the same in
    all, and the trend rises through 0 at the average death.
    """

    at_risk: Array
    died: Array
    shapes: Array

    @classmethod
    def of(cls, at_risk: Array, died: Array) -> "Outcomes":
        deaths, interval = died.sum(axis=0, dtype=float) + 1e-3, np.arange(died.shape[1])
        centred = interval - np.average(interval, weights=deaths)
        trend = centred / max(np.average(centred**2, weights=deaths), 0.25) ** 0.5
        return cls(at_risk, died, np.array([np.ones(len(trend)), trend.clip(-2, 2)]))

    def __getitem__(self, rows: Array) -> "Outcomes":
        return Outcomes(self.at_risk[rows], self.died[rows], self.shapes)

    def only(self, known: Array) -> "Outcomes":
        """The same patients, with the outcomes of those who are not `known` forgotten."""
        return Outcomes.of(self.at_risk * known[:, None], self.died * known[:, None])

    @property
    def known(self) -> Array:
        return np.asarray(self.at_risk.any(axis=1))

    @property
    def life_table(self) -> Array:
        return baseline_logits(self.at_risk, self.died).astype(float)

    def derivatives(self, logits: Array, shape: Array) -> tuple[Array, Array]:
        """The slope and the curvature of each patient's log-likelihood along `shape`."""
        hazard = expit(logits)
        expected = self.at_risk * hazard
        return (self.died - expected) @ shape, (expected * (1 - hazard)) @ shape**2 + 1e-9

    def baseline(self, offset: Array) -> Array:
        """The logit for each interval that, added to `offset`, fits the outcomes best."""
        baseline = start = self.life_table
        for _ in range(8):
            hazard = expit(offset + baseline)
            slope = (self.died - self.at_risk * hazard).sum(axis=0) - BASELINE_PENALTY * (
                baseline - start
            )
            curvature = (self.at_risk * hazard * (1 - hazard)).sum(axis=0) + BASELINE_PENALTY
            baseline = baseline + (slope / curvature).clip(-1, 1)
        return baseline

    def logits(self, scores: Array) -> Array:
        """Hazard logits from scores (patients x 2), with the baseline that suits them."""
        offset = scores @ self.shapes
        return offset + self.baseline(offset)


@dataclass(frozen=True)
class Score:
    """`z @ weights + bias`. `held_out` is each training row's, had the row been left out."""

    weights: Array
    bias: Array
    held_out: Array

    def __call__(self, z: Array) -> Array:
        return z @ self.weights + self.bias

    def __add__(self, other: "Score") -> "Score":
        return Score(
            self.weights + other.weights, self.bias + other.bias, self.held_out + other.held_out
        )

    def __mul__(self, factor: float | Array) -> "Score":
        return Score(self.weights * factor, self.bias * factor, self.held_out * factor)


@dataclass(frozen=True)
class Prior:
    """A log-normal belief in a score's variance: its median, and the deviation of its logarithm."""

    variance: float
    doubt: float

    def log_density(self, variances: Array) -> Array:
        return -0.5 * (np.log(variances / self.variance) / self.doubt) ** 2


LEVEL, TREND = Prior(0.5, 2), Prior(0.04, 1.5)
ADDED_LEVEL, ADDED_TREND = Prior(0.4, 1), Prior(0.02, 1)  # beyond what other inputs have said


def hazard_ridge(
    z: Array,
    outcomes: Outcomes,
    offset: Array,
    shape: Array,
    prior: Prior,
    steps: int = MOST_STEPS,
    own_baseline: bool = False,
) -> Score:
    """A hazard model whose logits are `offset` plus one score, which counts as `shape` says.

    With few deaths the best penalty is mostly luck, so the fits are averaged by their marginal
    likelihood, in Laplace's approximation. The score's mean over the rows is 0. With
    `own_baseline` a logit for each interval is fitted too, and not returned.
    """
    weights, score = np.zeros(z.shape[1]), np.zeros(len(z))
    centred = z - (mean := z.mean(axis=0))
    for _ in range(steps):
        logits = offset + score[:, None] * shape
        if own_baseline:
            logits += outcomes.baseline(logits)
        slope, curvature = outcomes.derivatives(logits, shape)
        if own_baseline:  # it absorbs the mean, in which a patient counts by their curvature
            centred = z - curvature @ z / curvature.sum()
        response = slope + curvature * (centred @ weights)
        rooted = centred * np.sqrt(curvature)[:, None]
        strengths, axes = np.linalg.eigh(rooted.T @ rooted)
        strengths, moments = strengths.clip(0)[:, None], axes.T @ (centred.T @ response)
        inverses = 1 / (strengths + 1 / VARIANCES)
        evidence = moments**2 @ inverses - np.log1p(strengths * VARIANCES).sum(axis=0)
        inverse = inverses @ softmax(0.5 * evidence + prior.log_density(VARIANCES))
        step = axes @ (inverse * moments) - weights
        change = centred @ step
        weights = weights + step * min(1, 3 / (np.abs(change).max() * np.abs(shape).max() + 1e-9))
        score = z @ weights - mean @ weights
        if np.mean(change**2) < SETTLED**2:
            break
    variance, fitted = (centred @ axes) ** 2 @ inverse, centred @ weights
    shift = variance * (curvature * fitted - response) / (1 - variance * curvature).clip(0.05)
    return Score(weights[:, None], -mean @ weights[:, None], (score + shift)[:, None])


def from_outcomes(z: Array, outcomes: Outcomes, known: Array | None = None) -> Score:
    """A score of two columns, the level of the hazard logit and its trend over time.

    With `known` logits for the same patients, it is what the outcomes say beyond those.
    """
    flat, rising = outcomes.shapes
    if known is None:
        level = hazard_ridge(z, outcomes, np.zeros(1), flat, LEVEL, own_baseline=True)
        logits = level(z) + outcomes.baseline(level(z))
    else:
        level = hazard_ridge(z, outcomes, known, flat, ADDED_LEVEL)
        logits = level(z) + known
    trend = hazard_ridge(
        z, outcomes, logits, rising, TREND if known is None else ADDED_TREND, steps=1
    )
    return level * AS_LEVEL + trend * AS_TREND


def matching_baseline(offset: Array, logits: Array) -> Array:
    """The baseline with which `offset` gives these patients the same mean survival as `logits`."""
    wanted = expit(-logits).cumprod(axis=1).mean(axis=0)
    baseline, alive = logits.mean(axis=0) - offset.mean(axis=0), np.ones(len(offset))
    for interval, own in enumerate(offset.T):
        for _ in range(8):
            spared = expit(-own - baseline[interval])
            excess = np.mean(alive * spared) - wanted[interval]
            slope = np.mean(alive * spared * (1 - spared)) + 1e-12
            baseline[interval] += np.clip(excess / slope, -1, 1)
        alive = alive * expit(-own - baseline[interval])
    return baseline
