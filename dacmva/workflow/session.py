"""Opening a study for one command: its lock, journal, workers and tracker."""

import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from dacmva.errors import RESUME, DacmvaError
from dacmva.search.executor import Executor, Listener
from dacmva.search.journal import Journal
from dacmva.search.ray.engine import Engine
from dacmva.search.resources import Request
from dacmva.search.trial_set import TrialStore
from dacmva.tracking.tracker import tracking
from dacmva.util.imports import late_import
from dacmva.workflow.runner import SearchOptions, StudyRunner
from dacmva.workflow.study_folder import check_cohort, claim

LIBRARIES = ("dacmva", "torch", "ray", "optuna", "mlflow", "numpy", "scikit-survival")


def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES} | {"python": platform.python_version()}


@contextmanager
def open_session(
    folder: Path, options: SearchOptions, listener: Listener, data_tags: dict[str, str]
) -> Iterator[StudyRunner]:
    """`data_tags` describe the data to MLflow, and must say nothing of any one patient."""
    settings = options.settings
    tags = data_tags | {f"version.{name}": number for name, number in versions().items()}
    tags |= {"seed": str(settings.seed), "budget": settings.budget}
    engine = Engine(
        Request(
            settings.address,
            settings.cpus_per_trial,
            settings.gpus_per_trial,
            settings.max_concurrent,
        )
    )
    with ExitStack() as stack:
        try:
            engine.storage = storage = claim(folder, settings, stack)
            check_cohort(folder, journal := Journal(folder), data_tags)
            # Ray forks as it starts, and OpenBLAS deadlocks if that happens during a threaded
            # product. The cores belong to the workers anyway.
            late_import("scipy.linalg")  # which brings a second OpenBLAS
            stack.enter_context(threadpool_limits(1, "blas"))
            stack.enter_context(listener.showing())
            stack.enter_context(tracking(folder, settings.tracking_uri, listener.say))
            stack.callback(engine.close)
            store = TrialStore(journal, storage, settings.checkpoint_seconds)
            yield StudyRunner(options, Executor(store, engine, listener, tags))
        except OSError as error:
            raise DacmvaError(f"Cannot use {folder}: {error}. {RESUME}") from error
