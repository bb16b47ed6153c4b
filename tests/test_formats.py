"""Folders written in each format version must always open. Never rewrite these fixtures."""

import shutil

import pandas as pd
import pytest

import dacmva
from dacmva.report.page import report
from dacmva.report.status import status
from dacmva.search.journal import Journal
from dacmva.search.storage import Storage
from dacmva.util.folders import FORMAT_VERSIONS
from tests.support import ROOT

VERSIONS = range(1, max(FORMAT_VERSIONS.values()) + 1)


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    return shutil.copytree(ROOT / f"tests/fixtures/format-{request.param}", tmp_path / "stored")


@pytest.mark.parametrize("method", ["auto", "cm-vae-ov"])
def test_a_stored_cohort_and_model_predict_as_they_did(stored, method):
    cohort = dacmva.Cohort.load(stored / "cohort")
    model = dacmva.Model.load(stored / "study/mp50/methods" / method)
    assert cohort.fingerprint == model.about["fingerprint"]
    found = dacmva.predict(model, cohort.a.to_frame(), cohort.b.to_frame(), cohort.covariates)
    expected = pd.read_csv(stored / f"{method}.csv", index_col="patient")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-7)


def test_a_stored_study_opens_whole(stored):
    study = stored / "study"
    records = {record.stage: record for record in Journal(study).searches.values()}
    assert {"vae-a", "vae-b", "survival"} < set(records)
    assert all(record.title in status(study) for record in records.values())
    best = records["vae-b"].usable()[0]
    assert Storage(str(study / "storage")).read(f"weights/{best.search}-{best.number}")
    assert "idle" in status(study)
    page = report(study)[0].read_text()
    assert "The search of survival cm-vae-ov mp 50" in page and "Learning from more than B" in page
    (folder,) = study.glob("results/*")
    assert 0 < dacmva.Results.load(folder).score("cm-vae-ov")["estimate"] < 1


def test_a_format_1_study_goes_on_and_keeps_its_model_and_results(tmp_path):
    stored = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "stored")
    study = stored / "study"
    shutil.copytree(study / "mp50/methods/auto", study / "mp50/model")
    before = {f: f.read_bytes() for f in study.glob("results/*/*")}
    weights = (study / "mp50/model/weights.safetensors").read_bytes()
    dacmva.Study(stored / "cohort", study, mp=50, budget="quick", quiet=True).run()
    assert before == {file: file.read_bytes() for file in before}
    (kept,) = study.glob("mp50/replaced/*/weights.safetensors")
    assert kept.read_bytes() == weights
