"""scikit-survival's ridge Cox model and random survival forest."""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

from dacmva.evaluation.brier import brier_errors, brier_times, brier_weights, supported_horizon
from dacmva.evaluation.curves import Curves
from dacmva.evaluation.validation import ValidationScorer
from dacmva.training.contract import Standing
from dacmva.training.one_shot import OneShotTrainer
from dacmva.util.arrays import Array, Arrays

PENALTIES, FIRST_PENALTIES = np.geomspace(100, 0.01, 9), 6
FOLDS, TREES, LEAF_PATIENTS, FOREST_TIMES = 5, 100, 15, 60

# Survival of the query rows at the given times, from training inputs, times and events.
Fit = Callable[[Array, Array, Array, Array, Array, int], Array]


class _BaselineTrainer(OneShotTrainer):
    """Data: training `x`, `time` and `event`; `edges`; the `validation` and `test` inputs; and
    what `ValidationScorer` reads. It exports the test curves, as these models are not deployed.
    """

    curves: Fit

    def fit(self, seed: int) -> tuple[Arrays, Standing]:
        x, time, event, edges = (self.data[name] for name in ("x", "time", "event", "edges"))
        validation = self.data["validation"]
        survival = self.curves(
            x, time, event, np.vstack([validation, self.data["test"]]), edges, seed
        )
        survival[:, 0] = 1
        scorer = ValidationScorer(*(self.data[name] for name in ValidationScorer.INPUTS))
        scores = scorer(Curves(edges, survival[: len(validation)]))
        return {"survival": survival[len(validation) :]}, Standing(
            scorer.loss(scores), None, scores
        )


def ridge_cox(x: Array, time: Array, event: Array, query: Array, times: Array, seed: int) -> Array:
    """The penalty is chosen by the cross-validated Brier score of the training patients."""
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
        -np.exp((query[:, None] + _steps(deaths, hazard[None], times, -np.inf)).clip(max=50))
    )


def survival_forest(
    x: Array, time: Array, event: Array, query: Array, times: Array, seed: int
) -> Array:
    # A tree stores a curve over all distinct times in every node, so times are rounded up.
    knots = np.union1d(np.quantile(time, np.linspace(0, 1, FOREST_TIMES)), times)
    forest = RandomSurvivalForest(TREES, min_samples_leaf=LEAF_PATIENTS, random_state=seed)
    forest.fit(x, Surv.from_arrays(event, knots[np.searchsorted(knots, time)]))
    survival = forest.predict_survival_function(query, return_array=True)
    return _steps(forest.unique_times_, survival, times, 1)


def _steps(knots: Array, values: Array, times: Array, before: float) -> Array:
    padded = np.hstack([np.full((len(values), 1), before), values])
    return padded[:, np.searchsorted(knots, times, "right")]


class CoxTrainer(_BaselineTrainer):
    curves = staticmethod(ridge_cox)


class ForestTrainer(_BaselineTrainer):
    curves = staticmethod(survival_forest)
