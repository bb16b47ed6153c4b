"""The default method as a scikit-survival estimator, fitted in this process."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data
from sksurv.base import SurvivalAnalysisMixin
from sksurv.functions import StepFunction
from sksurv.util import check_y_survival

from dacmva.data.cohort import Cohort
from dacmva.data.matrix import Matrix
from dacmva.data.split import holdout
from dacmva.errors import InputError, examples
from dacmva.evaluation.curves import Curves
from dacmva.methods.auto.method import fit_auto_here
from dacmva.methods.problem import Problem
from dacmva.models.model import Profiles
from dacmva.settings import Settings
from dacmva.util.arrays import Array


class AutoSurvival(SurvivalAnalysisMixin, BaseEstimator):
    """`auto` on one table `X`, in which a row of nothing but gaps marks a missing modality.

    `a`, `b` and `covariates` choose columns of `X` by name, position, slice or mask. Left out, each
    takes the columns named `a:...`, `b:...` or `covariates:...`. Times keep the unit of `y`.
    The fitted `model_` is a `dacmva.Model`.
    """

    def __init__(
        self,
        a: Any = None,
        b: Any = None,
        covariates: Any = None,
        features_a: int | None = None,
        features_b: int | None = None,
        seed: int = 0,
    ) -> None:
        self.a, self.b, self.covariates = a, b, covariates
        self.features_a, self.features_b, self.seed = features_a, features_b, seed

    def fit(self, X: Any, y: Array) -> Self:
        """`y` is a structured array of event and time, as `sksurv.util.Surv` makes."""
        event, time = check_y_survival(y)
        check_consistent_length(X, time)
        profiles = self._profiles(X, reset=True)
        outcomes = pd.DataFrame({"time": time, "event": event}, profiles.patients)
        cohort = Cohort(profiles.matrices, outcomes, profiles.covariates)
        settings = Settings(seed=self.seed, features_a=self.features_a, features_b=self.features_b)
        problem = Problem(cohort, holdout(cohort, 0, self.seed), settings)
        self.model_, self.unique_times_ = fit_auto_here(problem), np.unique(time)
        return self

    def predict(self, X: Any) -> Array:
        """Each row's risk, from whatever the row has. Higher is worse."""
        return self._curves(X).risk(self.model_.follow_up)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> Array:
        """A step function for each row, or with `return_array` its values at `unique_times_`."""
        survival = self._curves(X).at(self.unique_times_)
        if return_array:
            return survival
        times = np.append(0, self.unique_times_[positive := self.unique_times_ > 0])
        return np.array([StepFunction(times, np.append(1, row[positive])) for row in survival])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _curves(self, X: Any) -> Curves:
        check_is_fitted(self)
        return self.model_.curves(self._profiles(X, reset=False))[0]

    def _profiles(self, X: Any, reset: bool) -> Profiles:
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = pd.DataFrame(X)
        table = table.set_axis(pd.RangeIndex(len(table), name="patient").astype(str))
        matrices = {name: _matrix(name, self._columns(table, name)) for name in "ab"}
        empty = table.index.difference(matrices["a"].patients.union(matrices["b"].patients))
        if len(empty):
            raise InputError(f"Rows {examples(empty)} of X have neither A nor B. Remove them.")
        return Profiles(table.index, matrices, self._columns(table, "covariates").infer_objects())

    def _columns(self, table: pd.DataFrame, part: str) -> pd.DataFrame:
        chosen = getattr(self, part)
        if chosen is None:
            chosen = table.columns.astype(str).str.startswith(f"{part}:")
        columns = pd.DataFrame(_safe_indexing(table, chosen, axis=1))
        return columns.rename(columns=lambda name: str(name).removeprefix(f"{part}:"))


def _matrix(name: str, columns: pd.DataFrame) -> Matrix:
    if columns.empty or not columns.columns.is_unique:
        raise InputError(
            f"X needs distinct columns for {name.upper()}. Name them {name}:FEATURE, or choose "
            f"them with AutoSurvival({name}=...)."
        )
    columns = columns.dropna(how="all")
    values = check_array(
        columns, dtype=np.float32, ensure_all_finite="allow-nan", ensure_min_samples=0
    )
    return Matrix(columns.index, columns.columns, values)
