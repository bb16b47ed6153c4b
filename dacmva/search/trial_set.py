"""A set of journalled trials: starting, resuming, retrying and ending them."""

import math
from collections import Counter, deque
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from dacmva.errors import RESUME, DacmvaError
from dacmva.search.journal import BAD_STATES, Journal, SearchRecord, Trial
from dacmva.search.objective import Objective
from dacmva.search.resources import Allocation
from dacmva.search.storage import Storage
from dacmva.search.trial_batch import Report, TrialBatch
from dacmva.util.arrays import Arrays
from dacmva.util.user_code import pack

ATTEMPTS = 3  # a trial that has killed this many workers is the cause


class Proposal(NamedTuple):
    config: dict[str, Any]
    seed: int
    proposer: str = "given"


@dataclass(frozen=True)
class TrialStore:
    """Where trials are recorded and their files kept."""

    journal: Journal
    storage: Storage
    checkpoint_seconds: float


class TrialSet:
    """Runs a fixed list of proposals to the end. `Search` adds a sampler and pruning."""

    needs_all = True  # else one good trial is enough

    def __init__(
        self,
        store: TrialStore,
        objective: Objective,
        key: str,
        epochs: int,
        proposals: list[Proposal],
    ) -> None:
        self.store, self.objective, self.key, self.epochs = store, objective, key, epochs
        self.proposals, self.target = proposals, len(proposals)
        self.rungs: list[int] = []
        self.slots = 1
        self.waiting: deque[Trial] = deque()
        self.attempts: Counter[int] = Counter()
        self.checkpoint_folder = f"checkpoints/{key}"
        self.checkpoints: set[str] = set()
        self.gone: set[int] = set()  # trials whose weights are known to be deleted

    @property
    def record(self) -> SearchRecord:
        return self.store.journal.searches[self.key]

    @property
    def done(self) -> bool:
        trials = self.record.trials
        return len(trials) >= self.target and all(trial.state != "running" for trial in trials)

    def about(self) -> dict[str, Any]:
        """What the journal's `open` event says of the set."""
        return {"plan": {"trials": len(self.proposals), "epochs": self.epochs}}

    def open(self, slot: str, tags: dict[str, str]) -> None:
        """Enter the set in the journal, and queue whatever an earlier command left undone."""
        journal, about, objective = self.store.journal, self.about(), self.objective
        known = journal.searches.get(self.key)
        redo = self._lost() if known else []
        # A search that its time budget cut short stays as short.
        if known and known.closed and known.plan == about["plan"]:
            self.target = len(known.trials)
        if known and known.closed and self.done and not redo:
            return
        about |= {
            "stage": objective.stage,
            "metric": objective.metric,
            "tags": tags | objective.tags,
        }
        journal.write("open", key=self.key, slot=slot, **about)
        for trial in redo:
            self._begin(trial.number, Proposal(trial.config, trial.seed, trial.proposer))
        self.waiting.extend(trial for trial in self.record.trials if trial.state == "running")

    def close(self) -> None:
        """Mark the set complete and drop the weights that can never be needed."""
        record = self.record
        if not record.closed:
            winners = self.winners()
            best, metrics = [t.number for t in winners], winners[0].metrics if winners else {}
            # First, so that a driver killed here or as a trial ended leaves nothing for good.
            self.discard_losers()
            self.store.storage.delete_folder(self.checkpoint_folder)
            self.store.journal.write("close", key=self.key, best=best, metrics=metrics)
        if not self.winners():
            raise DacmvaError(self._why_no_winner())

    def winners(self) -> list[Trial]:
        """The best trial of each stratum, best first."""
        best: dict[Any, Trial] = {}
        for trial in self.record.usable():
            if trial.state == "finished" or not self.objective.keeps:
                best.setdefault(self.stratum_of(trial), trial)
        return list(best.values())

    def needed(self) -> list[Trial]:
        """The trials whose weights must be kept."""
        return self.record.usable()

    def weights(self, trial: Trial) -> Arrays:
        return self.store.storage.read(_weights_name(trial))

    def stratum_of(self, trial: Trial) -> Any:
        return trial.config[name] if (name := self.objective.stratify_by) else None

    def data(self) -> Arrays:
        return self.objective.data()

    def propose(self, number: int) -> list[Proposal]:
        """Trial `number` and any that follow it with the same configuration; none, to wait."""
        _, same = next(groupby(self.proposals[number:], key=lambda proposal: proposal[0]))
        return list(same)

    def prunes(self, trial: Trial, loss: float, epoch: int) -> bool:
        return False

    def ended(self, trial: Trial) -> None:
        """Called once a trial's end is in the journal."""

    def next_batch(self, allocation: Allocation) -> TrialBatch | None:
        self.slots, started = allocation.slots, len(self.record.trials)
        if not self.waiting and started < self.target:
            proposals = enumerate(self.propose(started), started)
            self.waiting.extend(self._begin(number, proposal) for number, proposal in proposals)
        if not self.waiting:
            return None
        trials = [self.waiting.popleft()]
        if allocation.gpus and not self.rungs:  # a card trains several seeds as fast as one
            while self.waiting and self.waiting[0].config == trials[0].config:
                trials.append(self.waiting.popleft())
        numbers = [trial.number for trial in trials]
        batch = TrialBatch(
            self._packed_trainer,
            trials[0].config,
            numbers,
            [trial.seed for trial in trials],
            self.epochs,
            self.rungs,
            self.store.storage,
            [_weights_name(trial) for trial in trials] if self.objective.keeps else [],
            f"{self.checkpoint_folder}/{'-'.join(map(str, numbers))}",
            self.store.checkpoint_seconds,
            uses_torch=self.objective.uses_torch,
            cpus=allocation.cpus,
            resuming=any(trial.epoch for trial in trials),
        )
        if batch.resuming:
            self.checkpoints.add(batch.checkpoint)
        return batch

    def on_report(self, batch: TrialBatch, report: Report) -> bool:
        if report.storage_error:
            raise DacmvaError(
                f"Cannot write to {batch.storage.root}: {report.storage_error}. {RESUME}"
            )
        if report.checkpointed:
            self.checkpoints.add(batch.checkpoint)
        trials = [self.record.trials[number] for number in batch.numbers]
        for place, trial in enumerate(trials):
            if report.error:
                self._update(trial, {"state": "failed", "error": report.error})
            elif report.epoch > trial.epoch or report.finished:  # else a replay from a checkpoint
                self._record(trial, place, report)
        going_on = any(trial.state == "running" for trial in trials)
        if not going_on and batch.checkpoint in self.checkpoints:
            batch.storage.delete(batch.checkpoint)
        return going_on

    def on_crash(self, batch: TrialBatch, cause: str) -> None:
        for trial in (self.record.trials[number] for number in batch.numbers):
            self.attempts[trial.number] += 1
            if self.attempts[trial.number] < ATTEMPTS:
                self.waiting.append(trial)
            else:
                self._update(trial, {"state": "failed", "error": cause})

    @cached_property
    def _packed_trainer(self) -> bytes:
        objective = self.objective
        return pack((objective.trainer, objective.trainer_options), objective.user_code)

    def _record(self, trial: Trial, place: int, report: Report) -> None:
        result, state = report.results[place], "running"
        at_rung = report.epoch in self.rungs
        if (report.finished or at_rung) and result.flaw in BAD_STATES:
            state = result.flaw
        elif report.finished:
            state = "finished"
        elif at_rung and self.prunes(trial, result.loss, report.epoch):
            state = "pruned"
        curves: dict[str, list[tuple[int, float]]] = {}
        for epoch, row in enumerate(report.curves, report.epoch - len(report.curves) + 1):
            for name, value in row[place].items() if epoch > trial.epoch else ():
                if math.isfinite(value):
                    curves.setdefault(name, []).append((epoch, float(f"{value:.6g}")))
        seconds = trial.seconds + report.seconds / len(report.results)
        changes = vars(result) | {"state": state, "epoch": report.epoch, "seconds": seconds}
        self._update(trial, changes | {"device": report.device}, curves=curves, rung=at_rung)

    def _update(self, trial: Trial, changes: dict[str, Any], **more: Any) -> None:
        ends = changes["state"] != "running"
        self.store.journal.write(
            "report", ends, key=self.key, number=trial.number, trial=changes, **more
        )
        if ends:
            self.ended(trial)

    def _begin(self, number: int, proposal: Proposal) -> Trial:
        self.store.journal.write("start", False, key=self.key, number=number, **proposal._asdict())
        return self.record.trials[number]

    def _lost(self) -> list[Trial]:
        """Ended trials to run again: needed ones that failed, or whose weights are damaged."""
        failed = [trial for trial in self.record.trials if trial.state == "failed"]
        failed = failed if self.needs_all or not self.winners() else []
        needed = self.needed() if self.objective.keeps else []
        return failed + [
            trial for trial in needed if not self.store.storage.is_whole(_weights_name(trial))
        ]

    def discard_losers(self) -> None:
        needed = {trial.number for trial in self.needed()}
        for trial in self.record.trials if self.objective.keeps else ():
            if trial.state not in ("running", "pruned") and trial.number not in needed | self.gone:
                self.store.storage.delete(_weights_name(trial))
                self.gone.add(trial.number)

    def _why_no_winner(self) -> str:
        first = next(trial for trial in self.record.trials if trial.state in BAD_STATES)
        cause = {
            "failed": f"failed: {first.error}",
            "diverged": "diverged. Lower learning_rate in a --space file.",
            "collapsed": "collapsed (KL under 0.01). Lower kl_weight in a --space file.",
        }[first.state]
        return f"No trial of stage {self.objective.stage} gave a usable result. The first {cause}"


def _weights_name(trial: Trial) -> str:
    return f"weights/{trial.search}-{trial.number}"
