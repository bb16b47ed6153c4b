"""The one Ray Trainable. It runs any trainer, so a warm worker can serve every stage."""

import sys
import time
from functools import cache
from pkgutil import resolve_name
from typing import Any

import ray
from ray import tune

from dacmva.search.job import NO_CUDA, Job, Report
from dacmva.training.contract import Trainer
from dacmva.util.imports import uncollected

REPORT_SECONDS = 1.0


class StageTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.job: Job = config["job"]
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
        job = self.job
        trainer = self.trainer = self.trainer or self._start()
        started = time.monotonic()
        # Here the driver has journalled every epoch so far, so no checkpoint runs ahead of it.
        if trainer.epoch and started - self.saved_at > job.checkpoint_seconds:
            job.storage.write(job.checkpoint, trainer.save())
            self.saved_at, report.checkpointed = time.monotonic(), True
        while not trainer.finished:
            report.curves.append(trainer.step())
            if trainer.epoch in job.rungs or time.monotonic() - started > REPORT_SECONDS:
                break
        report.epoch, report.finished = trainer.epoch, trainer.finished
        report.standings = [trainer.standing(member) for member in range(len(job.seeds))]
        if trainer.finished:
            for member, name in enumerate(job.exports):
                job.storage.write(name, trainer.export(member))
            self.trainer = None

    def _start(self) -> Trainer:
        job = self.job
        trainer_type = _trainer_type(job.trainer)
        if torch := sys.modules.get("torch"):
            from dacmva.nn.process import prepare_process

            prepare_process(max(1, int(job.cpus)))
        # A worker can see cards that it was not given.
        if torch and ray.get_gpu_ids():
            self.device = "cuda" if torch.cuda.is_available() else NO_CUDA
        device = "cuda" if self.device == "cuda" else "cpu"
        trainer: Trainer = trainer_type(
            ray.get(job.data), job.config, job.seeds, job.epochs, device
        )
        if job.resuming and job.storage.holds(job.checkpoint):
            trainer.load(job.storage.read(job.checkpoint))
        return trainer


@cache
def _trainer_type(name: str) -> Any:
    with uncollected():
        return resolve_name(name)
