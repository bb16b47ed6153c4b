"""Copying a journal into MLflow, so that no one record can hold up the rest.

Runs carry their journal key as a tag and metrics their journal time, so copying twice is harmless.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from dacmva.search.journal import JOURNAL, Event, read_events
from dacmva.tracking.faults import blames_the_record, one_line
from dacmva.tracking.registry import PromotedModel, Promotions, Registry
from dacmva.tracking.relocation import artifact_uri, experiment_name, relocate
from dacmva.tracking.runs import Change, add_event, legal, search_tags

KEY, PARENT = "journal.key", "mlflow.parentRunId"
# How far the store has got: a byte of the journal, and the time of the event that ends there.
OFFSET, TIME = "journal.offset", "journal.time"
KIND = "mlflow.experimentKind", "custom_model_development"  # or it opens on pages for chatbots
EVENTS_PER_PASS = 2000
STATUSES = {"running": "RUNNING", "finished": "FINISHED", "pruned": "KILLED", "stopped": "KILLED"}


class Mirror:
    """One study's experiment. After any error, make a new one, which asks the store afresh.

    What MLflow will never take is entered in `left_out`, with the reason.
    """

    def __init__(self, study: Path, uri: str, left_out: dict[str, str]) -> None:
        self.study, self.client, name = study, MlflowClient(uri, uri), experiment_name(study)
        server = bool(re.match("https?://", uri, re.IGNORECASE))
        if not self.client.get_experiment_by_name(name):
            place = None if server else artifact_uri(study)
            self.client.create_experiment(name, place, dict([KIND]))
        elif not server:
            relocate(study, uri)
        experiment = self.client.get_experiment_by_name(name)
        assert experiment
        self.experiment = experiment.experiment_id
        if experiment.lifecycle_stage != "active":
            self.client.restore_experiment(self.experiment)
        self.registry, self.promotions = Registry(self.client, name), Promotions(study)
        self.left_out = left_out
        self._postponed: Exception | None = None
        self._inherited: dict[str, dict[str, str]] = {}
        self._offset = self._resume(experiment.tags)
        self._registered: list[PromotedModel] | None = None
        self._ids: dict[str, str] = {}
        self._starts: dict[str, int] = {}
        self._running: set[str] = set()
        self._deleted: set[str] = set()  # by a user, whose choice stands
        for run in self._runs():
            if key := run.data.tags.get(KEY):
                self._ids[key], self._starts[key] = run.info.run_id, run.info.start_time
                self._running |= {key} if run.info.status == "RUNNING" else set()
                self._deleted |= {key} if run.info.lifecycle_stage != "active" else set()

    def catch_up(self, last: bool = False) -> None:
        """Send what is new. With `last`, the driver has gone, and nothing is running any more."""
        models = self.promotions.on_disk()  # first, so that their trials are among the events
        while events := list(
            islice(read_events(self.study / JOURNAL, self._offset), EVENTS_PER_PASS)
        ):
            self._copy(events)
        for key in self._running - self._deleted if last else ():
            with self._alone(f"the run {key}"):
                self._send(key, Change(tags={"state": "stopped"}))
        if (models := self.promotions.champion_first(models)) != self._registered:
            self._register(models)
        if self._postponed:
            raise self._postponed

    def _resume(self, tags: dict[str, str]) -> int:
        """Where to go on: from the start, if the journal was since shortened or rewritten."""
        for event, end in read_events(self.study / JOURNAL):
            with suppress(LookupError, TypeError):  # which was reported when it was new
                self._remember(event)
            if str(end) == tags.get(OFFSET) and tags.get(TIME) in (None, str(event.get("time"))):
                return end
        return 0

    def _remember(self, event: Event) -> None:
        self.promotions.note(event)
        if event["event"] == "open":
            self._inherited[event["key"]] = search_tags(event)

    def _copy(self, events: list[tuple[Event, int]]) -> None:
        changes: dict[str, Change] = {}
        for event, end in events:
            with self._alone(f"the journal's line that ends at byte {end}"):
                self._remember(event)
                if "key" in event:
                    add_event(event, changes, self._inherited.get(event["key"], {}))
        for key, change in changes.items():
            with self._alone(f"the run {key}"):
                self._send(key, change)
        for key, change in changes.items():
            if change.winner and {key, change.winner} <= self._ids.keys() - self._deleted:
                with self._alone(f"the params of the run {key}"):
                    self._take_params(key, change.winner, change.metrics)
        event, self._offset = events[-1]
        if not self._postponed:
            self.client.set_experiment_tag(self.experiment, TIME, str(event.get("time")))
            self.client.set_experiment_tag(self.experiment, OFFSET, self._offset)

    def _register(self, models: list[PromotedModel]) -> None:
        for model in models:
            self.left_out.pop(what := f"the model in {model.folder}", None)
            with self._alone(what):
                self.registry.enter(model, self._source_run)
        with self._alone("the registry's aliases"):
            self.registry.set_aliases(models)
        self._registered = models

    def _source_run(self, trial: str | None, title: str) -> str:
        """The run that a model's files go to: its trial's, or else one made for them."""
        if trial in self._ids and trial not in self._deleted:
            return self._ids[trial]
        tags = {"kind": "model", "stage": "evaluation", "state": "finished"}
        self._deleted.discard(title)
        self._ids.pop(title, None)
        self._send(title, Change(title, tags=tags))
        return self._ids[title]

    @contextmanager
    def _alone(self, what: str) -> Iterator[None]:
        """A failure in this block ends only the block, unless the whole store is failing."""
        try:
            yield
        except Exception as error:
            if blames_the_record(error):
                self.left_out[what] = one_line(error)
            else:
                self.client.set_experiment_tag(self.experiment, *KIND)  # raises if all writes fail
                self._postponed = error

    def _send(self, key: str, change: Change) -> None:
        if key in self._ids and change.afresh and change.started != self._starts[key]:
            self._retire(key)
        if key in self._deleted or not (key in self._ids or change.name):
            return
        tags = {legal(name): str(value) for name, value in change.tags.items()}
        if key not in self._ids:
            parent = {PARENT: self._ids[change.parent]} if change.parent in self._ids else {}
            started, created = change.started or None, {KEY: key, **parent, **tags}
            run = self.client.create_run(self.experiment, started, created, change.name)
            self._ids[key], self._starts[key], tags = run.info.run_id, change.started, {}
            self._running.add(key)
        run_id, state = self._ids[key], change.tags.get("state")
        if state == "running" and key not in self._running:
            self.client.update_run(run_id, "RUNNING")
            self._running.add(key)
        try:
            self.client.log_batch(
                run_id,
                change.metrics,
                [Param(legal(name), str(value)) for name, value in change.params.items()],
                [RunTag(name, value) for name, value in tags.items()],
            )
            for file in filter(Path.is_file, map(self.study.joinpath, change.files)):
                self.client.log_artifact(run_id, str(file))
        except Exception as error:
            if not blames_the_record(error):
                raise
            self.left_out[f"part of the run {key}"] = one_line(error)
        if state and state != "running":
            self.client.set_terminated(run_id, STATUSES.get(state, "FAILED"), change.time or None)
            self._running.discard(key)

    def _take_params(self, search: str, winner: str, metrics: list[Metric]) -> None:
        """Parallel coordinates invent the params that a run lacks, so a search has its winner's."""
        run, best = (self.client.get_run(self._ids[key]) for key in (search, winner))
        if run.data.params and "seed" not in run.data.params:
            return  # the first release put the plan there
        if run.data.params not in ({}, best.data.params):  # which only a new run can change
            start = run.info.start_time
            new = self.client.create_run(self.experiment, start, run.data.tags).info.run_id
            for key in self._ids.keys() - self._deleted:
                if key.startswith(f"{search}/"):
                    self.client.set_tag(self._ids[key], PARENT, new)
            self.client.set_terminated(new, run.info.status, run.info.end_time)
            self._retire(search)
            self._ids[search] = new
        params = [Param(name, value) for name, value in best.data.params.items()]
        self.client.log_batch(self._ids[search], metrics, params)

    def _retire(self, key: str) -> None:
        """Move an outdated run to MLflow's bin, since its params and curves cannot change."""
        run_id = self._ids.pop(key)
        if key in self._deleted:
            self.client.restore_run(run_id)  # a deleted run's tags cannot change
        self.client.delete_tag(run_id, KEY)
        self.client.delete_run(run_id)
        self._running.discard(key)
        self._deleted.discard(key)

    def _runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment], "", ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return
