"""A study: one cohort's searches, models and results, and the Python API to them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.simulation import simulate
from dacmva.data.split import folds, holdout
from dacmva.errors import InputError
from dacmva.methods.base import Method
from dacmva.methods.problem import Problem, mp_label
from dacmva.methods.registry import RUN_BY_DEFAULT, named_methods, resolve
from dacmva.methods.stage import Stage
from dacmva.report import summary
from dacmva.report.progress import Progress
from dacmva.report.tables import page
from dacmva.search.journal import Journal
from dacmva.search.search import Search
from dacmva.search.space_file import SpaceFile
from dacmva.settings import Settings
from dacmva.workflow import selection
from dacmva.workflow.assessment import Assessment, assess, scoring_horizon
from dacmva.workflow.candidates import fit_all
from dacmva.workflow.promotion import RECIPE_OPTIONS, model_folder, promote
from dacmva.workflow.publish import publish
from dacmva.workflow.results import Results, collect
from dacmva.workflow.runner import SearchOptions, StudyRunner
from dacmva.workflow.session import open_session, versions
from dacmva.workflow.tuning import best_record, tune
from dacmva.workflow.workload import distinct_searches, estimate


class Study:
    """One cohort's searches, models and results, kept in one folder.

    `data` is a cohort or its folder, and `out` the study's folder. The other options are those of
    `dacmva run`, with _ for -. Here `method` may also hold `Method` objects, `space` may be a
    dict, and `sampler` and `scheduler` may be any Optuna sampler and pruner. Whatever the folder
    already holds is reused, so calling a method again resumes it.

    >>> results = Study("cohort", "runs/first", mp=90).run()
    """

    def __init__(
        self, data: Cohort | str | Path | None = None, out: str | Path | None = None, **options: Any
    ) -> None:
        path = None if data is None or isinstance(data, Cohort) else Path(data)
        given = Settings.checked(data=path, out=out, **options).given()
        file = SpaceFile.read(given.get("space"))
        if others := sorted(file.study.keys() - {"method", "mp", *RECIPE_OPTIONS}):
            raise InputError(
                f"{file.name}: study: {others[0]} cannot be set there. Pass it as an option."
            )
        self.settings = Settings.checked(
            **file.study | {n: v for n, v in given.items() if v is not None}
        )
        self.methods = resolve(self.settings.method)
        self.cohort = (
            data if isinstance(data, Cohort) else Cohort.load(path) if path else simulate().cohort
        )
        self.name = path.resolve().name if path else "simulated" if data is None else "cohort"
        self.folder = self.settings.out or Path("runs") / self.name
        self._progress = Progress(self.settings.quiet)

    def run(self) -> Results:
        """Search every stage with exactly these options, promote a model, and score on test."""
        methods = self.methods or [RUN_BY_DEFAULT]
        return self._evaluate(methods, {stage.name for stage in selection.known_stages(methods)})

    def evaluate(self) -> Results:
        """Promote from the best searches that the study holds, then score on test.

        Stages that it lacks are searched first. `trials`, `epochs`, `scheduler` and `sampler`
        apply to the survival stage.
        """
        settings = self.settings
        methods = (
            self.methods or selection.searched_so_far(self.folder, settings) or [RUN_BY_DEFAULT]
        )
        given = settings.trials or settings.epochs or settings.scheduler or settings.sampler
        return self._evaluate(methods, {s.name for m in methods for s in m.final_stages() if given})

    def tune(self, stage: str) -> pd.DataFrame:
        """Search one stage, after any earlier ones that the study lacks, and return its trials.

        `stage` is "vae-a", "vae-b", "survival", or "all" to search them jointly for survival.
        """
        problems = self._problems()
        chosen = selection.to_tune(stage, problems[0][0])
        needed = [(method, method.stages_up_to(own)) for method, own in chosen]
        with self._session(problems, needed, {own.name for _, own in chosen}) as runner:
            found = self._for_each(runner, lambda problem: tune(runner, problem, chosen), problems)
        searches = list({search.key: search for some in found for search in some}.values())
        method, own = chosen[0]
        later = method.stages[method.stages.index(own) + 1 :] if own in method.stages else []
        self._progress.say(
            summary.of_searches(self._heading(), searches, later[0].name if later else None)
        )
        return summary.trial_table(search.record for search in searches)

    def to_optuna(self, stage: str) -> Any:
        """The study's search of a stage as an `optuna.Study`, for Optuna's plots and dashboard.

        Of several searches, it is the best one of this study's method and missing share.
        """
        from dacmva.search.optuna_study import as_optuna_study

        problem = self._problems()[0][0]
        own = selection.to_tune(stage, problem)[0][1]
        return as_optuna_study(best_record(Journal(self.folder), own, problem))

    def trainable(self, stage: str) -> tuple[Any, dict[str, Any]]:
        """A stage as a Ray Trainable, and its `param_space`, for a `tune.Tuner` of your own.

        Each step trains one epoch and reports `loss`, which is to be minimised. It checkpoints, so
        population based training works. Earlier stages are searched first if the study lacks them.
        The Tuner's trials do not enter the study: to use its winner, fix those values in `space`.
        """
        from dacmva.search.ray.stock_trainable import stock_trainable

        problem = self._problems()[0][0]
        method, own = selection.to_tune(stage, problem)[0]
        with self._session([[problem]], [(method, [own])], {own.name}, announce=False) as runner:
            upstream = runner.search(own.upstream, problem) if own.upstream else None
            search = runner.search_settings(own, problem, upstream)
            objective = runner.objective(own, problem, upstream, runner.user_code(own, search))
            data = objective.data()
        return stock_trainable(objective, data, search, self.settings.seed)

    def model_folder(self, mp: float | None) -> Path:
        """Where the promoted model of this missing share is kept."""
        return model_folder(self.folder, mp)

    def _evaluate(self, asked: list[Method], named: Collection[str]) -> Results:
        settings, cohort, problems, promoted = self.settings, self.cohort, self._problems(), {}
        first = problems[0][0]
        methods = selection.to_evaluate(asked, first)
        facts = {
            "seed": settings.seed,
            "simulated": cohort.simulated,
            "fingerprint": cohort.fingerprint,
        }
        tested = np.any([of_split[0].split.test for of_split in problems], axis=0)
        horizon, described = scoring_horizon(cohort, first.scarce, tested), {}
        with self._session(problems, [(m, list(m.stages)) for m in methods], named) as runner:

            def run_problem(problem: Problem) -> Assessment:
                candidates, best = fit_all(runner, problem, methods)
                described.update({c.method.name: c.method.about() for c in candidates})
                if best and not settings.folds:
                    promoted[problem.mp] = promote(
                        self.folder, cohort, runner.journal, problem, candidates, best, facts
                    )
                return assess(cohort, problem, candidates, horizon)

            assessed = self._for_each(runner, run_problem, problems)
            completed = runner.executor.completed.items()
            about = (
                facts
                | self._about(first, asked)
                | {
                    "horizon": horizon,
                    "methods": dict(sorted(described.items())),
                    "searches": sorted(
                        key for key, trials in completed if isinstance(trials, Search)
                    ),
                    "promoted": {
                        mp_label(mp): promoted[mp] for mp in settings.mps if mp in promoted
                    },
                }
            )
            results = collect(assessed, settings.folds, about)
            results.models = {
                mp: self.folder / own["folder"] for mp, own in results.about["promoted"].items()
            }
            published = publish(results, runner, page)
            from dacmva.report.page import write_report  # last, so that MLflow catches up meanwhile

            results.report = write_report(self.folder, published)
        self._progress.say(summary.of_results(self._heading(), results))
        return results

    def _about(self, problem: Problem, asked: list[Method]) -> dict[str, Any]:
        """What results keep of the cohort and the options."""
        settings, cohort, scarce = self.settings, self.cohort, problem.scarce
        names: list[Any] = [
            getattr(method, "name", method) for method in named_methods(settings.method) or asked
        ]
        used = {"mp": ",".join(map(mp_label, settings.mps)), "method": ",".join(names)}
        return {
            "cohort": self.name,
            "description": cohort.describe(),
            "endpoint": cohort.endpoint,
            "cross_validated": not settings.paper,
            "split": summary.describe_split(cohort, settings, problem.split),
            "scaling": settings.scaling_used,
            "most_features": {m: settings.most_features(m, m == scarce) for m in cohort.modalities},
            "versions": versions(),
            "settings": settings.shareable() | used | {"scarce": scarce, "source": problem.source},
        }

    def _problems(self) -> list[list[Problem]]:
        """For each split, a problem for each missing share. Nothing is scaled until it is used."""
        settings, cohort = self.settings, self.cohort
        scarce, _ = cohort.roles(settings.scarce, settings.source)
        if settings.folds and settings.folds > (cohort.has(scarce) & cohort.has_outcome).sum():
            raise InputError(
                f"--folds {settings.folds} is more than the patients who can be tested."
            )
        splits = (
            folds(cohort, settings.folds, settings.repeats, settings.seed)
            if settings.folds
            else [holdout(cohort, settings.test_fraction, settings.seed)]
        )
        firsts = (Problem(cohort, split, settings, settings.mps[0]) for split in splits)
        return [[first, *map(first.with_mp, settings.mps[1:])] for first in firsts]

    def _for_each(self, runner: StudyRunner, work: Any, problems: list[list[Problem]]) -> list[Any]:
        def of_split(own: list[Problem]) -> list[Any]:
            found = runner.together(work, own)
            for problem in own:
                problem.release()
            return found

        return [one for some in runner.together(of_split, problems, runner.width) for one in some]

    def _heading(self) -> summary.Heading:
        return summary.Heading(self.name, self.folder, self.settings, self.cohort)

    @contextmanager
    def _session(
        self,
        problems: list[list[Problem]],
        stages: list[tuple[Method, list[Stage]]],
        named: Collection[str],
        announce: bool = True,
    ) -> Iterator[StudyRunner]:
        """Check everything that can be checked, and only then open the study."""
        options = SearchOptions(
            self.settings, selection.known_stages([m for m, _ in stages]), named
        )
        searches = distinct_searches(
            (stage, problem.with_mp(None) if method.unmasked else problem)
            for of_split in problems
            for problem in of_split
            for method, own in stages
            for stage in own
        )
        for stage, problem in searches:
            stage.check(problem)
        options.searches = len(searches) or 1
        tags = {
            "data.name": self.name,
            "data.fingerprint": self.cohort.fingerprint,
            "data.simulated": str(self.cohort.simulated).lower(),
        }
        with open_session(self.folder, options, self._progress, tags) as runner:
            if announce:
                self._progress.say(summary.opening(self._heading(), problems[0]))
                self._progress.say(estimate(options, searches))
            yield runner
