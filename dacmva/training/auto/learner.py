"""The steps of `auto`, on views of the two modalities."""

from dataclasses import dataclass

import numpy as np

from dacmva.arrays import Array, Arrays
from dacmva.training.auto.fits import (
    LinearFit,
    Targets,
    hazard_ridge,
    least_squares_shares,
    likelihood_shares,
    newton,
    ridge,
)


@dataclass(frozen=True)
class Score:
    """A log odds of hazard that is linear in each view. `held_out` is for its own rows."""

    weights: Arrays
    bias: float
    held_out: Array
    shares: dict[str, float]

    @classmethod
    def blend(cls, fits: dict[str, LinearFit], shares: Array) -> "Score":
        parts = list(zip(fits.items(), shares.tolist(), strict=True))
        return cls(
            {view: share * fit.weights for (view, fit), share in parts},
            sum(share * fit.bias for (_, fit), share in parts),
            np.sum([share * fit.held_out for (_, fit), share in parts], axis=0),
            {view: share for (view, _), share in parts},
        )

    def __call__(self, views: Arrays) -> Array:
        return self.bias + np.sum([views[view] @ w for view, w in self.weights.items()], axis=0)


def rows_of(views: Arrays, rows: Array) -> Arrays:
    return {view: z[rows] for view, z in views.items()}


def from_outcomes(views: Arrays, targets: Targets, offset: Array) -> Score:
    """What the outcomes say beyond `offset`."""
    fits = {view: hazard_ridge(z, targets, offset) for view, z in views.items()}
    return Score.blend(fits, likelihood_shares(list(fits.values()), targets, offset))


def from_teacher(views: Arrays, scores: Array) -> Score:
    fits = {view: ridge(z, scores) for view, z in views.items()}
    return Score.blend(fits, least_squares_shares(list(fits.values()), scores))


@dataclass(frozen=True)
class Patients:
    """Views have a row for every patient, which counts only where `has_a` or `has_b` says so."""

    a: Arrays
    b: Arrays
    has_a: Array
    has_b: Array
    targets: Targets

    def __getitem__(self, rows: Array) -> "Patients":
        views = rows_of(self.a, rows), rows_of(self.b, rows)
        return Patients(*views, self.has_a[rows], self.has_b[rows], self.targets[rows])


@dataclass(frozen=True)
class Learned:
    """Scores from each modality, and the baseline logits that they are added to.

    `held_out` is each patient's leave-one-out score, from A if they have it and else from B.
    """

    teacher: Score | None
    student: Score
    baseline: Array
    held_out: Array


def learn(patients: Patients, correct: bool = True) -> Learned:
    """Without views of A, or without pairs, this is a plain model of B's outcomes.

    `correct` is false only to measure what the correction by B's own outcomes adds.
    """
    has_a, has_b, targets = patients.has_a, patients.has_b, patients.targets
    b, paired = rows_of(patients.b, has_b), has_a[has_b]
    teacher, held_out = None, np.zeros(len(has_b))
    if not patients.a or paired.sum() < 2:
        student = from_outcomes(b, targets[has_b], held_out[has_b])
        held_out[has_b], known = student.held_out, has_b
    else:
        teacher = from_outcomes(rows_of(patients.a, has_a), targets[has_a], held_out[has_a])
        taught = from_teacher(rows_of(b, paired), teacher(rows_of(patients.a, has_a & has_b)))
        offset = taught(b)
        offset[paired] = taught.held_out
        student = Score(taught.weights, taught.bias, offset, taught.shares)
        if correct:
            extra = from_outcomes(b, targets[has_b], offset)
            weights = {view: w + extra.weights[view] for view, w in taught.weights.items()}
            student = Score(weights, taught.bias, offset + extra.held_out, taught.shares)
        held_out[has_b], known = student.held_out, has_a | has_b
        held_out[has_a] = teacher.held_out
    baseline = newton(np.empty((known.sum(), 0)), targets[known], held_out[known], 1)[1]
    return Learned(teacher, student, baseline, held_out)
