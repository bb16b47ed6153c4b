"""`auto`'s closed form on any number of inputs, each with its own gaps."""

from dataclasses import dataclass

import numpy as np

from dacmva.methods.auto.fits import Outcomes, Score, from_outcomes
from dacmva.methods.auto.settings import StudentSettings
from dacmva.methods.auto.student import Input, Student, Teacher, learn_student
from dacmva.methods.auto.views import MOST_COLUMNS
from dacmva.util.arrays import Array

PSEUDO_PATIENTS = 2  # with uncorrelated scores, which keep a covariance from few pairs invertible
STEADYING = 0.3  # of each score's variance, added to it, so that near copies share a weight
EM_STEPS = 30


@dataclass(frozen=True)
class Learned:
    """For each input, the score to use `alone`, and its `part` of the score from every input.

    `covariance` is between all of those in that order. `logits` are each patient's leave-one-out
    hazard logits from the inputs fitted in turn, which say how well the fit went.
    """

    alone: list[Student]
    parts: list[Student]
    covariance: Array
    logits: Array


def learn(inputs: list[Input], outcomes: Outcomes, settings: StudentSettings) -> Learned:
    """The work grows with the number of inputs, and not with the number of their subsets."""
    plain = [from_outcomes(one.z, outcomes[one.has]) for one in inputs]
    alone = [
        learn_student(
            one,
            outcomes,
            teacher_on(teaching_columns(one, inputs, outcomes), outcomes),
            settings,
            own,
        )
        for one, own in zip(inputs, plain, strict=True)
    ]
    # Two ways to combine the inputs. Their errors differ, so their mean is better than either.
    in_turn, scores = _in_turn(inputs, plain, outcomes), [student.score for student in alone]
    ways = zip(in_turn, _side_by_side(inputs, scores), strict=True)
    parts = [(first + second) * 0.5 for first, second in ways]
    covariance = score_covariance(inputs * 2, scores + parts)
    # Wider scores need a baseline further from the life table. Each part brings its share of that.
    explained = covariance[len(inputs) :, len(inputs) :].sum(axis=0)
    shift = outcomes.baseline(_summed(inputs, parts) @ outcomes.shapes) - outcomes.life_table
    baselines = outcomes.life_table + np.outer(explained / explained.sum(), shift)
    logits = outcomes.logits(_summed(inputs, in_turn))
    return Learned(alone, list(map(Student, parts, baselines)), covariance, logits)


def teaching_columns(student: Input, inputs: list[Input], outcomes: Outcomes) -> Array:
    """The other inputs' strongest columns side by side, 0 in the gaps, with a total variance of 1.

    An input that every patient with an outcome has needs no teacher, and gets one column of zeros.
    """
    others = (
        [] if student.has[outcomes.known].all() else [one for one in inputs if one is not student]
    )
    strengths = [(one.z**2).sum(axis=0) for one in others]
    least = np.sort(np.concatenate([[0], *strengths]))[-MOST_COLUMNS:][0]
    blocks = [
        one.for_everyone(one.z[:, own >= least]) for one, own in zip(others, strengths, strict=True)
    ]
    columns = np.hstack(blocks or [np.zeros((len(student.has), 1))])
    return columns / np.sqrt(max(np.vdot(columns, columns) / len(columns), 1e-9))


def teacher_on(columns: Array, outcomes: Outcomes) -> Teacher:
    return Teacher(columns, from_outcomes(columns, outcomes)(columns))


def _in_turn(inputs: list[Input], plain: list[Score], outcomes: Outcomes) -> list[Score]:
    """Each input's fit to what the leave-one-out scores of those before it left unexplained.

    The plentiful go first, and among those about as plentiful the narrow, such as the covariates.
    """
    first, *later = sorted(
        range(len(inputs)), key=lambda n: (-inputs[n].has.mean().round(1), inputs[n].x.shape[1])
    )
    fits, so_far = list(plain), inputs[first].for_everyone(plain[first].held_out)
    for number in later:
        one = inputs[number]
        fits[number] = from_outcomes(one.z, outcomes[one.has], outcomes.logits(so_far)[one.has])
        so_far[one.has] += fits[number].held_out
    return fits


def _side_by_side(inputs: list[Input], scores: list[Score]) -> list[Score]:
    """Each input's score alone, weighed so that what several of them say counts once.

    A calibrated score's covariance with the truth is its own variance, so no outcome is needed.
    """
    covariance = score_covariance(inputs, scores)
    variances = covariance.diagonal()
    shares = np.linalg.solve(covariance + STEADYING * np.diag(variances), variances)
    return [score * share for score, share in zip(scores, shares, strict=True)]


def _summed(inputs: list[Input], scores: list[Score]) -> Array:
    pairs = zip(inputs, scores, strict=True)
    return np.sum([one.for_everyone(score.held_out) for one, score in pairs], axis=0)


def score_covariance(inputs: list[Input], scores: list[Score]) -> Array:
    """The covariance of the leave-one-out levels, by expectation-maximisation over the gaps."""
    levels = np.hstack(
        [one.for_everyone(score.held_out[:, :1]) for one, score in zip(inputs, scores, strict=True)]
    )
    has, identity = np.column_stack([one.has for one in inputs]), np.eye(len(scores))
    patterns, pattern_of, counts = np.unique(has, axis=0, return_inverse=True, return_counts=True)
    products = np.zeros((len(patterns), *identity.shape))
    np.add.at(products, pattern_of, levels[:, :, None] * levels[:, None, :])
    observed = patterns[:, :, None] & patterns[:, None, :]
    covariance = start = np.diag((levels**2).sum(axis=0) / has.sum(axis=0) + 1e-6)
    for _ in range(EM_STEPS):
        regressions = covariance @ (
            np.linalg.inv(np.where(observed, covariance, identity)) * observed
        )
        total = (regressions @ products @ regressions.transpose(0, 2, 1)).sum(axis=0)
        total += np.tensordot(counts, covariance - regressions @ covariance, 1)
        covariance = ((total + total.T) / 2 + PSEUDO_PATIENTS * start) / (
            len(has) + PSEUDO_PATIENTS
        )
    return covariance
