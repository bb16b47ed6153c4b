"""The live display of running searches. Away from a terminal, it is one line for each."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from dacmva.search.journal import SearchRecord, Trial
from dacmva.search.trial_batch import NO_CUDA
from dacmva.search.trial_set import TrialSet

METRIC_NAMES = {
    "val_ctd": "C_td",
    "val_brier": "Brier",
    "val_cm": "L_CM",
    "val_reconstruction": "error",
    "val_nll": "log loss",
    "leave_one_out_nll": "log loss",
}


class Progress:
    def __init__(self, quiet: bool) -> None:
        # Users' names and paths are printed, so nothing may be read as markup.
        self.console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        self.active: list[TrialSet] = []

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not self.console.is_interactive:
            yield
            return
        with Live(
            console=self.console, get_renderable=self._table, refresh_per_second=2, transient=True
        ):
            yield

    @contextmanager
    def watching(self, trials: TrialSet) -> Iterator[None]:
        self.active.append(trials)
        try:
            yield
        finally:
            self.active.remove(trials)

    def completed(self, trials: TrialSet, reused: bool) -> None:
        record = trials.record
        how = f"reused, {record.plan['epochs']} epochs: " if reused else ""
        others = list(trials.store.journal.searches.values())
        self.say(f"  {record.title}: {how}{tally(record)}{headline(record, trials.winners()[0])}")
        if reused and (apart := differences(record, others)):
            self.say(f"    It is {apart}")
        if not reused and any(trial.device == NO_CUDA for trial in record.trials):
            self.say(f"    It ran on the {NO_CUDA}.")
        if failed := next((trial for trial in record.trials if trial.error), None):
            self.say(f"    trial {failed.number} failed: {failed.error}")

    def _table(self) -> RenderableType:
        table = Table.grid(padding=(0, 2))
        waiting = 0
        for trials in list(self.active):
            record = trials.record
            if not record.trials:
                waiting += 1
                continue
            share = sum(
                1 if t.state != "running" else t.epoch / trials.epochs for t in record.trials
            )
            best = "".join(headline(record, trial)[2:] for trial in trials.winners()[:1])
            bar = ProgressBar(max(trials.target, len(record.trials)), share, width=20)
            table.add_row(f"  {record.title}", bar, f"{len(record.trials)}/{trials.target}", best)
        if waiting:
            table.add_row(f"  {waiting} waiting for a worker")
        return table


def tally(record: SearchRecord) -> str:
    states = Counter(trial.state for trial in record.trials)
    return ", ".join(f"{count} {state}" for state, count in sorted(states.items())) or "no trials"


def metric_of(record: SearchRecord, trial: Trial) -> str | None:
    """The metric that stands for a trial's loss. One validation set goes by C_td if it can."""
    names = (record.metric, *METRIC_NAMES) if trial.block_losses else (*METRIC_NAMES, record.metric)
    return next((name for name in names if name in trial.metrics), None)


def headline(record: SearchRecord, trial: Trial) -> str:
    if trial.block_losses:  # shrunk, or the best of many trials would flatter
        return f"; cross-validated log loss {record.loss_of(trial):.3f}"
    name = metric_of(record, trial)
    return (
        f"; best validation {METRIC_NAMES.get(name, name)} {trial.metrics[name]:.3f}"
        if name
        else ""
    )


def differences(record: SearchRecord, records: list[SearchRecord]) -> str:
    """What tells a search from the study's others of the same title; nothing if it has none."""

    def traits(one: SearchRecord) -> dict[str, str]:
        own = {name: one.plan.get(name) for name in ("epochs", "sampler", "scheduler")}
        own |= {name: one.tags.get(name) for name in ("budget", "seed")} | {"after": one.upstream}
        return {name: str(value) for name, value in (one.space | own).items()}

    own, others = (
        traits(record),
        [traits(r) for r in records if r.title == record.title and r is not record],
    )
    apart = [f"{n} {v}" for n, v in own.items() if any(other.get(n) != v for other in others)]
    return f"search {record.key}{': ' * bool(apart)}{', '.join(apart)}" if others else ""
