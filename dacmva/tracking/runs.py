"""How a journal appears in MLflow: a parent run for each search, a child run for each trial."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlflow.entities import Metric

from dacmva.search.journal import Event, search_title

# Only summaries: the report and the other tables show single patients as steps and points.
RESULT_FILES = ("tables.md", "metrics.csv", "differences.csv", "imputation.csv", "effects.csv")


@dataclass
class Change:
    """All that some events have to tell one run. Times are in milliseconds."""

    name: str = ""
    parent: str | None = None
    started: int = 0
    time: int = 0
    afresh: bool = False  # a run of this key with another start is an outdated attempt
    winner: str | None = None  # the run of a search's best trial
    tags: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    metrics: list[Metric] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # relative to the study


def add_event(event: Event, changes: dict[str, Change], inherited: dict[str, str]) -> None:
    """Add what `event` says to `changes`, by run. `inherited` are the tags of its search."""
    search, now = event["key"], int(event["time"] * 1000)

    def change(key: str, afresh: bool = False) -> Change:
        if afresh or key not in changes:
            changes[key] = Change(started=now, afresh=afresh)
        changes[key].time = now
        return changes[key]

    def final(values: dict[str, float], prefix: str = "") -> list[Metric]:
        return [Metric(legal(prefix + n), v, now, 0) for n, v in values.items() if math.isfinite(v)]

    trial = f"{search}/{event.get('number')}"
    match event["event"]:
        # A search's plan is in its tags, since it can change and params cannot.
        case "open":
            run, plan = change(search), dict(event["plan"])
            run.tags |= {f"space.{name}": value for name, value in plan.pop("space", {}).items()}
            run.tags |= plan | search_tags(event) | {"kind": "search", "state": "running"}
            run.name = _name(event["tags"], event["stage"])
        case "close":
            run = change(search)
            run.tags["state"] = "finished" if event["best"] else "failed"
            run.tags["best_trials"] = ",".join(map(str, event["best"]))
            run.winner = f"{search}/{event['best'][0]}" if event["best"] else None
            run.metrics += final(event["metrics"], "best_")
        case "start":
            run = change(trial, afresh=True)
            run.parent, run.params = search, event["config"] | {"seed": event["seed"]}
            run.tags = inherited | {"kind": "trial", "state": "running"}
            run.name = f"#{event['number']} {search_title(run.tags['stage'], run.tags)}"
        case "report":
            run, state = change(trial), event["trial"]
            for name, points in event.get("curves", {}).items():
                run.metrics += [Metric(legal(name), value, now, epoch) for epoch, value in points]
            run.tags |= {n: state[n] for n in ("state", "error", "device") if state.get(n)}
            if state["state"] != "running" and "metrics" in state:
                run.metrics += final(state["metrics"], "best_")
                run.metrics += final({"seconds": state["seconds"], "epochs": state["epoch"]})
                run.tags |= {"flaw": state["flaw"]} if state["flaw"] else {}
        case "results":
            run = change(search, afresh=True)
            tags = event["tags"] | {"stage": "evaluation", "state": "finished"}
            run.name = f"{Path(event['folder']).name} evaluation"
            run.tags, run.params = tags | {"kind": "search"}, event["params"]
            run.files = [f"{event['folder']}/{name}" for name in RESULT_FILES]
            for number, result in enumerate(event["runs"]):
                child = change(f"{search}/{number}", afresh=True)
                child.tags = tags | result["tags"] | {"kind": "result"}
                child.parent, child.name = search, _name(child.tags, "evaluation")
                child.metrics = final(result["metrics"])


def _name(tags: dict[str, str], stage: str) -> str:
    """MLflow's list shows 18 letters, so the short parts that tell runs apart come first."""
    mp = f"mp{tags['mp']}" if tags.get("mp", "none") != "none" else None
    return " ".join(dict.fromkeys(filter(None, (mp, tags.get("fold"), tags.get("method"), stage))))


def search_tags(opening: Event) -> dict[str, str]:
    """The tags that a search shares with its trials."""
    return {**opening["tags"], "stage": opening["stage"]}


def legal(name: str) -> str:
    """A metric's, param's or tag's name, without what MLflow refuses, as in `auc@5y`."""
    return re.sub(r"[^\w .-]|^\.", "_", name)[:250]
