"""The steps of `auto`, on views of the two modalities."""

from dataclasses import dataclass, replace

import numpy as np

from dacmva.methods.auto.fits import (
    LinearFit,
    Targets,
    hazard_ridge,
    least_squares_shares,
    likelihood_shares,
    newton,
    ridge,
)
from dacmva.util.arrays import Array, Arrays

IMPUTED_SHARE = 0.2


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

    def mixed(self, own_share: float, other: "Score", share: float) -> "Score":
        """A weighted sum with a score of the same rows, and of the same or fewer views."""
        return Score(
            {v: own_share * w + share * other.weights.get(v, 0) for v, w in self.weights.items()},
            own_share * self.bias + share * other.bias,
            own_share * self.held_out + share * other.held_out,
            self.shares,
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


def learn(patients: Patients, without: str = "") -> Learned:
    """Without views of A, or without pairs, this is a plain model of B's outcomes.

    `without` names a step to leave out, to measure what it adds: "correction" or "imputation".
    """
    has_a, has_b, targets = patients.has_a, patients.has_b, patients.targets
    b, paired = rows_of(patients.b, has_b), has_a[has_b]
    teacher, held_out = None, np.zeros(len(has_b))
    if not patients.a or paired.sum() < 2:
        student = from_outcomes(b, targets[has_b], held_out[has_b])
        held_out[has_b], known = student.held_out, has_b
    else:
        teacher = from_outcomes(rows_of(patients.a, has_a), targets[has_a], held_out[has_a])
        student = from_teacher(rows_of(b, paired), teacher(rows_of(patients.a, has_a & has_b)))
        offset = student(b)
        offset[paired] = student.held_out
        student = replace(student, held_out=offset)
        if without != "correction":
            student = student.mixed(1, from_outcomes(b, targets[has_b], offset), 1)
        if without != "imputation" and "linear" in b:
            student = student.mixed(1 - IMPUTED_SHARE, from_imputations(patients), IMPUTED_SHARE)
        held_out[has_b], known = student.held_out, has_a | has_b
        held_out[has_a] = teacher.held_out
    baseline = newton(np.empty((known.sum(), 0)), targets[known], held_out[known], 1)[1]
    return Learned(teacher, student, baseline, held_out)


def from_imputations(patients: Patients) -> Score:
    """A linear hazard model on everyone's B: real where there is one, else imputed by ridge."""
    a, b, has_b = patients.a["linear"], patients.b["linear"], patients.has_b
    paired = patients.has_a & has_b
    imputer = ridge(a[paired], b[paired])
    z = np.where(has_b[:, None], b, a @ imputer.weights + imputer.bias)
    fit = hazard_ridge(z, patients.targets, np.zeros(len(z)))
    bias = -z.mean(axis=0) @ fit.weights  # like the teacher's, it counts from the whole cohort
    return Score({"linear": fit.weights}, bias, fit.held_out[has_b] + bias, {})
