"""Who trains, who validates and who is tested."""

from dataclasses import dataclass

import numpy as np

from dacmva.data.cohort import Cohort
from dacmva.errors import InputError
from dacmva.util.arrays import Array, derive_seed

TEST_FRACTION = VALIDATION_FRACTION = 0.1


@dataclass(frozen=True)
class Split:
    """Masks over a cohort's patients. Whoever is in neither of them trains."""

    validation: Array
    test: Array
    name: str = ""

    @property
    def train(self) -> Array:
        return ~self.validation & ~self.test


def holdout(cohort: Cohort, test_fraction: float | None, seed: int) -> Split:
    """One split: the cohort's own if it has a split column, else a stratified random one."""
    named = cohort.labels("split")
    if named is None:
        fraction = TEST_FRACTION if test_fraction is None else test_fraction
        test = _draw(cohort, cohort.has_outcome, fraction, derive_seed(seed, "test"))
        return _with_validation(cohort, test, seed)
    if test_fraction:
        raise InputError(
            f"--test-fraction {test_fraction:g} conflicts with the cohort's split column, which "
            "already names the test patients. Drop the option, or prepare the cohort without "
            "--split-column."
        )
    test = (named == "test") & (test_fraction is None)
    if (named == "validation").any():
        return Split(named == "validation", test)
    return _with_validation(cohort, test, seed)


def folds(cohort: Cohort, count: int, repeats: int, seed: int) -> list[Split]:
    """Stratified folds, in which each patient with an outcome is tested once a repeat."""
    splits = []
    for repeat in range(1, repeats + 1):
        order = _stratified_order(cohort, cohort.has_outcome, derive_seed(seed, "folds", repeat))
        for fold in range(count):
            test = np.zeros(len(cohort.patients), bool)
            test[order[fold::count]] = True
            name = f"repeat {repeat} fold {fold + 1}" if repeats > 1 else f"fold {fold + 1}"
            splits.append(_with_validation(cohort, test, derive_seed(seed, repeat, fold), name))
    return splits


def _with_validation(cohort: Cohort, test: Array, seed: int, name: str = "") -> Split:
    share = VALIDATION_FRACTION / (1 - TEST_FRACTION)
    return Split(_draw(cohort, ~test, share, derive_seed(seed, "validation")), test, name)


def _draw(cohort: Cohort, among: Array, fraction: float, seed: int) -> Array:
    """Evenly spaced picks from the stratified order give each stratum its share, to a patient."""
    order = _stratified_order(cohort, among, seed)
    picks = np.diff(np.floor(np.arange(len(order) + 1) * fraction + 0.5)) > 0
    chosen = np.zeros(len(among), bool)
    chosen[order[picks]] = True
    return chosen


def _stratified_order(cohort: Cohort, among: Array, seed: int) -> Array:
    """Rows by modalities, then event, then group, and at random within those."""
    rows = np.flatnonzero(among)
    strata = [
        cohort.labels("group"),
        cohort.event,
        cohort.has_outcome,
        *map(cohort.has, sorted(cohort.modalities)),
    ]
    shuffle = np.random.default_rng(seed).random(len(rows))
    return rows[np.lexsort([shuffle, *(s[rows] for s in strata if s is not None)])]
