"""What every network's trainer shares: epochs, the kept epoch, saving and loading."""

import json
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dacmva.nn.mlp import Mlp
from dacmva.nn.optimiser import Adam
from dacmva.nn.randomness import Streams
from dacmva.training.contract import Standing
from dacmva.util.arrays import Arrays, nest

Metrics = dict[str, Tensor]  # one value a seed


class NetworkTrainer(ABC):
    """A `Trainer` for PyTorch networks. A subclass's `build` sets the attributes below."""

    networks: dict[str, Mlp]
    optimisers: list[Adam]
    exported: tuple[str, ...]  # the networks that later stages need
    rows: int
    batch_size: int
    patience = 0  # epochs
    warm_up = 0  # epochs, in which the kept one is simply the latest

    def __init__(
        self,
        data: Arrays,
        config: dict[str, Any],
        seeds: Sequence[int],
        epochs: int,
        device: str = "cpu",
    ) -> None:
        self.epoch, self.epochs = 0, epochs
        self.streams = Streams(seeds, device)
        with warnings.catch_warnings():
            # Shared arrays are read-only, and stay unwritten; a copy would double the memory.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.data = {name: torch.as_tensor(v, device=device) for name, v in data.items()}
        self.build(config)
        self.kept_tensors = [tensor.detach().clone() for tensor in self._exported_tensors()]
        self.kept: list[dict[str, float]] = [{} for _ in seeds]
        self.latest: list[dict[str, float]] = [{} for _ in seeds]

    @abstractmethod
    def build(self, config: dict[str, Any]) -> None: ...

    @abstractmethod
    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        """Learn from `rows` (seeds x batch). `progress` runs from 0 to 1 over all epochs."""

    @abstractmethod
    def validate(self) -> Metrics: ...

    @abstractmethod
    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        """Lower is better: the search's loss, then whatever breaks ties between epochs."""

    def flaw(self, member: int) -> str | None:
        return None

    def summarise(self, means: Metrics) -> Metrics:
        """An epoch's training metrics, from the means of its batches' metrics."""
        return means

    @property
    def finished(self) -> bool:
        return self.epoch >= self.epochs or all(map(self._stopped, range(len(self.streams))))

    def step(self) -> list[dict[str, float]]:
        batches = self.streams.batches(self.rows, self.batch_size)
        results = []
        for number, rows in enumerate(batches):
            metrics = self.train_batch(rows, (self.epoch + number / len(batches)) / self.epochs)
            results.append({name: value.detach() for name, value in metrics.items()})
        self.epoch += 1
        with torch.no_grad():
            means = {name: torch.stack([r[name] for r in results]).mean(0) for name in results[0]}
            columns = {n: v.tolist() for n, v in (self.summarise(means) | self.validate()).items()}
            return [
                self._record(member, {name: column[member] for name, column in columns.items()})
                for member in range(len(self.streams))
            ]

    def standing(self, member: int) -> Standing:
        kept = self.kept[member]
        if not kept or not _finite(self.latest[member]):
            return Standing(math.inf, "diverged", kept)
        return Standing(self.rank(kept)[0], self.flaw(member), kept)

    def export(self, member: int) -> Arrays:
        self._swap_kept()
        arrays: Arrays = {}
        for name in self.exported:
            arrays |= nest(name, self.networks[name].export(member).arrays())
        self._swap_kept()
        return arrays

    def save(self) -> Arrays:
        tensors = self._state_tensors() + [g.get_state() for g in self.streams.generators]
        state = {str(n): tensor.detach().cpu().numpy().copy() for n, tensor in enumerate(tensors)}
        record = json.dumps([self.epoch, self.kept, self.latest]).encode()
        return state | {"record": np.frombuffer(record, np.uint8)}

    def load(self, state: Arrays) -> None:
        self.epoch, self.kept, self.latest = json.loads(state["record"].tobytes())
        saved = (torch.tensor(state[str(number)]) for number in range(len(state) - 1))
        for tensor in self._state_tensors():
            tensor.detach().copy_(next(saved))
        for generator in self.streams.generators:
            generator.set_state(next(saved))

    def for_each_seed(self, values: Tensor) -> Tensor:
        return values.expand(len(self.streams), *values.shape)

    def _record(self, member: int, metrics: dict[str, float]) -> dict[str, float]:
        # A seed that has stopped ignores later epochs, as it would have had it trained alone.
        if self._stopped(member):
            return {}
        self.latest[member] = metrics | {"epoch": self.epoch}
        kept = self.kept[member]
        unrivalled = not kept or self.epoch <= self.warm_up
        if _finite(metrics) and (unrivalled or self.rank(metrics) < self.rank(kept)):
            self.kept[member] = self.latest[member]
            for copy, tensor in zip(self.kept_tensors, self._exported_tensors(), strict=True):
                copy[member] = tensor[member]
        return metrics

    def _stopped(self, member: int) -> bool:
        latest, kept = self.latest[member], self.kept[member]
        if not latest or not _finite(latest):
            return bool(latest)
        return 0 < self.patience <= latest["epoch"] - kept["epoch"]

    def _swap_kept(self) -> None:
        for copy, tensor in zip(self.kept_tensors, self._exported_tensors(), strict=True):
            copy.data, tensor.data = tensor.data, copy.data

    def _exported_tensors(self) -> list[Tensor]:
        return [tensor for name in self.exported for tensor in self.networks[name].tensors()]

    def _state_tensors(self) -> list[Tensor]:
        owners: list[Mlp | Adam] = [*self.networks.values(), *self.optimisers]
        return [tensor for owner in owners for tensor in owner.tensors()] + self.kept_tensors


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, by the faster kernel."""
    return values.index_select(0, rows.reshape(-1)).view(*rows.shape, *values.shape[1:])


def _finite(metrics: dict[str, float]) -> bool:
    return all(map(math.isfinite, metrics.values()))
