"""The Tune experiment behind the engine: a searcher that hands out its trial batches, and a
scheduler that carries out its sources' decisions.

Every `Tuner.fit` starts new workers, which import PyTorch again, so there is one for all stages.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from dacmva.errors import RESUME, DacmvaError
from dacmva.search.ray import internals
from dacmva.search.ray.scratch import scratch_folder
from dacmva.search.ray.trainable import StageTrainable
from dacmva.search.resources import Allocation
from dacmva.search.trial_batch import TrialBatch, TrialSource


class Feed(Protocol):
    """Where the experiment gets its work: the engine."""

    closing: bool

    def take(self, wait: bool) -> tuple[TrialSource, TrialBatch] | None: ...

    def release(self, source: TrialSource, batch: TrialBatch) -> None: ...

    def stop(self, failure: BaseException | None = None) -> None: ...


def run_experiment(engine: Feed, allocation: Allocation) -> None:
    """Serve the engine's batches until it closes."""
    dispatch = _Dispatch(engine)
    try:
        _fit(dispatch, allocation)
    except Exception as error:  # Tune raises nothing more particular
        if dispatch.controller:
            internals.release_workers(dispatch.controller)
        cause = error.__context__ or error  # Tune's clean-up often fails in its turn
        raise DacmvaError(f"Ray Tune failed: {cause!r}. {RESUME}") from error


def _fit(dispatch: "_Dispatch", allocation: Allocation) -> None:
    resources = tune.PlacementGroupFactory([{"CPU": allocation.cpus, "GPU": allocation.gpus}])
    with scratch_folder() as scratch, _quiet():
        tune.Tuner(
            tune.with_resources(StageTrainable, resources),
            tune_config=tune.TuneConfig(
                num_samples=-1,
                max_concurrent_trials=allocation.slots,
                search_alg=_Searcher(dispatch),
                scheduler=_Scheduler(dispatch, allocation.slots),
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="dacmva",
                storage_path=scratch,
                verbose=0,
                stop=_Stopper(dispatch),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


class _Dispatch:
    """Which batch each Tune trial runs. A fault of the driver's own stops the engine."""

    def __init__(self, engine: Feed) -> None:
        self.engine = engine
        self.running: dict[str, tuple[TrialSource, TrialBatch]] = {}
        self.controller: Any = None

    def __reduce__(self) -> Any:
        # Tune pickles its parts for a restore that is never asked for.
        return object, ()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.engine.stop(error)


class _Searcher(Searcher):
    def __init__(self, dispatch: _Dispatch) -> None:
        super().__init__()
        self.dispatch = dispatch

    def suggest(self, trial_id: str) -> Any:
        engine, running = self.dispatch.engine, self.dispatch.running
        with self.dispatch.guarded():
            # With nothing running Tune would poll once a second, so wait here instead.
            if taken := engine.take(wait=not running):
                running[trial_id] = taken
                return {"batch": taken[1]}
        return Searcher.FINISHED if engine.closing else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if ended := self.dispatch.running.pop(trial_id, None):
            self.dispatch.engine.release(*ended)

    def get_state(self) -> dict[str, Any]:
        return {}


class _Scheduler(FIFOScheduler):
    def __init__(self, dispatch: _Dispatch, slots: int) -> None:
        super().__init__()
        self.dispatch, self.unreserved = dispatch, slots

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        internals.keep_workers(tune_controller, trial, self.unreserved)
        self.unreserved, self.dispatch.controller = 0, tune_controller
        internals.forget_ended_trials(tune_controller)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Leave the order to Tune's queue; FIFO's own choice walks every trial ever run."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        source, batch = self.dispatch.running[trial.trial_id]
        go_on = False
        with self.dispatch.guarded():
            go_on = source.on_report(batch, result["report"])
        return self.CONTINUE if go_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        source, batch = self.dispatch.running[trial.trial_id]
        if not self.dispatch.engine.closing:
            with self.dispatch.guarded():
                source.on_crash(batch, "its worker died (out of memory, or the machine was lost)")


class _Stopper(tune.Stopper):
    def __init__(self, dispatch: _Dispatch) -> None:
        self.dispatch = dispatch

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        closing = self.dispatch.engine.closing
        if closing and self.dispatch.running and self.dispatch.controller:
            internals.kill_busy_workers(self.dispatch.controller)
        return closing


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.air", "ray.train")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
