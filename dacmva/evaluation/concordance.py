"""Measures of ranking, each the weighted share of comparable pairs in the right order.

With credit C and comparability M between deaths and patients, a resample with counts w scores
w'Cw / w'Mw. M pairs nobody with themselves, so two copies of one patient are not a pair.
"""

from collections.abc import Callable

import numpy as np

from dacmva.evaluation.bootstrap import Undefined, ratio
from dacmva.evaluation.curves import Curves, kaplan_meier
from dacmva.util.arrays import Array

PAIRS_PER_BLOCK = 4_000_000  # bounds memory, whatever the number of patients
TIED_RISK = 1e-8  # as in scikit-survival
NO_PAIRS = "no event is comparable with another patient"

# For some deaths against all patients: twice the credit, and how often each pair counts.
PairRule = Callable[[Array], tuple[Array, Array]]


def antolini(time: Array, event: Array, curves: Curves, counts: Array) -> Array:
    """Antolini's C_td, with the tie rule of pycox's `adj_antolini`."""
    return ratio(*antolini_sums(time, event, curves, counts), NO_PAIRS)


def antolini_sums(time: Array, event: Array, curves: Curves, counts: Array) -> tuple[Array, Array]:
    """C_td's numerator and denominator. Summed over groups, they give C_td within groups."""

    def rule(deaths: Array) -> tuple[Array, Array]:
        others, row = curves.at(time[deaths]).T, np.arange(len(deaths))
        own = others[row, deaths][:, None]
        credit = (own < others).astype(np.uint8) + (own <= others)
        pairs = (time[deaths, None] < time).astype(np.uint8)
        first, second = np.nonzero(time[deaths, None] == time)
        # pycox counts a death tied with a censoring in both orders, and wants tied deaths equal.
        pairs[first, second] = 2 - event[second]
        first, second = first[event[second]], second[event[second]]
        credit[first, second] = 1 + (credit[first, second] == 1)
        pairs[row, deaths] = 0
        return credit, pairs

    return _pair_sums(rule, event.astype(float), counts)


def harrell(time: Array, event: Array, risk: Array, counts: Array) -> Array:
    return _risk_concordance(time, event, risk, event.astype(float), counts)


def uno(time: Array, event: Array, risk: Array, horizon: float, counts: Array) -> Array:
    """Uno's C, over the deaths before `horizon`."""
    weights = _death_weights(time, event, event & (time < horizon), horizon) ** 2
    return _risk_concordance(time, event, risk, weights, counts)


def dynamic_auc(time: Array, event: Array, risk: Array, horizon: float, counts: Array) -> Array:
    """The cumulative/dynamic AUC: those dead by `horizon` against those followed past it."""
    weights = _death_weights(time, event, event & (time <= horizon), horizon)

    def rule(deaths: Array) -> tuple[Array, Array]:
        return _risk_credit(risk, deaths), (time > horizon).astype(np.uint8)[None]

    return ratio(*_pair_sums(rule, weights, counts), NO_PAIRS)


def check_follow_up(time: Array, horizon: float) -> None:
    if not (time > horizon).any():
        raise Undefined(f"nobody is followed past {horizon:g} years")


def _death_weights(time: Array, event: Array, counted: Array, horizon: float) -> Array:
    """One over the chance of being uncensored, for the `counted` deaths; else 0."""
    check_follow_up(time, horizon)
    if not counted.any():
        raise Undefined(f"nobody has the event within {horizon:g} years")
    weights = np.zeros(len(time))
    weights[counted] = 1 / kaplan_meier(time, event, time[counted], censoring=True)
    return weights


def _risk_concordance(
    time: Array, event: Array, risk: Array, weights: Array, counts: Array
) -> Array:
    def rule(deaths: Array) -> tuple[Array, Array]:
        died = time[deaths, None]
        pairs = (died < time) | ((died == time) & ~event)
        return _risk_credit(risk, deaths), pairs.astype(np.uint8)

    return ratio(*_pair_sums(rule, weights, counts), NO_PAIRS)


def _risk_credit(risk: Array, deaths: Array) -> Array:
    lead = risk[deaths, None] - risk
    return (lead > TIED_RISK).astype(np.uint8) + (lead >= -TIED_RISK)


def _pair_sums(rule: PairRule, weights: Array, counts: Array) -> tuple[Array, Array]:
    sums = np.zeros((2, len(counts)))
    anchors = np.flatnonzero(weights)
    size = max(1, PAIRS_PER_BLOCK // max(1, len(weights)))
    for start in range(0, len(anchors), size):
        deaths = anchors[start : start + size]
        credit, pairs = rule(deaths)
        own = counts[:, deaths] * weights[deaths]
        for total, matrix in zip(sums, (credit * pairs, pairs), strict=True):
            # These are whole numbers far below 2**24, so float32 adds them exactly.
            total += (own * (counts @ matrix.astype(np.float32).T)).sum(axis=1)
    return sums[0] / 2, sums[1]
