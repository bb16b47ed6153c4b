"""Covariates in other spellings, codings and units."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dacmva
from dacmva.data.covariates import CovariateEncoder, check_learnable

RNG = np.random.default_rng(0)
TRAINING = pd.DataFrame(
    {
        "age": RNG.uniform(25, 88, 400) * 365.25,
        "wbc": RNG.lognormal(2.6, 1.4, 400),
        "nodes": RNG.negative_binomial(0.4, 0.15, 400).astype(float),
        "smoker": RNG.integers(2, size=400).astype(float),
        "stage": np.resize(["stage i", "stage iia", "stage iib", "stage iii", "stage iv"], 400),
        "sex": np.resize(["female", "male"], 400),
        "er": np.resize(["Positive", "Negative", "Positive"], 400),
        "type": ["odd", "odder", *np.resize(["ductal", "lobular"], 398)],
    }
)
ENCODER = CovariateEncoder.fit(TRAINING)


@pytest.mark.parametrize(
    ("column", "given", "meant"),
    [
        *(
            ("stage", word, "stage iii")
            for word in ("III", "Stage_III", "3", 3.0, "IIIB", "stageIII")
        ),
        ("stage", "2a", "stage iia"),
        ("stage", "Stage IVC", "stage iv"),
        ("stage", "stage x", None),
        ("sex", "M", "male"),
        ("sex", "Woman", "female"),
        ("er", "ER-", "negative"),
        ("er", "+", "positive"),
    ],
)
def test_a_category_is_known_in_another_spelling(column, given, meant):
    found, expected = (TRAINING[:1].assign(**{column: value}) for value in (given, meant))
    ENCODER.check("new", found)
    np.testing.assert_array_equal(ENCODER.transform(found), ENCODER.transform(expected))


def test_a_stage_stands_between_its_substages():
    whole, *parts = (ENCODER.transform(TRAINING[:1].assign(stage=s)) for s in ("II", "IIA", "IIB"))
    np.testing.assert_allclose(whole, np.mean(parts, axis=0), atol=1e-6)


def test_a_first_format_model_still_takes_a_rare_substage_as_a_gap():
    rare, gap = (TRAINING[:1].assign(stage=value) for value in ("stage iiic", None))
    old = replace(ENCODER, rare=None)
    np.testing.assert_array_equal(old.transform(rare), old.transform(gap))


@pytest.mark.parametrize("size", [1, 10, 400])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": lambda t: t["age"] / 365.25}, "Use the same unit"),
        ({"age": lambda t: t["age"] / 30.4}, "Use the same unit"),
        ({"age": lambda t: [61, *t["age"][1:]]}, "Use the same unit"),
        ({"smoker": lambda t: np.resize([2, 1], len(t))}, "Use the same coding"),
        ({"sex": 1}, "knows only 'female', 'male'"),
        ({"stage": "advanced"}, "knows only 'stage i'"),
    ],
)
def test_another_unit_or_coding_is_refused(size, change, message):
    with pytest.raises(dacmva.InputError, match=message):
        ENCODER.check("new", TRAINING[:size].assign(**change))


@pytest.mark.parametrize("size", [1, 10, 200])
def test_extreme_values_and_rare_categories_pass(size):
    encoder = CovariateEncoder.fit(TRAINING[1:100])
    for column in ("wbc", "nodes", "age"):
        ordered = TRAINING.sort_values(column) if size == 1 else TRAINING
        notes = [encoder.check("new", rows) for rows in (ordered[:size], ordered[-size:])]
        assert all("too rare" in note for some in notes for note in some)
    assert "too rare" in encoder.check("new", TRAINING[:size])[0]


@pytest.mark.parametrize("pattern", ["2011-03-{:02d}", "{}/3/2011", "{}-Mar-11", "note {}"])
def test_dates_and_free_text_are_no_covariates(pattern):
    check_learnable("table", TRAINING)
    with pytest.raises(dacmva.InputError, match="the covariate 'seen' holds"):
        check_learnable("table", pd.DataFrame({"seen": map(pattern.format, range(1, 29))}))
