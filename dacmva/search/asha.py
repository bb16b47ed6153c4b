"""Asynchronous successive halving, read straight from the journal so that it survives a restart."""

import math
from collections.abc import Iterable

from dacmva.search.journal import BAD_STATES, Trial

REDUCTION = 3


def rung_epochs(epochs: int, fractions: Iterable[float]) -> list[int]:
    return sorted({math.ceil(epochs * fraction - 1e-9) for fraction in fractions} - {epochs})


def survives(loss: float, epoch: int, rivals: Iterable[Trial]) -> bool:
    """Whether `loss` is among the best third of all that have reached this rung so far."""
    losses = [r.rungs[epoch] for r in rivals if epoch in r.rungs and r.state not in BAD_STATES]
    return sum(other < loss for other in losses) < math.ceil((len(losses) + 1) / REDUCTION)
