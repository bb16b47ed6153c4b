"""Every measure of one model on one set of patients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dacmva.evaluation import calibration, concordance, imputation
from dacmva.evaluation.bootstrap import Undefined, ratio, resampled_mean
from dacmva.evaluation.brier import integrated_brier
from dacmva.evaluation.curves import Curves
from dacmva.util.arrays import Array

# By metric and part (a group, a bin or ""): one value a sample, or why there is none.
Scorecard = dict[tuple[str, str], Array | str]


@dataclass(frozen=True)
class Sample:
    """The patients to score, and the resamples that every model shares."""

    time: Array
    event: Array
    groups: Array | None
    counts: Array
    horizon: float

    def __getitem__(self, chosen: Array) -> "Sample":
        groups = None if self.groups is None else self.groups[chosen]
        counts = self.counts if chosen.all() else self.counts[:, chosen]
        return Sample(self.time[chosen], self.event[chosen], groups, counts, self.horizon)


def attempt(measure: Callable[..., Array], *arguments: object) -> Array | str:
    try:
        return measure(*arguments)
    except Undefined as reason:
        return str(reason)


def score_survival(sample: Sample, curves: Curves) -> Scorecard:
    time, event, counts, horizon = sample.time, sample.event, sample.counts, sample.horizon
    risk, dead_by_horizon = curves.risk(horizon), 1 - curves.at(np.array([horizon]))[:, 0]
    card: Scorecard = {
        ("ctd", ""): attempt(concordance.antolini, time, event, curves, counts),
        **_by_group(sample, curves),
        ("harrell_c", ""): attempt(concordance.harrell, time, event, risk, counts),
        ("uno_c", ""): attempt(concordance.uno, time, event, risk, horizon, counts),
        ("auc", ""): attempt(
            concordance.dynamic_auc, time, event, dead_by_horizon, horizon, counts
        ),
        ("ibs", ""): attempt(integrated_brier, time, event, curves, horizon, counts),
    }
    bins = calibration.risk_bins(dead_by_horizon)
    for number in np.unique(bins):
        part, members = str(number + 1), sample[bins == number]
        card["predicted_risk", part] = resampled_mean(
            dead_by_horizon[bins == number], members.counts
        )
        card["observed_risk", part] = attempt(
            calibration.observed_risk, members.time, members.event, horizon, members.counts
        )
    for decile, shares in enumerate(
        calibration.d_calibration_shares(time, event, curves, counts).T
    ):
        card["d_calibration", str(decile + 1)] = shares
    return card


def score_imputation(
    actual: Array,
    imputed: Array,
    prior_mean: Array | None,
    unscale: Callable[[Array], Array],
    counts: Array,
) -> Scorecard:
    """The matrices are scaled. `prior_mean` is the mean of what a decoder makes of N(0, 1)."""
    means = unscale(resampled_mean(actual, counts))
    r2, correlation = imputation.feature_fit(actual, imputed, counts)
    prior: Array | str = "this imputer has no decoder"
    if prior_mean is not None:
        prior = attempt(imputation.correlation_of_means, means, unscale(prior_mean[None]))
    imputed_means = unscale(resampled_mean(imputed, counts))
    return {
        ("l_cm", ""): resampled_mean(imputation.patient_errors(actual, imputed), counts),
        ("rho_means", ""): attempt(imputation.correlation_of_means, means, imputed_means),
        ("rho_prior", ""): prior,
        ("feature_r2", ""): attempt(imputation.median_over_features, r2),
        ("feature_correlation", ""): attempt(imputation.median_over_features, correlation),
    }


def _by_group(sample: Sample, curves: Curves) -> Scorecard:
    if sample.groups is None:
        return {("ctd_within", ""): "the cohort has no groups"}
    card: Scorecard = {}
    total = np.zeros((2, len(sample.counts)))
    for group in np.unique(sample.groups):
        chosen = sample.groups == group
        members = sample[chosen]
        sums = concordance.antolini_sums(
            members.time, members.event, curves[chosen], members.counts
        )
        card["ctd_group", str(group)] = attempt(ratio, *sums, concordance.NO_PAIRS)
        total += sums
    return {("ctd_within", ""): attempt(ratio, *total, concordance.NO_PAIRS), **card}
