"""Explaining, validating and serving a saved model."""

from dataclasses import replace

import pandas as pd
import pytest

import dacmva
from dacmva.models.model import Profiles
from tests.support import command, small_cohort


@pytest.fixture(params=["auto", "cm-vae-ov"])
def model(grid, request):
    return grid[0].folder / "mp50" / "methods" / request.param


@pytest.mark.parametrize("modality", ["a", "b"])
def test_explain_finds_the_true_drivers(grid, cohort, modality):
    drivers = getattr(dacmva.simulate(500, 36, 27), f"drivers_{modality}")
    model = grid[0].folder / "mp50" / "methods" / "auto"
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


def test_an_external_cohort_with_b_alone(grid, cohort, tmp_path):
    study, results = grid
    model, tested = study.folder / "mp50/methods/auto", cohort.labels("split") == "test"
    clinical = cohort.clinical[tested].rename(columns={"time": "time_years"})
    b = cohort.b.to_frame().iloc[:, ::-1].assign(extra=1.5)
    dacmva.prepare(None, b, clinical, tmp_path / "other", group_column="group")
    said = command(
        "evaluate", "--model", model, "--data", "other", "--out", "scores.csv", cwd=tmp_path
    )
    scores = pd.read_csv(tmp_path / "scores.csv").set_index("metric")
    assert scores["estimate"]["ctd"] == pytest.approx(results.score("auto", mp=50)["estimate"])
    assert "From b, 98 patients" in said.stdout


def test_validation_refuses_the_training_cohort_and_another_scale(model, cohort):
    with pytest.raises(dacmva.InputError, match="the cohort that trained the model"):
        dacmva.validate(model, cohort)
    other = small_cohort(200, seed=1)
    a, b = (replace(matrix, values=matrix.values * 500) for matrix in (other.a, other.b))
    assert set(dacmva.validate(model, other.with_modalities(a=a))["inputs"]) <= {"b", "all"}
    with pytest.raises(dacmva.InputError, match="another scale"):
        dacmva.validate(model, other.with_modalities(a=a, b=b))
