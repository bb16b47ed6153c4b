"""A study folder while one command works in it: its lock, journal, engine and tracker."""

import os
import platform
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from dacmva.budgets import BUDGETS
from dacmva.errors import RESUME, DacmvaError
from dacmva.report.progress import Progress
from dacmva.search.journal import Journal
from dacmva.search.ray.cluster import Request
from dacmva.search.ray.engine import Engine
from dacmva.search.search import Search
from dacmva.search.space import load_spaces, stages_named_in
from dacmva.search.task import Plan, Task
from dacmva.search.trial_set import Ledger, Proposal, TrialSet
from dacmva.settings import Settings
from dacmva.tracking.tracker import tracking
from dacmva.util.arrays import digest
from dacmva.util.imports import late_import
from dacmva.workflow.study_folder import claim

TRAINING_VERSION = 1  # raise it when a change to training outdates the trials in old studies
SEARCH_SHARE = 0.8  # of a time budget; the rest is for promotion and scoring
LIBRARIES = ("dacmva", "torch", "ray", "optuna", "mlflow", "numpy", "scikit-survival")

Item = TypeVar("Item")
Result = TypeVar("Result")
Trials = TypeVar("Trials", bound=TrialSet)


class Session:
    """Runs searches, each once however many threads ask for it.

    The `named` stages follow the command's settings exactly. Any other stage is taken as the
    study last ran it on the same inputs, if it has.
    """

    def __init__(self, folder: Path, settings: Settings, named: Collection[str]) -> None:
        self.folder, self.settings, self.named = folder, settings, named
        self.spaces = load_spaces(settings.space, settings.paper)
        self.respaced = stages_named_in(settings.space)
        self.budget = BUDGETS[settings.budget]
        self.progress = Progress(settings.quiet)
        self.engine = Engine(
            Request(
                settings.address,
                settings.cpus_per_trial,
                settings.gpus_per_trial,
                settings.max_concurrent,
            )
        )
        self.searches = 1  # in the whole command; they share the time budget equally
        self._completed: dict[str, Any] = {}
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @contextmanager
    def open(self, data_tags: dict[str, str]) -> Iterator[None]:
        """`data_tags` describe the data to MLflow, and must say nothing of any one patient."""
        settings = self.settings
        self.versions = {name: version(name) for name in LIBRARIES}
        self.versions["python"] = platform.python_version()
        self.tags = data_tags | {f"version.{name}": v for name, v in self.versions.items()}
        self.tags |= {"seed": str(settings.seed), "budget": settings.budget}
        with ExitStack() as stack:
            try:
                storage = claim(self.folder, settings, stack)
                # Ray forks as it starts, and OpenBLAS deadlocks if that happens during a threaded
                # product. The cores belong to the workers anyway.
                late_import("scipy.linalg")  # which brings a second OpenBLAS
                stack.enter_context(threadpool_limits(1, "blas"))
                self.engine.storage = storage
                self.journal = Journal(self.folder)
                self.ledger = Ledger(self.journal, storage, settings.checkpoint_seconds)
                stack.enter_context(self.progress.showing())
                stack.enter_context(tracking(self.folder, settings.tracking_uri, self.progress.say))
                stack.callback(self.engine.close)
                yield
            except OSError as error:
                raise DacmvaError(f"Cannot use {self.folder}: {error}. {RESUME}") from error

    def plan(self, stage: str, rows: int) -> Plan:
        settings, effort = self.settings, self.budget.effort[stage]
        return Plan(
            settings.trials or effort.trials,
            settings.epochs or effort.epochs_for(rows),
            self.spaces[stage],
            settings.scheduler or ("none" if settings.paper else "asha"),
            settings.sampler or "tpe",
            settings.seconds and SEARCH_SHARE * settings.seconds / self.searches,
        )

    def search(self, task: Task) -> Search:
        slot, plan = self._slot(task), self.plan(task.stage, task.rows)
        plan = replace(plan, space=task.narrow(plan.space))
        if task.stage not in self.named and (earlier := self.journal.latest_in(slot)):
            found = Plan.from_json(earlier.plan)
            if task.stage not in self.respaced or found.space == plan.space:
                plan = found
        key = digest(slot, plan.to_json() | {"trials": None, "seconds": None})
        search = Search(self.ledger, self._tagged(task), key, plan, self.settings.seed)
        return self.complete(search, slot, plan.to_json())

    def train(
        self,
        kind: type[Trials],
        task: Task,
        epochs: int,
        proposals: list[Proposal],
        together: bool = False,
    ) -> Trials:
        """Run given configurations to their end."""
        key = digest(self._slot(task), task.stage, epochs, proposals)
        trials = kind(self.ledger, self._tagged(task), key, epochs, proposals, together)
        return self.complete(trials, key, {"trials": len(proposals), "epochs": epochs})

    def complete(self, trials: Trials, slot: str, plan: dict[str, Any]) -> Trials:
        with self._turns[trials.key]:
            if trials.key not in self._completed:
                self.engine.check()
                trials.open(slot, plan)
                reused = trials.done
                if not reused:
                    with self.progress.watching(trials):
                        self.engine.run(trials)
                trials.close()
                self.progress.completed(trials, reused)
                # The task holds its data, which must not outlive the split that it belongs to.
                trials.task = replace(trials.task, data=dict, narrow=dict)
                self._completed[trials.key] = trials
        completed: Trials = self._completed[trials.key]
        return completed

    def record_results(
        self, key: str, folder: Path, params: dict[str, Any], runs: list[dict[str, Any]]
    ) -> None:
        """Enter a results folder in the journal, once, from where it reaches MLflow."""
        if key not in self.journal.results:
            place = folder.relative_to(self.folder).as_posix()
            self.journal.write(
                "results", key=key, folder=place, tags=self.tags, params=params, runs=runs
            )

    def completed_searches(self) -> list[str]:
        return sorted(key for key, trials in self._completed.items() if isinstance(trials, Search))

    def together(
        self, work: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
    ) -> list[Result]:
        """`work` on each item, in threads, so that their searches share the workers."""
        if len(items) <= 1:
            return [work(item) for item in items]
        pool = ThreadPoolExecutor(most or len(items))
        try:
            futures = [pool.submit(work, item) for item in items]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
            return [future.result() for future in futures]
        except BaseException as error:
            self.engine.stop(error if isinstance(error, Exception) else None)
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @property
    def width(self) -> int:
        """How many splits to work on at once: enough to fill the workers, and no more."""
        return max(2, (self.settings.max_concurrent or os.cpu_count() or 1) // 2)

    def _slot(self, task: Task) -> str:
        settings = self.settings
        return digest(TRAINING_VERSION, task.trainer, task.key, settings.seed, settings.budget)

    def _tagged(self, task: Task) -> Task:
        return replace(task, tags=self.tags | task.tags)
