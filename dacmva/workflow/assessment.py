"""Scoring fitted methods on a split's test patients. Only this file scores test outcomes."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.evaluation.bootstrap import RESAMPLES, resample_counts
from dacmva.evaluation.brier import supported_horizon
from dacmva.evaluation.calibration import risk_bins
from dacmva.evaluation.imputation import feature_fit, patient_errors
from dacmva.evaluation.scorecard import Sample, Scorecard, score_imputation, score_survival
from dacmva.methods.problem import Problem
from dacmva.search.space import describe_config
from dacmva.util.arrays import Array, derive_seed
from dacmva.workflow.candidates import Candidate
from dacmva.workflow.pictures import RISK_GROUPS, latent_points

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


def scoring_horizon(cohort: Cohort, scarce: str, tested: Array) -> float:
    """The years up to which every split is scored. Nothing that is fitted or chosen sees it."""
    scored = cohort.has(scarce) & cohort.has_outcome
    return supported_horizon(cohort.time[scored & tested if (scored & tested).any() else scored])


def assess(cohort: Cohort, problem: Problem, fits: list[Candidate], horizon: float) -> Assessment:
    settings, tested = (
        problem.settings,
        problem.split.test & cohort.has(problem.scarce) & cohort.has_outcome,
    )
    choices = [_choice(fit) for fit in fits]
    baselines = {fit.method.name for fit in fits if fit.method.baseline}
    result = Assessment(
        problem.mp,
        problem.split.name,
        problem.missing_percent,
        _counts(cohort, problem, tested),
        choices,
        baselines,
        latent_points(cohort, problem, fits),
    )
    if not tested.any():
        return result
    patients, groups, has_source = (
        cohort.patients[tested],
        cohort.labels("group"),
        cohort.has(problem.source or "")[tested],
    )
    # Folds take their uncertainty from each other.
    resamples = 0 if settings.folds else RESAMPLES
    counts = resample_counts(len(patients), resamples, derive_seed(settings.seed, "bootstrap"))
    groups = None if groups is None else groups[tested]
    sample = Sample(cohort.time[tested], cohort.event[tested], groups, counts, horizon)

    fits = [fit for fit in fits if fit.method.reads != "source" or has_source.any()]
    cards: dict[tuple[str, bool], Scorecard] = {}

    def card(fit: Candidate, needs_source: bool) -> Scorecard:
        rows = has_source | (not needs_source)
        key = fit.method.name, bool(rows.all())
        if key not in cards:
            scored, curves = sample[rows], fit.predict(patients[rows])
            cards[key] = score_survival(scored, curves)
            outcomes = {"time": scored.time, "event": scored.event}
            thirds = risk_bins(curves.risk(horizon), len(RISK_GROUPS))
            result.risks.setdefault(fit.method.name, pd.DataFrame({"third": thirds, **outcomes}))
        return cards[key]

    for fit in fits:
        needs_source = fit.method.reads == "source"
        result.survival[fit.method.name] = card(fit, needs_source)
        result.scored["survival", fit.method.name] = int((has_source | (not needs_source)).sum())
    for first, second in combinations(fits, 2):
        if not first.method.baseline:
            needs_source = "source" in (first.method.reads, second.method.reads)
            for metric in COMPARED:
                both = card(first, needs_source)[metric, ""], card(second, needs_source)[metric, ""]
                result.pairs[first.method.name, second.method.name, metric] = both
    if has_source.any():
        _assess_imputers(cohort, problem, fits, patients[has_source], counts[:, has_source], result)
    return result


def _assess_imputers(
    cohort: Cohort,
    problem: Problem,
    fits: list[Candidate],
    patients: pd.Index,
    counts: Array,
    result: Assessment,
) -> None:
    scaler = problem.b.scaler
    imputers = {imputer.name: imputer for fit in fits if (imputer := fit.fitted.imputer)}
    if not imputers:
        return
    a, b = (
        problem.a.scaler.transform(cohort[str(problem.source)], patients),
        scaler.transform(cohort[problem.scarce], patients),
    )
    for name, imputer in imputers.items():
        imputed = imputer.impute(a).reshape(b.shape)
        prior = imputer.prior_mean(problem.settings.seed)
        result.imputation[name] = score_imputation(b, imputed, prior, scaler.inverse, counts)
        result.scored["imputation", name] = len(patients)
        result.errors[name] = pd.Series(patient_errors(b, imputed), patients)
        r2, correlation = feature_fit(b, imputed, counts[:1])
        columns = {"feature": scaler.features, "r2": r2[0], "correlation": correlation[0]}
        result.features.append(pd.DataFrame({"imputer": name, **columns}))


def _choice(fit: Candidate) -> dict[str, Any]:
    scores = {
        name: fit.validation.get(name, np.nan)
        for name in ("val_ctd", "val_brier", "val_brier_km", "val_nll")
    }
    about = {
        "trials": fit.fitted.trials,
        "config": describe_config(fit.fitted.config),
        "note": "; ".join(fit.fitted.notes),
    }
    return {"method": fit.method.name, **scores, **about}


def _counts(cohort: Cohort, problem: Problem, tested: Array) -> list[dict[str, Any]]:
    known, validated = ~problem.split.test, problem.folds().number >= 0
    groups = cohort.labels("group")
    members = {} if groups is None else {str(name): groups == name for name in np.unique(groups)}
    return [
        {
            "group": name,
            "train": int((rows[known] & problem.fitting).sum()),
            "train_scarce": int(
                (rows[known] & problem.fitting & problem.has(problem.scarce)).sum()
            ),
            "validation_scarce": int((rows[known] & validated).sum()),
            "validation_deaths": int((rows[known] & validated & problem.event).sum()),
            "test": int((rows & tested).sum()),
            "test_deaths": int((rows & tested & cohort.event).sum()),
        }
        for name, rows in [*members.items(), ("(all)", np.ones(len(known), bool))]
    ]
