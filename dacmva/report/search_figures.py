"""One search as a figure: its history, what mattered, and its trials in parallel coordinates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dacmva.report.progress import HEADLINES
from dacmva.report.style import COLOURS, GREY
from dacmva.search.importance import importances
from dacmva.search.journal import SearchRecord, Trial
from dacmva.search.space import Parameter, free_parameters
from dacmva.search.task import Plan

LOOKS = {"pruned": ("#b0b0b0", "x"), "finished": (COLOURS[0], "o")}


def search_figure(record: SearchRecord) -> Figure:
    free = free_parameters(Plan.from_json(record.plan).space)
    figure = Figure((9, 4.6), layout="constrained")
    axes = figure.subplot_mosaic(
        [["history", "importance"], ["trials", "trials"]], width_ratios=[3, 2]
    )
    _history(axes["history"], record)
    shares = importances(record, free)
    axes["importance"].barh(list(shares)[::-1], list(shares.values())[::-1], color=COLOURS[0])
    axes["importance"].set(title="Importance" if shares else "Too few trials for importance")
    axes["importance"].axis(bool(shares))
    _parallel(axes["trials"], record.usable(), free)
    return figure


def _history(panel: Axes, record: SearchRecord) -> None:
    trials = record.usable()
    metric = next(name for name in HEADLINES if name in trials[0].metrics)
    for state, (colour, marker) in LOOKS.items():
        if own := [trial for trial in trials if trial.state == state]:
            scores = [trial.metrics[metric] for trial in own]
            panel.plot([trial.number for trial in own], scores, marker, color=colour, label=state)
    panel.plot(
        trials[0].number,
        trials[0].metrics[metric],
        "*",
        color=COLOURS[1],
        markersize=12,
        label="best",
    )
    panel.set(title=record.title, xlabel="trial", ylabel=f"validation {HEADLINES[metric]}")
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
    panel.set(xticks=range(len(free)), xticklabels=list(free), yticks=[], ylim=(-0.05, 1.18))
    panel.spines[["left", "bottom"]].set_visible(False)


def _height(parameter: Parameter, value: float) -> float:
    if parameter.choices:
        return parameter.choices.index(value) / (len(parameter.choices) - 1)
    low, high, own = (
        np.log(v) if parameter.log else v for v in (parameter.low, parameter.high, value)
    )
    return float((own - low) / (high - low))
