"""The training loop that every network shares: folds, epochs, the kept epoch and checkpoints."""

import json
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dacmva.models.network import Network
from dacmva.nn.mlp import BatchedModule
from dacmva.nn.optimiser import Adam
from dacmva.nn.randomness import Streams
from dacmva.nn.trainer import TrialResult
from dacmva.util.arrays import Arrays, derive_seed, nest

Metrics = dict[str, Tensor]  # one value for each member of the batched model


class NetworkTrainer(ABC):
    """A `Trainer` for PyTorch networks. A subclass's `build` sets the attributes below.

    `data["train_rows"]` is folds x rows. Every fold of every seed is one member of a batched
    model, and a trial's metrics are the means over its folds.
    """

    networks: dict[str, BatchedModule]
    optimisers: list[Adam]
    exported: tuple[str, ...]  # the networks that later stages need
    batch_size: int
    picks_epoch = True  # by validation; otherwise the last epoch is kept
    patience = 0  # epochs without a better score after which a trial ends; 0 is never
    warm_up = 0  # epochs at the start that cannot be picked

    def __init__(
        self,
        data: Arrays,
        config: dict[str, Any],
        seeds: Sequence[int],
        epochs: int,
        device: str = "cpu",
    ) -> None:
        self.epoch, self.epochs, self.last_epoch = 0, epochs, epochs
        self.trials, self.folds = len(seeds), len(data["train_rows"])
        if self.folds > 1:
            seeds = [derive_seed(seed, fold) for seed in seeds for fold in range(self.folds)]
        self.streams = Streams(seeds, device)
        with warnings.catch_warnings():
            # Shared arrays are read-only, and stay unwritten; a copy would double the memory.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.data = {name: torch.as_tensor(v, device=device) for name, v in data.items()}
        self.train_rows = self.by_member("train_rows")
        self.build(config)
        self.kept_tensors = [
            [tensor.clone() for tensor in self._exported_tensors(trial)] if self.picks_epoch else []
            for trial in range(self.trials)
        ]
        self.kept: list[dict[str, float]] = [{} for _ in range(self.trials)]
        self.latest: list[dict[str, float]] = [{} for _ in range(self.trials)]

    @abstractmethod
    def build(self, config: dict[str, Any]) -> None: ...

    @abstractmethod
    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        """Learn from `rows` (members x batch). `progress` runs from 0 to 1 over all epochs."""

    @abstractmethod
    def validate(self) -> Metrics:
        """Scores on the held-out rows, for each member or for each trial."""

    @abstractmethod
    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        """Lower is better: the search's loss, then whatever breaks ties between epochs."""

    def flaw(self, trial: int) -> str | None:
        return None

    def summarise(self, means: Metrics) -> Metrics:
        """An epoch's training metrics, from the means of its batches' metrics."""
        return means

    def by_member(self, name: str) -> Tensor:
        """Data that have a row for each fold, repeated for each seed."""
        return self.data[name].repeat(self.trials, 1)

    @property
    def finished(self) -> bool:
        return self.epoch >= self.last_epoch or all(map(self._stopped, range(self.trials)))

    def step(self) -> list[dict[str, float]]:
        order = self.streams.permutation(self.train_rows.shape[1])
        batches = self.train_rows.gather(1, order).split(self.batch_size, dim=1)
        results = []
        for number, rows in enumerate(batches):
            metrics = self.train_batch(rows, (self.epoch + number / len(batches)) / self.epochs)
            results.append({name: value.detach() for name, value in metrics.items()})
        self.epoch += 1
        with torch.no_grad():
            means = {name: torch.stack([r[name] for r in results]).mean(0) for name in results[0]}
            columns = {
                name: (
                    values if self.folds == 1 else values.view(self.trials, -1).mean(dim=1)
                ).tolist()
                for name, values in (self.summarise(means) | self.validate()).items()
            }
            return [
                self._record(trial, {name: column[trial] for name, column in columns.items()})
                for trial in range(self.trials)
            ]

    def result(self, trial: int) -> TrialResult:
        kept = self.kept[trial]
        if not kept or not _finite(self.latest[trial]):
            return TrialResult(math.inf, "diverged", kept)
        return TrialResult(self.rank(kept)[0], self.flaw(trial), kept)

    @torch.no_grad()
    def export(self, trial: int) -> Arrays:
        """`NETWORK.FOLD`, as of the kept epoch. Call it once training has finished."""
        for tensor, kept in zip(
            self._exported_tensors(trial), self.kept_tensors[trial], strict=False
        ):
            tensor.copy_(kept)
        arrays: Arrays = {}
        for name in self.exported:
            for fold in range(self.folds):
                network = self.exported_network(name, trial * self.folds + fold)
                arrays |= nest(f"{name}.{fold}", network.arrays())
        return arrays

    def exported_network(self, name: str, member: int) -> Network:
        return self.networks[name].export(member)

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

    def _record(self, trial: int, metrics: dict[str, float]) -> dict[str, float]:
        # A trial that has stopped ignores later epochs, as it would have had it trained alone.
        if self._stopped(trial):
            return {}
        self.latest[trial] = metrics | {"epoch": self.epoch}
        kept = self.kept[trial]
        unrivalled = not kept or not self.picks_epoch or self.epoch <= self.warm_up
        if _finite(metrics) and (unrivalled or self.rank(metrics) < self.rank(kept)):
            self.kept[trial] = self.latest[trial]
            if self.picks_epoch:
                for copy, tensor in zip(
                    self.kept_tensors[trial], self._exported_tensors(trial), strict=True
                ):
                    copy.copy_(tensor)
        return metrics

    def _stopped(self, trial: int) -> bool:
        latest, kept = self.latest[trial], self.kept[trial]
        if not latest or not _finite(latest):
            return bool(latest)
        return 0 < self.patience <= latest["epoch"] - kept["epoch"]

    def _exported_tensors(self, trial: int) -> list[Tensor]:
        members = slice(trial * self.folds, (trial + 1) * self.folds)
        return [t for name in self.exported for t in self.networks[name].tensors(members)]

    def _state_tensors(self) -> list[Tensor]:
        return [
            *(t for network in self.networks.values() for t in network.tensors(slice(None))),
            *(tensor for optimiser in self.optimisers for tensor in optimiser.tensors()),
            *(tensor for kept in self.kept_tensors for tensor in kept),
        ]


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, by the faster kernel."""
    return values.index_select(0, rows.reshape(-1)).view(*rows.shape, *values.shape[1:])


def _finite(metrics: dict[str, float]) -> bool:
    return all(map(math.isfinite, metrics.values()))
