"""The three figures of the label-scarcity paper."""

from itertools import product
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dacmva.report.style import COLOURS, GREY, panels
from dacmva.scarcity.grid import Grid


def figures(scores: pd.DataFrame, grid: Grid) -> dict[str, Figure]:
    """Curves are for the first predictor; bars and bands are one standard error over repeats."""
    cells = ["table", "target", "embedding", "predictor", "labels", "rows"]
    means = scores.groupby(cells, as_index=False, sort=False)["score"].agg(["mean", "sem"])
    first = means[means["predictor"] == means["predictor"].iloc[0]]
    embeddings = [name for name in means["embedding"].unique() if name != "none"]
    drawn = {}
    if embeddings:
        drawn["1_unlabelled_rows"] = _curves(
            first, ["isomap" if "isomap" in embeddings else embeddings[0]], grid
        )
        drawn["2_embeddings"] = _curves(first, embeddings, grid)
    shown = "vae" if "vae" in embeddings else means["embedding"].iloc[-1]
    return drawn | {"3_predictors": _bars(means[means["embedding"] == shown], grid)}


def _curves(means: pd.DataFrame, embeddings: list[str], grid: Grid) -> Figure:
    problems = list(means.groupby(["table", "target"], sort=False))
    shape = (1, len(problems)) if len(embeddings) == 1 else (len(problems), len(embeddings))
    figure, axes = panels(*shape, sharey="row" if len(embeddings) > 1 else False)
    cells = ((names, rows, embedding) for names, rows in problems for embedding in embeddings)
    for panel, ((table, target), rows, embedding) in zip(axes, cells, strict=True):
        _panel(panel, rows, embedding, grid)
        panel.set(title=f"{table}, {target}: {embedding}", ylabel=_measure(target))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _panel(panel: Axes, rows: pd.DataFrame, embedding: str, grid: Grid) -> None:
    own, raw = (rows[rows["embedding"] == name] for name in (embedding, "none"))
    for colour, count in zip(COLOURS, grid.labels, strict=False):
        line = own[own["labels"] == count].sort_values("rows")
        panel.plot(line["rows"], line["mean"], "o-", color=colour, label=f"{count:,} labels")
        band = line["mean"] - line["sem"], line["mean"] + line["sem"]
        panel.fill_between(line["rows"], *band, color=colour, alpha=0.2, linewidth=0)
        for level in raw[raw["labels"] == count]["mean"]:
            panel.axhline(level, color=colour, linestyle=":")
    full = own[own["labels"] == grid.every_label]["mean"].iloc[0]
    panel.axhline(full, color=GREY, linestyle="--", label=f"{grid.every_label:,} labels")
    if len(raw):
        panel.plot([], [], ":", color=GREY, label="no embedding")
    panel.set(xscale="log", xlabel="rows in the embedding")
    panel.set_xticks(
        grid.rows, [f"{count / 1000:.2g}k" if count >= 1000 else str(count) for count in grid.rows]
    )
    panel.minorticks_off()


def _bars(means: pd.DataFrame, grid: Grid) -> Figure:
    """A panel for each predictor and table, and a darker bar for more labels."""
    rows = means[means["labels"].isin(grid.labels)].sort_values("rows", kind="stable")
    rows = rows.drop_duplicates(["table", "target", "predictor", "labels"], keep="last")
    figure, axes = panels(rows["predictor"].nunique(), rows["table"].nunique(), sharey=True)
    targets, count = list(means["target"].unique()), len(grid.labels)
    cells = product(means["predictor"].unique(), means["table"].unique())
    for panel, (predictor, table) in zip(axes, cells, strict=True):
        own = rows[(rows["predictor"] == predictor) & (rows["table"] == table)]
        for number, (labels, bars) in enumerate(own.groupby("labels")):
            places = bars["target"].map(targets.index) + 0.8 * ((number + 0.5) / count - 0.5)
            look: dict[str, Any] = {
                "color": (COLOURS[0], (number + 1) / count),
                "label": f"{labels:,} labels",
            }
            panel.bar(places, bars["mean"], 0.75 / count, yerr=bars["sem"], **look)
        panel.set_xticks(range(len(targets)), targets)
        title = f"{table}: {own['embedding'].iloc[0]}, {predictor}"
        panel.set(title=title, ylabel=_measure(targets[0]))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _measure(target: object) -> str:
    return "C_td" if target == "survival" else "accuracy"
