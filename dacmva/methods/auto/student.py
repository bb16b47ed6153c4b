"""One input's risk score, learned from every patient: the paper's oversampling in closed form."""

from dataclasses import dataclass

import numpy as np

from dacmva.methods.auto.fits import (
    AS_LEVEL,
    Outcomes,
    Prior,
    Score,
    from_outcomes,
    hazard_ridge,
    matching_baseline,
)
from dacmva.methods.auto.settings import StudentSettings
from dacmva.methods.auto.views import View, fit_view
from dacmva.models.network import Layer, Network
from dacmva.models.ridge import LinearFit, ridge
from dacmva.util.arrays import Array

PENALTIES = np.geomspace(1e-2, 1e3, 11)  # of a ridge on columns whose variances sum to 1
FEWEST_PAIRS = 5
LARGE_COLUMN = 0.05  # a share of the variance, past which a column is no likelier to matter
MISSED_DOUBT = 0.75


@dataclass(frozen=True)
class Input:
    """A modality or the covariates. `x` and its view `z` have a row for each patient in `has`."""

    has: Array
    x: Array
    view: View
    z: Array

    @classmethod
    def seen(cls, x: Array, has: Array, settings: StudentSettings, seed: int) -> "Input":
        view = fit_view(x, settings, seed)
        return cls(has, x, view, view(x))

    def for_everyone(self, values: Array) -> Array:
        """Rows of values for this input's patients, with rows of 0 for the others."""
        everyone = np.zeros((len(self.has), values.shape[1]))
        everyone[self.has] = values
        return everyone


@dataclass(frozen=True)
class Teacher:
    """What the other inputs say of every patient: their strongest `columns`, which are 0 for a
    patient who has none, and the `scores` of a hazard model on those.
    """

    columns: Array
    scores: Array

    @property
    def has(self) -> Array:
        return np.asarray(self.columns.any(axis=1))

    def imputer(self, has: Array, values: Array) -> LinearFit:
        """A ridge regression from `columns` to the `values` of the patients in `has`."""
        return ridge(self.columns[has], values, PENALTIES)


@dataclass(frozen=True)
class Student:
    """A score of one input's view, and the logit for each interval that it is added to."""

    score: Score
    baseline: Array

    def network(self, view: View, outcomes: Outcomes) -> Network:
        """From the scaled input to hazard logits."""
        hazards = Network((Layer(outcomes.shapes, self.baseline),))
        return view.folded(self.score.weights, self.score.bias).then(hazards)


def learn_student(
    one: Input,
    outcomes: Outcomes,
    teacher: Teacher,
    settings: StudentSettings,
    plain: Score | None = None,
) -> Student:
    """The best score from this input alone. `outcomes` and `teacher` are for every patient.

    The more of the outcomes belong to patients who have the input, the more a `plain` hazard model
    of those patients counts. Without a teacher, or with too few pairs, it is all that there is.
    """
    logits, own = outcomes.logits(teacher.scores), outcomes[one.has]
    score = plain or from_outcomes(one.z, own)
    share = max(settings.plain_share, (own.known.sum() / max(1, outcomes.known.sum())) ** 2)
    if share < 1 and (teacher.has & one.has).sum() >= FEWEST_PAIRS:
        taught = _from_imputations(one, outcomes, teacher, logits, settings)
        taught += _missed(one, own, teacher, logits[one.has], settings)
        score = score * share + taught * (1 - share)
    # Those who have the input may be sicker than the rest, and the teacher knows by how much.
    shift = teacher.scores[one.has].mean(axis=0) - score.held_out.mean(axis=0)
    score = Score(score.weights, score.bias + shift, score.held_out + shift)
    return Student(score, matching_baseline(score.held_out @ outcomes.shapes, logits[one.has]))


def _from_imputations(
    one: Input, outcomes: Outcomes, teacher: Teacher, logits: Array, settings: StudentSettings
) -> Score:
    """A hazard model on everyone's imputed input, and on the real ones with the teacher as target.

    It is one Newton step from the teacher's `logits`. Its `held_out` scores are the fitted ones.
    """
    imputed, errors = _imputed_columns(one, teacher)
    slope, curvature = (d * teacher.has for d in outcomes.derivatives(logits, outcomes.shapes[0]))
    weights, paired = curvature / curvature.sum(), teacher.has[one.has]
    responses = weights[:, None] * teacher.scores + np.outer(slope / curvature.sum(), AS_LEVEL)
    imputed -= weights @ imputed
    real, errors = (rows[paired] - rows[paired].mean(axis=0) for rows in (one.z, errors))
    rooted, pairs = imputed * np.sqrt(weights)[:, None], len(real)
    share = max(settings.real_share, pairs / teacher.has.sum())
    # Adding the imputer's errors to the imputed rows would, on average, add their covariance.
    gram = (1 - share) * (rooted.T @ rooted + settings.noise * errors.T @ errors / pairs)
    gram += (share * real.T @ real + settings.penalty * np.eye(len(gram))) / pairs
    moments = (1 - share) * imputed.T @ responses
    moments += share * real.T @ teacher.scores[one.has][paired] / pairs
    solved = np.linalg.solve(gram, moments)
    return Score(solved, np.zeros(2), one.z @ solved)


def _imputed_columns(one: Input, teacher: Teacher) -> tuple[Array, Array]:
    """Everyone's imputed view, and the leave-one-out errors on those who have the input.

    The smooth part is not imputed but computed from imputed components. That keeps more of what
    sets the imputed patients apart, and is most of this model's gain over a linear one.
    """
    leading, width = one.view.leading(one.x), one.z.shape[1]
    fit = teacher.imputer(one.has, np.hstack([one.z - one.view.smooth(leading), leading]))
    imputed, held_out = (
        values[:, :width] + one.view.smooth(values[:, width:])
        for values in (teacher.columns @ fit.weights + fit.bias, fit.held_out)
    )
    return imputed, one.z - held_out


def _missed(
    one: Input, outcomes: Outcomes, teacher: Teacher, logits: Array, settings: StudentSettings
) -> Score:
    """What the patients' own outcomes add to the teacher, through what no other input predicts."""
    columns = one.z * np.sqrt(LARGE_COLUMN / (LARGE_COLUMN + one.z.var(axis=0)))
    novel = columns - teacher.imputer(one.has, columns).held_out
    added = hazard_ridge(
        novel, outcomes, logits, outcomes.shapes[0], Prior(settings.missed_variance, MISSED_DOUBT)
    )
    # A new patient comes without the other inputs, so this one must stand in for `novel`.
    fit = ridge(one.z, added(novel), PENALTIES)
    return Score(fit.weights, fit.bias, fit.held_out + added.held_out - added(novel)) * AS_LEVEL
