"""The stages that train imputers: VAE A, VAE B and TDImpute.

Their losses count every feature of every validation patient, so one validation set is enough.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dacmva.errors import InputError
from dacmva.methods.ensemble import Chosen
from dacmva.methods.imputer import check_pairs
from dacmva.methods.network_stage import NetworkStage, network_seconds, row_numbers
from dacmva.methods.paper.configs import TdImputeConfig, VaeBConfig, VaeConfig
from dacmva.methods.problem import Folds, Problem
from dacmva.methods.stage import Budget, Runner
from dacmva.models.architectures import halving
from dacmva.models.network import Network
from dacmva.search.search import Search
from dacmva.search.space import Parameter, Space
from dacmva.util.arrays import Array, Arrays, digest

TRAINERS = "dacmva.methods.paper.trainers"
KL_CYCLE_ENDS = (1 / 6, 1 / 2)


class VaeStage(NetworkStage):
    """Stage A. Reconstruction always prefers the largest latent size, so sizes do not compete."""

    id = name = "vae-a"
    trainer = f"{TRAINERS}.vae:VaeTrainer"
    settings: type[VaeConfig] = VaeConfig
    network_settings = ("encoder", "decoder")
    budgets: Mapping[str, Budget] = {
        "quick": Budget(3, 12, 2000),
        "standard": Budget(6, 24, 5000),
        "paper": Budget(1, 400),
    }
    metric, rungs = "val_reconstruction", KL_CYCLE_ENDS
    stratify_by: str | None = "latent"

    def data(self, problem: Problem, runner: Runner, upstream: Search | None) -> Arrays:
        a = problem.a
        return {
            "x": a.values,
            "binary": np.array(a.scaler.binary),
            **fold_rows(holdout(problem), a.has, a.has),
        }

    def key(self, problem: Problem, runner: Runner) -> str:
        return digest(problem.a.key, problem.validation)

    def check_space(self, space: Space) -> None:
        super().check_space(space)
        if "latent" in space and not space["latent"].choices:
            raise InputError(f"{self.name}: latent: give a value or a list of choices, not a range")

    def check(self, problem: Problem) -> None:
        check_pairs(problem)

    def tags(self, problem: Problem) -> dict[str, str]:
        return {name: tag for name, tag in problem.tags.items() if name != "mp"}

    def rows(self, problem: Problem) -> int:
        return int((problem.has(str(problem.source)) & ~problem.validation).sum())

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        return self._seconds(problem, config, problem.feature_count(str(problem.source)), 1)

    def _seconds(
        self, problem: Problem, config: Mapping[str, Any], features: int, passes: float
    ) -> float:
        own = self.settings.of(config)
        widths = halving(features, own.layers, own.latent, own.hidden)
        widths = [*widths, own.latent, *reversed(widths)]
        return network_seconds(widths, self.rows(problem), own.batch_size, passes * own.batch_size)


class ImputerStage(NetworkStage):
    """A stage whose winner is trained again without each fold's held-out patients."""

    budgets: Mapping[str, Budget] = {
        "quick": Budget(4, 48, 300),
        "standard": Budget(16, 96, 500),
        "paper": Budget(3, 400),
    }
    metric = "val_cm"

    def data(self, problem: Problem, runner: Runner, upstream: Search | None) -> Arrays:
        return self.data_for(problem, holdout(problem), upstream)

    def data_for(self, problem: Problem, folds: Folds, upstream: Search | None) -> Arrays:
        raise NotImplementedError

    def key(self, problem: Problem, runner: Runner) -> str:
        return digest(problem.a.key, problem.b.key, problem.validation)

    def check(self, problem: Problem) -> None:
        check_pairs(problem)

    def tags(self, problem: Problem) -> dict[str, str]:
        return problem.tags | {"method": str(self.method)}

    def rows(self, problem: Problem) -> int:
        return int((problem.has(problem.scarce) & ~problem.validation).sum())


class CrossModalStage(ImputerStage, VaeStage):
    """Stage B. It chooses among the latent sizes that stage A kept."""

    id = name = "vae-b"
    method = "cm-vae"
    trainer = f"{TRAINERS}.cross_modal:CrossModalTrainer"
    settings = VaeBConfig
    upstream, stratify_by = VaeStage(), None

    def data_for(self, problem: Problem, folds: Folds, upstream: Search | None) -> Arrays:
        b, paired = problem.b, problem.paired[problem.b.has]
        data = {"x": b.values[b.has], "paired": paired.astype(np.float32)}
        for latent, encoder in encoders(upstream).items():
            data[f"posterior_a.{latent}"] = (
                encoder(problem.a.values[b.has]) * data["paired"][:, None]
            )
        folds = Folds(folds.number[b.has], folds.train[:, b.has])
        return data | {"binary": np.array(b.scaler.binary), **fold_rows(folds, True, paired)}

    def narrow(
        self, space: Space, problem: Problem, runner: Runner, upstream: Search | None
    ) -> Space:
        assert upstream
        wanted, kept = (
            space.get("latent"),
            sorted(trial.config["latent"] for trial in upstream.winners()),
        )
        if not (sizes := [size for size in kept if not wanted or wanted.holds(size)]):
            raise InputError(
                f"Stage A has latent sizes {kept}, and the space of vae-b allows none of them. "
                "Name the same sizes under vae-a."
            )
        start = (wanted or upstream.settings.space.get("latent") or Parameter.fixed(0)).start
        latent = Parameter(choices=sizes, start=start if start in sizes else sizes[0])
        return super().narrow(space, problem, runner, upstream) | {"latent": latent}

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        return self._seconds(problem, config, problem.feature_count(problem.scarce), 1.5)


class AdversarialStage(CrossModalStage):
    id, method = "vae-b-adversarial", "cm-vae-adv"
    trainer = f"{TRAINERS}.adversarial:AdversarialTrainer"
    rungs = (1 / 3, 2 / 3)  # none before the discriminator has had its say


class TdImputeStage(ImputerStage):
    id = name = method = "tdimpute"
    tuned_as = "vae-b"
    trainer = f"{TRAINERS}.tdimpute:TdImputeTrainer"
    settings, rungs = TdImputeConfig, KL_CYCLE_ENDS

    def data_for(self, problem: Problem, folds: Folds, upstream: Search | None) -> Arrays:
        paired = problem.paired
        data = {"a": problem.a.values[paired], "b": problem.b.values[paired]}
        folds = Folds(folds.number[paired], folds.train[:, paired])
        return data | {"binary": np.array(problem.b.scaler.binary), **fold_rows(folds, True, True)}

    def rows(self, problem: Problem) -> int:
        return int((problem.paired & ~problem.validation).sum())

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        own = TdImputeConfig.of(config)
        ends = [problem.feature_count(name) for name in (str(problem.source), problem.scarce)]
        a, b = (halving(size, own.layers, own.latent) for size in ends)
        widths = (
            [ends[0], own.width, ends[1]]
            if own.network == "sigmoid"
            else [*a, own.latent, *b[::-1]]
        )
        return network_seconds(widths, self.rows(problem), own.batch_size, own.batch_size)


def holdout(problem: Problem) -> Folds:
    return Folds(np.where(problem.validation, 0, -1), ~problem.validation[None])


def fold_rows(folds: Folds, trains: Array | bool, validates: Array | bool) -> Arrays:
    return {
        "train_rows": row_numbers(folds.train & trains),
        "held_rows": row_numbers(folds.held & validates),
    }


def encoders(stage_a: Search | None) -> dict[int, Network]:
    """Stage A's best encoder of each latent size. It gives the means, then the log variances."""
    assert stage_a
    return {
        t.config["latent"]: Chosen(stage_a, t).networks("encoder")[0] for t in stage_a.winners()
    }
