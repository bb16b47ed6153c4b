"""The rows that `auto`'s networks train on in each fold."""

import numpy as np
from scipy.special import expit

from dacmva.methods.auto.fits import Outcomes
from dacmva.methods.auto.student import Teacher
from dacmva.methods.network_stage import row_numbers
from dacmva.util.arrays import Arrays, spaced

OUTCOME_SHARE = 0.3  # of a target; the rest is the teacher's hazard
MOST_POOL = 4000  # more than a trial's steps can use
LEAST_EPOCH = 80  # real rows, which repeat if there are fewer, so that a trial has enough steps


def network_rows(data: Arrays) -> Arrays:
    """From `StudentTrainer`'s data to `SurvivalTrainer`'s. Each fold has its own teacher, so it has
    its own copy of the real rows, its own imputed pool, and then the rows that it holds out.
    """
    has, columns, everyone = (
        data["has"],
        data["columns"],
        Outcomes.of(data["at_risk"], data["died"]),
    )
    place, blocks = np.cumsum(has) - 1, []
    for fold, train in enumerate(data["train"][:-1]):
        teacher, outcomes = Teacher(columns, data["scores"][fold]), everyone.only(train)
        real, held = np.flatnonzero(has & train), np.flatnonzero(data["fold"] == fold)
        pool = spaced(np.flatnonzero(teacher.has & outcomes.known), MOST_POOL)
        imputer = teacher.imputer(has & train, data["x"][place[real]])
        # A patient without an outcome gets the average follow-up and the teacher's hazards.
        at_risk = np.where(
            outcomes.known[:, None], outcomes.at_risk, outcomes.at_risk[outcomes.known].mean(axis=0)
        )
        own = np.where(teacher.has, OUTCOME_SHARE, 1)[:, None] * outcomes.known[:, None]
        died = own * outcomes.died + (1 - own) * at_risk * expit(outcomes.logits(teacher.scores))
        for role, rows, x in (
            ("train_rows", real, data["x"][place[real]]),
            ("pool_rows", pool, columns[pool] @ imputer.weights + imputer.bias),
            ("held_rows", held, data["x"][place[held]]),
        ):
            blocks.append(
                (
                    np.full(len(rows), f"{role}.{fold}"),
                    x.astype(np.float32),
                    at_risk[rows],
                    died[rows],
                )
            )
    labels, *values = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    found = {
        name: v.astype(np.float32, copy=False)
        for name, v in zip(("x", "at_risk", "died"), values, strict=True)
    }
    for role in ("train_rows", "pool_rows", "held_rows"):
        found[role] = row_numbers(
            np.array([labels == f"{role}.{fold}" for fold in range(len(data["train"]) - 1)])
        )
    return found | {
        "train_rows": np.tile(
            found["train_rows"], max(1, round(LEAST_EPOCH / found["train_rows"].shape[1]))
        )
    }
