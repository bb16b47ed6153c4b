"""Penalised linear fits that also give each row's leave-one-out score, at no extra fitting."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, softmax

from dacmva.evaluation.time_grid import baseline_logits
from dacmva.models import ridge as shared
from dacmva.models.ridge import LinearFit
from dacmva.util.arrays import Array

RIDGE_PENALTIES = np.geomspace(1e-2, 1e2, 17)
HAZARD_PENALTIES = np.geomspace(100, 0.03, 11)  # one over the prior variance of the score
HOPELESS = 6  # log-likelihood behind the best penalty, past which weaker ones are not tried
BASELINE_PENALTY = 0.5  # keeps an interval without deaths finite


@dataclass(frozen=True)
class Targets:
    at_risk: Array
    died: Array

    def __getitem__(self, rows: Array) -> "Targets":
        return Targets(self.at_risk[rows], self.died[rows])

    def loss(self, logits: Array) -> float:
        return float((self.at_risk * np.logaddexp(0, logits) - self.died * logits).sum())


def ridge(z: Array, y: Array) -> LinearFit:
    return shared.ridge(z, y, RIDGE_PENALTIES)


def hazard_ridge(z: Array, targets: Targets, offset: Array) -> LinearFit:
    """A proportional-odds hazard model on top of `offset`.

    With few deaths the best penalty is mostly luck, so the fits are averaged by their
    leave-one-out likelihood. The baseline hazard is fitted too, and not returned.
    """
    start, losses, fits = None, [], []
    for penalty in HAZARD_PENALTIES:
        weights, baseline, held_out = start = newton(z, targets, offset, penalty, start)
        losses.append(targets.loss((offset + held_out)[:, None] + baseline))
        fits.append((weights, held_out))
        if losses[-1] > min(losses) + HOPELESS:
            break
    shares = softmax(-np.array(losses))
    weights, held_out = (shares @ np.array(part) for part in zip(*fits, strict=True))
    return LinearFit(weights, 0.0, held_out)


def newton(
    z: Array,
    targets: Targets,
    offset: Array,
    penalty: float,
    start: tuple[Array, ...] | None = None,
) -> tuple[Array, Array, Array]:
    """The weights, the baseline logits, and leave-one-out scores from one Newton step each."""
    life_table = baseline_logits(targets.at_risk, targets.died)
    weights, baseline = start[:2] if start else (np.zeros(z.shape[1]), life_table)
    for _ in range(50):
        hazard = expit((offset + z @ weights)[:, None] + baseline)
        slope, curvature = (
            targets.at_risk * hazard - targets.died,
            targets.at_risk * hazard * (1 - hazard),
        )
        rooted, mixed = z * np.sqrt(curvature.sum(axis=1))[:, None], z.T @ curvature
        hessian = np.block([[rooted.T @ rooted, mixed], [mixed.T, np.diag(curvature.sum(axis=0))]])
        penalties = np.repeat([penalty, BASELINE_PENALTY], [len(weights), len(baseline)])
        gradient = np.concatenate([z.T @ slope.sum(axis=1), slope.sum(axis=0)])
        gradient += penalties * np.concatenate([weights, baseline - life_table])
        factor = cho_factor(hessian + np.diag(penalties), lower=True)
        step = cho_solve(factor, gradient)
        if gradient @ step < 1e-3:
            break
        step_weights, step_baseline = np.split(step, [len(weights)])
        damping = min(1, 3 / np.abs((z @ step_weights)[:, None] + step_baseline).max())
        weights, baseline = weights - damping * step_weights, baseline - damping * step_baseline
    # Scores count from the cohort's centre, which the baseline absorbs.
    centre = np.average(z, axis=0, weights=curvature.sum(axis=1) + 1e-12)
    padded = np.hstack([z - centre, np.zeros((len(z), len(baseline)))])
    variance = (solve_triangular(factor[0], padded.T, lower=True) ** 2).sum(axis=0)
    shift = variance * slope.sum(axis=1) / (1 - variance * curvature.sum(axis=1)).clip(0.05)
    return weights, baseline, z @ weights + shift


def least_squares_shares(fits: list[LinearFit], y: Array) -> Array:
    """Shares that sum to 1, for the blend whose leave-one-out scores lie nearest `y`."""
    shares = nnls(np.column_stack([fit.held_out - y.mean() for fit in fits]), y - y.mean())[0]
    return (shares + 1e-9) / (shares + 1e-9).sum()


def likelihood_shares(fits: list[LinearFit], targets: Targets, offset: Array) -> Array:
    """Shares that sum to 1: equal ones, until the outcomes give reason to prefer a fit."""
    scores = np.column_stack([fit.held_out for fit in fits])
    even = scores.mean(axis=1)
    tilt = newton(scores - even[:, None], targets, offset + even, penalty=len(fits) ** 2)[0]
    shares = (1 / len(fits) + tilt).clip(0)
    return shares / shares.sum()
