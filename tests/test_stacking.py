"""Ensembles from out-of-fold scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dacmva.evaluation.stacking import stack
from dacmva.evaluation.time_grid import TimeGrid, baseline_logits
from dacmva.evaluation.validation import ValidationScorer


def patients(count, seed):
    """A scorer, the baseline logits, and each patient's true log hazard."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=count)
    time, event = rng.exponential(np.exp(-risk)), rng.random(count) < 0.5
    grid = TimeGrid.from_deaths(time, event)
    inputs = ValidationScorer.inputs(time, event, time > 0, np.arange(count) % 5, grid)
    return ValidationScorer(inputs), baseline_logits(*grid.targets(time, event)), risk


@given(st.integers(0, 99), st.integers(1, 6), st.sampled_from([None, 1, 3]))
def test_shares_sum_to_one_and_no_fold_helps_to_choose_its_own(seed, models, most):
    scorer, baseline, _ = patients(40, seed)
    logits = baseline + np.random.default_rng(seed).normal(size=(models, 40, 1))
    shares, honest = stack(logits, scorer, np.ones(models), most)
    assert shares.sum() == pytest.approx(1) and (shares >= 0).all()
    assert np.count_nonzero(shares) <= 1 + (most or 0)
    held = scorer.fold == 0
    scorer.targets[1][held] = scorer.targets[0][held]
    np.testing.assert_array_equal(
        stack(logits, scorer, np.ones(models), most)[1][held], honest[held]
    )


def test_much_evidence_overturns_the_prior_and_little_does_not():
    def share_of_the_true_model(count):
        scorer, baseline, risk = patients(count, 0)
        logits = baseline + np.array([0 * risk, risk])[:, :, None]
        return stack(logits, scorer, np.array([9.0, 1]), 3)[0][1]

    assert share_of_the_true_model(12) < 0.3 < 0.7 < share_of_the_true_model(2000)


def test_the_printed_score_of_the_best_of_many_useless_models_is_chance():
    honest, flattering = [], []
    for seed in range(30):
        scorer, baseline, _ = patients(60, seed)
        logits = baseline + 0.3 * np.random.default_rng([seed, 1]).normal(size=(16, 60, 1))
        shares, out_of_fold = stack(logits, scorer, np.ones(16), 5)
        honest.append(scorer(out_of_fold)["val_ctd"])
        flattering.append(scorer(np.tensordot(shares, logits, 1))["val_ctd"])
    assert abs(np.mean(honest) - 0.5) < 0.03 and np.mean(flattering) > 0.56
