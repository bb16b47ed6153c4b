"""Explaining, validating and serving a saved model."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import concordance_index_censored

import dacmva
from dacmva.models.model import Profiles
from dacmva.models.remembering import with_reference
from tests.quick_models import auto_model, linear_model
from tests.support import command


@pytest.fixture(scope="module")
def training(cohort):
    return cohort.patients[cohort.labels("split") != "test"]


@pytest.fixture(scope="module")
def model(cohort, training, tmp_path_factory):
    study = tmp_path_factory.mktemp("study")
    with_reference(auto_model(cohort, training), cohort, training, study).save(study / "model")
    return study / "model"


def some(cohort, patients, prefix=""):
    """A cohort of these patients, under other ids if there is a prefix."""
    matrices = {name: matrix.take(patients) for name, matrix in cohort.modalities.items()}
    return dacmva.Cohort(
        {name: replace(m, patients=prefix + m.patients) for name, m in matrices.items()},
        *(t.loc[patients].add_prefix(prefix, axis=0) for t in (cohort.clinical, cohort.covariates)),
    )


def scored(table):
    return table.groupby("inputs")["patients"].first().to_dict()


@pytest.mark.parametrize("modality", ["a", "b"])
def test_explain_finds_the_true_drivers(model, cohort, modality):
    drivers = getattr(dacmva.simulate(500, 36, 27), f"drivers_{modality}")
    table = dacmva.explain(model, **{modality: getattr(cohort, modality).to_frame()})
    assert table["feature"][: len(drivers)].isin(drivers).mean() >= 0.8
    top = table.iloc[0]
    risk = dacmva.predict(model, **{modality: getattr(cohort, modality).to_frame()})["risk"]
    assert top["direction"] * getattr(cohort, modality).to_frame()[top["feature"]].corr(risk) > 0


def test_a_patients_contributions_sum_to_their_gap_from_the_median_patient(model, cohort):
    loaded, patient = dacmva.Model.load(model), cohort.patients[20]
    table = dacmva.explain(loaded, a=cohort.a.to_frame(), patient=patient.upper())
    ((route, _, inputs),) = loaded.encode(Profiles(pd.Index([patient]), {"a": cohort.a}))
    scaler = loaded.scalers["a"]
    median = {"a": ((scaler.fill - scaler.offset) / scaler.scale)[None]}
    gap = (loaded.logits(route, inputs) - loaded.logits(route, median)).mean()
    assert table["contribution"].sum() == pytest.approx(gap, abs=0.05 * table["importance"].sum())


def test_an_external_cohort_with_b_alone(model, cohort, tmp_path):
    tested = cohort.labels("split") == "test"
    clinical = cohort.clinical[tested].rename(columns={"time": "time_years"})
    b = cohort.b.to_frame().iloc[:, ::-1].assign(extra=1.5)
    dacmva.prepare(None, b, clinical, tmp_path / "other", group_column="group")
    said = command(
        "evaluate", "--model", model, "--data", "other", "--out", "scores.csv", cwd=tmp_path
    )
    scores = pd.read_csv(tmp_path / "scores.csv").set_index("metric")
    risk = dacmva.predict(model, b=b[b.index.isin(clinical.index)])["risk"]
    outcomes = cohort.clinical.loc[risk.index]
    expected = concordance_index_censored(outcomes["event"], outcomes["time"], risk)[0]
    assert scores["estimate"]["harrell_c"] == pytest.approx(expected, abs=0.005)
    assert "From b, 98 patients" in said.stdout


def test_validation_refuses_the_training_cohort_and_another_scale(model, cohort):
    with pytest.raises(dacmva.InputError, match="the cohort that trained the model"):
        known = {"fingerprint": cohort.fingerprint}
        dacmva.validate(replace(dacmva.Model.load(model), about=known), cohort)
    other = some(cohort, cohort.patients[cohort.labels("split") == "test"])
    a, b = (replace(matrix, values=matrix.values * 500) for matrix in (other.a, other.b))
    assert {"a", "b"} & set(dacmva.validate(model, other.with_modalities(a=a))["inputs"]) == {"b"}
    with pytest.raises(dacmva.InputError, match="another scale"):
        dacmva.validate(model, other.with_modalities(a=a, b=b))


@pytest.mark.parametrize("prefix", ["", "renamed-"])
def test_training_patients_are_recognised_alone_or_among_others(model, cohort, training, prefix):
    with pytest.raises(dacmva.InputError, match="40 of 40 patients trained the model"):
        dacmva.validate(model, some(cohort, training[100:140], prefix))
    new = cohort.patients.difference(training)
    mixed = some(cohort, new.union(training[50:53]), prefix)
    rounded = replace(mixed.b, values=mixed.b.values.round(2))
    found = dacmva.validate(model, replace(mixed, modalities={"b": rounded}))
    assert scored(found)["b"] == 98 and "dropped 3 " in found.attrs["notes"][-1]


def test_strangers_with_the_same_ids_are_not_training_patients(model, cohort, training):
    other = some(cohort, cohort.patients.difference(training)[5:65])
    ids = training[:60]
    matrices = {name: replace(m, patients=ids) for name, m in other.modalities.items()}
    other = dacmva.Cohort(matrices, other.clinical.set_axis(ids), other.covariates.set_axis(ids))
    found = dacmva.validate(model, other)
    assert scored(found)["all"] == 60 and "Checked: no" in found.attrs["notes"][-1]


def test_patients_with_equal_mutations_are_told_apart_by_their_outcomes(cohort, training, tmp_path):
    mutations = replace(cohort.b, values=(cohort.b.values > 3.5).astype(np.float32))
    cohort = replace(cohort, modalities={"mutations": mutations})
    linear_model(cohort, training, tmp_path).save(tmp_path / "model")
    new = some(cohort, cohort.patients.difference(training), "x")
    assert scored(dacmva.validate(tmp_path / "model", new))["mutations"] == 98
    with pytest.raises(dacmva.InputError, match="trained the model"):
        dacmva.validate(tmp_path / "model", some(cohort, training[:50], "x"))


def test_a_model_names_no_patient_and_says_when_it_cannot_check(model, cohort, training, tmp_path):
    assert not any(b"sim0" in file.read_bytes() for file in model.iterdir())
    away = shutil.copytree(model, tmp_path / "model")
    notes = dacmva.validate(away, some(cohort, training[:40])).attrs["notes"]
    assert "could not be checked" in notes[-1]


def test_patients_without_an_outcome_are_not_scored(model, cohort, training):
    other = some(cohort, cohort.patients.difference(training)[5:65])
    other.clinical.loc[other.patients[:20], ["time", "event"]] = [np.nan, False]
    assert set(scored(dacmva.validate(model, other)).values()) == {40}


def test_text_in_a_numeric_covariate_is_named(cohort, training):
    other = some(cohort, cohort.patients.difference(training))
    other = replace(other, covariates=other.covariates.assign(age=[">89", *["60"] * 99]))
    with pytest.raises(dacmva.InputError, match="'age' has '>89' for patient 'sim000008'"):
        dacmva.validate(linear_model(cohort, training), other)
