"""The rows that a survival network trains on in each fold: real ones, then imputed ones."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dacmva.methods.network_stage import row_numbers
from dacmva.methods.problem import Modality, Problem
from dacmva.util.arrays import Array, Arrays

# What becomes of the patients without the scarce modality. "resample" draws real rows instead.
Use = Literal["none", "add", "oversample", "resample"]


def imputed_patients(problem: Problem, use: Use) -> Array:
    """Whose imputations are trained on. Each carries the patient's own outcome."""
    if use not in ("add", "oversample"):
        return np.zeros(len(problem.patients), bool)
    wanted = ~problem.has(problem.scarce) if use == "add" else True
    return problem.has(str(problem.source)) & problem.has_outcome & problem.fitting & wanted


def survival_rows(problem: Problem, inputs: Modality, use: Use) -> Arrays:
    """All of `SurvivalTrainer`'s data but the imputed values, which `with_imputations` appends."""
    folds, real, imputed = (
        problem.folds(inputs.has),
        inputs.has & problem.has_outcome,
        imputed_patients(problem, use),
    )
    count = len(folds.train)
    # Each fold has its own copy of the imputed patients, and leaves out those whom it scores.
    patient = np.concatenate([np.flatnonzero(real), np.tile(np.flatnonzero(imputed), count)])
    owner = np.repeat(np.arange(-1, count), [real.sum(), *[imputed.sum()] * count])
    allowed = folds.train[:, patient]
    is_real, own = allowed & (owner < 0), allowed & (owner == np.arange(count)[:, None])
    pool = {"oversample": own, "resample": is_real}.get(use, own & False)
    at_risk, died = problem.grid.targets(problem.time[patient], problem.event[patient])
    return {
        "x": inputs.values[real],
        "at_risk": at_risk,
        "died": died,
        "train_rows": row_numbers(is_real | own if use == "add" else is_real),
        "pool_rows": row_numbers(pool),
        "held_rows": row_numbers(folds.held[:, real]),
        **problem.scorer_inputs(inputs.has),
    }


def with_imputations(data: Arrays, by_fold: Sequence[Array]) -> Arrays:
    parts = [values.reshape(-1, data["x"].shape[1]) for values in by_fold]
    return data | {"x": np.concatenate([data["x"], *parts], dtype=np.float32)}
