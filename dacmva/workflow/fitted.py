"""A method once it is trained and chosen, and before any test patient has been looked at."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dacmva.evaluation.curves import Curves
from dacmva.methods import Method
from dacmva.models.model import Model, Profiles
from dacmva.workflow.imputers import Imputer
from dacmva.workflow.problem import Problem


@dataclass(frozen=True)
class Fitted:
    """`predict` gives curves for those test patients who have what the method reads."""

    method: Method
    predict: Callable[[pd.Index], Curves]
    validation: dict[str, float] = field(default_factory=dict)
    rank: tuple[bool, float] | None = None  # on validation; lower is better
    model: Model | None = None
    imputer: Imputer | None = None
    config: dict[str, Any] = field(default_factory=dict)
    trials: int = 0
    notes: list[str] = field(default_factory=list)


def predictor(model: Model, problem: Problem, reads: str) -> Callable[[pd.Index], Curves]:
    """Test patients take the path that `dacmva predict` takes, from one modality alone."""
    matrices = {reads: getattr(problem.partition.cohort, reads)}
    return lambda patients: model.curves(Profiles(patients, matrices))[0]
