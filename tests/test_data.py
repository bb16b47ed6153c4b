"""Splits, masks, preprocessing and the cohort folder."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dacmva
from dacmva.data.covariates import CovariateEncoder
from dacmva.data.masks import hide_scarce
from dacmva.data.matrix import Matrix
from dacmva.data.scaling import Scaler
from dacmva.data.split import folds, holdout
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import harrell
from dacmva.evaluation.time_grid import TimeGrid

seeds = st.integers(0, 10_000)


def hide_b(cohort, split, mp, by, seed):
    known, hidden = ~split.test, np.zeros(len(split.test), bool)
    training = replace(cohort, clinical=cohort.clinical[known])
    hidden[known] = hide_scarce(training, "b", "a", split.validation[known], mp, by, seed)
    return hidden


@pytest.fixture(scope="module")
def unsplit(cohort):
    return replace(cohort, clinical=cohort.clinical.drop(columns="split"))


def matrix(values):
    values = np.array(values, np.float32)
    features = pd.Index([f"f{number}" for number in range(values.shape[1])])
    return Matrix(pd.RangeIndex(len(values)).astype(str), features, values)


@given(seeds)
def test_a_random_split_is_80_10_10_in_every_stratum(unsplit, seed):
    split = holdout(unsplit, None, seed)
    assert (split.train.sum(), split.validation.sum(), split.test.sum()) == (400, 50, 50)
    paired = unsplit.has_a & unsplit.has_b
    for group in set(unsplit.labels("group")):
        stratum = paired & unsplit.event & (unsplit.labels("group") == group)
        assert abs(split.test[stratum].sum() - 0.1 * stratum.sum()) <= 1


def test_a_split_column_is_followed_and_zero_keeps_no_test_set(cohort):
    assert (holdout(cohort, None, 0).test == (cohort.labels("split") == "test")).all()
    assert not holdout(cohort, 0, 0).test.any()
    with pytest.raises(dacmva.InputError, match="conflicts with the cohort's split column"):
        holdout(cohort, 0.3, 0)


@given(seeds, st.integers(2, 7))
def test_folds_test_everyone_once_a_repeat(unsplit, seed, count):
    splits = folds(unsplit, count, 2, seed)
    assert (sum(split.test for split in splits[:count]) == 1).all()
    assert not any((split.test & split.validation).any() for split in splits)
    assert (splits[0].test != splits[count].test).any()


@given(seeds, st.floats(5, 97), st.floats(5, 97), st.sampled_from(["patient", "group"]))
def test_masks_are_nested_and_spare_the_test_patients(cohort, seed, first, second, by):
    split, (low, high) = holdout(cohort, None, seed), sorted([first, second])
    less, more = (hide_b(cohort, split, mp, by, seed) for mp in (low, high))
    assert not (less & ~more).any()
    assert not (more & (split.test | ~cohort.has_a)).any()
    eligible = cohort.has_a & ~split.test
    if by == "patient":
        assert (eligible & cohort.has_b & ~more).sum() == round(eligible.sum() * (1 - high / 100))
    else:
        groups = cohort.labels("group")
        assert not set(groups[more]) & set(groups[eligible & cohort.has_b & ~more])
        assert (eligible & cohort.has_b & ~more).any()


def test_a_cohort_that_already_lacks_more_is_used_as_it_is(cohort):
    assert not hide_b(cohort, holdout(cohort, None, 0), 1, "patient", 0).any()


@given(seeds)
def test_scaling_equals_clipping_and_standardising_the_training_rows(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(3, (60, 5)) * [1, 50, 0.001, 20, 30]
    values[rng.integers(60, size=6), 3] = np.nan
    data = matrix(values)
    scaler = Scaler.fit(data, data.patients[:40], 3, "standard")
    assert list(scaler.features) == ["f1", "f3", "f4"]
    kept = values[:, [1, 3, 4]]
    low, middle, high = np.nanpercentile(kept[:40], [1, 50, 99], axis=0)
    clipped = np.where(np.isnan(kept), middle, kept).clip(low, high)
    expected = (clipped - clipped[:40].mean(axis=0)) / clipped[:40].std(axis=0)
    np.testing.assert_allclose(scaler.transform(data, data.patients), expected, atol=1e-4)


@given(st.integers(1, 399), st.sampled_from([1, -2, 7.5]))
def test_a_sparse_feature_keeps_its_rare_value_at_a_moderate_size(carriers, value):
    data = matrix(value * (np.arange(400) < carriers)[:, None])
    scaler = Scaler.fit(data, data.patients, 1, "standard")
    scaled = scaler.transform(data, data.patients)[:, 0]
    assert abs(scaled[0] - scaled[-1]) >= 2 and abs(scaled).max() < 3.001
    assert scaler.binary == (value == 1)


def test_min_max_scaling_and_constant_or_empty_features():
    data = matrix([[2, 7, np.nan], [4, 7, np.nan], [6, 7, 1], [10, 9, 1]])
    scaler = Scaler.fit(data, data.patients[:3], 9, "minmax")
    scaled = scaler.transform(data, data.patients)
    np.testing.assert_allclose(scaled, [[0, 0], [0.5, 0], [1, 0], [2, 2]])
    np.testing.assert_allclose(scaler.inverse(scaled), data.values[:, :2])


def test_covariates_take_gaps_and_unknown_levels_as_average():
    train = pd.DataFrame({"age": [40, 60.0] * 5, "sex": ["F", "m"] * 5, "site": "one"})
    encoder = CovariateEncoder.fit(train)
    assert encoder.features == ["age", "sex=f", "sex=m"]
    new = pd.DataFrame({"age": [np.nan, 60], "sex": ["other", " f"]})
    np.testing.assert_allclose(encoder.transform(new), [[0, 0, 0], [1, 0.5, -0.5]], atol=1e-4)


@given(seeds, st.integers(1, 300))
def test_the_time_grid_holds_every_training_death(seed, count):
    rng = np.random.default_rng(seed)
    time, event = rng.integers(0, 9, count) / 4, rng.random(count) < 0.5
    grid = TimeGrid.from_deaths(time, event)
    assert grid.edges[0] == 0 and (np.diff(grid.edges) > 0).all()
    assert (grid.targets(time, event)[1].sum(axis=1) == event).all()


def test_a_cohort_is_the_same_after_saving(cohort, tmp_path):
    renamed = replace(cohort.a, features=pd.Index(["patient", *cohort.a.features[1:]]))
    cohort = cohort.with_modalities(a=renamed)
    cohort.save(tmp_path / "cohort")
    assert dacmva.Cohort.load(tmp_path / "cohort").fingerprint == cohort.fingerprint


def test_saving_replaces_a_cohort_and_nothing_else(cohort, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(dacmva.InputError, match="is not a cohort folder"):
        cohort.save(tmp_path)
    cohort.save(tmp_path / "cohort")
    (tmp_path / "cohort" / "notes.txt").write_text("mine too")
    cohort.with_modalities(a=cohort.b, b=cohort.a).save(tmp_path / "cohort")
    assert (
        dacmva.Cohort.load(tmp_path / "cohort").fingerprint
        == cohort.with_modalities(a=cohort.b, b=cohort.a).fingerprint
    )
    assert (tmp_path / "cohort" / "notes.txt").read_text() == "mine too"


def test_the_simulations_truth_predicts_its_outcomes():
    truth = dacmva.simulate()
    cohort = truth.cohort
    assert 0.3 < cohort.event.mean() < 0.7
    assert harrell(cohort.time, cohort.event, truth.log_hazard, resample_counts(2000, 0))[0] > 0.75
    strength = cohort.b.to_frame().corrwith(pd.Series(truth.log_hazard, cohort.patients)).abs()
    assert set(strength.nlargest(len(truth.drivers_b)).index) == set(truth.drivers_b)
