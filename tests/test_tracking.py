"""The journal's copy in MLflow, the registry, and servers that fail."""

import gzip
import http.server
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.metadata import packages_distributions
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

import dacmva
from dacmva.search.journal import JOURNAL
from dacmva.tracking.faults import is_outage, one_line
from dacmva.tracking.mirror import Mirror
from dacmva.tracking.registry import REQUIREMENTS
from dacmva.tracking.relocation import default_uri, experiment_name
from dacmva.tracking.tracker import mlflow_environment, tracking
from dacmva.tracking.ui import ui_command
from tests.support import (
    DACMVA,
    ROOT,
    alive,
    answers,
    family,
    finish,
    free_port,
    listening,
    mlflow_runs,
    started,
    wait_for,
)

FORMAT_1, STORE_1 = ROOT / "tests/fixtures/format-1", ROOT / "tests/fixtures/format-1-mlflow"
pytestmark = pytest.mark.filterwarnings("ignore:.*input example was not provided")


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    MlflowClient(default_uri(folder)).search_experiments()
    return folder / "mlflow.db"


@pytest.fixture
def study(empty_store, tmp_path):
    (folder := tmp_path / "study").mkdir()
    for file in (FORMAT_1 / "study/study.json", empty_store):
        shutil.copy(file, folder)
    return folder


@pytest.fixture
def load(monkeypatch):
    """Loads a model from a study's registry, as the manual does."""

    def load(study, alias="champion"):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", default_uri(study))
        monkeypatch.setattr(sys, "path", list(sys.path))
        return mlflow.pyfunc.load_model(f"models:/{experiment_name(study)}@{alias}")

    return load


def record(study, kind, key="s", **fields):
    """Append an event as it is stored. Its time is later than any before it."""
    record.time = getattr(record, "time", 1.7e9) + 1
    with (study / JOURNAL).open("a") as journal:
        print(json.dumps({"event": kind, "time": record.time, "key": key} | fields), file=journal)


def record_search(study, *configs, first=0, **plan):
    record(study, "open", slot="s", stage="vae-a", plan={"trials": len(configs)} | plan, tags={})
    for number, config in enumerate(configs, first):
        record(study, "start", number=number, config=config, seed=0)
        end = {"state": "finished", "metrics": {"auc@5y": 0.5}, "seconds": 1, "epoch": 1}
        record(study, "report", number=number, trial=end | {"flaw": None})
    record(study, "close", best=[first], metrics={"auc@5y": 0.5})


def promote(study, name, mp, **about):
    model = dacmva.Model.load(FORMAT_1 / "study/mp50/methods/auto")
    about = model.about | {"id": name, "mp": mp} | about
    folder = "model" if mp == "none" else f"mp{mp}/model"
    replace(model, about=about).save(study / folder)
    record(study, "promoted", name, mp=mp, folder=folder)


def mirrored(study):
    """Catch up as a new command does. Returns the runs by key, and what was left out."""
    Mirror(study, default_uri(study), left_out := {}).catch_up(last=True)
    runs = mlflow_runs(study)[1]
    by_key = {run.data.tags["journal.key"]: run for run in runs}
    assert len(by_key) == len(runs)
    assert "RUNNING" not in {run.info.status for run in runs}
    return by_key, left_out


def aliases(study):
    client, name = mlflow_runs(study)[0], experiment_name(study)
    numbers = client.get_registered_model(name).aliases
    return {alias: client.get_model_version(name, n).tags.get("id") for alias, n in numbers.items()}


def followed(study, uri=None):
    """What the user is told after a command that did nothing new."""
    with tracking(study, uri, (said := []).append):
        pass
    return "".join(said)


def new_patients():
    cohort = dacmva.Cohort.load(FORMAT_1 / "cohort")
    b = cohort.b.to_frame()[:5].astype(float)
    return b, cohort.covariates.loc[b.index]


def test_a_search_may_change_its_plan_and_its_winner(study):
    record_search(study, {"x": 1}, seconds=None)
    mirrored(study)
    record_search(study, {"x": 2}, first=1, seconds=3600)
    runs, left_out = mirrored(study)
    assert (set(runs), left_out) == ({"s", "s/0", "s/1"}, {})
    assert runs["s"].data.tags["seconds"] == "3600"
    assert runs["s"].info.run_name == "vae-a"
    for key in ("s", "s/1"):
        assert runs[key].data.params == {"x": "2", "seed": "0"}
        assert runs[key].data.metrics["best_auc_5y"] == 0.5
    assert runs["s/0"].data.tags["mlflow.parentRunId"] == runs["s"].info.run_id


@pytest.mark.parametrize("trials", [1, 3, 5])
def test_a_journal_that_was_cut_short_and_redone_is_followed(study, trials):
    record_search(study, *[{"x": 1}] * 3)
    mlflow_runs(study)[0].delete_run(mirrored(study)[0]["s/2"].info.run_id)
    (study / JOURNAL).unlink()
    record_search(study, *[{"x": 2}] * trials)
    runs, left_out = mirrored(study)
    assert [runs[f"s/{n}"].data.params["x"] for n in range(trials)] == ["2"] * trials
    assert not left_out


def test_bad_records_are_named_and_new_kinds_passed_over_and_the_rest_arrives(study):
    record(study, "news", more=1)
    record(study, "report", number=7)
    record_search(study, {"x@": 1, "x#": 2}, {"x": 3})
    promote(study, "whole", "50")
    promote(study, "cut", "90")
    (study / "mp90/model/weights.safetensors").write_text("cut short")
    runs, left_out = mirrored(study)
    assert runs["s/1"].data.params["x"] == "3" and runs["s/0"].info.status == "FINISHED"
    assert [what.split()[-1] for what in left_out][1:] == ["s/0", str(study / "mp90/model")]
    assert "journal's line" in next(iter(left_out))
    assert aliases(study) == {"mp50": "whole"}


def test_a_record_that_fails_for_now_holds_up_no_other_and_arrives_later(study, monkeypatch):
    record_search(study, {"x": 1}, {"x": 2})
    create = MlflowClient.create_run

    def faltering(client, experiment, started, tags, name):
        if tags["journal.key"] == "s/0":
            raise MlflowException("The server stumbled.")
        return create(client, experiment, started, tags, name)

    with monkeypatch.context() as broken, pytest.raises(MlflowException, match="stumbled"):
        broken.setattr(MlflowClient, "create_run", faltering)
        mirrored(study)
    assert {run.data.tags["journal.key"] for run in mlflow_runs(study)[1]} == {"s", "s/1"}
    assert set(mirrored(study)[0]) == {"s", "s/0", "s/1"}


def test_the_aliases_agree_with_the_folders(study):
    record_search(study, {"x": 1})
    promote(study, "first", "92.5", trial="s/0", config={"x": 1})
    promote(study, "other", "none")
    (study / "model/risk.csv").write_text("patients")
    runs = mirrored(study)[0]
    assert aliases(study) == {"champion": "other", "mp92_5": "first"}
    assert not list(study.glob("mlartifacts/**/risk.csv"))
    promote(study, "second", "92.5")
    mirrored(study)
    assert aliases(study) == {"champion": "second", "mp92_5": "second"}
    promote(study, "first", "92.5", trial="s/0")
    mirrored(study)
    assert aliases(study) == {"champion": "first", "mp92_5": "first"}
    client = mlflow_runs(study)[0]
    (first,) = (v for v in client.search_model_versions() if v.tags["id"] == "first")
    assert (first.run_id, first.tags["config.x"]) == (runs["s/0"].info.run_id, "1")
    shutil.rmtree(study / "mp92.5")
    mirrored(study)
    assert aliases(study) == {"champion": "other"}


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_study_leaves_its_old_folder_alone(study, load, move):
    promote(study, "first", "50")
    mirrored(study)
    moved = move(study, study.with_name("moved 100%_"))
    shutil.rmtree(study, ignore_errors=True)
    promote(moved, "second", "90")
    mirrored(moved)
    assert not study.exists()
    for alias, name in {"champion": "second", "mp50": "first"}.items():
        assert load(moved, alias).unwrap_python_model().model.about["id"] == name
    ui_command(moved := shutil.move(moved, study.with_name("again")), 5000)
    assert load(moved).unwrap_python_model().model.about["id"] == "second"


def test_a_store_of_the_first_release_opens_whole_and_goes_on(study, load):
    shutil.copytree(FORMAT_1 / "study", study, dirs_exist_ok=True)
    shutil.copytree(study / "mp50/methods/auto", study / "mp50/model")
    stored = json.loads(gzip.decompress((STORE_1 / "rows.json.gz").read_bytes()))
    with closing(sqlite3.connect(study / "mlflow.db")) as database:
        for table, rows in stored.items():
            pd.DataFrame(rows).to_sql(table, database, if_exists="append", index=False)
    pyfunc = study / stored["model_versions"][0]["source"].removeprefix("file:///old/study/")
    shutil.copytree(STORE_1, pyfunc)
    shutil.copytree(study / "mp50/model", pyfunc / "artifacts/model")
    b = new_patients()[0]
    expected = dacmva.predict(study / "mp50/model", b=b)["risk"]

    for forget_the_place in (False, True):
        client = mlflow_runs(study)[0]
        if forget_the_place:
            client.set_experiment_tag("1", "journal.offset", "1")
        runs, left_out = mirrored(study)
        assert {run.info.run_id for run in runs.values()} == {r["run_uuid"] for r in stored["runs"]}
        assert (len(client.search_model_versions()), left_out) == (1, {})
        assert aliases(study) == {"champion": None, "mp50": None}
    pd.testing.assert_series_equal(load(study).predict(b.add_prefix("b:"))["risk"], expected)
    promote(study, "new", "90")
    mirrored(study)
    assert aliases(study) == {"champion": "new", "mp90": "new", "mp50": None}


def test_the_registered_model_takes_whole_numbers(study, load):
    promote(study, "first", "none")
    mirrored(study)
    b, known = new_patients()
    b, known = b.round().astype(int), known.assign(age=known["age"].astype(int))
    expected = dacmva.predict(study / "model", b=b, clinical=known).select_dtypes("number")
    model = load(study)
    assert "b:b00000" in model.metadata.signature.inputs.input_names()
    found = model.predict(b.add_prefix("b:").join(known.add_prefix("covariates:")))
    pd.testing.assert_frame_equal(found, expected)


def test_the_registered_model_takes_modalities_of_any_name(study, load):
    cohort = dacmva.Cohort.load(FORMAT_1 / "cohort")
    model = dacmva.Model.load(FORMAT_1 / "study/mp50/methods/auto")
    names = {"a": "mrna", "b": "times"}
    frames = {new: cohort.modalities[old].to_frame() for old, new in names.items()}

    def renamed(parts):
        return [replace(part, inputs=[names.get(n, n) for n in part.inputs]) for part in parts]

    scalers = {names[name]: scaler for name, scaler in model.scalers.items()}
    model = replace(model, scalers=scalers, source="mrna", scarce="times")
    model = replace(model, members=renamed(model.members), routes=renamed(model.routes))
    model.save(study / "model")
    mirrored(study)
    rows = pd.concat([frame.add_prefix(f"{name}:") for name, frame in frames.items()], axis=1)
    expected = dacmva.predict(model, frames).select_dtypes("number").loc[rows.index]
    pd.testing.assert_frame_equal(load(study).predict(rows), expected, check_names=False)


def test_the_registered_model_requires_every_library_that_it_imports():
    program = f"""
import builtins, pandas
real = builtins.__import__
def noting(name, scope=None, *more, **options):
    if (scope or {{}}).get("__name__", "").startswith("dacmva"):
        print(name.partition(".")[0])
    return real(name, scope, *more, **options)
builtins.__import__ = noting
import dacmva
cohort = dacmva.Cohort.load({str(FORMAT_1 / "cohort")!r})
model = {str(FORMAT_1 / "study/mp50/methods/auto")!r}
dacmva.predict(model, cohort.a.to_frame(), clinical=cohort.covariates)
"""
    names = set(finish([sys.executable, "-c", program]).split())
    names -= {"dacmva", *sys.stdlib_module_names}
    homes = packages_distributions()
    assert "numpy" in names
    assert {homes[name][0].lower().replace("_", "-") for name in names} <= set(REQUIREMENTS)


@pytest.mark.slow
def test_the_registered_model_serves_over_http(study):
    promote(study, "first", "none")
    assert not followed(study)
    b, port = new_patients()[0], free_port()
    uri = f"models:/{experiment_name(study)}@champion"
    serve = [sys.executable, "-m", "mlflow", "models", "serve", "-m", uri, "--env-manager=local"]
    environment = mlflow_environment(os.environ) | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MLFLOW_TRACKING_URI": default_uri(study),
        "PYTHONPATH": "",
    }
    with started([*serve, "-p", port], env=environment, cwd=study, stderr=subprocess.DEVNULL):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
        request = {"dataframe_records": b.add_prefix("b:").to_dict("records")}
        served = requests.post(f"http://127.0.0.1:{port}/invocations", json=request).json()
    expected = dacmva.predict(study / "model", b=b).select_dtypes("number")
    np.testing.assert_allclose(pd.DataFrame(served["predictions"]), expected)


@contextmanager
def answering(status, body=b""):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://me:secret@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("body", [b"<h1>No</h1>", b'{"message": "No"}'])
@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
def test_only_a_busy_server_counts_as_an_outage(study, monkeypatch, status, body):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with answering(status, body) as uri, pytest.raises(MlflowException) as raised:
        Mirror(study, uri, {})
    assert is_outage(raised.value) == (status >= 429)
    assert "secret" not in one_line(raised.value)


def test_a_refusal_is_named_and_promises_nothing(study):
    with answering(403, b"Invalid Host header") as uri:
        said = followed(study, uri)
    assert "403" in said and "Invalid Host header" in said and "catches up" not in said
    with pytest.raises(dacmva.InputError, match="does not take Databricks"):
        followed(study, "databricks")


@pytest.mark.slow
def test_the_record_catches_up_after_an_outage(study, tmp_path):
    uri = f"http://127.0.0.1:{(port := free_port())}"
    record_search(study, {"x": 1}, {"x": 2})
    promote(study, "first", "50", trial="s/0")
    assert "MLflow is behind" in followed(study, uri)  # nothing listens
    server = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1"]
    environment = mlflow_environment(os.environ) | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with started(server, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL):
        wait_for(lambda: answers(f"{uri}/health"))
        record(study, "report", number=7)
        assert followed(study, uri).startswith("MLflow has all but the journal's line")
        client, runs = mlflow_runs(None, uri)
        assert [run.info.status for run in runs] == ["FINISHED"] * 3
        assert set(client.search_registered_models()[0].aliases) == {"champion", "mp50"}


@pytest.mark.slow
def test_the_ui_listens_on_loopback_with_its_calls_home_switched_off(study):
    record_search(study, {"x": 1})
    mirrored(study)
    # Without the switches that a test harness may have set: the product must set its own.
    preset = ("MLFLOW_", "DO_NOT_TRACK")
    bare = {name: value for name, value in os.environ.items() if not name.startswith(preset)}
    port, quiet = free_port(), subprocess.DEVNULL
    with started([*DACMVA, "ui", study, "--port", port], env=bare, stderr=quiet) as server:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        assert listening(family(server)) == {"127.0.0.1"}
        for process in alive(family(server)):
            assert process.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true"
            assert process.environ()["MLFLOW_MODEL_CATALOG_URI"] == ""
        assert len(mlflow_runs(None, f"http://127.0.0.1:{port}")[1]) == 2
