"""What a search needs of anything that it runs. This file does not import PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dacmva.evaluation.validation import ValidationScorer
from dacmva.util.arrays import Array, Arrays


@dataclass(frozen=True)
class TrialResult:
    """How one trial is doing. `loss` is what a search minimises.

    `flaw` is "diverged" or "collapsed", which may never win, or "miscalibrated", which wins only
    if every rival is too. `block_losses` is the loss in each of some fixed blocks of patients, by
    which a search tells a real gain over its starting configuration from luck.
    """

    loss: float
    flaw: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    block_losses: list[float] = field(default_factory=list)


def out_of_fold_result(scorer: ValidationScorer, logits: Array) -> TrialResult:
    """The result of a survival model that gave these logits to the held-out patients."""
    scores = scorer(logits)
    if not np.isfinite(list(scores.values())).all():
        return TrialResult(np.inf, "diverged")
    return TrialResult(
        scorer.loss(scores), scorer.flaw(scores), scores, scorer.block_losses(logits)
    )


class Trainer(Protocol):
    """Trains one configuration from each of `seeds`. A `trial` is a position in `seeds`."""

    epoch: int

    def __init__(
        self, data: Arrays, config: dict[str, Any], seeds: Sequence[int], epochs: int, device: str
    ) -> None: ...

    @property
    def finished(self) -> bool: ...

    def step(self) -> list[dict[str, float]]:
        """Train one epoch, and return each trial's metrics."""

    def result(self, trial: int) -> TrialResult:
        """The score so far."""

    def export(self, trial: int) -> Arrays:
        """What later stages and the saved model need."""

    def save(self) -> Arrays:
        """A checkpoint, from which `load` goes on exactly."""

    def load(self, state: Arrays) -> None: ...


class OneShotTrainer(ABC):
    """A `Trainer` for a fit without epochs. Write `fit`, from `self.data` and `self.config`."""

    def __init__(
        self,
        data: Arrays,
        config: dict[str, Any],
        seeds: Sequence[int],
        epochs: int = 1,
        device: str = "cpu",
    ) -> None:
        self.data, self.config, self.seeds, self.epoch = data, config, seeds, 0
        self.fits: list[tuple[Arrays, TrialResult]] = []

    @abstractmethod
    def fit(self, seed: int) -> tuple[Arrays, TrialResult]:
        """The arrays to export, and the score."""

    @property
    def finished(self) -> bool:
        return self.epoch > 0

    def step(self) -> list[dict[str, float]]:
        self.fits, self.epoch = [self.fit(seed) for seed in self.seeds], 1
        return [result.metrics for _, result in self.fits]

    def result(self, trial: int) -> TrialResult:
        return self.fits[trial][1]

    def export(self, trial: int) -> Arrays:
        return self.fits[trial][0]

    def save(self) -> Arrays:
        return {}

    def load(self, state: Arrays) -> None:
        self.epoch = 0
