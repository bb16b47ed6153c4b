"""Small cohorts, and ways to run the product as a user does."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import dacmva
from dacmva.evaluation.time_grid import TimeGrid
from dacmva.evaluation.validation import ValidationScorer
from dacmva.search.journal import Journal
from examples.own_method import BOOSTING, Components

ROOT = Path(__file__).parents[1]
TINY = {"budget": "quick", "trials": 3, "epochs": 6, "quiet": True}
EXAMPLE_METHODS = [Components(), BOOSTING]
DACMVA = [sys.executable, "-m", "dacmva"]


def small_cohort(patients=500, seed=0):
    """Simulated, with a split column, covariates, and a few patients who lack A or B."""
    cohort = dacmva.simulate(patients, 36, 27, seed).cohort
    rng = np.random.default_rng(seed)
    split = np.resize(["train"] * 6 + ["validation"] * 2 + ["test"] * 2, patients)
    covariates = pd.DataFrame(
        {"age": rng.normal(60, 10, patients), "stage": rng.choice(["I", "II", None], patients)},
        cohort.patients,
    )
    return replace(
        cohort,
        modalities={
            "a": cohort.a.take(cohort.patients[10:]),
            "b": cohort.b.take(cohort.patients[:-10]),
        },
        clinical=cohort.clinical.assign(split=split),
        covariates=covariates,
    )


def command(*words, cwd=None, status=0):
    """Run the command line, check its exit status, and return the finished process."""
    done = subprocess.run([*DACMVA, *map(str, words)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def mlflow_runs(study, uri=None):
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{study}/mlflow.db")
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return client, client.search_runs(experiments, max_results=5000)


def trainer_data(rows=41, pool=60, seed=0, folds=1):
    """Arrays for every trainer, by its stage. One fold is the paper's single validation set."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    x = normal(rows + pool + 30, 12)
    years, event = rng.exponential(np.exp(-x[:, 0])), rng.random(len(x)) < 0.6
    numbers, fold = np.arange(len(x)), np.full(len(x), -1)
    fold[-30:] = np.arange(30) % folds
    grid = TimeGrid.from_deaths(years[fold < 0], event[fold < 0])
    at_risk, died = grid.targets(years, event)
    split = {
        "train_rows": np.array([np.roll(numbers[:rows], k) for k in range(folds)]),
        "held_rows": np.array([numbers[fold == k] for k in range(folds)]),
        "binary": np.array(False),
    }
    return {
        "vae": split | {"x": x},
        "cross_modal": split
        | {"x": x, "paired": (numbers > 4).astype(np.float32), "posterior_a.4": normal(len(x), 8)},
        "tdimpute": split | {"a": normal(len(x), 20), "b": x},
        "survival": split
        | {"x": x, "at_risk": at_risk, "died": died}
        | {"pool_rows": np.tile(numbers[rows:-30], (folds, 1))}
        | ValidationScorer.inputs(years, event, fold < 0, fold, grid),
    }


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


def family(process):
    return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]


def alive(processes):
    def running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(running, processes))


def listening(processes):
    """The addresses on which these processes accept connections."""
    sockets = [one for process in alive(processes) for one in process.net_connections()]
    return {one.laddr.ip.removeprefix("::ffff:") for one in sockets if one.status == "LISTEN"}


@contextmanager
def started(words, **options):
    """A process, which ends with the block, and so do its children."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": ROOT} | options
    with subprocess.Popen(list(map(str, words)), text=True, **options) as process:
        try:
            yield process
        finally:
            for member in family(process) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def scripted(study, settings=None, config=None, trials=1, epochs=1):
    """The command line of a scripted search."""
    arguments = map(json.dumps, [settings or {}, config or {}, trials, epochs])
    return [sys.executable, "-m", "tests.drive", study, *arguments]


def finish(words, **options):
    with started(words, **options) as process:
        out, err = process.communicate(timeout=300)
    assert process.returncode == 0, out + err
    return out


def trials_of(study):
    return [trial for record in Journal(study).searches.values() for trial in record.trials]
