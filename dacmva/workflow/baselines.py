"""The baselines that are not networks."""

import numpy as np
import pandas as pd

from dacmva.evaluation.curves import Curves, kaplan_meier
from dacmva.methods import Method
from dacmva.search.task import Task
from dacmva.search.trial_set import TrialSet
from dacmva.util.arrays import Array, Arrays, derive_seed, digest
from dacmva.workflow.fitted import Fitted
from dacmva.workflow.imputers import Imputer
from dacmva.workflow.problem import Problem
from dacmva.workflow.session import Session

TRAINERS = {"cox": "CoxTrainer", "forest": "ForestTrainer"}


def fit_kaplan_meier(
    session: Session, problem: Problem, method: Method, _: Imputer | None
) -> Fitted:
    """One curve for each group, or for all. A group unseen in training gets everyone's curve."""
    part, clinical = problem.partition, problem.partition.cohort.clinical
    groups = clinical["group"] if method.reads == "group" else pd.Series("", clinical.index)
    known = groups[part.patients].to_numpy()

    def curve(group: str) -> Array:
        rows = part.train & (known == group)
        rows = rows if rows.any() else part.train
        return np.append(1, kaplan_meier(part.time[rows], part.event[rows], part.grid.edges[1:]))

    def predict(patients: pd.Index) -> Curves:
        names, places = np.unique(groups[patients].to_numpy(str), return_inverse=True)
        return Curves(part.grid.edges, np.array([curve(name) for name in names])[places])

    return Fitted(method, predict)


def fit_classical(session: Session, problem: Problem, method: Method, _: Imputer | None) -> Fitted:
    """The worker predicts the test patients too, so that no pickled model has to come back."""
    part, cohort = problem.partition, problem.partition.cohort
    tested = cohort.patients[part.split.test & cohort.has_b]
    if method.reads == "covariates" and part.encoder:
        has = np.ones(len(part.patients), bool)
        x, test = (
            part.encoder.transform(cohort.covariates.loc[p]) for p in (part.patients, tested)
        )
    else:
        has = problem.has_b
        x, test = problem.b.values, problem.b.scaler.transform(cohort.b, tested)

    def data() -> Arrays:
        train = has & part.train
        return {
            "x": x[train],
            "time": part.time[train],
            "event": part.event[train],
            "edges": part.grid.edges,
            "validation": x[has & part.validation],
            "test": test,
            **part.scorer_inputs(has),
        }

    trainer = f"dacmva.training.baselines:{TRAINERS[method.model]}"
    key = digest(part.key, has, x, test)
    task = Task("fit", trainer, key, data, problem.tags | {"method": method.name})
    fit = session.train(TrialSet, task, 1, [({}, derive_seed(session.settings.seed, "baseline"))])
    trial = fit.winners()[0]
    curves = Curves(part.grid.edges, fit.weights(trial)["survival"])
    return Fitted(method, lambda patients: curves[tested.get_indexer(patients)], trial.metrics)
