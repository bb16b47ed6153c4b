"""Running sets of trials to their end, each once however many threads ask for it."""

import threading
from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from dacmva.search.ray.engine import Engine
from dacmva.search.trial_set import TrialSet, TrialStore

Trials = TypeVar("Trials", bound=TrialSet)


class Listener(Protocol):
    """Whatever shows the user how the work is going."""

    def say(self, text: str) -> None: ...

    def showing(self) -> AbstractContextManager[None]: ...

    def watching(self, trials: TrialSet) -> AbstractContextManager[None]: ...

    def completed(self, trials: TrialSet, reused: bool) -> None: ...


class Executor:
    """`tags` go on every set of trials, and must say nothing of any one patient."""

    def __init__(
        self, store: TrialStore, engine: Engine, listener: Listener, tags: dict[str, str]
    ) -> None:
        self.store, self.engine, self.listener, self.tags = store, engine, listener, tags
        self.completed: dict[str, Any] = {}
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def complete(self, trials: Trials, slot: str) -> Trials:
        """Block until `trials` have ended. Searches that share a `slot` can be compared."""
        with self._turns[trials.key]:
            if trials.key not in self.completed:
                self.engine.check()
                trials.open(slot, self.tags)
                if not (reused := trials.done):
                    with self.listener.watching(trials):
                        self.engine.run(trials)
                trials.close()
                self.listener.completed(trials, reused)
                # The objective holds its data, which must not outlive the split that they are of.
                trials.objective = replace(trials.objective, data=dict)
                self.completed[trials.key] = trials
        completed: Trials = self.completed[trials.key]
        return completed
