"""Fitting a predictor on the labelled rows, and scoring it: accuracy, or C_td for survival."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from dacmva.evaluation.bootstrap import Undefined, resample_counts
from dacmva.evaluation.concordance import antolini
from dacmva.evaluation.time_grid import TimeGrid
from dacmva.util.arrays import Array


def classifier(
    predictor: str, penalty: float, seed: int
) -> LogisticRegression | RandomForestClassifier:
    if predictor == "linear":
        return LogisticRegression(C=1 / penalty, max_iter=3000)
    return RandomForestClassifier(random_state=seed)


def score(
    predictor: str, x: Array, y: Array, test_x: Array, test_y: Array, penalty: float, seed: int
) -> float:
    """NaN if the test rows cannot be scored."""
    if y.ndim == 2:
        return _survival_score(predictor, x, y, test_x, test_y, seed)
    if len(np.unique(y)) == 1:  # all that these labels can teach
        return float(np.mean(test_y == y[0]))
    return float(classifier(predictor, penalty, seed).fit(x, y).score(test_x, test_y))


def _survival_score(
    predictor: str, x: Array, y: Array, test_x: Array, test_y: Array, seed: int
) -> float:
    from dacmva.methods.baselines.forest import SurvivalForest
    from dacmva.methods.baselines.ridge_cox import RidgeCox
    from dacmva.methods.estimator.trainer import fitted_curves

    time, event = y[:, 0], y[:, 1] > 0
    edges, estimator = (
        TimeGrid.from_deaths(time, event).edges,
        RidgeCox() if predictor == "linear" else SurvivalForest(),
    )
    curves = fitted_curves(estimator, x, time, event, test_x, edges, seed)
    ones = resample_counts(len(test_y), 0)
    try:
        return float(antolini(test_y[:, 0], test_y[:, 1] > 0, curves, ones)[0])
    except Undefined:
        return np.nan
