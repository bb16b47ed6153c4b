"""The stage that trains the survival network, and the one that searches it with its imputer."""

import math
from collections.abc import Mapping
from typing import Any

from dacmva.methods.ensemble import CANDIDATES
from dacmva.methods.imputer import Imputation, check_pairs
from dacmva.methods.network_stage import NetworkStage, network_seconds, without
from dacmva.methods.paper.configs import JointConfig, SurvivalConfig
from dacmva.methods.paper.imputer_stages import TRAINERS, CrossModalStage, encoders
from dacmva.methods.paper.survival_rows import (
    Use,
    imputed_patients,
    survival_rows,
    with_imputations,
)
from dacmva.methods.problem import FOLDS, Problem
from dacmva.methods.stage import Budget, Runner
from dacmva.models.architectures import survival_hidden
from dacmva.search.search import Search
from dacmva.search.space import Parameter, Space, within
from dacmva.util.arrays import Arrays, digest, nest

FULL_POOL_RATIO = 8  # pool rows to a real one, below which the shipped bs_ov shrinks
NO_THRESHOLD = 1e8


class SurvivalStage(NetworkStage):
    """A discrete hazard network on the scarce modality, or `on_source` on the plentiful one."""

    id = name = "survival"
    trainer = f"{TRAINERS}.survival:SurvivalTrainer"
    settings = SurvivalConfig
    budgets: Mapping[str, Budget] = {
        "quick": Budget(4, 24, 100),
        "standard": Budget(16, 30, 120),
        "paper": Budget(1, 400),
    }
    rungs = (1 / 2,)  # before that, the fastest learner looks best and not the best one
    keeps = CANDIDATES

    def __init__(
        self, method: str, use: Use, imputation: Imputation | None, on_source: bool
    ) -> None:
        self.method, self.use, self.imputation, self.on_source = method, use, imputation, on_source

    def reads(self, problem: Problem) -> str:
        return str(problem.source) if self.on_source else problem.scarce

    def data(self, problem: Problem, runner: Runner, upstream: Search | None) -> Arrays:
        data = survival_rows(problem, problem.modality(self.reads(problem)), self.use)
        if not self.imputation or not (imputed := imputed_patients(problem, self.use)).any():
            return data
        imputer, a = self.imputation.imputer(problem, runner), problem.a.values[imputed]
        return with_imputations(
            data, [imputer.for_fold(k)(a) for k in range(len(data["train_rows"]))]
        )

    def key(self, problem: Problem, runner: Runner) -> str:
        imputer = self.imputation and self.imputation.imputer(problem, runner).key
        return digest(
            problem.outcome_key, problem.modality(self.reads(problem)).key, self.use, imputer
        )

    def check(self, problem: Problem) -> None:
        if self.imputation:
            check_pairs(problem)

    def narrow(
        self, space: Space, problem: Problem, runner: Runner, upstream: Search | None
    ) -> Space:
        space = super().narrow(space, problem, runner, upstream)
        if self.use in ("none", "add"):
            return without(space, "bs_ov", "gamma", "t")
        if space["bs_ov"] == self.default_space(paper=False)["bs_ov"]:
            ratio = max(1, imputed_patients(problem, self.use).sum() / self.rows(problem))
            space = space | {"bs_ov": _shrunk(space["bs_ov"], ratio / FULL_POOL_RATIO)}
        return space | {"t": Parameter.fixed(NO_THRESHOLD)} if self.use == "resample" else space

    def rows(self, problem: Problem) -> int:
        real = problem.has(self.reads(problem)) & problem.has_outcome & problem.fitting
        return int(
            (real | imputed_patients(problem, self.use) if self.use == "add" else real).sum()
        )

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        own = SurvivalConfig.of(config)
        hidden, _ = survival_hidden(own.network, own.layers, own.width)
        step_rows = own.batch_size + 1.4 * own.bs_ov * (self.use in ("oversample", "resample"))
        widths, members = (
            [problem.feature_count(self.reads(problem)), *hidden],
            1 if problem.settings.paper else FOLDS,
        )
        return network_seconds(widths, self.rows(problem), own.batch_size, step_rows, members)


class JointStage(NetworkStage):
    """VAE B and the survival network in one trial, scored by the survival loss alone.

    Its space is theirs side by side. Stage A's encoders are reused, and chosen among by `latent`.
    """

    id, name = "joint", "all"
    trainer = f"{TRAINERS}.joint:JointTrainer"
    settings, keeps = JointConfig, CANDIDATES
    budgets = SurvivalStage.budgets

    def __init__(self, imputer: CrossModalStage, survival: SurvivalStage) -> None:
        self.imputer, self.survival = imputer, survival
        self.method, self.upstream = survival.method, imputer.upstream
        self.trainer_options = {"imputer_trainer": imputer.trainer}

    def data(self, problem: Problem, runner: Runner, upstream: Search | None) -> Arrays:
        a = problem.a.values[imputed_patients(problem, self.survival.use)]
        return {
            **nest(self.imputer.name, self.imputer.data_for(problem, problem.folds(), upstream)),
            **nest(self.survival.name, survival_rows(problem, problem.b, self.survival.use)),
            **{
                f"means_a.{size}": encoder(a)[:, :size]
                for size, encoder in encoders(upstream).items()
            },
        }

    def key(self, problem: Problem, runner: Runner) -> str:
        return digest(problem.key, self.imputer.id, self.survival.use)

    def narrow(
        self, space: Space, problem: Problem, runner: Runner, upstream: Search | None
    ) -> Space:
        for stage in (self.imputer, self.survival):
            own = stage.narrow(runner.spaces[stage.name], problem, runner, upstream)
            space = space | {n if n == "latent" else f"{stage.name}.{n}": p for n, p in own.items()}
        return space

    def user_code(self, config: Mapping[str, Any]) -> list[str]:
        stages = (self.imputer, self.survival)
        return [code for stage in stages for code in stage.user_code(within(stage.name, config))]

    def check(self, problem: Problem) -> None:
        check_pairs(problem)

    def rows(self, problem: Problem) -> int:
        return self.survival.rows(problem)

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        small = {"network": "halving", "width": 64, "bs_ov": 64}
        return FOLDS * self.imputer.epoch_seconds(problem, {}) + self.survival.epoch_seconds(
            problem, small
        )


def _shrunk(size: Parameter, factor: float) -> Parameter:
    bounds = {name: getattr(size, name) for name in ("low", "high", "start")}
    shrunk = {name: math.ceil(value * min(1, factor)) for name, value in bounds.items()}
    return size.model_copy(update=shrunk)
