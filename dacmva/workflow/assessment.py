"""Scoring fitted methods on a split's test patients. This is the only reader of test outcomes."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dacmva.evaluation.bootstrap import RESAMPLES, resample_counts
from dacmva.evaluation.calibration import risk_bins
from dacmva.evaluation.imputation import feature_fit, patient_errors
from dacmva.evaluation.scorecard import Sample, Scorecard, score_imputation, score_survival
from dacmva.training.configs import describe_config
from dacmva.util.arrays import Array, derive_seed
from dacmva.workflow.fitted import Fitted
from dacmva.workflow.pictures import RISK_GROUPS, latent_points
from dacmva.workflow.problem import Problem

COMPARED = ("ctd", "ctd_within", "ibs")


@dataclass
class Assessment:
    """One problem's scores. It holds nothing large, so a study can keep one for every fold."""

    mp: float | None
    fold: str
    missing_percent: float
    patients: list[dict[str, Any]]  # counts by group
    choices: list[dict[str, Any]]  # what each method chose on validation
    baselines: set[str]
    latents: pd.DataFrame
    risks: dict[str, pd.DataFrame] = field(default_factory=dict)  # for curves by risk group
    survival: dict[str, Scorecard] = field(default_factory=dict)
    imputation: dict[str, Scorecard] = field(default_factory=dict)
    scored: dict[tuple[str, str], int] = field(default_factory=dict)  # by kind and name
    # For two methods and a metric: both methods' samples, on the patients whom both can score.
    pairs: dict[tuple[str, str, str], tuple[Array | str, Array | str]] = field(default_factory=dict)
    errors: dict[str, pd.Series] = field(default_factory=dict)  # each patient's L_CM, by imputer
    features: list[pd.DataFrame] = field(default_factory=list)


def assess(problem: Problem, fits: list[Fitted], horizon: float) -> Assessment:
    part = problem.partition
    cohort, settings = part.cohort, part.settings
    choices = [_choice(fit) for fit in fits]
    baselines = {fit.method.name for fit in fits if fit.method.baseline}
    result = Assessment(
        problem.mp,
        part.split.name,
        problem.missing_percent,
        _counts(problem),
        choices,
        baselines,
        latent_points(problem, fits),
    )
    tested = part.split.test & cohort.has_b
    if not tested.any():
        return result
    patients, groups, has_a = cohort.patients[tested], cohort.labels("group"), cohort.has_a[tested]
    # Folds take their uncertainty from each other.
    resamples = 0 if settings.folds else RESAMPLES
    counts = resample_counts(len(patients), resamples, derive_seed(settings.seed, "bootstrap"))
    groups = None if groups is None else groups[tested]
    sample = Sample(cohort.time[tested], cohort.event[tested], groups, counts, horizon)

    fits = [fit for fit in fits if fit.method.reads != "a" or has_a.any()]
    cards: dict[tuple[str, bool], Scorecard] = {}

    def card(fit: Fitted, needs_a: bool) -> Scorecard:
        rows = has_a | (not needs_a)
        key = fit.method.name, bool(rows.all())
        if key not in cards:
            scored, curves = sample[rows], fit.predict(patients[rows])
            cards[key] = score_survival(scored, curves)
            outcomes = {"time": scored.time, "event": scored.event}
            thirds = risk_bins(curves.risk(horizon), len(RISK_GROUPS))
            result.risks.setdefault(fit.method.name, pd.DataFrame({"third": thirds, **outcomes}))
        return cards[key]

    for fit in fits:
        needs_a = fit.method.reads == "a"
        result.survival[fit.method.name] = card(fit, needs_a)
        result.scored["survival", fit.method.name] = int((has_a | (not needs_a)).sum())
    for first, second in combinations(fits, 2):
        if not first.method.baseline:
            needs_a = "a" in (first.method.reads, second.method.reads)
            for metric in COMPARED:
                both = card(first, needs_a)[metric, ""], card(second, needs_a)[metric, ""]
                result.pairs[first.method.name, second.method.name, metric] = both
    if has_a.any():
        _assess_imputers(problem, fits, patients[has_a], counts[:, has_a], result)
    return result


def _assess_imputers(
    problem: Problem, fits: list[Fitted], patients: pd.Index, counts: Array, result: Assessment
) -> None:
    cohort, scaler = problem.partition.cohort, problem.b.scaler
    imputers = {f.method.imputer: f.imputer for f in fits if f.imputer and f.method.imputer}
    if not imputers:
        return
    a, b = problem.a.scaler.transform(cohort.a, patients), scaler.transform(cohort.b, patients)
    for name, imputer in imputers.items():
        imputed = imputer.impute(a).reshape(b.shape)
        prior = imputer.prior_mean(problem.partition.settings.seed)
        result.imputation[name] = score_imputation(b, imputed, prior, scaler.inverse, counts)
        result.scored["imputation", name] = len(patients)
        result.errors[name] = pd.Series(patient_errors(b, imputed), patients)
        r2, correlation = feature_fit(b, imputed, counts[:1])
        columns = {"feature": scaler.features, "r2": r2[0], "correlation": correlation[0]}
        result.features.append(pd.DataFrame({"imputer": name, **columns}))


def _choice(fit: Fitted) -> dict[str, Any]:
    scores = {
        name: fit.validation.get(name, np.nan) for name in ("val_ctd", "val_brier", "val_brier_km")
    }
    about = {
        "trials": fit.trials,
        "config": describe_config(fit.config),
        "note": "; ".join(fit.notes),
    }
    return {"method": fit.method.name, **scores, **about}


def _counts(problem: Problem) -> list[dict[str, Any]]:
    part, cohort = problem.partition, problem.partition.cohort
    known, tested = ~part.split.test, part.split.test & cohort.has_b
    groups = cohort.labels("group")
    members = {} if groups is None else {str(name): groups == name for name in np.unique(groups)}
    return [
        {
            "group": name,
            "train": int((rows[known] & part.train).sum()),
            "train_scarce": int((rows[known] & part.train & problem.has_b).sum()),
            "validation_scarce": int((rows[known] & part.validation & problem.has_b).sum()),
            "validation_deaths": int(
                (rows[known] & part.validation & problem.has_b & part.event).sum()
            ),
            "test": int((rows & tested).sum()),
            "test_deaths": int((rows & tested & cohort.event).sum()),
        }
        for name, rows in [*members.items(), ("(all)", np.ones(len(known), bool))]
    ]
