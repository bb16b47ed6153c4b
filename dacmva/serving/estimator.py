"""The default method as a scikit-survival estimator, fitted in this process."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data
from sksurv.base import SurvivalAnalysisMixin
from sksurv.functions import StepFunction
from sksurv.util import check_y_survival

from dacmva.data.cohort import Cohort, display_name
from dacmva.data.counts import log_counts, looks_like_counts
from dacmva.data.covariates import check_learnable
from dacmva.data.matrix import Matrix
from dacmva.data.split import holdout
from dacmva.errors import InputError, examples
from dacmva.evaluation.curves import Curves
from dacmva.methods.auto.method import fit_auto_here
from dacmva.methods.problem import Problem
from dacmva.models.model import Profiles
from dacmva.models.remembering import with_reference
from dacmva.models.routes import COVARIATES
from dacmva.settings import Settings
from dacmva.util.arrays import Array


class AutoSurvival(SurvivalAnalysisMixin, BaseEstimator):
    """`auto` on one table `X`, in which a row of nothing but gaps marks a missing modality.

    Columns named `NAME:FEATURE` make the modality NAME, and those named `covariates:...` the
    covariates. Or choose columns by name, position, slice or mask: `modalities` maps names to such
    choices, and `a` and `b` are short for the modalities of those names. Times keep the unit of
    `y`. The fitted `model_` is a `dacmva.Model`, the one that `--budget quick` gives.
    """

    def __init__(
        self,
        a: Any = None,
        b: Any = None,
        covariates: Any = None,
        features_a: int | None = None,
        features_b: int | None = None,
        seed: int = 0,
        modalities: Mapping[str, Any] | None = None,
    ) -> None:
        self.a, self.b, self.modalities, self.covariates = a, b, modalities, covariates
        self.features_a, self.features_b, self.seed = features_a, features_b, seed

    def fit(self, X: Any, y: Array) -> Self:
        """`y` is a structured array of event and time, as `sksurv.util.Surv` makes. A time of NaN
        marks a patient without an outcome, who still helps the modalities to teach each other.
        """
        profiles = self._profiles(X, reset=True)
        check_consistent_length(X, y)
        known = np.ones(len(y), bool)
        if fields := getattr(getattr(y, "dtype", None), "names", None):
            known = ~np.isnan(y[fields[-1]])
        event, time = np.zeros(len(y), bool), np.full(len(y), np.nan)
        event[known], time[known] = check_y_survival(y if known.all() else y[known])
        assert profiles.covariates is not None
        check_learnable("X", profiles.covariates)
        for name, matrix in profiles.matrices.items():
            if not len(matrix.patients):
                raise InputError(f"No row of X has {display_name(name)}. Remove its columns.")
        outcomes = pd.DataFrame({"time": time, "event": event}, profiles.patients)
        cohort = Cohort(profiles.matrices, outcomes, profiles.covariates)
        settings = Settings(seed=self.seed, features_a=self.features_a, features_b=self.features_b)
        model = fit_auto_here(Problem(cohort, holdout(cohort, 0, self.seed), settings))
        self.model_ = with_reference(model, cohort, cohort.patients)
        self.unique_times_ = np.unique(time[known])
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
        profiles = self._profiles(X, reset=False)
        if not (served := self.model_.serves(profiles)).all():
            raise InputError(
                f"Rows {examples(profiles.patients[~served])} of X have nothing to predict from. "
                "Remove them."
            )
        return self.model_.curves(profiles)[0]

    def _profiles(self, X: Any, reset: bool) -> Profiles:
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = pd.DataFrame(X)
        table = table.set_axis(pd.RangeIndex(len(table), name="patient").astype(str))
        matrices = {}
        for name, chosen in self._modalities(table).items():
            matrix = _matrix(name, _columns(table, name, chosen))
            counts = (
                looks_like_counts(matrix.values) if reset else self.model_.scalers[name].log_counts
            )
            if counts and (matrix.values < 0).any():
                raise InputError(
                    f"{name} was fitted as counts, and X has negative values in it. Give counts."
                )
            matrices[name] = log_counts(matrix) if counts else matrix
        return Profiles(
            table.index, matrices, _columns(table, COVARIATES, self.covariates).infer_objects()
        )

    def _modalities(self, table: pd.DataFrame) -> dict[str, Any]:
        """Each modality's choice of columns, which is None for those that bear its name."""
        given = {"a": self.a, "b": self.b} | dict(self.modalities or {})
        given = {name: chosen for name, chosen in given.items() if chosen is not None}
        named = {str(column).partition(":")[0] for column in table if ":" in str(column)}
        # Chosen columns may have colons of their own, as chr1:1234 has.
        found = dict.fromkeys(sorted(named & {"a", "b"} if given else named - {COVARIATES})) | given
        if not found:
            raise InputError(
                "X has no modality. Name its columns MODALITY:FEATURE, or choose them with "
                "AutoSurvival(modalities={NAME: columns})."
            )
        return found


def _columns(table: pd.DataFrame, part: str, chosen: Any) -> pd.DataFrame:
    if chosen is None:
        chosen = table.columns.astype(str).str.startswith(f"{part}:")
    columns = pd.DataFrame(_safe_indexing(table, chosen, axis=1))
    return columns.rename(columns=lambda name: str(name).removeprefix(f"{part}:"))


def _matrix(name: str, columns: pd.DataFrame) -> Matrix:
    if columns.empty or not columns.columns.is_unique:
        raise InputError(f"X needs columns for {display_name(name)}, each with a name of its own.")
    columns = columns.dropna(how="all")
    values = check_array(
        columns, dtype=np.float32, ensure_all_finite="allow-nan", ensure_min_samples=0
    )
    return Matrix(columns.index, columns.columns, values)
