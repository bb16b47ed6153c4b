import numpy as np
import pytest
from scipy import stats

from benchmarks.inference_check import fold_rates, holdout_rates
from dacmva.evaluation import inference


def test_intervals_cover_and_the_paired_test_keeps_its_level():
    rates = holdout_rates(1000, patients=200, resamples=300)
    assert 0.92 <= rates["coverage"] <= 0.98
    assert 0.03 <= rates["paired"] <= 0.07
    assert rates["wilcoxon"] > 0.3


def test_the_fold_correction_is_needed_and_enough():
    rates = fold_rates(200, repeats=3)
    assert rates["corrected"] <= 0.07 < 0.15 < rates["uncorrected"]


def test_fold_interval_by_hand():
    values = [0.02, 0.05, -0.01, 0.03, 0.04]
    error = np.std(values, ddof=1) * np.sqrt(1 / 5 + 1 / 4)
    found = inference.fold_interval(values, folds=5)
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 4, 0.026, error))
    assert found.p == pytest.approx(2 * stats.t.sf(0.026 / error, 4))


def test_holm_by_hand():
    adjusted = inference.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])


def test_identical_models_do_not_differ():
    assert inference.bootstrap_difference(np.zeros(100)).p == 1
