"""Small cohorts, and ways to run the product as a user does."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import dacmva
from dacmva.evaluation.validation import ValidationScorer
from dacmva.models.time_grid import TimeGrid

TINY = {"budget": "quick", "trials": 3, "epochs": 6, "quiet": True}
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
        a=cohort.a.take(cohort.patients[10:]),
        b=cohort.b.take(cohort.patients[:-10]),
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


def trainer_data(rows=41, pool=60, seed=0):
    """Arrays for every trainer, by its stage."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    x = normal(rows + pool + 30, 12)
    time, event = rng.exponential(np.exp(-x[:, 0])), rng.random(len(x)) < 0.6
    train = np.arange(len(x)) < rows + pool
    grid = TimeGrid.from_deaths(time[train], event[train])
    at_risk, died = grid.targets(time[train], event[train])
    vae = {"train": x[:rows], "validation": x[~train]}
    return {
        "vae": vae,
        "cross_modal": vae
        | {"paired": (np.arange(rows) > 4).astype(np.float32)}
        | {"train_a.4": normal(rows, 8), "validation_a.4": normal(30, 8)},
        "tdimpute": {"train_a": normal(rows, 20), "validation_a": normal(30, 20)}
        | {"train_b": x[:rows], "validation_b": x[~train]},
        "survival": {"x": x[train], "at_risk": at_risk, "died": died, "real": np.array(rows)}
        | {"validation": x[~train], "edges": grid.edges}
        | ValidationScorer.inputs(time, event, train, ~train, guard=True),
    }
