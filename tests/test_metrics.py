"""Each metric against pycox, scikit-survival or a hand calculation."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycox.evaluation import EvalSurv
from sklearn.metrics import r2_score
from sksurv import metrics
from sksurv.nonparametric import CensoringDistributionEstimator, SurvivalFunctionEstimator
from sksurv.util import Surv

from dacmva.evaluation import calibration, concordance, imputation
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.brier import brier_times, integrated_brier, supported_horizon
from dacmva.evaluation.curves import Curves, kaplan_meier
from dacmva.evaluation.inference import bootstrap_interval
from dacmva.evaluation.scorecard import Sample, score_imputation, score_survival

seeds = st.integers(0, 10_000)
KNOTS, HORIZON = np.array([0, 0.7, 1.5, 3, 4.5]), 3.0


def patients(seed, count=70):
    """Tied times, zero times, tied curves, and times past the last knot."""
    rng = np.random.default_rng(seed)
    time, event = rng.integers(0, 13, count) / 2, rng.random(count) < 0.6
    time[:4], event[:4] = [0, 0, 1, 7], [True, False, True, False]
    hazards = rng.uniform(0.05, 0.5, (count // 2, len(KNOTS)))[rng.integers(count // 2, size=count)]
    hazards[:, 0] = 0
    return time, event, Curves(KNOTS, np.cumprod(1 - hazards, axis=1))


def once(count):
    return np.ones((1, count), np.float32)


def pycox_ctd(time, event, curves):
    times = np.unique(time)
    table = pd.DataFrame(curves.at(times).T, times)
    return EvalSurv(table, time, event.astype(int)).concordance_td("adj_antolini")


@given(seeds)
def test_ctd_equals_pycox(seed):
    time, event, curves = patients(seed)
    ours = concordance.antolini(time, event, curves, once(len(time)))[0]
    assert ours == pytest.approx(pycox_ctd(time, event, curves), abs=1e-9)


@given(seeds)
def test_metrics_equal_scikit_survival(seed):
    time, event, curves = patients(seed)
    y, risk, counts = Surv.from_arrays(event, time), curves.risk(HORIZON), once(len(time))
    times = brier_times(HORIZON)
    pairs = [
        (
            concordance.harrell(time, event, risk, counts),
            metrics.concordance_index_censored(event, time, risk)[0],
        ),
        (
            concordance.uno(time, event, risk, HORIZON, counts),
            metrics.concordance_index_ipcw(y, y, risk, HORIZON)[0],
        ),
        (
            concordance.dynamic_auc(time, event, risk, HORIZON, counts),
            metrics.cumulative_dynamic_auc(y, y, risk, [HORIZON])[1],
        ),
        (
            integrated_brier(time, event, curves, HORIZON, counts),
            metrics.integrated_brier_score(y, y, curves.at(times), times),
        ),
        (
            calibration.observed_risk(time, event, HORIZON, counts),
            1 - SurvivalFunctionEstimator().fit(y).predict_proba([HORIZON])[0],
        ),
        (
            kaplan_meier(time, event, np.array([HORIZON]), censoring=True),
            CensoringDistributionEstimator().fit(y).predict_proba([HORIZON])[0],
        ),
    ]
    for ours, theirs in pairs:
        assert ours[0] == pytest.approx(theirs, abs=1e-9)


@given(seeds)
def test_a_resample_scores_as_its_repeated_rows_do_but_copies_are_no_pair(seed):
    time, event, curves = patients(seed)
    counts = resample_counts(len(time), 1, seed)
    drawn = np.repeat(np.arange(len(time)), counts[1].astype(int))
    t, e, risk = time[drawn], event[drawn], curves.risk(HORIZON)
    harrell = metrics.concordance_index_censored(e, t, risk[drawn])[0]
    assert concordance.harrell(time, event, risk, counts)[1] == pytest.approx(harrell, abs=1e-9)

    comparable = ((t[:, None] < t) & e[:, None]) | ((t[:, None] == t) & (e[:, None] | e))
    pairs = comparable.sum() - e.sum()
    copies = (counts[1] * (counts[1] - 1))[event].sum()  # pycox gives these full credit
    expected = (pycox_ctd(t, e, curves[drawn]) * pairs - copies) / (pairs - copies)
    assert concordance.antolini(time, event, curves, counts)[1] == pytest.approx(expected, abs=1e-6)


def test_blocks_do_not_change_a_score(monkeypatch):
    time, event, curves = patients(0)
    counts = resample_counts(len(time), 20)
    whole = concordance.antolini(time, event, curves, counts)
    monkeypatch.setattr(concordance, "PAIRS_PER_BLOCK", 200)
    np.testing.assert_allclose(concordance.antolini(time, event, curves, counts), whole, atol=1e-12)


def test_memory_does_not_grow_with_the_square_of_the_patients():
    time, event, curves = patients(0, 20_000)
    tracemalloc.start()
    concordance.antolini(time, event, curves, resample_counts(len(time), 10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6


def test_curves_start_at_one_interpolate_and_extend_at_the_last_hazard():
    curves = Curves(np.array([0, 1, 3.0]), np.array([[1, 0.8, 0.4]]))
    values = curves.at(np.array([0, 0.5, 1, 2, 3, 5, 7]))
    np.testing.assert_allclose(values, [[1, 0.9, 0.8, 0.6, 0.4, 0.2, 0.1]])
    assert curves.risk(2.0)[0] == pytest.approx(1 - (0.9 + 0.7) / 2)


def test_within_groups_ignores_pairs_from_different_groups():
    time, event = np.array([1, 2, 3, 4.0]), np.ones(4, bool)
    curves = Curves(np.array([0, 5.0]), np.column_stack([np.ones(4), [0.2, 0.1, 0.8, 0.9]]))
    card = score_survival(Sample(time, event, np.array(list("xxyy")), once(4), 3), curves)
    assert card["ctd", ""][0] == pytest.approx(5 / 6)
    assert [card[key][0] for key in [("ctd_group", "x"), ("ctd_group", "y")]] == [0, 1]
    assert card["ctd_within", ""][0] == 0.5


def test_an_undefined_metric_says_why_and_the_rest_appear():
    time, event, curves = patients(0)
    card = score_survival(Sample(time, event & False, None, once(len(time)), HORIZON), curves)
    assert card["ctd", ""] == "no event is comparable with another patient"
    assert card["auc", ""] == "nobody has the event within 3 years"
    assert card["ibs", ""][0] > 0
    late = score_survival(Sample(time, event, None, once(len(time)), 50), curves)
    assert late["ibs", ""] == "nobody is followed past 50 years"
    assert 0 < late["ctd", ""][0] < 1


@given(seeds, st.floats(0.01, 50))
def test_the_horizon_is_supported(seed, scale):
    time = np.random.default_rng(seed).exponential(scale, 200)
    assert 0.15 <= (time > supported_horizon(time)).mean() < 0.45


def test_d_calibration_spreads_a_censored_patient_below_their_survival():
    curves = Curves(np.array([0, 1.0]), np.array([[1, 0.25], [1, 0.95]]))
    shares = calibration.d_calibration_shares(np.ones(2), np.array([False, True]), curves, once(2))
    np.testing.assert_allclose(2 * shares[0], [0.4, 0.4, 0.2, 0, 0, 0, 0, 0, 0, 1])


@pytest.mark.parametrize(("factor", "rejected"), [(1, False), (1.5, True)])
def test_d_calibration_accepts_the_true_model_only(factor, rejected):
    rng = np.random.default_rng(0)
    rate, knots = rng.lognormal(size=2000), np.linspace(0, 4, 400)
    death, censoring = rng.exponential(1 / rate), rng.uniform(0, 4, 2000)
    curves = Curves(knots, np.exp(-factor * rate[:, None] * knots))
    time, event = np.minimum(death, censoring), death < censoring
    shares = calibration.d_calibration_shares(time, event, curves, once(2000))[0]
    assert (calibration.d_calibration_p(shares, 2000) < 0.01) == rejected


def test_imputation_measures_equal_the_textbook_ones():
    rng = np.random.default_rng(0)
    actual = rng.normal(size=(50, 6)) + np.arange(6)
    imputed = actual + rng.normal(size=actual.shape)
    r2, correlation = imputation.feature_fit(actual, imputed, once(50))
    np.testing.assert_allclose(r2[0], r2_score(actual, imputed, multioutput="raw_values"))
    np.testing.assert_allclose(correlation[0], np.corrcoef(actual.T, imputed.T).diagonal(6))
    means = actual.mean(axis=0), imputed.mean(axis=0)
    ours = imputation.correlation_of_means(means[0][None], means[1][None])[0]
    assert ours == pytest.approx(np.corrcoef(*means)[0, 1])


def test_imputation_intervals_cover_the_truth_on_centred_data():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):  # each feature's true R² and squared correlation are one half
        imputed = rng.normal(size=(300, 1)) * np.ones(3)
        actual = imputed + rng.normal(size=imputed.shape)
        card = score_imputation(actual, imputed, None, lambda x: x, resample_counts(300, 200))
        truths = {"feature_r2": 0.5, "feature_correlation": 0.5**0.5, "l_cm": (2 / np.pi) ** 0.5}
        found = {name: bootstrap_interval(card[name, ""]) for name in truths}
        covered.append(
            [found[name].low <= truth <= found[name].high for name, truth in truths.items()]
        )
        assert all(one.high - one.low < 0.25 for one in found.values())
    assert (np.mean(covered, axis=0) >= 0.85).all()
