"""Counts: telling them from other measurements, and correcting their depth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dacmva.data.counts import log_counts, looks_like_counts
from dacmva.data.matrix import Matrix
from dacmva.data.scaling import Scaler

RNG = np.random.default_rng(0)
LOG_MEANS = RNG.normal(RNG.uniform(1, 12, 200), RNG.uniform(0.3, 1.5, 200), (120, 200))
COUNTS = RNG.poisson(np.exp2(LOG_MEANS) * RNG.lognormal(0, 0.5, (120, 1)))
PATIENTS = pd.RangeIndex(120).astype(str)


def logged(counts):
    features = pd.Index([f"g{number}" for number in range(counts.shape[1])])
    return log_counts(Matrix(PATIENTS, features, counts.astype(np.float32)))


@pytest.fixture(scope="module")
def scaler():
    return Scaler.fit(logged(COUNTS), PATIENTS[:80], 150, "standard")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (COUNTS, True),
        (COUNTS + 0.417, True),
        (1e6 * COUNTS / COUNTS.sum(axis=1, keepdims=True), True),
        (np.log2(1 + COUNTS), False),
        (np.where(RNG.random(COUNTS.shape) < 0.01, 999, np.log2(1 + COUNTS)), False),
        (RNG.uniform(0, 100, COUNTS.shape), False),
        (RNG.normal(1, 0.1, COUNTS.shape) * RNG.uniform(100, 1e5, 200), False),
    ],
    ids=["whole", "estimated", "per million", "logged", "stray codes", "percentages", "volumes"],
)
def test_counts_are_told_from_other_measurements(values, expected):
    assert looks_like_counts(values) == expected


@given(st.floats(0.05, 50))
def test_multiplying_a_patients_counts_changes_nothing(scaler, factor):
    depths = np.where(np.arange(120) % 2, factor, 1)[:, None]
    found, expected = (scaler.transform(logged(c), PATIENTS) for c in (COUNTS * depths, COUNTS))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_thinning_adds_noise_and_no_shift(scaler):
    thinned = np.random.default_rng(1).binomial(COUNTS, 0.25)
    moved = scaler.transform(logged(thinned), PATIENTS) - scaler.transform(logged(COUNTS), PATIENTS)
    assert abs(moved.mean()) < 0.05


def test_depth_needs_no_other_patient_and_survives_absent_features(scaler):
    whole = scaler.transform(logged(COUNTS), PATIENTS)
    assert (scaler.transform(logged(COUNTS), PATIENTS[[7]]) == whole[7]).all()
    present = scaler.columns_in(logged(COUNTS)) < 170
    fewer = scaler.transform(logged(COUNTS[:, :170]), PATIENTS)
    assert np.abs(fewer - whole)[:, present].mean() < 0.05


def test_only_training_patients_shape_the_correction(scaler):
    changed = np.vstack([COUNTS[:80], COUNTS[80:, ::-1]])
    other = Scaler.fit(logged(changed), PATIENTS[:80], 150, "standard")
    np.testing.assert_equal(other.arrays(), scaler.arrays())
    loaded = Scaler.load(scaler.about(), scaler.arrays())
    np.testing.assert_equal(*(s.transform(logged(COUNTS), PATIENTS) for s in (loaded, scaler)))
