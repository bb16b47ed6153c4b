import numpy as np
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from dacmva.methods.baselines import ridge_cox as baselines

TIMES = np.array([0.25, 1, 2])


def patients(count, features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, features))
    return x, rng.exponential(np.exp(-x[:, 0])).round(1), rng.random(count) < 0.7


def test_ridge_cox_equals_the_exact_solver_ties_included(monkeypatch):
    monkeypatch.setattr(baselines, "PENALTIES", np.array([0.2]))
    x, time, event = patients(100, 6)
    exact = CoxPHSurvivalAnalysis(alpha=0.2 * 100).fit(x, Surv.from_arrays(event, time))
    expected = [curve(TIMES) for curve in exact.predict_survival_function(x[:9])]
    np.testing.assert_allclose(
        baselines.ridge_cox(x, time, event, x[:9], TIMES, 0), expected, atol=2e-3
    )


def test_curves_stay_curves_when_scores_span_widely():
    x, time, event = patients(60, 1)
    survival = baselines._breslow(-100 * time, time, event, 50 * x[:, 0], TIMES)
    assert ((survival >= 0) & (survival <= 1)).all() and (np.diff(survival) <= 0).all()


def test_ridge_cox_survives_separable_deaths_and_a_fold_without_any():
    x, time, event = patients(30, 200)
    for deaths in (event, np.arange(30) == 3):
        survival = baselines.ridge_cox(1000 * x, time, deaths, 1000 * x[:5], TIMES, 0)
        assert ((survival >= 0) & (survival <= 1)).all()
