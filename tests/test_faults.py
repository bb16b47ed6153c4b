"""Killed drivers, Ctrl-C and full disks, with real processes."""

import os
import signal
import subprocess
import sys
from collections import Counter
from functools import partial

import numpy as np
import psutil
import pytest

from dacmva.search.journal import JOURNAL, Journal, read_events
from dacmva.workflow.runner import SEARCH_SHARE
from tests.support import (
    DACMVA,
    alive,
    command,
    family,
    finish,
    listening,
    mlflow_runs,
    scripted,
    started,
    trials_of,
    wait_for,
)

STAGES = ("vae-a", "vae-b", "refit", "survival")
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


@pytest.mark.slow
def test_killed_at_any_moment_a_study_ends_as_an_undisturbed_one_does(run, tmp_path):
    whole, killed, rng = tmp_path / "whole", tmp_path / "killed", np.random.default_rng(0)
    finish([*run, whole])
    stage_of = {key: record.stage for key, record in Journal(whole).searches.items()}
    moments, hit = [], set()
    for stage in STAGES:  # so many reports into the run, and early enough to fall in the stage
        numbers = [n for n, event in enumerate(reports(whole)) if stage_of[event["key"]] == stage]
        early = numbers[: max(1, 2 * len(numbers) // 3)]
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

    assert hit | {"refit"} == set(STAGES)  # that one is so short that a kill may come just after it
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
    states = {trial.state for trial in trials_of(whole)}
    assert {run.data.tags["state"] for run in runs} == states >= {"finished", "pruned"}
    assert "RUNNING" not in {run.info.status for run in runs}
    assert not list(killed.glob("storage/checkpoints/*"))


@pytest.mark.slow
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


@pytest.mark.slow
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
    trials = trials_of(tmp_path)
    spent = np.cumsum([trial.seconds for trial in trials])
    assert len(trials) < 50 and spent[-1] > SEARCH_SHARE >= spent[:-1].max(initial=0)
    before = events(tmp_path)
    finish(words)
    assert events(tmp_path) == before
