"""scikit-survival's random survival forest, in bounded memory."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

from dacmva.util.arrays import Array

TREES, LEAF_PATIENTS, MOST_TIMES = 100, 15, 60


class SurvivalForest(BaseEstimator):
    """A tree stores a curve over all distinct times in every node, so times are rounded up: to
    some quantiles, and to the `curve_times` at which the curves will be read.
    """

    def __init__(self, curve_times: Any = None, random_state: int | None = None) -> None:
        self.curve_times, self.random_state = curve_times, random_state

    def fit(self, x: Array, y: Array) -> Self:
        knots = np.union1d(np.quantile(y["time"], np.linspace(0, 1, MOST_TIMES)), self.curve_times)
        forest = RandomSurvivalForest(
            TREES, min_samples_leaf=LEAF_PATIENTS, random_state=self.random_state
        )
        self.forest_ = forest.fit(
            x, Surv.from_arrays(y["event"], knots[np.searchsorted(knots, y["time"])])
        )
        return self

    def predict_survival_function(self, x: Array) -> Any:
        return self.forest_.predict_survival_function(x)
