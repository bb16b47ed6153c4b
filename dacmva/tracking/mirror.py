"""How a journal appears in MLflow: a parent run for each search, a child run for each trial.

Runs carry their journal key as a tag and metrics their journal time, so copying twice is harmless.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from dacmva.search.journal import JOURNAL, Event, read_events, search_title
from dacmva.util.folders import read_manifest

KEY, OFFSET, PARENT = "journal.key", "journal.offset", "mlflow.parentRunId"
KIND = {"mlflow.experimentKind": "custom_model_development"}  # or it opens on pages for chatbots
EVENTS_PER_PASS = 2000
STATUSES = {"running": "RUNNING", "finished": "FINISHED", "pruned": "KILLED", "stopped": "KILLED"}
# Only summaries: the report and the other tables show single patients as steps and points.
RESULT_FILES = ("tables.md", "metrics.csv", "differences.csv", "imputation.csv", "effects.csv")


@dataclass
class Change:
    """All that one pass has to tell one run."""

    name: str = ""
    parent: str | None = None
    started: int = 0
    time: int = 0
    tags: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    metrics: list[Metric] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    model: str | None = None


class Mirror:
    def __init__(self, study: Path, uri: str) -> None:
        self.study, self.client = study, MlflowClient(uri)
        manifest = read_manifest(study, "study")
        name = self.name = re.sub(r"[^\w-]+", "-", f"{manifest['name']}-{manifest['id']}")
        if not self.client.get_experiment_by_name(name):
            remote = uri.startswith(("http", "databricks"))
            self.client.create_experiment(
                name, None if remote else (study / "mlartifacts").resolve().as_uri(), KIND
            )
        experiment = self.client.get_experiment_by_name(name)
        assert experiment
        self.experiment = experiment.experiment_id
        if experiment.lifecycle_stage != "active":
            self.client.restore_experiment(self.experiment)
        self.offset = int(experiment.tags.get(OFFSET, 0))
        self.ids: dict[str, str] = {}
        # The tags that each search gives its trials.
        opened = (event for event, _ in read_events(study / JOURNAL) if event["event"] == "open")
        self.inherited = {event["key"]: _tags(event) for event in opened}
        self.running: set[str] = set()
        self.deleted: set[str] = set()  # by a user, whose choice stands
        for run in self._runs():
            if key := run.data.tags.get(KEY):
                self.ids[key] = run.info.run_id
                self.running |= {key} if run.info.status == "RUNNING" else set()
                self.deleted |= {key} if run.info.lifecycle_stage != "active" else set()

    def catch_up(self) -> None:
        while events := list(
            islice(read_events(self.study / JOURNAL, self.offset), EVENTS_PER_PASS)
        ):
            changes: dict[str, Change] = {}
            for event, _ in events:
                self._translate(event, changes)
            for key, change in changes.items():
                if key not in self.deleted:
                    self._send(key, change)
            self.offset = events[-1][1]
            self.client.set_experiment_tag(self.experiment, OFFSET, self.offset)

    def close(self) -> None:
        """The driver has gone, so whatever it left running has stopped."""
        for key in self.running - self.deleted:
            self._send(key, Change(tags={"state": "stopped"}))

    def _translate(self, event: Event, changes: dict[str, Change]) -> None:
        search, now = event["key"], int(event["time"] * 1000)

        def change(key: str) -> Change:
            found = changes.setdefault(key, Change(started=now))
            found.time = now
            return found

        def final(values: dict[str, float], prefix: str = "") -> list[Metric]:
            return [Metric(prefix + n, v, now, 0) for n, v in values.items() if math.isfinite(v)]

        trial = f"{search}/{event.get('number')}"
        match event["event"]:
            case "open":
                run, plan = change(search), dict(event["plan"])
                tags = self.inherited[search] = _tags(event)
                # Parameters cannot change, and the number of trials can.
                run.tags |= tags | {
                    "kind": "search",
                    "state": "running",
                    "trials": plan.pop("trials"),
                }
                run.params = {f"space.{n}": p for n, p in plan.pop("space", {}).items()} | plan
                run.name = search_title(event["stage"], tags)
            case "start":
                run = change(trial)
                run.parent, run.params = search, event["config"] | {"seed": event["seed"]}
                run.tags |= self.inherited[search] | {"kind": "trial", "state": "running"}
                run.name = f"#{event['number']} {search_title(run.tags['stage'], run.tags)}"
            case "report":
                run, state = change(trial), event["trial"]
                for name, points in event.get("curves", {}).items():
                    run.metrics += [Metric(name, value, now, epoch) for epoch, value in points]
                run.tags |= {n: state[n] for n in ("state", "error", "device") if state.get(n)}
                if state["state"] != "running" and "metrics" in state:
                    run.metrics += final(state["metrics"], "best_")
                    run.metrics += final({"seconds": state["seconds"], "epochs": state["epoch"]})
                    run.tags |= {"flaw": state["flaw"]} if state["flaw"] else {}
            case "close":
                run = change(search)
                run.tags["state"] = "finished" if event["best"] else "failed"
                run.tags["best_trials"] = ",".join(map(str, event["best"]))
                run.metrics += final(event["metrics"], "best_")
            case "results":
                run = change(search)
                tags = event["tags"] | {"stage": "evaluation", "state": "finished"}
                run.name = f"evaluation {Path(event['folder']).name}"
                run.tags, run.params = tags | {"kind": "search"}, event["params"]
                run.files = [self.study / event["folder"] / name for name in RESULT_FILES]
                for number, result in enumerate(event["runs"]):
                    child = change(f"{search}/{number}")
                    child.tags = tags | result["tags"] | {"kind": "result"}
                    child.parent, child.name = search, search_title("evaluation", child.tags)
                    child.metrics, child.model = final(result["metrics"]), result["model"]

    def _send(self, key: str, change: Change) -> None:
        tags, state = change.tags, change.tags.get("state")
        if key not in self.ids:
            parent = {PARENT: self.ids[change.parent]} if change.parent else {}
            created = {KEY: key, **parent, **{name: str(value) for name, value in tags.items()}}
            run = self.client.create_run(self.experiment, change.started, created, change.name)
            self.ids[key], tags = run.info.run_id, {}
            self.running.add(key)
        run_id = self.ids[key]
        self.client.log_batch(
            run_id,
            change.metrics,
            [Param(name, str(value)) for name, value in change.params.items()],
            [RunTag(name, str(value)) for name, value in tags.items()],
        )
        for file in filter(Path.is_file, change.files):
            self.client.log_artifact(run_id, str(file))
        if change.model:
            from dacmva.tracking.registry import register

            register(
                self.client, self.name, run_id, self.study / change.model, change.tags["trial"]
            )
        if state == "running" and key not in self.running:
            self.client.update_run(run_id, "RUNNING")
            self.running.add(key)
        elif state and state != "running":
            self.client.set_terminated(run_id, STATUSES.get(state, "FAILED"), change.time or None)
            self.running.discard(key)

    def _runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment], "", ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return


def _tags(opening: Event) -> dict[str, str]:
    return {**opening["tags"], "stage": opening["stage"]}
