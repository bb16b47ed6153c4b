"""Figures of the cohort and of how well the methods predict. Each takes rows for one mp."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dacmva.report.style import COLOURS, GREY, distinct, panels
from dacmva.report.tables import SURVIVAL_NAMES

MOST_GROUPS = 20
RISK_LOOKS = {"low": (COLOURS[0], "-"), "middle": (COLOURS[1], "--"), "high": (COLOURS[3], "-.")}


def gaps(patients: pd.DataFrame, scarce: str) -> Figure:
    counts = patients.groupby("group")[["train", "train_scarce"]].mean()
    counts = counts.drop("(all)") if len(counts) > 1 else counts
    counts = counts.nlargest(MOST_GROUPS, "train")[::-1]
    figure, (panel,) = panels(1, 1, 6.5, 0.6 + 0.24 * len(counts))
    panel.barh(counts.index, counts["train"], color="#d5d5d5", label=f"without {scarce}")
    panel.barh(counts.index, counts["train_scarce"], color=COLOURS[0], label=f"with {scarce}")
    panel.set(xlabel="training patients")
    figure.legend(loc="outside upper right", ncols=2, reverse=True)
    return figure


def forest(metrics: pd.DataFrame, methods: dict[str, Any]) -> Figure:
    shown = [
        m for m in ("ctd", "ctd_within", "ibs") if metrics["estimate"][metrics["metric"] == m].any()
    ]
    names = list(metrics["method"].unique())
    figure, axes = panels(1, len(shown), 3.1, 0.5 + 0.26 * len(names), sharey=True)
    for panel, metric in zip(axes, shown, strict=True):
        for _, row in metrics[metrics["metric"] == metric].iterrows():
            place, baseline = names.index(row["method"]), methods[row["method"]]["baseline"]
            colour = GREY if baseline else COLOURS[0]
            panel.plot([row["low"], row["high"]], [place, place], color=colour)
            panel.plot(row["estimate"], place, "s" if baseline else "o", color=colour)
        if metric != "ibs":
            panel.axvline(0.5, color="#bbbbbb", linestyle=":", zorder=0)
        panel.set(
            title=SURVIVAL_NAMES[metric],
            xlabel=f"{'lower' if metric == 'ibs' else 'higher'} is better",
        )
    axes[0].set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    return figure


def against_missing(metrics: pd.DataFrame, shares: pd.Series, methods: dict[str, Any]) -> Figure:
    """This one takes every mp. `shares` gives each one's real missing share."""
    rows = metrics[metrics["metric"] == "ctd"]
    figure, (panel,) = panels(1, 1, 7.5, 3.2)
    order = shares.sort_values()
    looks = {("scarce", True): "--", ("group", False): ":"}  # the ceiling, and the group alone
    references = {
        n: looks[kind] for n, m in methods.items() if (kind := (m["reads"], m["unmasked"])) in looks
    }
    shown = [n for n in rows["method"].unique() if n in references or not methods[n]["baseline"]]
    for number, name in enumerate(shown):
        scores = rows[rows["method"] == name].set_index("mp")["estimate"].reindex(order.index)
        look = (
            {"color": GREY, "linestyle": references[name]}
            if name in references
            else distinct(number)
        )
        panel.plot(range(len(order)), scores, label=name, **look)
    panel.set_xticks(range(len(order)), [f"{share:.0f}%" for share in order])
    panel.set(xlabel="patients without the scarce modality", ylabel="C_td")
    figure.legend(loc="outside right center")
    return figure


def risk_groups(curves: pd.DataFrame, event: str) -> Figure:
    figure, (panel, below) = panels(2, 1, 6.5, 1.9, sharex=True, height_ratios=[4, 1])
    groups = list(curves.groupby("risk_group", sort=False))
    ticks = np.unique(curves["years"])[::12]
    for number, (name, curve) in enumerate(groups):
        look: dict[str, Any] = dict(zip(("color", "linestyle"), RISK_LOOKS[str(name)], strict=True))
        followed = curve[curve["at_risk"] > 0]
        panel.step(
            followed["years"], followed["survival"], where="post", label=f"{name} risk", **look
        )
        for _, row in curve[curve["years"].isin(ticks)].iterrows():
            below.text(row["years"], number, row["at_risk"], ha="center", va="center")
    panel.set(ylabel=f"share free of {event}", ylim=(0, 1.02))
    panel.legend(loc="lower left")
    below.set(yticks=range(len(groups)), yticklabels=[name for name, _ in groups], xticks=ticks)
    below.set(ylim=(len(groups) - 0.4, -0.6), xlabel="years", title="number at risk")
    below.spines[["left", "bottom"]].set_visible(False)
    below.tick_params(length=0)
    return figure


def calibration(metrics: pd.DataFrame, horizon: float, event: str) -> Figure:
    """For one method. `event` is the word for what the endpoint counts."""
    predicted, observed, shares = (
        metrics[metrics["metric"] == name].set_index("part")
        for name in ("predicted_risk", "observed_risk", "d_calibration")
    )
    figure, (left, right) = panels(1, 2, 3.8)
    top = min(1, 1.1 * max(predicted["estimate"].max(), observed["high"].fillna(0).max(), 0.05))
    left.plot([0, top], [0, top], ":", color=GREY)
    left.vlines(predicted["estimate"], observed["low"], observed["high"], color=COLOURS[0])
    left.plot(predicted["estimate"], observed["estimate"], "o", color=COLOURS[0])
    left.set(
        title=f"Risk of {event} within {horizon:g} years",
        xlabel="predicted",
        ylabel="observed",
        ylim=(0, top),
    )
    middles = np.arange(0.05, 1, 0.1)
    right.bar(middles, shares["estimate"], 0.09, color=COLOURS[5])
    right.vlines(middles, shares["low"], shares["high"], color=COLOURS[0])
    right.axhline(0.1, linestyle=":", color=GREY)
    right.set(
        title="D-calibration", xlabel="predicted survival at the patient's own time", ylabel="share"
    )
    return figure


def imputation_quality(features: pd.DataFrame) -> Figure:
    groups = list(features.dropna().groupby("imputer", sort=False)["r2"])
    figure, (panel,) = panels(1, 1, 6.5, 0.6 + 0.35 * len(groups))
    panel.boxplot(
        [r2 for _, r2 in groups],
        tick_labels=[name for name, _ in groups],
        orientation="horizontal",
        whis=(5, 95),
        showfliers=False,
        widths=0.6,
        medianprops={"color": COLOURS[0], "linewidth": 2},
    )
    panel.axvline(0, linestyle=":", color=GREY)
    panel.set(xlabel="R² of each feature")
    panel.invert_yaxis()
    return figure


def latent_spaces(latents: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 2, 4.1, 3.2, sharex=True, sharey=True)
    shown = latents["group"].value_counts().index[:MOST_GROUPS].sort_values()
    for panel, (modality, points) in zip(axes, latents.groupby("modality"), strict=True):
        for number, group in enumerate(shown):
            own = points[points["group"] == group]
            panel.scatter(
                own["x"], own["y"], 10, alpha=0.7, linewidths=0, label=group, **distinct(number)
            )
        panel.set(title=f"encoder {modality}", xlabel="first principal axis")
    axes[0].set(ylabel="second principal axis")
    if len(shown) > 1:
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside right center", markerscale=2
        )
    return figure
