"""The default method's parts, without Ray."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

import dacmva
from dacmva.data.split import holdout
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini
from dacmva.methods.auto import fits
from dacmva.methods.auto.method import ALONE, TAUGHT, build_model
from dacmva.methods.auto.trainer import AutoTrainer
from dacmva.methods.auto.views import VIEWS, fit_view
from dacmva.methods.problem import Problem
from dacmva.models.model import Profiles
from dacmva.settings import Settings


@pytest.fixture(autouse=True)
def one_thread():
    """As in a worker. On a busy machine, threads make these small products far slower."""
    with threadpool_limits(1):
        yield


def trained(cohort, mp, teacher=True, seed=0):
    """A function that gives the test C_td from the named inputs."""
    split = holdout(cohort, 0.6, seed)
    problem = Problem(cohort, split, Settings(seed=seed), mp)
    trainer = AutoTrainer((TAUGHT if teacher else ALONE).data(problem, None, None), {}, [seed])
    trainer.step()
    model = build_model(problem, trainer.export(0))

    def score(*inputs):
        matrices = {name: getattr(cohort, name) for name in inputs if name in "ab"}
        known = cohort.covariates if "covariates" in inputs else None
        curves, used = model.curves(Profiles(cohort.patients[split.test], matrices, known))
        assert set(used) <= {"+".join(inputs), "b"}
        ones = resample_counts(len(curves), 0)
        return antolini(cohort.time[split.test], cohort.event[split.test], curves, ones)[0]

    return score


def test_ridge_leaves_one_out_exactly(monkeypatch):
    monkeypatch.setattr(fits, "RIDGE_PENALTIES", np.array([2.0]))
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(20, 30)), rng.normal(size=20)
    fit = fits.ridge(z, y)
    np.testing.assert_allclose(z @ fit.weights + fit.bias, Ridge(2).fit(z, y).predict(z), atol=1e-9)
    assert fit.held_out[0] == pytest.approx(Ridge(2).fit(z[1:], y[1:]).predict(z[:1])[0])


def test_one_interval_is_logistic_regression_and_its_held_out_scores_are_near_refits(monkeypatch):
    monkeypatch.setattr(fits, "BASELINE_PENALTY", 1e-9)
    rng = np.random.default_rng(0)
    z = rng.normal(size=(120, 15))
    died = (rng.logistic(size=120) < z[:, 0]).astype(float)
    targets = fits.Targets(np.ones((120, 1)), died[:, None])
    weights, _, held_out = fits.newton(z, targets, np.zeros(120), 3)
    np.testing.assert_allclose(
        weights, LogisticRegression(C=1 / 3).fit(z, died).coef_[0], atol=0.01
    )
    others = (np.arange(120) != row for row in range(120))
    refits = [
        z[~rest] @ fits.newton(z[rest], targets[rest], np.zeros(119), 3)[0] for rest in others
    ]
    assert (
        np.abs(held_out - np.ravel(refits)).mean()
        < 0.2 * np.abs(z @ weights - np.ravel(refits)).mean()
    )


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("shape", [(3, 40), (60, 4)])
def test_views_are_centred_with_unit_total_variance_and_survive_constants(view, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x[:, 0] = 0
    z = fit_view(view, x, np.arange(len(x)), 0)(x)
    assert np.abs(z.mean(axis=0)).max() < 1e-3
    assert z.var(axis=0).sum() == pytest.approx(1, abs=1e-3)
    assert not fit_view(view, 0 * x, np.arange(len(x)), 0)(x).any()


def test_patients_without_b_help_and_every_input_adds():
    truth = dacmva.simulate(1500, 60, 60)
    cohort = truth.cohort
    hint = truth.log_hazard + np.random.default_rng(0).normal(0, 0.4, 1500)
    hint[::7] = np.nan
    cohort = replace(cohort, covariates=cohort.covariates.assign(hint=hint))
    auto, alone = trained(cohort, 93), trained(cohort, 93, teacher=False)
    assert auto("b") > alone("b") + 0.01
    assert auto("a", "b") > max(auto("a"), auto("b")) > 0.7
    assert auto("b", "covariates") > auto("b") + 0.01


def test_an_a_of_pure_noise_does_no_harm():
    gaps = []
    for seed in range(3):
        cohort = dacmva.simulate(1200, 40, 40, seed).cohort
        noise = np.random.default_rng(seed).standard_normal(cohort.a.values.shape, np.float32)
        cohort = cohort.with_modalities(a=replace(cohort.a, values=noise))
        auto, alone = (trained(cohort, 75, teacher, seed) for teacher in (True, False))
        gaps.append([auto("b") - alone("b"), auto("a", "b") - alone("b")])
    assert np.mean(gaps, axis=0).min() > -0.01
