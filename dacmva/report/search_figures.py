"""One search as a figure: its history, what mattered, and its trials in parallel coordinates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dacmva.report.progress import METRIC_NAMES, metric_of
from dacmva.report.style import COLOURS, GREY
from dacmva.search.journal import SearchRecord, Trial
from dacmva.search.optuna_study import importances
from dacmva.search.space import Parameter, free_parameters

LOOKS = {"pruned": ("#b0b0b0", "x"), "finished": (COLOURS[0], "o")}


def search_figure(record: SearchRecord) -> Figure:
    free = free_parameters(record.space)
    figure = Figure((9, 4.6), layout="constrained")
    axes = figure.subplot_mosaic(
        [["history", "importance"], ["trials", "trials"]], width_ratios=[3, 2]
    )
    _history(axes["history"], record)
    shares = importances(record)
    axes["importance"].barh(list(shares)[::-1], list(shares.values())[::-1], color=COLOURS[0])
    axes["importance"].set(title="Importance" if shares else "Too few trials for importance")
    axes["importance"].axis(bool(shares))
    _parallel(axes["trials"], record.usable(), free)
    return figure


def _history(panel: Axes, record: SearchRecord) -> None:
    trials = record.usable()
    metric = metric_of(record, trials[0]) or ""
    for state, (colour, marker) in LOOKS.items():
        if own := [trial for trial in trials if trial.state == state]:
            scores = [trial.metrics.get(metric, trial.loss) for trial in own]
            panel.plot([trial.number for trial in own], scores, marker, color=colour, label=state)
    panel.plot(
        trials[0].number,
        trials[0].metrics.get(metric, trials[0].loss),
        "*",
        color=COLOURS[1],
        markersize=12,
        label="best",
    )
    panel.set(
        title=record.title,
        xlabel="trial",
        ylabel=f"validation {METRIC_NAMES.get(metric, metric or 'loss')}",
    )
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _parallel(panel: Axes, trials: list[Trial], free: dict[str, Parameter]) -> None:
    for trial in reversed(trials):
        heights = [_height(parameter, trial.config[name]) for name, parameter in free.items()]
        best = trial is trials[0]
        colour = COLOURS[1] if best else LOOKS[trial.state][0]
        panel.plot(heights, color=colour, linewidth=2.5 if best else 1, marker=".")
    for place, parameter in enumerate(free.values()):
        panel.axvline(place, color=GREY, linewidth=0.6, zorder=0)
        for value in parameter.choices or (parameter.low, parameter.high):
            text = f" {value:g}" if isinstance(value, float) else f" {value}"
            panel.text(place, _height(parameter, value) + 0.03, text, fontsize=7, va="bottom")
    panel.set(xticks=range(len(free)), yticks=[], ylim=(-0.05, 1.18))
    names = [name.replace(".", "\n") + "\n(log scale)" * p.log for name, p in free.items()]
    panel.set_xticklabels(names, fontsize=9 if len(free) <= 8 else 6)
    panel.spines[["left", "bottom"]].set_visible(False)


def _height(parameter: Parameter, value: float) -> float:
    if parameter.choices:
        return parameter.choices.index(value) / (len(parameter.choices) - 1)
    low, high, own = (
        np.log(v) if parameter.log else v for v in (parameter.low, parameter.high, value)
    )
    return float((own - low) / (high - low))
