"""Runs the batches of many searches on one set of warm workers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dacmva.errors import DacmvaError
from dacmva.search.ray.cluster import connected
from dacmva.search.resources import Allocation, Request
from dacmva.search.storage import Storage
from dacmva.search.trial_batch import TrialBatch, TrialSource


class Engine:
    """A thread that owns Ray and one long Tune experiment, started by the first `run`.

    Any number of threads may call `run` at once. Earlier sources are served first.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.allocation: Allocation | None = None
        self.storage: Storage | None = None  # which every node must be able to reach
        self.closing = False
        self._sources: dict[TrialSource, Any] = {}  # each with its data's place in the object store
        self._changed = threading.Condition()
        self._failure: BaseException | None = None
        # Ray's processes die with the thread that started them, so this one lasts.
        self._thread = threading.Thread(target=self._serve, name="dacmva engine", daemon=True)

    def run(self, source: TrialSource) -> None:
        """Block until every batch of `source` has ended."""
        with self._changed:
            if not self.closing and self._thread.ident is None:
                self._thread.start()
        data = source.data()
        with self._changed:
            self._sources[source] = data
            self._changed.notify_all()
            self._changed.wait_for(lambda: source not in self._sources or self.closing)
            if source in self._sources:
                self.check()

    def check(self) -> None:
        """Raise whatever stopped the engine, if anything has."""
        if self.closing:
            raise self._failure or DacmvaError("The search was stopped.")

    def stop(self, failure: BaseException | None = None) -> None:
        with self._changed:
            self._failure = self._failure or failure
            self.closing = True
            self._changed.notify_all()

    def close(self) -> None:
        self.stop()
        if self._thread.ident is not None:
            self._thread.join()

    def take(self, wait: bool) -> tuple[TrialSource, TrialBatch] | None:
        """The next batch of any source. With `wait`, None comes only when the engine closes."""
        import ray

        assert self.allocation
        with self._changed:
            while not self.closing:
                for source, data in self._sources.items():
                    if batch := source.next_batch(self.allocation):
                        if isinstance(data, dict):
                            data = self._sources[source] = ray.put(data)
                        batch.data = data
                        return source, batch
                if not wait:
                    break
                self._changed.wait()
        return None

    def release(self, source: TrialSource, batch: TrialBatch) -> None:
        """Note that a batch has ended."""
        batch.data = None
        with self._changed:
            if source.done:
                self._sources.pop(source, None)
                self._changed.notify_all()

    def _serve(self) -> None:
        try:
            # The thread that starts Ray gives objects the same ids every time, so a reference left
            # from an earlier Ray would free ours when it is collected. Other threads' are random.
            with connected(self.request) as self.allocation, ThreadPoolExecutor(1) as other:
                other.submit(self._experiment, self.allocation).result()
        except BaseException as error:
            self.stop(error)
        else:
            self.stop(DacmvaError("Ray Tune ended before the search did."))

    def _experiment(self, allocation: Allocation) -> None:
        from dacmva.search.ray.shared_storage import check_from_every_node
        from dacmva.search.ray.tune_loop import run_experiment

        if self.storage and (allocation.nodes > 1 or "://" in self.storage.root):
            check_from_every_node(self.storage)
        run_experiment(self, allocation)
