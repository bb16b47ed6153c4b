"""Hiding the scarce modality, to study a cohort in which it is scarcer."""

import numpy as np

from dacmva.data.cohort import Cohort
from dacmva.errors import InputError
from dacmva.util.arrays import Array, derive_seed


def hide_scarce(
    cohort: Cohort,
    scarce: str,
    source: str | None,
    validation: Array,
    mp: float | None,
    by: str,
    seed: int,
) -> Array:
    """Mark whose `scarce` modality to hide so that `mp` percent of those with `source` lack it.

    `cohort` holds no test patient. The order of hiding does not depend on `mp`, so masks are
    nested. `by` is "patient", or the clinical column whose values lose it as wholes.
    """
    hidden = np.zeros(len(cohort.patients), bool)
    eligible = cohort.has(source) if source else ~hidden
    paired = np.flatnonzero(eligible & cohort.has(scarce))
    keep = len(paired) if mp is None else round(eligible.sum() * (1 - mp / 100))
    if keep >= len(paired):
        return hidden
    rng = np.random.default_rng(derive_seed(seed, "mask"))
    if by == "patient":
        strata = 2 * validation[paired] + cohort.event[paired]
        hidden[paired[_interleaved(strata, rng)[keep:]]] = True
        return hidden
    labels = cohort.labels(by)
    if labels is None or len(set(labels[paired])) < 2:
        raise InputError(
            f"--missing-by {by} needs paired patients in two or more {by}s. "
            f"Name the column with `dacmva prepare --{by}-column`."
        )
    _, block, sizes = np.unique(labels[paired], return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    kept = order[: max(1, int((np.cumsum(sizes[order]) <= keep).sum()))]
    hidden[paired[~np.isin(block, kept)]] = True
    return hidden


def _interleaved(strata: Array, rng: np.random.Generator) -> Array:
    """A random order in which every prefix holds each stratum in proportion."""
    position = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        position[members] = (rng.permutation(len(members)) + 0.5) / len(members)
    return np.argsort(position, kind="stable")
