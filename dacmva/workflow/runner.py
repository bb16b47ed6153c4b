"""Running stages for a command: their spaces, budgets and keys, and what may be reused."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from dacmva.errors import InputError
from dacmva.methods.stage import Stage
from dacmva.search.choices import sampler_name, scheduler_name
from dacmva.search.executor import Executor
from dacmva.search.journal import SearchRecord
from dacmva.search.objective import Objective, SearchSettings
from dacmva.search.search import Search
from dacmva.search.space import Space, free_parameters, overlay
from dacmva.search.space_file import SpaceFile
from dacmva.search.trial_set import Proposal, TrialSet
from dacmva.settings import Settings
from dacmva.util.arrays import Arrays, digest
from dacmva.util.processors import usable_cpus
from dacmva.util.threads import Item, Result, map_in_threads
from dacmva.util.user_code import load_object, source_key

SEARCH_SHARE = 0.8  # of a time budget; the rest is for promotion and scoring


class SearchOptions:
    """What a command asks of each stage. Making one checks the user's space file.

    The `named` stages follow the command's options exactly. Any other is taken as the study has
    it already, and otherwise gets the budget's trials and epochs.
    """

    def __init__(self, settings: Settings, stages: Iterable[Stage], named: Collection[str]) -> None:
        self.settings, self.named, self.file = settings, named, SpaceFile.read(settings.space)
        self.searches = 1  # in the whole command; they share the time budget equally
        self.sampler = sampler_name(settings.sampler or "tpe")
        self.scheduler = scheduler_name(settings.scheduler or self.default_scheduler)
        by_name = {stage.name: stage for stage in stages}
        self.file.check_stages(by_name)
        self.spaces: dict[str, Space] = {}
        for name, stage in by_name.items():
            place, space = f"{self.file.name}: {name}", stage.default_space(settings.paper)
            self.spaces[name] = overlay(
                space, self.file.entries.get(name, {}), stage.settings, place
            )
            stage.check_space(self.spaces[name])
            for trial in self.file.trials.get(name, ()):
                try:
                    stage.settings.of(trial.settings)
                except ValidationError as error:
                    first = error.errors()[0]
                    raise InputError(f"{place}: {first['loc'][0]}: {first['msg']}.") from None

    @property
    def default_scheduler(self) -> str:
        return "none" if self.settings.paper else "asha"

    def fixed(self, stage: Stage) -> list[dict[str, Any]]:
        """The trials that a file from `dacmva best` puts in the place of the stage's search."""
        trials = self.file.trials.get(stage.name, ())
        return [trial.model_dump() for trial in trials if trial.method in (None, stage.method)]

    def for_stage(self, stage: Stage, rows: int) -> SearchSettings:
        """Before the stage narrows its space."""
        settings, budget = self.settings, stage.budgets[self.settings.budget]
        if fixed := self.fixed(stage):
            return SearchSettings(len(fixed), fixed[0]["epochs"], {}, "none", "given", None, fixed)
        seconds = settings.seconds and SEARCH_SHARE * settings.seconds / self.searches
        found = SearchSettings(
            budget.trials_for(rows),
            budget.epochs_for(rows),
            self.spaces[stage.name],
            self.default_scheduler,
            seconds=seconds,
        )
        if stage.name not in self.named or not stage.resizable:
            return found
        epochs = settings.epochs if budget.epochs > 1 else None  # some fits have no epochs
        changes: dict[str, Any] = {
            "trials": settings.trials or found.trials,
            "epochs": epochs or found.epochs,
        }
        return replace(found, scheduler=self.scheduler, sampler=self.sampler, **changes)


class StudyRunner:
    """The `Runner` of a study. It hands a `problem` only to the stage's own methods."""

    def __init__(self, options: SearchOptions, executor: Executor) -> None:
        self.options, self.executor, self.settings = options, executor, options.settings
        self.journal = executor.store.journal

    @property
    def spaces(self) -> Mapping[str, Space]:
        return self.options.spaces

    def search(self, stage: Stage, problem: Any) -> Search:
        return self.earlier(stage, problem) or self._as_asked(stage, problem)

    def earlier(self, stage: Stage, problem: Any) -> Search | None:
        if self.options.fixed(stage):
            return self._as_asked(stage, problem)
        return (
            None if stage.name in self.options.named else self.best(stage, problem, any_space=False)
        )

    def best(self, stage: Stage, problem: Any, any_space: bool = True) -> Search | None:
        """The best search that the study holds on these inputs. Without `any_space`, a stage that
        the command's space file names must have been searched in that space.
        """
        for record in self.journal.best_in(slot := self._slot(stage, problem)):
            if search := self._restored(stage, problem, record, any_space):
                return self.executor.complete(search, slot)
        return None

    def has_searched(self, stage: Stage, problem: Any) -> bool:
        tags, records = stage.tags(problem).items(), list(self.journal.searches.values())
        return any(r.stage == stage.name and r.closed and tags <= r.tags.items() for r in records)

    def train(
        self,
        stage: Stage,
        problem: Any,
        title: str,
        key: str,
        data: Callable[[], Arrays],
        proposals: list[Proposal],
        epochs: int = 1,
    ) -> TrialSet:
        code = self._code(stage, [proposal.config for proposal in proposals])
        key = digest(self._slot(stage, problem), title, key, epochs, proposals, *code.values())
        objective = replace(
            self.objective(stage, problem, None, code), stage=title, data=data, stratify_by=None
        )
        return self.executor.complete(
            TrialSet(self.executor.store, objective, key, epochs, proposals), key
        )

    def together(
        self, work: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
    ) -> list[Result]:
        """`work` on each item, in threads, so that their searches share the workers."""
        return map_in_threads(work, items, self.executor.engine.stop, most)

    @property
    def width(self) -> int:
        """How many splits to work on at once: enough to fill the workers, and no more."""
        workers = self.settings.max_concurrent or (64 if self.settings.address else usable_cpus())
        return max(2, workers // 2)

    def search_settings(
        self, stage: Stage, problem: Any, upstream: Search | None
    ) -> SearchSettings:
        found = self.options.for_stage(stage, stage.rows(problem))
        if found.fixed:
            return found
        space = stage.narrow(found.space, problem, self, upstream)
        # With nothing to search, further trials of a fit without epochs would only repeat it.
        trials = (
            found.trials if free_parameters(space) or found.epochs > 1 or stage.uses_torch else 1
        )
        return replace(found, space=space, trials=trials)

    def objective(
        self, stage: Stage, problem: Any, upstream: Search | None, code: Iterable[str]
    ) -> Objective:
        return Objective(
            stage.name,
            stage.trainer,
            lambda: stage.data(problem, self, upstream),
            stage.tags(problem),
            dict(stage.trainer_options),
            tuple(code),
            stage.uses_torch,
            stage.metric,
            stage.rungs,
            stage.stratify_by,
            stage.keeps,
        )

    def user_code(self, stage: Stage, settings: SearchSettings) -> dict[str, str]:
        """Each of the user's objects that the search may call, with a key to its source."""
        configs = [trial["settings"] for trial in settings.fixed or ()]
        configs += [
            {name: choice} for name, p in settings.space.items() for choice in p.choices or ()
        ]
        return self._code(stage, configs)

    def _as_asked(self, stage: Stage, problem: Any) -> Search:
        upstream = self.search(stage.upstream, problem) if stage.upstream else None
        search = self._search(
            stage, problem, self.search_settings(stage, problem, upstream), upstream
        )
        return self.executor.complete(search, self._slot(stage, problem))

    def _code(self, stage: Stage, configs: list[dict[str, Any]]) -> dict[str, str]:
        names = sorted({name for config in configs for name in stage.user_code(config)})
        return {name: source_key(load_object(name)) for name in names}

    def _search(
        self, stage: Stage, problem: Any, settings: SearchSettings, upstream: Search | None
    ) -> Search:
        code, options = self.user_code(stage, settings), self.options
        builds_on = upstream and sorted(trial.id for trial in upstream.winners())
        extendable = settings.to_json() | {"trials": None, "seconds": None}
        key = digest(self._slot(stage, problem), builds_on, extendable, *code.values())
        sampler, pruner = (
            given if name == used and not isinstance(given, str) else None
            for given, name, used in (
                (self.settings.sampler, options.sampler, settings.sampler),
                (self.settings.scheduler, options.scheduler, settings.scheduler),
            )
        )
        objective = self.objective(stage, problem, upstream, code)
        return Search(
            self.executor.store,
            objective,
            key,
            settings,
            self.settings.seed,
            upstream,
            sampler,
            pruner,
        )

    def _restored(
        self, stage: Stage, problem: Any, record: SearchRecord, any_space: bool
    ) -> Search | None:
        """None if the search is stale, or if the command's space file asks for another."""
        upstream, settings = None, SearchSettings.from_json(record.plan)
        if stage.upstream:
            before = self.journal.searches[str(record.upstream)]
            if not before.closed or not (
                upstream := self._restored(stage.upstream, problem, before, any_space)
            ):
                return None
        try:
            if not any_space and (
                stage.name in self.options.file.entries or self.options.fixed(stage)
            ):
                wanted = self.search_settings(stage, problem, upstream)
                if (wanted.space, wanted.fixed) != (settings.space, settings.fixed):
                    return None
            search = self._search(stage, problem, settings, upstream)
        except InputError:  # its latent sizes are ruled out, or the user's code for it is gone
            return None
        if search.key != record.key:
            return None
        if upstream and stage.upstream:
            search.upstream = self.executor.complete(upstream, self._slot(stage.upstream, problem))
        return search

    def _slot(self, stage: Stage, problem: Any) -> str:
        own = [] if isinstance(stage.trainer, str) else [source_key(stage.trainer)]
        return digest(
            stage.id, stage.key(problem, self), self.settings.seed, self.settings.budget, *own
        )
