"""A study never loses, overwrites or mislabels work, and its searches can be seen and reused."""

import shutil
from dataclasses import replace

import optuna
import pandas as pd
import pytest

import dacmva
from dacmva.report.page import report
from dacmva.report.status import status
from dacmva.search.journal import Journal
from tests.support import command, mlflow_runs

pytestmark = pytest.mark.usefixtures("one_ray")
QUICK = {"budget": "quick", "mp": 50, "quiet": True}


def champion(folder):
    client = mlflow_runs(folder)[0]
    (registered,) = client.search_registered_models()
    return client.get_model_version_by_alias(registered.name, "champion").tags["method"]


def test_a_study_refuses_another_cohort_and_an_updated_one(grid, cohort):
    study, before = grid[0], (grid[0].folder / "journal.jsonl").read_bytes()
    updated = replace(cohort, clinical=cohort.clinical.assign(time=cohort.time + 1))
    with pytest.raises(
        dacmva.InputError, match=r"another cohort.*updated.*--out .*-2.*dacmva best"
    ):
        dacmva.Study(updated, study.folder, **QUICK).run()
    assert (study.folder / "journal.jsonl").read_bytes() == before


def test_a_worse_try_leaves_the_promoted_model_and_a_replaced_one_is_kept(cohort, tmp_path):
    def run(**options):
        results = dacmva.Study(cohort, tmp_path, **QUICK | options).run()
        in_folder = dacmva.Model.load(tmp_path / "mp50/model").about["method"]
        assert champion(tmp_path) == in_folder
        return results, in_folder

    weak = {"method": "multisurv", "trials": 1, "epochs": 1}
    first, _ = run(**weak)
    better, in_folder = run()
    assert (
        in_folder == "auto"
        and "replaces an earlier multisurv" in better.about["promoted"]["50"]["notice"]
    )
    (kept,) = tmp_path.glob("mp50/replaced/*")
    assert dacmva.Model.load(kept).about["id"] == first.about["promoted"]["50"]["id"]

    again, in_folder = run(**weak | {"epochs": 2})
    assert in_folder == dacmva.best(tmp_path)["study"]["method"] == "auto"
    assert dacmva.Model.load(again.models["50"]).about["method"] == "multisurv"
    assert again.folder != first.folder
    pd.testing.assert_frame_equal(dacmva.Results.load(first.folder).metrics, first.metrics)


@pytest.fixture(scope="module")
def tuned(cohort, tmp_path_factory):
    """Three searches of stage B, of which the second is the best."""
    folder, tables = tmp_path_factory.mktemp("tuned"), []
    for rate in (1e-5, {"low": 3e-3, "high": 1e-2}, 1e-7):
        space = {"vae-b": {"learning_rate": rate}}
        study = dacmva.Study(cohort, folder, space=space, trials=2, epochs=6, **QUICK)
        tables.append(study.tune("vae-b"))
    return folder, tables


def test_tune_leaves_earlier_stages_at_the_budgets_effort(tuned):
    (stage_a,) = (r for r in Journal(tuned[0]).searches.values() if r.stage == "vae-a")
    assert (len(stage_a.trials), stage_a.plan["epochs"]) == (3, 12)


def test_searches_can_be_told_apart_and_looked_at_without_a_test_score(tuned, cohort):
    folder, tables = tuned
    said = status(folder)
    assert all(f"learning_rate {rate}" in said for rate in ("1e-05", "0.003 to 0.01", "1e-07"))
    page = report(folder)[0].read_text()
    assert page.count("<h2>The search of vae-b") == 3 and "test patients" not in page
    found = dacmva.Study(cohort, folder, **QUICK).to_optuna("vae-b")
    assert isinstance(found, optuna.Study) and found.best_value == tables[1]["loss"].min()
    assert found.trials_dataframe()["params_learning_rate"].equals(tables[1]["learning_rate"])


def test_evaluate_takes_the_best_search_and_best_retrains_exactly_its_model(
    tuned, cohort, tmp_path, capsys
):
    folder, rates = shutil.copytree(tuned[0], tmp_path / "study"), tuned[1][1]["learning_rate"]
    assert dacmva.best(folder)["vae-b"][0]["settings"]["learning_rate"] in set(rates)
    options = QUICK | {"quiet": False, "trials": 3, "epochs": 6, "scheduler": "none"}
    results = dacmva.Study(cohort, folder, **options).evaluate()
    assert "learning_rate 0.003 to 0.01" in capsys.readouterr().out

    command("best", folder, "--out", tmp_path / "best.yaml")
    again = dacmva.Study(cohort, tmp_path / "again", space=tmp_path / "best.yaml", quiet=True).run()
    a, b = cohort.a.to_frame(), cohort.b.to_frame()[:100]
    pd.testing.assert_frame_equal(*(dacmva.predict(r.models["50"], a, b) for r in (results, again)))
    recipe = dacmva.best(folder)
    for record in Journal(tmp_path / "again").searches.values():
        if record.stage in recipe and record.tags.get("method") != "multisurv":
            assert len(record.trials) == len(recipe[record.stage])


def test_the_joint_search_reuses_stage_a_and_is_what_evaluate_promotes(tuned, cohort, tmp_path):
    folder = shutil.copytree(tuned[0], tmp_path / "study")
    options = QUICK | {"space": {"all": {"imputer_epochs": 3}}, "test_fraction": None}
    sampler = optuna.samplers.RandomSampler(0)
    trials = dacmva.Study(cohort, folder, trials=2, epochs=2, sampler=sampler, **options).tune(
        "all"
    )
    searched = {"latent", "vae-b.layers", "vae-b.kl_weight", "vae-b.cm_weight", "survival.t"}
    assert searched | {"survival.gamma", "survival.bs_ov"} <= set(trials)
    assert trials["proposer"][1].startswith("RandomSampler")
    results = dacmva.Study(cohort, folder, **QUICK).evaluate()
    assert "vae-b.cm_weight" in results.about["promoted"]["50"]["config"]
    assert sum(record.stage == "vae-a" for record in Journal(folder).searches.values()) == 1
    assert dacmva.impute(results.models["50"], a=cohort.a.to_frame()).notna().all(axis=None)


def test_a_report_touches_no_file_of_the_users(grid, tmp_path):
    copied = shutil.copytree(grid[1].folder, tmp_path / "paper" / "numbers")
    theirs = [tmp_path / "report.html", copied / "figures/mine.svg", copied / "figures/mine.png"]
    for file in theirs:
        file.write_text("mine")
    assert report(copied)[0] == copied / "report.html"
    assert [file.read_text() for file in theirs] == ["mine"] * 3
    (copied / "report.html").write_text("my own")
    with pytest.raises(dacmva.InputError, match="was not written by dacmva"):
        report(copied)


def test_with_more_trials_auto_adds_vae_imputations_and_best_still_retrains_it(tmp_path):
    cohort, options = dacmva.simulate(200, 12, 9).cohort, {"test_fraction": 0, "quiet": True}
    first = dacmva.Study(cohort, tmp_path / "first", mp=70, trials=9, epochs=2, **options).run()
    counts = {r.stage: len(r.trials) for r in Journal(tmp_path / "first").searches.values()}
    assert [counts[f"auto-{s}"] for s in ("network", "vae-network", "vae-a", "vae-b")] == [
        9,
        8,
        1,
        1,
    ]
    recipe = dacmva.best(tmp_path / "first")
    again = dacmva.Study(cohort, tmp_path / "again", space=recipe, quiet=True).run()
    b = cohort.b.to_frame()
    pd.testing.assert_frame_equal(*(dacmva.predict(r.models["70"], b=b) for r in (first, again)))
