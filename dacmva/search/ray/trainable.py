"""The one Ray Trainable. It runs any trainer, so a warm worker can serve every stage."""

import time
from functools import cache
from pkgutil import resolve_name
from typing import Any

import ray
from ray import tune

from dacmva.nn.trainer import Trainer
from dacmva.search.trial_batch import NO_CUDA, Report, TrialBatch
from dacmva.util.arrays import Arrays
from dacmva.util.imports import uncollected
from dacmva.util.user_code import unpack

REPORT_SECONDS = 1.0


class StageTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.batch: TrialBatch = config["batch"]
        self.trainer: Trainer | None = None
        self.saved_at, self.device = time.monotonic(), "cpu"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        """Errors come back as values: raising would cost the worker its life."""
        started, report = time.monotonic(), Report()
        try:
            self._advance(report)
        except OSError as error:
            report.storage_error = str(error)
        except Exception as error:
            report.error = f"{type(error).__name__}: {error}"
            self.trainer = None
        report.seconds, report.device = time.monotonic() - started, self.device
        return {"report": report}

    def _advance(self, report: Report) -> None:
        batch = self.batch
        trainer = self.trainer = self.trainer or self._start()
        started = time.monotonic()
        # Here the driver has journalled every epoch so far, so no checkpoint runs ahead of it.
        if trainer.epoch and started - self.saved_at > batch.checkpoint_seconds:
            batch.storage.write(batch.checkpoint, trainer.save())
            self.saved_at, report.checkpointed = time.monotonic(), True
        while not trainer.finished:
            report.curves.append(trainer.step())
            if trainer.epoch in batch.rungs or time.monotonic() - started > REPORT_SECONDS:
                break
        report.epoch, report.finished = trainer.epoch, trainer.finished
        report.results = [trainer.result(place) for place in range(len(batch.seeds))]
        if trainer.finished:
            for place, name in enumerate(batch.exports):
                batch.storage.write(name, trainer.export(place))
            self.trainer = None

    def _start(self) -> Trainer:
        batch = self.batch
        trainer, self.device = make_trainer(
            batch.trainer,
            ray.get(batch.data),
            batch.config,
            batch.seeds,
            batch.epochs,
            batch.uses_torch,
            batch.cpus,
        )
        if batch.resuming and batch.storage.is_whole(batch.checkpoint):
            trainer.load(batch.storage.read(batch.checkpoint))
        return trainer


def make_trainer(
    packed: bytes,
    data: Arrays,
    config: dict[str, Any],
    seeds: list[int],
    epochs: int,
    uses_torch: bool,
    cpus: float,
) -> tuple[Trainer, str]:
    """In a worker: the trainer, and the device that it is on."""
    kind, options = unpack(packed)
    kind, device = _imported(kind) if isinstance(kind, str) else kind, "cpu"
    if uses_torch:
        _imported("dacmva.nn.process").prepare_process(max(1, int(cpus)))
        if ray.get_gpu_ids():  # a worker can see cards that it was not given
            device = "cuda" if _imported("torch").cuda.is_available() else NO_CUDA
    usable = "cpu" if device == NO_CUDA else device
    return kind(data, config, seeds, epochs, usable, **options), device


@cache
def _imported(name: str) -> Any:
    with uncollected():
        return resolve_name(name)
