"""The stages in order, and the Python API to them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.simulation import simulate
from dacmva.data.split import Split, folds, holdout
from dacmva.errors import InputError, check_choice
from dacmva.evaluation.brier import supported_horizon
from dacmva.journal import Journal
from dacmva.methods import METHODS, Method, resolve
from dacmva.options import listed
from dacmva.pipeline import imputers
from dacmva.pipeline.assessment import Assessment, assess
from dacmva.pipeline.auto import fit_auto
from dacmva.pipeline.baselines import fit_classical, fit_kaplan_meier
from dacmva.pipeline.fitted import Fitted
from dacmva.pipeline.networks import fit_network, survival_task
from dacmva.pipeline.problem import Partition, Problem, mp_label
from dacmva.pipeline.results import Results, collect
from dacmva.pipeline.session import Session
from dacmva.pipeline.workload import estimate, workload
from dacmva.report import summary
from dacmva.report.publish import publish
from dacmva.search.search import Search
from dacmva.search.space import CONFIG_TYPES
from dacmva.settings import Settings

STAGES = ("vae-a", "vae-b", "survival")
MODELS: dict[str, Callable[[Session, Problem, Method, imputers.Imputer | None], Fitted]] = {
    "auto": fit_auto,
    "network": fit_network,
    "kaplan-meier": fit_kaplan_meier,
    "cox": fit_classical,
    "forest": fit_classical,
}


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
        methods = self._tuned(stage)
        with self._session(named, methods, stage) as (session, splits):

            def tune_split(split: Split) -> list[Search]:
                partition = Partition(self._cohort, split, self.settings)
                if stage == "vae-a":
                    return [imputers.search_vae_a(session, partition)]
                problems = [Problem(partition, mp) for mp in self.settings.mps]
                jobs = [(problem, method) for problem in problems for method in methods]
                return session.together(lambda job: _search(session, stage, *job), jobs)

            found = session.together(tune_split, splits, session.width)
        searches = list({search.key: search for some in found for search in some}.values())
        session.progress.say(summary.of_searches(self, stage, searches))
        return summary.trial_table([search.record for search in searches])

    def evaluate(self) -> Results:
        """Promote the best configurations of the searches that are there, then score on test."""
        settings = self.settings
        given = settings.trials or settings.epochs or settings.scheduler or settings.sampler
        names = listed(settings.method) or self._searched_so_far() or ["auto"]
        return self._evaluate(names, ["survival"] if given else [])

    def run(self) -> Results:
        """Every stage with exactly these settings, then promotion and the test scores."""
        return self._evaluate(listed(self.settings.method) or ["auto"], CONFIG_TYPES)

    def model_folder(self, mp: float | None) -> Path:
        return self.folder / ("" if mp is None else f"mp{mp_label(mp)}") / "model"

    def _evaluate(self, names: list[str], named: Collection[str]) -> Results:
        settings, cohort, promoted = self.settings, self._cohort, {}
        methods = self._methods(names)
        with self._session(named, methods, "evaluation") as (session, splits):
            searches = settings.trials or settings.epochs or settings.space or settings.scheduler
            if searches and not any(method.model == "network" for method in methods):
                session.progress.say(summary.NOTHING_TO_SEARCH)
            scored = cohort.has_b & np.any([split.test for split in splits], axis=0)
            horizon = supported_horizon(cohort.time[scored if scored.any() else cohort.has_b])

            def run_problem(problem: Problem) -> Assessment:
                fits = _fit_all(session, problem, methods)
                if not settings.folds and (best := self._save_models(problem, fits)):
                    promoted[problem.mp] = best
                return assess(problem, fits, horizon)

            def run_split(split: Split) -> list[Assessment]:
                partition = Partition(cohort, split, settings)
                return session.together(
                    run_problem, [Problem(partition, mp) for mp in settings.mps]
                )

            assessed = session.together(run_split, splits, session.width)
            about = {
                "cohort": self.name,
                "description": self.cohort.describe(),
                "simulated": cohort.simulated,
                "fingerprint": self.cohort.fingerprint,
                "horizon": horizon,
                "split": summary.describe_split(cohort, settings, splits[0]),
                "scaling": settings.scaling_used,
                "most_features": settings.most_features,
                "searches": session.completed_searches(),
                "versions": session.versions,
                "promoted": {mp_label(mp): promoted[mp] for mp in settings.mps if mp in promoted},
                "settings": summary.shareable(settings) | {"method": ",".join(names)},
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

    def _methods(self, names: list[str]) -> list[Method]:
        """Those named that the cohort allows, and the baselines to score beside them."""
        cohort, settings, asked = self._cohort, self.settings, resolve(names)
        lacks = {
            "group": cohort.labels("group") is None,
            "covariates": not (cohort.covariates.nunique() > 1).any(),
        }
        for method in asked:
            if lacks.get(method.reads) and method.name in names:
                option = "--group-column" if method.reads == "group" else "--covariates"
                raise InputError(f"{method.name} needs a cohort that was prepared with {option}.")
        beside = [name for m in asked for name in m.scored_beside if settings.test_fraction != 0]
        added = [
            replace(method, baseline=True) for method in resolve(beside) if method not in asked
        ]
        allowed = (method for method in asked + added if not lacks.get(method.reads))
        return sorted(allowed, key=lambda method: method.baseline)

    def _tuned(self, stage: str) -> list[Method]:
        names = listed(self.settings.method) or ["cm-vae-ov"]
        methods = [method for method in resolve(names) if method.model == "network"]
        if stage != "survival":
            methods = [m for m in methods if m.imputer in ("cm-vae", "cm-vae-adv", "tdimpute")]
        if not methods:
            raise InputError(
                f"--method {','.join(names)} has no {stage} stage to tune. Use `dacmva run`, or "
                "another method, such as cm-vae-ov."
            )
        return methods

    def _searched_so_far(self) -> list[str]:
        """The methods with a survival search at these missing shares, or else with an imputer."""
        mps = set(map(mp_label, self.settings.mps))
        tuned = {
            (record.stage, record.tags["method"])
            for record in Journal(self.folder).searches.values()
            if record.tags.get("mp") in mps
        }
        rows = [method for method in METHODS.values() if not method.baseline]
        imputed = {name for stage, name in tuned if stage in ("vae-b", "tdimpute")}
        names = [m.name for m in rows if ("survival", m.name) in tuned]
        if len(names) > 1 and "multisurv" in names:  # it runs beside the others anyway
            names.remove("multisurv")
        return names or [m.name for m in rows if m.imputer in imputed and m.use == "oversample"]

    def _save_models(self, problem: Problem, fits: list[Fitted]) -> dict[str, Any] | None:
        """Save each method's model, and as `model` the best on validation. Returns its `about`."""
        rivals = [fit for fit in fits if fit.model and not fit.method.baseline]
        best, about = min(rivals, key=lambda fit: fit.rank or (), default=None), None
        for fit in rivals:
            assert fit.model
            model = fit.model.swapped() if self.settings.scarce == "a" else fit.model
            facts = {
                "method": fit.method.name,
                "mp": mp_label(problem.mp),
                "seed": self.settings.seed,
                "simulated": self.cohort.simulated,
                "fingerprint": self.cohort.fingerprint,
                "validation": fit.validation,
            }
            model = replace(model, about=facts | model.about)
            model.save(self.model_folder(problem.mp).with_name("methods") / fit.method.name)
            if fit is best:
                model.save(self.model_folder(problem.mp))
                about = model.about | {"rivals": len(rivals) - 1}
        return about


def _search(session: Session, stage: str, problem: Problem, method: Method) -> Search:
    if stage == "survival":
        problem = Problem(problem.partition, None) if method.unmasked else problem
        imputer = imputers.IMPUTERS[method.imputer](session, problem) if method.imputer else None
        return session.search(survival_task(problem, method, imputer))
    if method.imputer == "tdimpute":
        return imputers.search_tdimpute(session, problem)
    return imputers.search_vae_b(session, problem, method.imputer == "cm-vae-adv")[1]


def _fit_all(session: Session, problem: Problem, methods: list[Method]) -> list[Fitted]:
    """Methods that share an imputer follow it together, so that it is made once."""
    whole = Problem(problem.partition, None)

    def fit_family(name: str | None) -> list[Fitted]:
        imputer = imputers.IMPUTERS[name](session, problem) if name else None
        return session.together(
            lambda m: MODELS[m.model](session, whole if m.unmasked else problem, m, imputer),
            [method for method in methods if method.imputer == name],
        )

    families = session.together(fit_family, list(dict.fromkeys(m.imputer for m in methods)))
    return sorted((fit for some in families for fit in some), key=lambda f: methods.index(f.method))
