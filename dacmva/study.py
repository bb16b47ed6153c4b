"""The stages in order, and the Python API to them."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.simulation import simulate
from dacmva.data.split import Split, folds, holdout
from dacmva.errors import InputError, check_choice
from dacmva.evaluation.brier import supported_horizon
from dacmva.methods import Method
from dacmva.report import summary
from dacmva.report.publish import publish
from dacmva.report.wording import describe_split
from dacmva.search.journal import SearchRecord
from dacmva.search.search import Search
from dacmva.search.space import CONFIG_TYPES
from dacmva.settings import Settings
from dacmva.util.options import listed
from dacmva.workflow import imputers, selection
from dacmva.workflow.assessment import Assessment, assess
from dacmva.workflow.fitting import fit_all, save_models, search_stage
from dacmva.workflow.problem import Partition, Problem, mp_label
from dacmva.workflow.results import Results, collect
from dacmva.workflow.session import Session
from dacmva.workflow.workload import estimate, workload

STAGES = ("vae-a", "vae-b", "survival")


class Study:
    """One cohort's searches, models and results, kept in one folder.

    `data` is a cohort or its folder, and the other options are the fields of `Settings`. Whatever
    the folder already holds is reused, so calling a method again resumes it.
    """

    def __init__(
        self, data: Cohort | str | Path | None = None, out: str | Path | None = None, **options: Any
    ) -> None:
        path = None if data is None or isinstance(data, Cohort) else Path(data)
        self.settings = Settings(data=path, out=None if out is None else Path(out), **options)
        if isinstance(data, Cohort):
            self.cohort = data
        else:
            self.cohort = Cohort.load(path) if path else simulate().cohort
        self.name = path.resolve().name if path else "simulated" if data is None else "cohort"
        self.folder = self.settings.out or Path("runs") / self.name
        # From here on "B" is the scarce modality.
        self._cohort = self.cohort.swapped() if self.settings.scarce == "a" else self.cohort

    def tune(self, stage: str) -> pd.DataFrame:
        """Search one stage, after any earlier ones that the study lacks. Returns the trials."""
        check_choice("stage", stage, STAGES)
        named = ("vae-b", "tdimpute") if stage == "vae-b" else (stage,)
        methods = selection.to_tune(stage, self.settings)
        with self._session(named, methods, stage) as (session, splits):

            def tune_split(split: Split) -> list[Search]:
                partition = Partition(self._cohort, split, self.settings)
                if stage == "vae-a":
                    return [imputers.search_vae_a(session, partition)]
                problems = [Problem(partition, mp) for mp in self.settings.mps]
                jobs = [(problem, method) for problem in problems for method in methods]
                return session.together(lambda job: search_stage(session, stage, *job), jobs)

            found = session.together(tune_split, splits, session.width)
        searches = list({search.key: search for some in found for search in some}.values())
        session.progress.say(summary.of_searches(self, stage, searches))
        return _trial_table(search.record for search in searches)

    def evaluate(self) -> Results:
        """Promote the best configurations of the searches that are there, then score on test."""
        settings = self.settings
        given = settings.trials or settings.epochs or settings.scheduler or settings.sampler
        names = (
            listed(settings.method) or selection.searched_so_far(self.folder, settings) or ["auto"]
        )
        return self._evaluate(names, ["survival"] if given else [])

    def run(self) -> Results:
        """Every stage with exactly these settings, then promotion and the test scores."""
        return self._evaluate(listed(self.settings.method) or ["auto"], CONFIG_TYPES)

    def model_folder(self, mp: float | None) -> Path:
        return self.folder / ("" if mp is None else f"mp{mp_label(mp)}") / "model"

    def _evaluate(self, names: list[str], named: Collection[str]) -> Results:
        settings, cohort, promoted = self.settings, self._cohort, {}
        methods = selection.to_evaluate(names, cohort, settings)
        facts = {
            "seed": settings.seed,
            "simulated": cohort.simulated,
            "fingerprint": self.cohort.fingerprint,
        }
        with self._session(named, methods, "evaluation") as (session, splits):
            searches = settings.trials or settings.epochs or settings.space or settings.scheduler
            if searches and not any(method.model == "network" for method in methods):
                session.progress.say(summary.NOTHING_TO_SEARCH)
            scored = cohort.has_b & np.any([split.test for split in splits], axis=0)
            horizon = supported_horizon(cohort.time[scored if scored.any() else cohort.has_b])

            def run_problem(problem: Problem) -> Assessment:
                fits, folder = fit_all(session, problem, methods), self.model_folder(problem.mp)
                if not settings.folds and (best := save_models(folder, problem, fits, facts)):
                    promoted[problem.mp] = best
                return assess(problem, fits, horizon)

            def run_split(split: Split) -> list[Assessment]:
                partition = Partition(cohort, split, settings)
                return session.together(
                    run_problem, [Problem(partition, mp) for mp in settings.mps]
                )

            assessed = session.together(run_split, splits, session.width)
            mps = ",".join(map(mp_label, settings.mps))
            about = {
                "cohort": self.name,
                "description": self.cohort.describe(),
                **facts,
                "horizon": horizon,
                "split": describe_split(cohort, settings, splits[0]),
                "scaling": settings.scaling_used,
                "most_features": settings.most_features,
                "searches": session.completed_searches(),
                "versions": session.versions,
                "promoted": {mp_label(mp): promoted[mp] for mp in settings.mps if mp in promoted},
                "settings": settings.shareable() | {"mp": mps, "method": ",".join(names)},
            }
            results = collect([one for some in assessed for one in some], settings.folds, about)
            results.models = {mp_label(mp): self.model_folder(mp) for mp in promoted}
            publish(results, session)
        session.progress.say(summary.of_results(self, results))
        return results

    @contextmanager
    def _session(
        self, named: Collection[str], methods: list[Method], last_stage: str
    ) -> Iterator[tuple[Session, list[Split]]]:
        """Check everything that can be checked, and only then open the study."""
        settings, cohort = self.settings, self._cohort
        session = Session(self.folder, settings, named)
        if settings.folds and settings.folds > cohort.has_b.sum():
            raise InputError(
                f"--folds {settings.folds} is more than the patients who can be tested."
            )
        splits = (
            folds(cohort, settings.folds, settings.repeats, settings.seed)
            if settings.folds
            else [holdout(cohort, settings.test_fraction, settings.seed)]
        )
        problems = [
            Problem(Partition(cohort, split, settings), mp)
            for split in splits
            for mp in settings.mps
        ]
        tags = {
            "data.name": self.name,
            "data.fingerprint": self.cohort.fingerprint,
            "data.simulated": str(cohort.simulated).lower(),
        }
        works = workload(problems, methods, last_stage)
        session.searches = sum(work.stage != "fit" for work in works)
        with session.open(tags):
            session.progress.say(summary.opening(self, problems[: len(settings.mps)]))
            session.progress.say(estimate(session, works, last_stage == "evaluation"))
            yield session, splits


def _trial_table(records: Iterable[SearchRecord]) -> pd.DataFrame:
    return pd.DataFrame(
        {"search": record.title, "trial": trial.number, "state": trial.state, "seed": trial.seed}
        | {"epochs": trial.epoch, "seconds": trial.seconds, "loss": trial.loss}
        | trial.config
        | {"kept_epoch" if name == "epoch" else name: v for name, v in trial.metrics.items()}
        for record in records
        for trial in record.trials
    )
