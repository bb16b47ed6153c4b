"""What a search needs of anything that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dacmva.util.arrays import Arrays


@dataclass(frozen=True)
class Standing:
    """How one seed is doing, judged by its kept epoch.

    `loss` is what a search minimises. `flaw` is "diverged" or "collapsed", which may never win,
    or "miscalibrated", which wins only if every rival is too.
    """

    loss: float
    flaw: str | None
    metrics: dict[str, float]


class Trainer(Protocol):
    """Trains one configuration from each of `seeds`. A member is a position in `seeds`."""

    epoch: int

    def __init__(
        self, data: Arrays, config: dict[str, Any], seeds: Sequence[int], epochs: int, device: str
    ) -> None: ...

    @property
    def finished(self) -> bool: ...

    def step(self) -> list[dict[str, float]]:
        """Train one epoch, and return each member's metrics."""

    def standing(self, member: int) -> Standing: ...

    def export(self, member: int) -> Arrays:
        """What later stages need of the kept epoch."""

    def save(self) -> Arrays: ...

    def load(self, state: Arrays) -> None: ...
