"""A study's one record of trials. Resuming, rungs, promotion and MLflow all derive from it.

The file is JSON lines, and only ever grows. A line cut short by a crash is ignored.
"""

import json
import math
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dacmva.errors import InputError
from dacmva.evaluation.stacking import shrunk_loss
from dacmva.search.space import Parameter, Space

JOURNAL = "journal.jsonl"
BAD_STATES = ("diverged", "collapsed", "failed")

Event = dict[str, Any]


@dataclass
class Trial:
    """`state` is "running", "finished", "pruned" or one of `BAD_STATES`."""

    search: str
    number: int
    config: dict[str, Any]
    seed: int
    proposer: str = ""  # "start", "random", a sampler's name, or "given"
    state: str = "running"
    epoch: int = 0
    seconds: float = 0.0
    loss: float = math.inf
    flaw: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # at the kept epoch
    rungs: dict[int, float] = field(default_factory=dict)  # the loss at each rung's epoch
    block_losses: list[float] = field(default_factory=list)
    device: str = ""
    error: str = ""

    @property
    def id(self) -> str:
        return f"{self.search}/{self.number}"


@dataclass
class SearchRecord:
    """The trials of one stage on one set of inputs. Searches that differ only in their `plan`
    share a `slot`.
    """

    key: str
    slot: str
    stage: str
    plan: dict[str, Any]
    tags: dict[str, str]
    trials: list[Trial] = field(default_factory=list)
    closed: bool = False
    metric: str = ""  # the one of the trials' metrics to show
    upstream: str | None = None  # the key of the search that it builds on

    @property
    def title(self) -> str:
        return search_title(self.stage, self.tags)

    @property
    def space(self) -> Space:
        return {name: Parameter(**entry) for name, entry in self.plan.get("space", {}).items()}

    def loss_of(self, trial: Trial) -> float:
        """A cross-validated loss is paired against the starting configuration's, and shrunk."""
        start = self.trials[0]
        if trial.state == start.state == "finished" and trial.block_losses and trial is not start:
            own, theirs = np.array(trial.block_losses), np.array(start.block_losses)
            return start.loss + shrunk_loss(own, theirs) - float(theirs.mean())
        return trial.loss

    def rank(self, trial: Trial) -> tuple[bool, bool, float]:
        """Lower is better."""
        return trial.flaw is not None, trial.state != "finished", self.loss_of(trial)

    def usable(self) -> list[Trial]:
        """The trials that may win, best first."""
        return sorted((t for t in self.trials if t.state in ("finished", "pruned")), key=self.rank)


class Journal:
    def __init__(self, study: Path) -> None:
        self.path = study / JOURNAL
        self.searches: dict[str, SearchRecord] = {}  # the most recently opened comes last
        self.results: set[str] = set()
        self.searched_since_results = False
        self.promoted: dict[str, str] = {}  # by --mp: the id of the promoted model
        self.model_recipes: dict[str | None, dict[str, Any]] = {}  # by the model's id
        self.recipes: dict[str, Event] = {}  # by --mp: how to train its latest winner again
        self._lock = threading.Lock()
        self._size = 0
        for event, self._size in read_events(self.path):  # noqa: B020
            self._apply(event)

    def write(self, kind: str, durable: bool = True, **fields: Any) -> None:
        """Only the holder of the study's lock may call this."""
        event = {"event": kind, "time": time.time(), **fields}
        line = json.dumps(event).encode() + b"\n"
        with self._lock, self.path.open("ab") as file:
            file.truncate(self._size)
            file.write(line)
            file.flush()
            if durable:
                os.fsync(file.fileno())
            self._size += len(line)
            self._apply(event)

    def best_in(self, slot: str) -> list[SearchRecord]:
        """The searches that were completed on these inputs, the one with the best trial first."""
        records = reversed(list(self.searches.values()))
        comparable = (r for r in records if r.slot == slot and r.closed and r.usable())
        return sorted(comparable, key=lambda record: record.rank(record.usable()[0]))

    def _apply(self, event: Event) -> None:
        key = event["key"]
        match event["event"]:
            case "open":
                self.searched_since_results = True
                earlier = self.searches.pop(key, None)
                about = (event[name] for name in ("slot", "stage", "plan", "tags"))
                self.searches[key] = SearchRecord(key, *about)
                self.searches[key].trials = earlier.trials if earlier else []
                vars(self.searches[key]).update(
                    {n: event[n] for n in ("metric", "upstream") if n in event}
                )
            case "start":
                trial = Trial(
                    key, event["number"], event["config"], event["seed"], event.get("proposer", "")
                )
                self.searches[key].trials[trial.number : trial.number + 1] = [trial]
            case "report":
                trial = self.searches[key].trials[event["number"]]
                vars(trial).update(event["trial"])
                if event.get("rung"):
                    trial.rungs[trial.epoch] = trial.loss
            case "close":
                self.searches[key].closed = True
            case "results":
                self.results.add(key)
                self.searched_since_results = False
            case "promoted":
                self.promoted[event["mp"]] = key
            case "recipe":
                self.recipes[event["mp"]] = event
                self.model_recipes[event["model"]] = event["content"]


def search_title(stage: str, tags: dict[str, str]) -> str:
    mp = f"mp {tags['mp']}" if tags.get("mp", "none") != "none" else None
    method = None if stage.startswith(tags.get("method", "")) else tags["method"]
    return " ".join(filter(None, (stage, method, mp, tags.get("fold"))))


def read_events(path: Path, offset: int = 0) -> Iterator[tuple[Event, int]]:
    """Each whole event after `offset` bytes, with the offset at which it ends."""
    if not path.exists():
        return
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            try:
                event = json.loads(line)
            except ValueError:
                raise InputError(
                    f"{path} is damaged at byte {offset}. Restore it from a copy, or delete "
                    "everything from that line on to redo the later trials."
                ) from None
            offset += len(line)
            yield event, offset
