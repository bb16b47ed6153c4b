"""A scikit-survival-style estimator with a space, searched and scored like our own methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dacmva.errors import InputError, suggest
from dacmva.evaluation.curves import Curves
from dacmva.methods.base import Fitted, Method
from dacmva.methods.ensemble import CANDIDATES, ensemble_of, recipe_of
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner, Stage
from dacmva.search.search import Search
from dacmva.search.space import OPTIONS, Space, free_parameters, within
from dacmva.search.trial_set import Proposal
from dacmva.util.arrays import Array, Arrays, derive_seed, digest
from dacmva.util.user_code import source_key


class EstimatorStage(Stage):
    """Its trials cross-validate the estimator. Its space is the estimator's, under `options`."""

    id = "estimator"
    trainer = "dacmva.methods.estimator.trainer:EstimatorTrainer"
    keeps = CANDIDATES

    def __init__(
        self, name: str, estimator: Any, space: Mapping[str, Any], on_covariates: bool
    ) -> None:
        self.name = self.method = name
        self.estimator, self.on_covariates = estimator, on_covariates
        self.trainer_options, self.space = {"estimator": estimator}, {OPTIONS: dict(space)}

    def inputs(self, problem: Problem) -> tuple[Array, Array]:
        """Everyone's row, and who has one to train on."""
        if self.on_covariates:
            return problem.covariates, problem.has_outcome
        return problem.b.values, problem.b.has & problem.has_outcome

    def data(self, problem: Problem, runner: Runner, upstream: Search | None) -> Arrays:
        (x, has), folds = self.inputs(problem), problem.folds()
        outcomes = {"time": problem.time[has], "event": problem.event[has]}
        rows = {"train": folds.train[:, has], "held": folds.held[:, has]}
        return {"x": x[has], **outcomes, **rows, **problem.scorer_inputs()}

    def key(self, problem: Problem, runner: Runner) -> str:
        estimator = self.estimator
        if not isinstance(estimator, str):
            plain = {
                n: v if isinstance(v, str | float | int) else type(v).__name__
                for n, v in estimator.get_params().items()
            }
            own = type(estimator).__module__.partition(".")[0] not in ("sksurv", "sklearn")
            estimator = [repr(estimator), plain, own and source_key(type(estimator))]
        return digest(
            self.name, estimator, problem.outcome_key, *self.inputs(problem), problem.folds().number
        )

    def check_space(self, space: Space) -> None:
        for option in within(OPTIONS, space) if not isinstance(self.estimator, str) else ():
            if option not in (known := self.estimator.get_params()):
                raise InputError(
                    f"{self.name}: the estimator has no {option!r}. {suggest(option, known)}"
                )

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        return 1 + self.rows(problem) / 500


class EstimatorMethod(Method):
    """Runs `estimator` on the scaled scarce modality, beside our methods and in the same tables.

    It needs scikit-learn's `get_params`, `fit(X, y)` on a structured array of event and time, and
    `predict_survival_function` or else `predict` (a risk score). `space` maps its parameters to a
    value, a list of choices, or a range such as `{"low": 0.01, "high": 10, "log": True}`. `traits`
    are further attributes of `Method`. It is never saved as the study's model, because loading it
    would have to run its code.

    >>> EstimatorMethod("boosting", GradientBoostingSurvivalAnalysis(), {"max_depth": [1, 2, 3]})
    """

    def __init__(
        self, name: str, estimator: Any, space: Mapping[str, Any] | None = None, **traits: Any
    ) -> None:
        self.name, self.description = name, type(estimator).__name__
        vars(self).update(traits)
        self.stage = EstimatorStage(name, estimator, space or {}, self.reads == "covariates")
        self.stages = [self.stage]

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        stage, space = self.stage, runner.spaces[self.name]
        config, seed = (
            {n: p.start for n, p in space.items()},
            derive_seed(problem.settings.seed, "baseline"),
        )
        validated: dict[str, Any] = {}
        if free_parameters(space) or not self.baseline:
            search = runner.search(stage, problem)
            chosen, logits = ensemble_of([search], problem.scorer(), most=None)
            config, seed = chosen[0].trial.config, chosen[0].trial.seed
            validated = {
                "logits": logits,
                "trials": len(search.record.trials),
                "recipe": recipe_of(chosen),
            }

        def predict(patients: pd.Index) -> Curves:
            """In a worker, so that no pickled estimator has to come back."""
            profiles = problem.profiles(patients, [problem.scarce], covariates=True)
            if stage.on_covariates and problem.encoder and profiles.covariates is not None:
                query = problem.encoder.transform(profiles.covariates.loc[patients])
            else:
                query = problem.b.scaler.transform(profiles.matrices[problem.scarce], patients)

            def data() -> Arrays:
                everyone = problem.fitting[stage.inputs(problem)[1]]
                return stage.data(problem, runner, None) | {"train": everyone[None], "query": query}

            fit = runner.train(stage, problem, "fit", digest(query), data, [Proposal(config, seed)])
            return Curves(problem.grid.edges, np.array(fit.weights(fit.winners()[0])["survival"]))

        return Fitted(predict=predict, config=config, **validated)
