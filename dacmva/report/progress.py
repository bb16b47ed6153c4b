"""The live display of running searches. Away from a terminal, it is one line for each."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from dacmva.search.job import NO_CUDA
from dacmva.search.journal import SearchRecord, Trial
from dacmva.search.trial_set import TrialSet

HEADLINES = {
    "val_ctd": "C_td",
    "val_brier": "Brier",
    "val_cm": "L_CM",
    "val_reconstruction": "error",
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
        self.say(f"  {record.title}: {how}{tally(record)}{headline(trials.winners()[0])}")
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
            best = "".join(headline(trial)[2:] for trial in trials.winners()[:1])
            bar = ProgressBar(max(trials.target, len(record.trials)), share, width=20)
            table.add_row(f"  {record.title}", bar, f"{len(record.trials)}/{trials.target}", best)
        if waiting:
            table.add_row(f"  {waiting} waiting for a worker")
        return table


def tally(record: SearchRecord) -> str:
    states = Counter(trial.state for trial in record.trials)
    return ", ".join(f"{count} {state}" for state, count in sorted(states.items())) or "no trials"


def headline(trial: Trial) -> str:
    name = next((name for name in HEADLINES if name in trial.metrics), None)
    return f"; best validation {HEADLINES[name]} {trial.metrics[name]:.3f}" if name else ""
