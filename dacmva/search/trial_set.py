"""A set of journalled trials as a source of jobs: starting, resuming, retrying and ending them."""

import math
from collections import Counter, deque
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from dacmva.errors import RESUME, DacmvaError
from dacmva.search.job import Job, Report
from dacmva.search.journal import BAD_STATES, Journal, SearchRecord, Trial
from dacmva.search.ray.cluster import Allocation
from dacmva.search.storage import Storage
from dacmva.search.task import Task
from dacmva.util.arrays import Arrays

ATTEMPTS = 3  # a trial that has killed this many workers is the cause

Proposal = tuple[dict[str, Any], int]  # a configuration and a seed


@dataclass(frozen=True)
class Ledger:
    """Where trials are recorded and their files kept."""

    journal: Journal
    storage: Storage
    checkpoint_seconds: float


class TrialSet:
    """Runs a fixed list of proposals to the end. `Search` adds a sampler and pruning."""

    needs_all = True  # else one good trial is enough

    def __init__(
        self,
        ledger: Ledger,
        task: Task,
        key: str,
        epochs: int,
        proposals: list[Proposal],
        together: bool = False,
    ) -> None:
        self.ledger, self.task, self.key, self.epochs = ledger, task, key, epochs
        self.proposals, self.target = proposals, len(proposals)
        self.rungs: list[int] = []
        self.slots = 1
        self.together = together  # whether seeds of one configuration train faster as one job
        self.waiting: deque[Trial] = deque()
        self.attempts: Counter[int] = Counter()
        self.checkpoint_folder = f"checkpoints/{key}"
        self.checkpoints: set[str] = set()
        self.gone: set[int] = set()  # trials whose weights are known to be deleted

    @property
    def record(self) -> SearchRecord:
        return self.ledger.journal.searches[self.key]

    @property
    def done(self) -> bool:
        trials = self.record.trials
        return len(trials) >= self.target and all(trial.state != "running" for trial in trials)

    def open(self, slot: str, plan: dict[str, Any]) -> None:
        """Enter the set in the journal, and queue whatever an earlier command left undone."""
        journal = self.ledger.journal
        known = journal.searches.get(self.key)
        redo = self._lost() if known else []
        if known and known.closed and known.plan == plan:  # perhaps cut short by its time budget
            self.target = len(known.trials)
        if known and known.closed and journal.latest_in(slot) is known and self.done and not redo:
            return
        task = self.task
        journal.write("open", key=self.key, slot=slot, stage=task.stage, plan=plan, tags=task.tags)
        for trial in redo:
            self._begin(trial.number, (trial.config, trial.seed))
        self.waiting.extend(trial for trial in self.record.trials if trial.state == "running")

    def close(self) -> None:
        """Mark the set complete and drop the weights that can never be needed."""
        record = self.record
        if not record.closed:
            winners = self.winners()
            best, metrics = [t.number for t in winners], winners[0].metrics if winners else {}
            # First, so that a driver killed here or as a trial ended leaves nothing for good.
            self.discard_losers()
            self.ledger.storage.delete_folder(self.checkpoint_folder)
            self.ledger.journal.write("close", key=self.key, best=best, metrics=metrics)
        if not self.winners():
            raise DacmvaError(self._why_no_winner())

    def winners(self) -> list[Trial]:
        """The best trial of each bracket, best first."""
        best: dict[Any, Trial] = {}
        for trial in self.record.usable():
            if trial.state == "finished" or not self.task.exports:
                best.setdefault(self.bracket_of(trial), trial)
        return list(best.values())

    def needed(self) -> list[Trial]:
        """The trials whose weights must be kept."""
        return self.record.usable()

    def weights(self, trial: Trial) -> Arrays:
        return self.ledger.storage.read(_weights_name(trial))

    def bracket_of(self, trial: Trial) -> Any:
        return trial.config[self.task.bracket] if self.task.bracket else None

    def data(self) -> Arrays:
        return self.task.data()

    def propose(self, number: int) -> list[Proposal]:
        """Trial `number`, and any that follow it with the same configuration."""
        _, same = next(groupby(self.proposals[number:], key=lambda proposal: proposal[0]))
        return list(same)

    def prunes(self, trial: Trial, loss: float, epoch: int) -> bool:
        return False

    def ended(self, trial: Trial) -> None:
        """Called once a trial's end is in the journal."""

    def next_job(self, allocation: Allocation) -> Job | None:
        self.slots, started = allocation.slots, len(self.record.trials)
        if not self.waiting and started < self.target:
            proposals = enumerate(self.propose(started), started)
            self.waiting.extend(self._begin(number, proposal) for number, proposal in proposals)
        if not self.waiting:
            return None
        trials = [self.waiting.popleft()]
        if (self.together or allocation.gpus) and not self.rungs:
            while self.waiting and self.waiting[0].config == trials[0].config:
                trials.append(self.waiting.popleft())
        numbers = [trial.number for trial in trials]
        job = Job(
            self.task.trainer,
            trials[0].config,
            numbers,
            [trial.seed for trial in trials],
            self.epochs,
            self.rungs,
            self.ledger.storage,
            [_weights_name(trial) for trial in trials] if self.task.exports else [],
            f"{self.checkpoint_folder}/{'-'.join(map(str, numbers))}",
            self.ledger.checkpoint_seconds,
            cpus=allocation.cpus,
            resuming=any(trial.epoch for trial in trials),
        )
        if job.resuming:
            self.checkpoints.add(job.checkpoint)
        return job

    def on_report(self, job: Job, report: Report) -> bool:
        if report.storage_error:
            raise DacmvaError(
                f"Cannot write to {job.storage.root}: {report.storage_error}. {RESUME}"
            )
        if report.checkpointed:
            self.checkpoints.add(job.checkpoint)
        trials = [self.record.trials[number] for number in job.numbers]
        for member, trial in enumerate(trials):
            if report.error:
                self._update(trial, {"state": "failed", "error": report.error})
            elif report.epoch > trial.epoch or report.finished:  # else a replay from a checkpoint
                self._record(trial, member, report)
        going_on = any(trial.state == "running" for trial in trials)
        if not going_on and job.checkpoint in self.checkpoints:
            job.storage.delete(job.checkpoint)
        return going_on

    def on_crash(self, job: Job, cause: str) -> None:
        for trial in (self.record.trials[number] for number in job.numbers):
            self.attempts[trial.number] += 1
            if self.attempts[trial.number] < ATTEMPTS:
                self.waiting.append(trial)
            else:
                self._update(trial, {"state": "failed", "error": cause})

    def _record(self, trial: Trial, member: int, report: Report) -> None:
        standing, state = report.standings[member], "running"
        at_rung = report.epoch in self.rungs
        if (report.finished or at_rung) and standing.flaw in BAD_STATES:
            state = standing.flaw
        elif report.finished:
            state = "finished"
        elif at_rung and self.prunes(trial, standing.loss, report.epoch):
            state = "pruned"
        curves: dict[str, list[tuple[int, float]]] = {}
        for epoch, row in enumerate(report.curves, report.epoch - len(report.curves) + 1):
            for name, value in row[member].items() if epoch > trial.epoch else ():
                if math.isfinite(value):
                    curves.setdefault(name, []).append((epoch, float(f"{value:.6g}")))
        seconds = trial.seconds + report.seconds / len(report.standings)
        changes = vars(standing) | {"state": state, "epoch": report.epoch, "seconds": seconds}
        self._update(trial, changes | {"device": report.device}, curves=curves, rung=at_rung)

    def _update(self, trial: Trial, changes: dict[str, Any], **more: Any) -> None:
        ends = changes["state"] != "running"
        self.ledger.journal.write(
            "report", ends, key=self.key, number=trial.number, trial=changes, **more
        )
        if ends:
            self.ended(trial)

    def _begin(self, number: int, proposal: Proposal) -> Trial:
        config, seed = proposal
        self.ledger.journal.write(
            "start", False, key=self.key, number=number, config=config, seed=seed
        )
        return self.record.trials[number]

    def _lost(self) -> list[Trial]:
        """Ended trials to run again: needed ones that failed, or whose weights were deleted."""
        failed = [trial for trial in self.record.trials if trial.state == "failed"]
        failed = failed if self.needs_all or not self.winners() else []
        needed = self.needed() if self.task.exports else []
        return failed + [
            trial for trial in needed if not self.ledger.storage.holds(_weights_name(trial))
        ]

    def discard_losers(self) -> None:
        needed = {trial.number for trial in self.needed()}
        for trial in self.record.trials if self.task.exports else ():
            if trial.state not in ("running", "pruned") and trial.number not in needed | self.gone:
                self.ledger.storage.delete(_weights_name(trial))
                self.gone.add(trial.number)

    def _why_no_winner(self) -> str:
        first = next(trial for trial in self.record.trials if trial.state in BAD_STATES)
        cause = {
            "failed": f"failed: {first.error}",
            "diverged": "diverged. Lower learning_rate in a --space file.",
            "collapsed": "collapsed (KL under 0.01). Lower kl_weight in a --space file.",
        }[first.state]
        return f"No trial of stage {self.task.stage} gave a usable result. The first {cause}"


def _weights_name(trial: Trial) -> str:
    return f"weights/{trial.search}-{trial.number}"
