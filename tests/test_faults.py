"""Killed drivers, full disks and failing servers, with real processes."""

import http.server
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
import pytest

import dacmva
from dacmva.search.journal import JOURNAL, Journal, read_events
from dacmva.search.ray.cluster import Request, connected
from dacmva.search.task import Task
from dacmva.search.trial_set import TrialSet
from dacmva.settings import Settings
from dacmva.tracking.tracker import mlflow_environment
from dacmva.tracking.ui import ui_command
from dacmva.workflow.session import Session
from tests.support import (
    DACMVA,
    alive,
    answers,
    command,
    family,
    finish,
    free_port,
    listening,
    mlflow_runs,
    scripted,
    started,
    trials_of,
    wait_for,
)

STAGES = ("vae-a", "vae-b", "survival", "promotion")
KILLS = int(os.environ.get("DACMVA_TEST_KILLS", 4))


def events(study):
    return [event for event, _ in read_events(study / JOURNAL)]


def reports(study):
    return [event for event in events(study) if event["event"] == "report"]


def is_agent(process):
    try:
        return "agent" in " ".join(process.cmdline()[:3]).lower()
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def run(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    cohort.save(folder)
    options = "--mp 50 --method cm-vae-ov --budget quick --trials 6 --epochs 12 --max-concurrent 1"
    return [
        *DACMVA,
        "run",
        "--data",
        folder,
        *options.split(),
        "--test-fraction=0",
        "--checkpoint-seconds",
        "0",
        "--out",
    ]


def test_killed_at_any_moment_a_study_ends_as_an_undisturbed_one_does(run, tmp_path):
    whole, killed, rng = tmp_path / "whole", tmp_path / "killed", np.random.default_rng(0)
    finish([*run, whole])
    stage_of = {key: record.stage for key, record in Journal(whole).searches.items()}
    moments, hit = [], set()
    for stage in STAGES:  # so many reports into the run, and early enough to fall in the stage
        numbers = [n for n, event in enumerate(reports(whole)) if stage_of[event["key"]] == stage]
        early = numbers[: 2 * len(numbers) // 3]
        moments += [(stage, moment) for moment in sorted(rng.choice(early, KILLS // len(STAGES)))]
    for stage, moment in moments:

        def due(stage=stage, moment=moment):
            opened = {event.get("stage") for event in events(killed)}
            return stage in opened and len(reports(killed)) >= moment

        before = len(events(killed))
        with started([*run, killed]) as driver:
            wait_for(lambda b=before: len(events(killed)) > b and due())
            driver.send_signal(signal.SIGSTOP)
            # Ray's two idle agents take up to a minute to notice, and touch nothing of the study.
            processes = [process for process in alive(family(driver)) if not is_agent(process)]
            driver.kill()
        hit |= {r.stage for r in Journal(killed).searches.values() if not r.closed}
        wait_for(lambda left=processes: not alive(left))
    finish([*run, killed])

    assert hit == set(STAGES)
    ends = [
        e for e in events(killed) if e["event"] == "report" and e["trial"]["state"] != "running"
    ]
    assert set(Counter((event["key"], event["number"]) for event in ends).values()) == {1}
    for ours, theirs in zip(trials_of(killed), trials_of(whole), strict=True):
        assert (ours.id, ours.config, ours.state) == (theirs.id, theirs.config, theirs.state)
        assert ours.rungs == pytest.approx(theirs.rungs)
        assert ours.metrics == pytest.approx(theirs.metrics, abs=1e-4)
    runs = mlflow_runs(killed)[1]
    keys = [run.data.tags["journal.key"] for run in runs if run.data.tags["kind"] == "trial"]
    assert sorted(keys) == sorted(trial.id for trial in trials_of(killed))
    assert {run.data.tags["state"] for run in runs} == {"finished", "pruned"}
    assert "RUNNING" not in {run.info.status for run in runs}
    assert not list(killed.glob("storage/checkpoints/*"))


def test_a_long_trial_goes_on_from_its_checkpoint(tmp_path):
    words = scripted(tmp_path, {"checkpoint_seconds": 0}, {"sleep": 0.6}, epochs=6)
    with started(words) as driver:
        wait_for(lambda: list(tmp_path.glob("storage/checkpoints/*/*.safetensors")))
        driver.kill()
    assert "interrupted" in command("status", tmp_path).stdout
    finish(words)
    (trial,) = trials_of(tmp_path)
    assert (trial.state, trial.epoch) == ("finished", 6)
    assert trial.metrics["resumed_at"] >= 2


def test_a_running_study_is_private_and_locked_and_stops_on_ctrl_c(tmp_path):
    words = [*DACMVA, "tune", "vae-a", "--epochs", "100000", "--out", tmp_path]
    # Without the switches that a test harness may have set: the product must set its own.
    preset = ("RAY_ENABLE", "RAY_USAGE", "MLFLOW_", "DO_NOT_TRACK")
    bare = {name: value for name, value in os.environ.items() if not name.startswith(preset)}
    # A shell's background job, as this test may be, inherits a deafness to Ctrl-C.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with started(words, env=bare, start_new_session=True, preexec_fn=listen) as driver:
        wait_for(lambda: any(trial.epoch for trial in trials_of(tmp_path)))
        processes = family(driver)
        assert listening(processes) == {"127.0.0.1"}
        lines = {" ".join(process.cmdline()): process for process in alive(processes)}
        assert not any("dashboard/dashboard.py" in line for line in lines)  # it asks the clouds
        (raylet,) = (process for line, process in lines.items() if "raylet/raylet" in line)
        (follower,) = (process for line, process in lines.items() if "tracking.follower" in line)
        assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
        assert follower.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true"

        assert "Another command" in command("run", "--out", tmp_path, status=2).stderr
        assert "a command is working here" in command("status", tmp_path).stdout
        os.killpg(driver.pid, signal.SIGINT)
        _, said = driver.communicate(timeout=30)
    assert (driver.returncode, said) == (130, "Stopped. Run the same command again to resume.\n")
    wait_for(lambda: not alive(processes), 10)
    assert {trial.state for trial in trials_of(tmp_path)} == {"running"}


def test_the_ui_listens_on_loopback_and_calls_nobody(grid):
    assert mlflow_environment({})["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert ui_command(grid[0].folder, 1)[1]["MLFLOW_MODEL_CATALOG_URI"] == ""
    port, quiet = free_port(), subprocess.DEVNULL
    with started([*DACMVA, "ui", grid[0].folder, "--port", port], stderr=quiet) as server:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        assert listening(family(server)) == {"127.0.0.1"}
        assert len(mlflow_runs(None, f"http://127.0.0.1:{port}")[1]) > 100


def test_a_tracking_outage_stops_nothing_and_the_record_catches_up(tmp_path):
    class Broken(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(500)

    port, study = free_port(), tmp_path / "study"
    words = scripted(study, {"tracking_uri": (uri := f"http://127.0.0.1:{port}")}, trials=3)
    assert "MLflow is behind" in finish(words)  # nothing listens
    assert [trial.state for trial in trials_of(study)] == ["finished"] * 3
    words = scripted(study, {"tracking_uri": uri}, trials=5)
    with http.server.HTTPServer(("127.0.0.1", port), Broken) as server:
        threading.Thread(target=server.serve_forever).start()
        said = finish(words)
        server.shutdown()
    assert "MLflow is behind" in said

    server = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1"]
    environment = mlflow_environment(os.environ) | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with started(server, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL):
        wait_for(lambda: answers(f"{uri}/health"))
        assert "behind" not in finish(words)
        assert [run.info.status for run in mlflow_runs(None, uri)[1]] == ["FINISHED"] * 6


def test_a_full_disk_stops_a_search_that_can_then_be_resumed(tmp_path):
    def mount(options):
        return subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path]).returncode

    if not sys.platform.startswith("linux") or os.geteuid() or mount("size=3m"):
        pytest.skip("this needs the right to mount a small disk")
    try:
        words = scripted(tmp_path, config={"bytes": 4_000_000}, trials=3)
        with started(words) as driver:
            said = driver.communicate()[1]
        assert "No space left" in said and "the same command resumes" in said
        mount("remount,size=100m")
        finish(words)
        assert [trial.state for trial in trials_of(tmp_path)] == ["finished"] * 3
    finally:
        subprocess.run(["umount", "--lazy", tmp_path])


def test_a_time_budget_ends_a_search_early_and_for_good(tmp_path):
    words = scripted(
        tmp_path, {"time_budget": "1s", "max_concurrent": 1}, {"sleep": 0.3}, trials=50
    )
    finish(words)
    assert 2 <= len(trials_of(tmp_path)) <= 4
    before = events(tmp_path)
    finish(words)
    assert events(tmp_path) == before


def test_requests_that_can_never_be_met_fail_at_once(cohort, tmp_path):
    with pytest.raises(dacmva.InputError, match="No machine can give a trial 9999 CPUs"):
        dacmva.Study(cohort, tmp_path / "study", cpus_per_trial=9999, quiet=True).tune("vae-a")
    with pytest.raises(dacmva.InputError, match="the Ray job's temporary folder"):
        dacmva.Study(cohort, tmp_path / "working_dir_files" / "package" / "runs").run()


@pytest.mark.parametrize("failures", [1, 3])
def test_a_ray_that_fails_to_start_is_tried_again(monkeypatch, failures):
    from ray._private.node import Node

    start, attempts = Node.start_raylet, []

    def faltering(*arguments, **options):
        attempts.append(None)
        if len(attempts) <= failures:
            raise TimeoutError("too busy.")
        start(*arguments, **options)

    monkeypatch.setattr(Node, "start_raylet", faltering)

    def slots():
        try:
            with connected(Request(max_concurrent=1)) as allocation:
                return allocation.slots
        except dacmva.DacmvaError as error:
            return str(error)

    with ThreadPoolExecutor(1) as thread:  # whose end takes a failed start's processes with it
        found = thread.submit(slots).result()
    assert found == 1 if failures == 1 else found.startswith("Ray did not start: too busy.")


def train_one(session):
    with session.open({}):
        task = Task("test", "tests.scripted:ScriptedTrainer", "key", dict, {})
        return session.train(TrialSet, task, 1, [({}, 0)]).record.trials[0]


def test_an_error_in_tunes_own_loop_is_one_message_and_can_be_resumed(monkeypatch, tmp_path):
    def refuse(*arguments, **options):
        raise RuntimeError("no worker")

    def session():
        return Session(tmp_path, Settings(quiet=True, cpus_per_trial=allocation.slots), ())

    with connected(Request()) as allocation:  # one Ray for both, whose every CPU a trial needs
        with monkeypatch.context() as broken:
            broken.setattr("ray.actor.ActorClass._remote", refuse)
            with pytest.raises(dacmva.DacmvaError, match=r"Tune failed.*no worker.*resumes"):
                train_one(session())
        assert train_one(session()).state == "finished"


def test_references_left_from_an_earlier_ray_free_nothing_of_ours(monkeypatch, tmp_path):
    import ray

    def leave_references():
        with connected(Request()):
            return [ray.put(number) for number in range(20)]

    with ThreadPoolExecutor(1) as thread:
        stale, put = thread.submit(leave_references).result(), ray.put

    def put_then_collect(value):
        reference = put(value)
        stale.clear()
        return reference

    monkeypatch.setattr(ray, "put", put_then_collect)
    assert train_one(Session(tmp_path, Settings(quiet=True), ())).state == "finished"
    assert not stale
