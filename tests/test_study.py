"""Whole studies, on a real Ray and a real MLflow."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dacmva
from dacmva.data.masks import hide_b
from dacmva.data.split import holdout
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini
from dacmva.evaluation.curves import Curves
from dacmva.methods import METHODS, PAPER_METHODS
from dacmva.search.journal import Journal
from dacmva.search.ray.cluster import connected
from dacmva.search.resources import Request
from tests.support import TINY, mlflow_runs


@pytest.fixture(scope="module", autouse=True)
def one_ray():
    """A study uses a Ray that is already up, which spares each of these a start."""
    with connected(Request()):
        yield


def records(study):
    return list(Journal(study.folder).searches.values())


def fitted(study):
    """All that a study has fitted or chosen."""
    trials = {
        record.key: [(trial.config, trial.state, trial.metrics) for trial in record.trials]
        for record in records(study)
    }
    models = {
        f.relative_to(study.folder): f.read_bytes()
        for f in study.folder.glob("mp*/**/*.safetensors")
    }
    assert trials and models
    return trials, models


def test_the_grid_scores_every_method_and_metric(grid):
    _, results = grid
    main = results.metrics[results.metrics["part"] == ""]
    assert set(main["method"]) == set(METHODS)
    assert set(main["metric"]) == {"ctd", "ctd_within", "harrell_c", "uno_c", "auc", "ibs"}
    assert len(main) == 2 * 6 * len(METHODS)
    assert main[["estimate", "low", "high"]].notna().all(axis=None)
    for name in ("auto", "cox", "forest", "ceiling", "a-only"):
        assert results.score(name, mp=50)["estimate"] > 0.62
    assert results.score("group-only", "ctd_within", 80)["estimate"] == pytest.approx(0.5)
    imputers = {"cm-vae", "cm-vae-adv", "tdimpute", "mean", "knn", "ridge"}
    assert set(results.imputation["imputer"]) == imputers
    r2 = results.imputation.query("metric == 'feature_r2' and mp == '50'").set_index("imputer")
    assert r2["estimate"]["mean"] < 0 < r2["estimate"]["ridge"]


def test_differences_are_paired_and_adjusted_within_families(grid):
    _, results = grid
    pairs = results.differences.query("mp == '80' and metric == 'ctd'")
    assert Counter(pairs["family"])["methods"] == 8 * 7 / 2
    assert (pairs["p_holm"] >= pairs["p"]).all()
    row = pairs.query("first == 'auto' and second == 'cm-vae-ov'").iloc[0]
    first, second = (results.score(name, mp=80)["estimate"] for name in ("auto", "cm-vae-ov"))
    assert row["estimate"] == pytest.approx(first - second)


def test_methods_share_stages_and_get_one_budget(grid):
    study, _ = grid
    stages = Counter(record.stage for record in records(study))
    assert (stages["vae-a"], stages["vae-b"], stages["tdimpute"]) == (1, 4, 2)
    survival = [record for record in records(study) if record.stage == "survival"]
    assert len(survival) == 2 * (len(PAPER_METHODS) + 3) + 2  # a-only and ceiling serve both
    assert {(len(record.trials), record.plan["epochs"]) for record in survival} == {(3, 6)}


def test_vae_a_reaches_the_model_unchanged(grid):
    study, _ = grid
    imputers = [
        dacmva.Model.load(study.folder / mp / "methods" / name).networks["imputer"]
        for mp in ("mp50", "mp80")
        for name in ("cm-vae-ov", "cm-vae-adv")
    ]
    stage_a = next(record.key for record in records(study) if record.stage == "vae-a")
    files = [file.read_bytes() for file in study.folder.glob(f"storage/weights/{stage_a}-*")]
    for imputer in imputers:
        assert any(imputer.layers[0].weight.tobytes() in content for content in files)


def test_the_promoted_model_is_the_best_on_validation(grid):
    study, results = grid
    rows = results.choices.query("mp == '80'").set_index("method")
    rows = rows.loc[[name for name, method in METHODS.items() if not method.baseline]]
    rows = rows[rows["val_brier"] <= rows["val_brier_km"]]
    assert results.models["80"] == study.folder / "mp80" / "model"
    assert dacmva.Model.load(results.models["80"]).about["method"] == rows["val_ctd"].idxmax()


@pytest.mark.parametrize("method", ["auto", "cm-vae-ov"])
def test_a_loaded_model_gives_the_reported_test_score(grid, cohort, method):
    study, results = grid
    tested = (cohort.labels("split") == "test") & cohort.has_b
    time, event = cohort.time[tested], cohort.event[tested]
    knots = np.append(0, np.unique(time))
    b = cohort.b.to_frame().loc[cohort.patients[tested]]
    table = dacmva.predict(study.folder / "mp80" / "methods" / method, b=b, times=knots)
    curves = Curves(knots, table.filter(like="survival_").to_numpy())
    ctd = antolini(time, event, curves, resample_counts(len(time), 0))[0]
    assert ctd == pytest.approx(results.score(method, mp=80)["estimate"], abs=1e-9)


def test_results_are_written_as_csv_parquet_and_markdown(grid):
    _, results = grid
    pd.testing.assert_frame_equal(
        pd.read_parquet(results.folder / "metrics.parquet"), results.metrics
    )
    assert len(pd.read_csv(results.folder / "differences.csv")) == len(results.differences)
    page = (results.folder / "tables.md").read_text()
    assert all(f"Table {number})" in page for number in (1, 3, 4, 5, 6, 7, 8))
    assert "SIMULATED" in page


def test_mlflow_mirrors_the_journal_and_holds_no_patient(grid, cohort):
    study, results = grid
    client, runs = mlflow_runs(study.folder)
    by_key = {run.data.tags["journal.key"]: run for run in runs}
    assert len(by_key) == len(runs)
    for record in records(study):
        for trial in record.trials:
            run = by_key[trial.id]
            assert run.data.tags["mlflow.parentRunId"] == by_key[record.key].info.run_id
            assert run.data.tags["state"] == trial.state
            assert run.info.status == {"finished": "FINISHED", "pruned": "KILLED"}[trial.state]
            assert run.data.params == {
                n: str(v) for n, v in (trial.config | {"seed": trial.seed}).items()
            }
            assert run.data.tags["data.fingerprint"] == cohort.fingerprint
            assert run.data.tags["version.torch"]
    trial = next(r for r in records(study) if r.stage == "vae-b").usable()[0]
    curve = client.get_metric_history(by_key[trial.id].info.run_id, "val_cm")
    assert sorted(point.step for point in curve) == [1, 2, 3, 4, 5, 6]
    assert min(point.value for point in curve) == pytest.approx(trial.loss, rel=1e-5)
    (promoted,) = (r for r in runs if r.data.tags.get("promoted") and r.data.tags["mp"] == "80")
    score = results.score(promoted.data.tags["method"], mp=80)
    assert promoted.data.metrics["test_ctd_low"] == score["low"]
    assert promoted.data.tags["trial"] in by_key
    for file in [study.folder / "mlflow.db", *study.folder.glob("mlartifacts/**/*.*")]:
        assert b"sim000" not in file.read_bytes()


def test_running_again_trains_nothing_and_gives_the_same_results(grid):
    study, results = grid
    journal = (study.folder / "journal.jsonl").read_bytes()
    pd.testing.assert_frame_equal(study.run().metrics, results.metrics)
    assert (study.folder / "journal.jsonl").read_bytes() == journal


def test_test_patients_and_hidden_rows_change_nothing_fitted_or_chosen(cohort, tmp_path):
    options = TINY | {"mp": 70, "method": "auto,cm-vae-ov", "max_concurrent": 1, "trials": 8}
    options |= {"features_a": 20, "features_b": 15}
    split, rng = holdout(cohort, None, 0), np.random.default_rng(0)
    tested, hidden = (
        cohort.patients[split.test],
        cohort.patients[hide_b(cohort, split, 70, "patient", 0)],
    )

    def scrambled(matrix, patients):
        values, rows = matrix.values.copy(), matrix.patients.isin(patients)
        values[rows] = rng.normal(50, 100, values[rows].shape)
        return replace(matrix, values=values).take(cohort.patients.difference(tested[:7]))

    clinical, covariates = cohort.clinical.copy(), cohort.covariates.copy()
    clinical.loc[tested, "time"] = rng.uniform(20, 30, len(tested))
    clinical.loc[tested, "event"] = ~clinical.loc[tested, "event"]
    covariates.loc[tested, ["age", "stage"]] = [5.0, "IV"]
    a, b = scrambled(cohort.a, tested), scrambled(cohort.b, tested.union(hidden))
    altered = dacmva.Cohort(
        {"a": a, "b": b}, clinical.drop(tested[:7]), covariates.drop(tested[:7])
    )
    studies = [dacmva.Study(c, tmp_path / n, **options) for n, c in (("x", cohort), ("y", altered))]
    first, second = (study.run() for study in studies)
    assert fitted(studies[0]) == fitted(studies[1])
    assert first.about["promoted"]["70"]["method"] == second.about["promoted"]["70"]["method"]
    assert first.score("auto")["estimate"] != second.score("auto")["estimate"]


def test_stages_are_reused_extended_and_never_stale(cohort, tmp_path):
    def study(data=cohort, **changes):
        return dacmva.Study(data, tmp_path, **TINY | {"mp": 50} | changes)

    def counts():
        return sorted((record.stage, len(record.trials)) for record in records(study()))

    first = study().tune("vae-b")
    more = study(trials=5).tune("vae-b")
    assert counts() == [("vae-a", 3), ("vae-b", 5)]
    pd.testing.assert_frame_equal(more[:3], first)
    assert more["seed"].is_unique and more["learning_rate"].is_unique

    results = study(trials=None, epochs=None, test_fraction=None).evaluate()
    assert list(results.choices["method"]) == ["cm-vae-ov", "multisurv", "group-only"]
    assert [count for count in counts() if "vae" in count[0]] == [("vae-a", 3), ("vae-b", 5)]

    changed = cohort.with_modalities(b=replace(cohort.b, values=cohort.b.values**3))
    assert study(changed).tune("vae-b")["loss"].min() != more["loss"].min()
    assert Counter(stage for stage, _ in counts())["vae-a"] == 1


def test_folds_fit_everything_inside_each_fold(cohort, tmp_path):
    options = TINY | {"mp": 40, "method": "auto,cm-vae-ov", "missing_by": "group", "trials": 2}
    study = dacmva.Study(cohort, tmp_path, folds=3, repeats=2, **options)
    results = study.run()
    assert Counter(record.stage for record in records(study))["vae-a"] == 6
    per_fold = results.folds.query("method == 'auto' and metric == 'ctd'")["estimate"]
    score = results.score("auto")
    assert (len(per_fold), score["patients"]) == (6, cohort.has_b.sum())
    assert score["estimate"] == pytest.approx(per_fold.mean())
    assert score["high"] - score["estimate"] == pytest.approx(
        2.5706 * per_fold.std() * (1 / 6 + 1 / 2) ** 0.5, rel=1e-3
    )
    assert (results.patients.groupby("fold")["train_scarce"].min() < 10).all()
    assert not results.models


def test_the_papers_budget_with_a_as_the_scarce_modality(cohort, tmp_path):
    options = {"budget": "paper", "epochs": 1, "trials": 1, "quiet": True, "test_fraction": 0}
    results = dacmva.Study(cohort, tmp_path, mp=90, method="cm-vae-ov", scarce="a", **options).run()
    assert results.metrics.empty
    model = dacmva.Model.load(results.models["90"])
    hazards = model.networks["hazards"].layers
    assert [len(layer.weight) for layer in hazards] == [36, 2048, 1024, 512, 2048, 1024, 512, 512]
    assert list(model.grid.edges) == list(range(31))
    assert np.isinf(model.scalers["a"].high).all()
    assert set(dacmva.predict(model, a=cohort.a.to_frame(), b=cohort.b.to_frame())["inputs"]) == {
        "a",
        "b",
    }
    assert list(dacmva.impute(model, b=cohort.b.to_frame())) == list(cohort.a.features)


def test_pancan10_from_files_to_test_score(real_data, tmp_path):
    files = [
        real_data / "pancan10" / name for name in ("mirna.parquet", "mrna.parquet", "clinical.tsv")
    ]
    cohort = dacmva.prepare(*files, tmp_path / "cohort", split_column="split")
    assert (len(cohort.patients), cohort.event.sum()) == (5317, 1830)
    assert ((cohort.has_a & cohort.has_b).sum(), (~cohort.has_a).sum()) == (4082, 68)
    options = TINY | {"mp": 90, "method": "cm-vae-ov", "trials": 2, "epochs": 10}
    results = dacmva.Study(tmp_path / "cohort", tmp_path / "study", **options).run()
    assert results.score("cm-vae-ov")["estimate"] > 0.53
    assert results.score("group-only")["estimate"] == pytest.approx(0.654, abs=0.01)
    assert (
        json.loads((results.models["90"] / "model.json").read_text())["about"]["simulated"] is False
    )
