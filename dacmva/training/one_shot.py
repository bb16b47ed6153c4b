"""Fits without epochs, in the shape that a search runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from dacmva.training.contract import Standing
from dacmva.util.arrays import Arrays


class OneShotTrainer(ABC):
    """A `Trainer` whose single step is the whole of `fit`, so it has no state to save."""

    def __init__(
        self,
        data: Arrays,
        config: dict[str, Any],
        seeds: Sequence[int],
        epochs: int = 1,
        device: str = "cpu",
    ) -> None:
        self.data, self.config, self.seeds, self.epoch = data, config, seeds, 0
        self.results: list[tuple[Arrays, Standing]] = []

    @abstractmethod
    def fit(self, seed: int) -> tuple[Arrays, Standing]: ...

    @property
    def finished(self) -> bool:
        return self.epoch > 0

    def step(self) -> list[dict[str, float]]:
        self.results, self.epoch = [self.fit(seed) for seed in self.seeds], 1
        return [standing.metrics for _, standing in self.results]

    def standing(self, member: int) -> Standing:
        return self.results[member][1]

    def export(self, member: int) -> Arrays:
        return self.results[member][0]

    def save(self) -> Arrays:
        return {}

    def load(self, state: Arrays) -> None:
        self.epoch = 0
