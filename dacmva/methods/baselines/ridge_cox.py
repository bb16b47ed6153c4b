"""Ridge Cox, with the penalty chosen by the cross-validated Brier score."""

import warnings
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sksurv.functions import StepFunction
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

from dacmva.evaluation.brier import brier_errors, brier_times, brier_weights, supported_horizon
from dacmva.evaluation.curves import step_values
from dacmva.util.arrays import Array

PENALTIES, FIRST_PENALTIES, FOLDS = np.geomspace(100, 0.01, 9), 6, 5


class RidgeCox(BaseEstimator):
    """`ridge_cox` as an estimator, whose curves have their steps at `curve_times`."""

    def __init__(self, curve_times: Any = None, random_state: int | None = None) -> None:
        self.curve_times, self.random_state = curve_times, random_state

    def fit(self, x: Array, y: Array) -> Self:
        self.training_ = x, y["time"], y["event"]
        return self

    def predict_survival_function(self, x: Array) -> list[StepFunction]:
        survival = ridge_cox(*self.training_, x, self.curve_times, self.random_state or 0)
        return [StepFunction(self.curve_times, curve) for curve in survival]


def ridge_cox(x: Array, time: Array, event: Array, query: Array, times: Array, seed: int) -> Array:
    """Survival of the `query` rows at `times`."""
    # A ridge fit is the same after a rotation, and far quicker on few, uncorrelated columns.
    centre = x.mean(axis=0, dtype=np.float64)
    _, strengths, axes = np.linalg.svd(x - centre, full_matrices=False)
    axes = axes[strengths >= 1e-6 * strengths[0]]
    x, query = (x - centre) @ axes.T, (query - centre) @ axes.T
    scored = brier_times(supported_horizon(time))
    dead, alive = brier_weights(time, event, scored)
    # On wide data the weak penalties take minutes, so they are tried only while the error falls.
    for count in range(min(FIRST_PENALTIES, len(PENALTIES)), len(PENALTIES) + 1):
        errors = np.zeros(count)
        for train, held in KFold(min(FOLDS, len(x)), shuffle=True, random_state=seed).split(x):
            path = _cox_path(x[train], time[train], event[train], x[held], scored, count)
            errors[: len(path)] += [brier_errors(s, dead[held], alive[held]).sum() for s in path]
            errors[len(path) :] = np.inf  # the solver gave up before these
        if (best := int(errors.argmin()) + 1) < count:
            break
    return _cox_path(x, time, event, query, times, best)[-1]


def _cox_path(
    x: Array, time: Array, event: Array, query: Array, times: Array, most: int
) -> list[Array]:
    """Curves for each of the `most` strongest penalties that can be fitted, the strongest first."""
    coefficients = np.zeros((x.shape[1], 1))
    for count in range(most, 0, -1) if event.any() else ():
        # Coxnet is scikit-survival's fast solver. It wants some lasso, so it gets a trace.
        model = CoxnetSurvivalAnalysis(l1_ratio=1e-8, alphas=PENALTIES[:count], tol=1e-6)
        # When few deaths can be separated exactly, the weakest penalties overflow.
        with warnings.catch_warnings(), suppress(ArithmeticError):
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "all coefficients are zero")
            coefficients = model.fit(x, Surv.from_arrays(event, time)).coef_
            break
    return [
        _breslow(x @ weights, time, event, query @ weights, times) for weights in coefficients.T
    ]


def _breslow(scores: Array, time: Array, event: Array, query: Array, times: Array) -> Array:
    """On logarithms: scikit-survival's version gives negative hazards when scores span widely."""
    order, deaths = np.argsort(time), np.sort(time[event])
    at_risk = np.logaddexp.accumulate(scores[order][::-1])[::-1]
    hazard = np.logaddexp.accumulate(-at_risk[np.searchsorted(time[order], deaths)])
    return np.exp(
        -np.exp((query[:, None] + step_values(deaths, hazard[None], times, -np.inf)).clip(max=50))
    )
