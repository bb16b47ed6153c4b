"""The rows that `auto`'s networks train on in each fold."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from dacmva.methods.auto.fits import Outcomes
from dacmva.methods.auto.student import Teacher
from dacmva.methods.network_stage import row_numbers
from dacmva.util.arrays import Array, Arrays, spaced

OUTCOME_SHARE = 0.3  # of a target; the rest is the teacher's hazard
MOST_POOL = 4000  # more than a trial's steps can use
LEAST_EPOCH = 80  # real rows, which repeat if there are fewer, so that a trial has enough steps

Impute = Callable[[int, Array], Array]  # a fold's imputations of the patients with these numbers


def network_rows(
    data: Arrays, impute: Impute | None = None, imputable: Array | bool = True
) -> Arrays:
    """From `StudentTrainer`'s data to `SurvivalTrainer`'s. Each fold has its own teacher, so it has
    its own copy of the real rows, its own imputed pool, and then the rows that it holds out.

    The pool comes from the teacher's ridge regression, or from `impute` for the `imputable`.
    """
    x, targets, roles = [], [], []
    has, place = data["has"], np.cumsum(data["has"]) - 1
    for fold, train in enumerate(data["train"][:-1]):
        outcomes = Outcomes.of(data["at_risk"], data["died"]).only(train)
        teacher = Teacher(data["columns"], data["scores"][fold])
        real, held = np.flatnonzero(has & train), np.flatnonzero(data["fold"] == fold)
        pool = spaced(np.flatnonzero(teacher.has & outcomes.known & imputable), MOST_POOL)
        if impute:
            imputed = impute(fold, pool)
        else:
            ridge = teacher.imputer(has & train, data["x"][place[real]])
            imputed = (teacher.columns[pool] @ ridge.weights + ridge.bias).astype(np.float32)
        x += [data["x"][place[real]], imputed, data["x"][place[held]]]
        targets.append(_targets(outcomes, teacher)[:, np.concatenate([real, pool, held])])
        roles.append(np.repeat(3 * fold + np.arange(3), [len(real), len(pool), len(held)]))
    at_risk, died = np.concatenate(targets, axis=1, dtype=np.float32)
    masks = np.concatenate(roles) == np.arange(3 * len(roles))[:, None]
    real, pool, held = (row_numbers(masks[role::3]) for role in range(3))
    return {
        "x": np.concatenate(x),
        "at_risk": at_risk,
        "died": died,
        "train_rows": np.tile(real, max(1, round(LEAST_EPOCH / len(real[0])))),
        "pool_rows": pool,
        "held_rows": held,
    }


def _targets(outcomes: Outcomes, teacher: Teacher) -> Array:
    """`at_risk` and `died`. Without an outcome, the average follow-up and the teacher's hazards."""
    known = outcomes.known[:, None]
    at_risk = np.where(known, outcomes.at_risk, outcomes.at_risk[outcomes.known].mean(axis=0))
    expected = at_risk * expit(outcomes.logits(teacher.scores))
    share = np.where(teacher.has[:, None], OUTCOME_SHARE, 1) * known
    return np.array([at_risk, share * outcomes.died + (1 - share) * expected])
