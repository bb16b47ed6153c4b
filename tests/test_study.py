"""Whole studies, on a real Ray and a real MLflow."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dacmva
from dacmva.data.split import holdout
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini
from dacmva.evaluation.curves import Curves
from dacmva.methods.paper.method import PAPER_METHODS
from dacmva.methods.registry import METHODS
from dacmva.models.ensemble import blend
from dacmva.models.model import Profiles
from dacmva.search.journal import Journal
from dacmva.settings import Settings
from tests.support import TINY, mlflow_runs

pytestmark = pytest.mark.usefixtures("one_ray")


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
    assert set(main["method"]) - {"ensemble"} == {*METHODS, "components", "boosting"}
    assert set(main["metric"]) == {"ctd", "ctd_within", "harrell_c", "uno_c", "auc", "ibs"}
    assert len(main[main["method"] != "ensemble"]) == 2 * 6 * (len(METHODS) + 2)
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
    assert Counter(pairs["family"])["methods"] in (10 * 9 / 2, 11 * 10 / 2)  # with an ensemble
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


def test_the_promoted_model_is_scored_as_it_is_saved_and_all_train_on_the_same_patients(
    grid, cohort
):
    study, results = grid
    assert results.models["80"] == study.folder / "mp80" / "model"
    promoted = dacmva.Model.load(results.models["80"]).about
    chosen = results.choices.query("mp == '80'").set_index("method")
    assert (
        promoted["loss"] == chosen["val_nll"][promoted["method"]] < chosen["val_nll"]["multisurv"]
    )
    saved = [dacmva.Model.load(folder) for folder in study.folder.glob("mp80/methods/*")]
    assert len({model.about["validated_on"] for model in saved}) == 1
    counts = results.patients.query("mp == '80' and group == '(all)'").iloc[0]
    assert counts["train"] == (cohort.labels("split") != "test").sum()
    assert counts["validation_scarce"] == counts["train_scarce"]


def test_several_methods_models_blend_by_their_shares(grid, cohort):
    names, b = ("auto", "cm-vae-ov"), cohort.b.to_frame()[:20]
    models = {name: dacmva.Model.load(grid[0].folder / "mp80/methods" / name) for name in names}
    blended = blend(models, {"auto": 0.25, "cm-vae-ov": 0.75})

    def logits(model):
        ((route, _, inputs),) = model.encode(Profiles(b.index, {"b": cohort.b}))
        return model.logits(route, inputs)

    expected = 0.25 * logits(models["auto"]) + 0.75 * logits(models["cm-vae-ov"])
    np.testing.assert_allclose(logits(blended), expected, atol=1e-9)
    both = {"a": cohort.a.to_frame()[:9], "b": cohort.b.to_frame()[10:19]}
    pd.testing.assert_frame_equal(*(dacmva.predict(m, **both) for m in (blended, models["auto"])))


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
            assert run.info.status == {"finished": "FINISHED", "pruned": "KILLED"}.get(
                trial.state, "FAILED"
            )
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
    """The cohort has a third modality, and patients without an outcome, some among the tested."""
    unknown = np.arange(len(cohort.patients)) % 7 == 3
    outcomes = {"time": np.where(unknown, np.nan, cohort.time), "event": cohort.event & ~unknown}
    third = dacmva.simulate(500, 9, 9).cohort.b.take(cohort.patients[::2])
    cohort = replace(cohort, clinical=cohort.clinical.assign(**outcomes)).with_modalities(c=third)
    options = TINY | {"mp": 70, "method": "auto,cm-vae-ov", "max_concurrent": 1, "trials": 4}
    options |= {"features_a": 20, "features_b": 15}
    split, rng = holdout(cohort, None, 0), np.random.default_rng(0)
    problem = dacmva.Problem(cohort, split, Settings(), 70)
    tested, hidden = cohort.patients[split.test], problem.patients[~problem.has("b")]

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
        {"a": a, "b": b, "c": scrambled(third, tested)},
        clinical.drop(tested[:7]),
        covariates.drop(tested[:7]),
    )
    studies = [dacmva.Study(c, tmp_path / n, **options) for n, c in (("x", cohort), ("y", altered))]
    first, second = (study.run() for study in studies)
    assert fitted(studies[0]) == fitted(studies[1])
    assert first.about["promoted"]["70"]["method"] == second.about["promoted"]["70"]["method"]
    assert first.score("auto")["estimate"] != second.score("auto")["estimate"]


@pytest.mark.parametrize("method", ["cm-vae-ov", "tdimpute", "ridge-ov"])
def test_a_held_out_patient_stays_out_of_that_folds_imputer_and_pool(cohort, tmp_path, method):
    fixed = {"latent": 4, "learning_rate": 1e-2}
    options = TINY | {"mp": 70, "trials": 1, "epochs": 1, "space": {"vae-a": fixed}}

    def first_fold(data, folder):
        study, stage = dacmva.Study(data, tmp_path / folder, **options), METHODS[method].stages[-1]
        problem = study._problems()[0][0]
        problem.once(("scaled", "b"), lambda: replace(original.b, values=b_values))
        with study._session([[problem]], [], ["vae-a", "vae-b", "tdimpute"]) as runner:
            rows = stage.data(problem, runner, None)
        return [rows["x"][np.append(rows["train_rows"][k], rows["pool_rows"][k])] for k in (0, 1)]

    original = dacmva.Study(cohort, **options)._problems()[0][0]
    b_values = original.b.values.copy()
    before = first_fold(cohort, "before")
    b_values[original.folds().number == 0] *= -1
    after = first_fold(cohort, "after")
    np.testing.assert_array_equal(before[0], after[0])
    assert not np.allclose(before[1][-5:], after[1][-5:])


def test_modalities_keep_their_names_and_one_is_enough(cohort, tmp_path):
    rarest = cohort.a.take(cohort.patients[::3])
    named = replace(cohort, modalities={"rna": cohort.b, "protein": rarest, "dna": cohort.a})
    options = TINY | {"method": "ridge-ov,tdimpute", "trials": 1, "source": "dna"}
    model = dacmva.Model.load(dacmva.Study(named, tmp_path / "x", **options).run().models["none"])
    assert (model.scarce, model.source) == ("protein", "dna")
    assert set(dacmva.predict(model, {"dna": cohort.a.to_frame()})["inputs"]) == {"dna"}

    alone = replace(cohort, modalities={"rna": cohort.b})
    assert dacmva.Study(alone, tmp_path / "y", **TINY).run().score("auto")["estimate"] > 0.65
    with pytest.raises(dacmva.InputError, match="cm-vae-ov needs a second modality"):
        dacmva.Study(alone, tmp_path / "y", method="cm-vae-ov").run()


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

    assert study(seed=1).tune("vae-b")["loss"].min() != more["loss"].min()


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
