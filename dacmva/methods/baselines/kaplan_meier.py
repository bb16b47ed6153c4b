"""The baselines that read no measurement."""

from typing import Literal

import numpy as np
import pandas as pd

from dacmva.evaluation.curves import Curves, kaplan_meier
from dacmva.methods.base import Fitted, Method
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner
from dacmva.util.arrays import Array


class KaplanMeier(Method):
    """One curve for each group, or for all. A group unseen in training gets everyone's curve."""

    baseline = True

    def __init__(
        self, name: str, description: str, reads: Literal["scarce", "group"] = "scarce"
    ) -> None:
        self.name, self.description, self.reads = name, description, reads

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        train, edges = problem.fitting & problem.has_outcome, problem.grid.edges

        def groups(patients: pd.Index) -> Array:
            by_group = problem.groups if self.reads == "group" else None
            return (
                np.full(len(patients), "") if by_group is None else by_group[patients].to_numpy(str)
            )

        def curve(group: str) -> Array:
            rows = train & (groups(problem.patients) == group)
            rows = rows if rows.any() else train
            return np.append(1, kaplan_meier(problem.time[rows], problem.event[rows], edges[1:]))

        def predict(patients: pd.Index) -> Curves:
            names, places = np.unique(groups(patients), return_inverse=True)
            return Curves(edges, np.array([curve(name) for name in names])[places])

        return Fitted(predict=predict)
