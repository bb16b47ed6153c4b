"""`auto`'s stages: one fit of every input, then two searches for the scarce modality's score."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dacmva.methods.auto.network_rows import network_rows
from dacmva.methods.auto.settings import StudentSettings
from dacmva.methods.auto.student import FEWEST_PAIRS
from dacmva.methods.auto.views import MOST_ROWS
from dacmva.methods.ensemble import CANDIDATES, best_of
from dacmva.methods.network_stage import NetworkStage, network_seconds, operations_a_second
from dacmva.methods.paper.configs import SurvivalConfig
from dacmva.methods.paper.imputations import SearchedImputation
from dacmva.methods.paper.imputer_stages import CrossModalStage, VaeStage
from dacmva.methods.paper.survival_stages import SurvivalStage
from dacmva.methods.problem import FOLDS, Problem
from dacmva.methods.stage import Budget, Runner, Stage
from dacmva.models.architectures import survival_hidden
from dacmva.models.routes import COVARIATES
from dacmva.search.search import Search
from dacmva.search.space import Space, overlay
from dacmva.search.space_file import shipped
from dacmva.util.arrays import Array, Arrays, digest

TRAINERS = "dacmva.methods.auto.trainers"
TRIALS = 8  # of each search, at the standard budget
ONCE: Mapping[str, Budget] = dict.fromkeys(("quick", "standard", "paper"), Budget(1))


def inputs_of(problem: Problem) -> dict[str, Array]:
    """Who has each modality, and then the covariates if there are any."""
    has = {name: problem.has(name) for name in problem.modalities}
    return has | ({COVARIATES: problem.has_covariates} if problem.encoder else {})


def is_taught(problem: Problem) -> bool:
    """Whether some outcomes lack the scarce modality, and other inputs can pass them on to it."""
    others = inputs_of(problem)
    has = others.pop(problem.scarce)
    paired = has & problem.has_outcome & np.any([np.zeros_like(has), *others.values()], axis=0)
    return bool(paired.sum() >= FEWEST_PAIRS and (problem.has_outcome & ~has).any())


class InputsStage(Stage):
    """The closed form for every input and subset of them, and the scarce modality's teachers."""

    id = name = "auto-inputs"
    method, trainer, metric = "auto", f"{TRAINERS}:InputsTrainer", "leave_one_out_nll"
    budgets = ONCE

    def data(self, problem: Problem, runner: Runner | None, upstream: Search | None) -> Arrays:
        inputs, data = inputs_of(problem), _outcomes_and_folds(problem, problem.has_outcome)
        for number, (name, has) in enumerate(inputs.items()):
            values = problem.covariates if name == COVARIATES else problem.modality(name).values
            data[f"x.{number}"] = values if has.all() else values[has]
        return data | {
            "has": np.array([*inputs.values()]),
            "scarce": np.array([*inputs].index(problem.scarce)),
        }

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        fits = sum(_fit_seconds(problem, name) for name in problem.modalities)
        return 2 * fits + FOLDS * 1e7 * len(problem.patients) / operations_a_second()


INPUTS = InputsStage()


class StudentStage(Stage):
    """The variants of the closed form for the scarce modality."""

    id, name = "auto-student", "auto"
    method, trainer = "auto", f"{TRAINERS}:StudentTrainer"
    settings, keeps = StudentSettings, CANDIDATES
    budgets: Mapping[str, Budget] = {**ONCE, "standard": Budget(TRIALS, rows=300)}
    upstream: Stage | None = INPUTS

    def default_space(self, paper: bool) -> Space:
        return _shipped_space(self)

    def data(self, problem: Problem, runner: Runner | None, upstream: Search | None) -> Arrays:
        assert upstream
        return student_data(problem, upstream.weights(best_of(upstream).trial))

    def narrow(
        self, space: Space, problem: Problem, runner: Runner, upstream: Search | None
    ) -> Space:
        return (
            space
            if is_taught(problem)
            else {n: p for n, p in space.items() if n in ("linear", "additive", "axes")}
        )

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        imputing = (
            4e3 * min(self.rows(problem), 400) * len(problem.patients) / operations_a_second()
        )
        return (FOLDS + 1) * (_fit_seconds(problem, problem.scarce) + imputing)


class UntaughtStage(StudentStage):
    """The closed form on the scarce modality's own patients, as if there were no others."""

    id = name = method = "auto-b-only"
    budgets, keeps, upstream = ONCE, 1, None

    def default_space(self, paper: bool) -> Space:
        return {}

    def data(self, problem: Problem, runner: Runner | None, upstream: Search | None) -> Arrays:
        return student_data(problem, None)

    def key(self, problem: Problem, runner: Runner) -> str:
        return digest(problem.outcome_key, problem.b.key)


class OversampledStage(NetworkStage):
    """The paper's oversampled network, with the teacher's imputations and hazards."""

    id = name = "auto-network"
    method, trainer, settings = "auto", SurvivalStage.trainer, SurvivalConfig
    budgets: Mapping[str, Budget] = dict.fromkeys(ONCE, Budget(TRIALS, 42, 80))
    rungs, keeps, upstream = SurvivalStage.rungs, CANDIDATES, INPUTS

    def serves(self, problem: Problem) -> bool:
        """Whether `auto` searches it unasked."""
        return problem.settings.budget == "standard" and is_taught(problem)

    def default_space(self, paper: bool) -> Space:
        return _shipped_space(self)

    def data(self, problem: Problem, runner: Runner | None, upstream: Search | None) -> Arrays:
        assert upstream
        taught = student_data(problem, upstream.weights(best_of(upstream).trial))
        return network_rows(taught) | problem.scorer_inputs()

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        own = SurvivalConfig.of(config)
        widths = [
            problem.feature_count(problem.scarce),
            *survival_hidden(own.network, own.layers, own.width)[0],
        ]
        step_rows = own.batch_size + 1.4 * own.bs_ov
        return self.serves(problem) * network_seconds(
            widths, self.rows(problem), own.batch_size, step_rows, FOLDS
        )


class SourceVaeStage(VaeStage):
    """Stage A's starting configuration, without a search."""

    id = name = "auto-vae-a"
    budgets: Mapping[str, Budget] = dict.fromkeys(ONCE, Budget(1, 24, 5000))
    resizable = False

    def default_space(self, paper: bool) -> Space:
        return VaeStage().default_space(paper=False)


class ScarceVaeStage(CrossModalStage):
    """Stage B's, likewise."""

    id = name = method = "auto-vae-b"
    budgets: Mapping[str, Budget] = dict.fromkeys(ONCE, Budget(1, 96, 500))
    resizable, upstream = False, SourceVaeStage()

    def default_space(self, paper: bool) -> Space:
        return CrossModalStage().default_space(paper=False)


class VaeOversampledStage(OversampledStage):
    """The same networks on the cross-modal VAE's imputations, for more than the standard effort."""

    id = name = "auto-vae-network"
    resizable, imputation = False, SearchedImputation(ScarceVaeStage())
    helpers = imputation.stages

    def serves(self, problem: Problem) -> bool:
        pairs = [
            (problem.paired & rows).sum() for rows in (problem.validation, ~problem.validation)
        ]
        generous = (problem.settings.trials or 0) > TRIALS
        return super().serves(problem) and generous and min(pairs) >= 2

    def default_space(self, paper: bool) -> Space:
        return OversampledStage().default_space(paper)

    def key(self, problem: Problem, runner: Runner) -> str:
        vaes = [
            {n: p.start for n, p in runner.spaces[stage.name].items()} for stage in self.helpers
        ]
        return digest(problem.key, vaes)

    def data(self, problem: Problem, runner: Runner | None, upstream: Search | None) -> Arrays:
        assert upstream and runner
        taught = student_data(problem, upstream.weights(best_of(upstream).trial))
        imputer, a = self.imputation.imputer(problem, runner), problem.a
        rows = network_rows(taught, lambda k, pool: imputer.for_fold(k)(a.values[pool]), a.has)
        return rows | problem.scorer_inputs()


STUDENT, UNTAUGHT = StudentStage(), UntaughtStage()
NETWORKS = OversampledStage(), VaeOversampledStage()


def student_data(problem: Problem, inputs: Arrays | None) -> Arrays:
    """`StudentTrainer`'s data, with the teachers among what `INPUTS` exported, or with none."""
    has = problem.b.has
    data = _outcomes_and_folds(problem, problem.has_outcome & (has | bool(inputs)))
    teachers = inputs or {
        "columns": np.zeros((len(has), 1)),
        "scores": np.zeros((*data["train"].shape, 2)),
    }
    data |= {"has": has, "x": problem.b.values[has], "fold": problem.folds().number}
    return data | {name: teachers[name] for name in ("columns", "scores")} | problem.scorer_inputs()


def _outcomes_and_folds(problem: Problem, known: Array) -> Arrays:
    at_risk, died = (
        values * known[:, None] for values in problem.grid.targets(problem.time, problem.event)
    )
    return {
        "at_risk": at_risk,
        "died": died,
        "train": np.vstack([problem.folds().train, np.ones_like(known)]),
    }


def _shipped_space(stage: Stage) -> Space:
    file = shipped("auto")
    return overlay({}, file.entries[stage.name], stage.settings, file.name)


def _fit_seconds(problem: Problem, modality: str) -> float:
    """A view of the modality, and a hazard model on it."""
    rows, features = int(problem.has(modality).sum()), problem.feature_count(modality)
    view = 6 * features * min(rows, MOST_ROWS) ** 2 + 20 * min(rows, MOST_ROWS) ** 3
    return 0.02 + (view + rows * min(rows, 400) * (12 * features + 3e4)) / operations_a_second()
