"""The stages that lead from a problem to an imputer: VAE A, VAE B, TDImpute and the plain ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dacmva.errors import InputError
from dacmva.evaluation.imputation import feature_fit, patient_errors
from dacmva.models.network import Network
from dacmva.search.journal import Trial
from dacmva.search.search import Search
from dacmva.search.space import Parameter, Space
from dacmva.search.task import Task
from dacmva.training.ridge import ridge_by_leave_one_out
from dacmva.util.arrays import Array, Arrays, derive_seed, digest, unnest
from dacmva.util.imports import late_import
from dacmva.workflow.problem import Partition, Problem
from dacmva.workflow.session import Session

NEIGHBOURS = (1, 3, 5, 10, 20, 40)
PRIOR_DRAWS = 1000


@dataclass(frozen=True)
class Imputer:
    """Maps scaled A to scaled B. It can be saved in a model if `impute` is a `Network`."""

    key: str
    impute: Callable[[Array], Array]
    decoder: Network | None = None
    encoders: tuple[Network, Network] | None = None  # to the latent means, from A and from B

    def prior_mean(self, seed: int) -> Array | None:
        """The mean of what the decoder makes of N(0, 1)."""
        if not self.decoder:
            return None
        shape = PRIOR_DRAWS, len(self.decoder.layers[0].weight)
        rng = np.random.default_rng(derive_seed(seed, "prior"))
        return self.decoder(rng.standard_normal(shape, np.float32)).mean(axis=0)

    def validation_r2(self, problem: Problem) -> Array:
        rows = problem.paired & problem.partition.validation
        imputed = self.impute(problem.a.values[rows])
        return feature_fit(problem.b.values[rows], imputed, np.ones((1, len(imputed))))[0][0]


def search_vae_a(session: Session, partition: Partition) -> Search:
    a, fold = partition.a, partition.split.name

    def data() -> Arrays:
        train, validation = a.has & partition.train, a.has & partition.validation
        return {"train": a.values[train], "validation": a.values[validation]}

    key, tags = digest(a.key, partition.train), {"fold": fold} if fold else {}
    trainer = "dacmva.training.vae:VaeTrainer"
    rows = int((a.has & partition.train).sum())
    return session.search(Task("vae-a", trainer, key, data, tags, rows, bracket="latent"))


def search_vae_b(session: Session, problem: Problem, adversarial: bool) -> tuple[Search, Search]:
    """The searches of stage A and stage B."""
    stage_a = search_vae_a(session, problem.partition)
    return stage_a, session.search(vae_b_task(problem, stage_a, adversarial))


def vae_b_task(problem: Problem, stage_a: Search, adversarial: bool) -> Task:
    part = problem.partition
    encoders = {trial.config["latent"]: trial for trial in stage_a.winners()}

    def narrow(space: Space) -> Space:
        wanted = space.get("latent")
        sizes = sorted(size for size in encoders if not wanted or wanted.holds(size))
        if not sizes:
            raise InputError(
                f"Stage A has latent sizes {sorted(encoders)}, and the space of vae-b allows none "
                "of them. Name the same sizes under vae-a."
            )
        start = (wanted or stage_a.plan.space["latent"]).start
        return space | {
            "latent": Parameter(choices=sizes, start=start if start in sizes else sizes[0])
        }

    def data() -> Arrays:
        train, validation = problem.has_b & part.train, problem.paired & part.validation
        arrays = {
            "train": problem.b.values[train],
            "paired": problem.paired[train].astype(np.float32),
            "validation": problem.b.values[validation],
        }
        for latent, trial in encoders.items():
            encoder = network_of(stage_a, trial, "encoder")
            arrays[f"train_a.{latent}"] = (
                encoder(problem.a.values[train]) * arrays["paired"][:, None]
            )
            arrays[f"validation_a.{latent}"] = encoder(problem.a.values[validation])
        return arrays

    key = digest(problem.b.key, part.train, sorted(trial.id for trial in encoders.values()))
    name, trainer, rungs = "cm-vae", "cross_modal:CrossModalTrainer", Task.rungs
    if adversarial:  # no rung before the discriminator has had its say
        name, trainer, rungs = "cm-vae-adv", "adversarial:AdversarialTrainer", (1 / 3, 2 / 3)
    tags, rows = problem.tags | {"method": name}, int((problem.has_b & part.train).sum())
    return Task("vae-b", f"dacmva.training.{trainer}", key, data, tags, rows, rungs, narrow=narrow)


def search_tdimpute(session: Session, problem: Problem) -> Search:
    part = problem.partition

    def data() -> Arrays:
        return {
            f"{role}_{name}": modality.values[problem.paired & rows]
            for role, rows in (("train", part.train), ("validation", part.validation))
            for name, modality in (("a", problem.a), ("b", problem.b))
        }

    trainer = "dacmva.training.tdimpute:TdImputeTrainer"
    tags = problem.tags | {"method": "tdimpute"}
    rows = int((problem.paired & part.train).sum())
    return session.search(Task("tdimpute", trainer, _key(problem), data, tags, rows))


def _cross_modal(session: Session, problem: Problem, adversarial: bool) -> Imputer:
    stage_a, stage_b = search_vae_b(session, problem, adversarial)
    best = stage_b.winners()[0]
    latent = best.config["latent"]
    partner = next(trial for trial in stage_a.winners() if trial.config["latent"] == latent)
    decoder = network_of(stage_b, best, "decoder")
    means = network_of(stage_a, partner, "encoder").first_outputs(latent)
    own = network_of(stage_b, best, "encoder").first_outputs(latent)
    return Imputer(best.id, means.then(decoder), decoder, (means, own))


def _tdimpute(session: Session, problem: Problem) -> Imputer:
    search = search_tdimpute(session, problem)
    best = search.winners()[0]
    encoder, decoder = (network_of(search, best, name) for name in ("encoder", "decoder"))
    return Imputer(best.id, encoder.then(decoder), decoder)


def _mean(session: Session, problem: Problem) -> Imputer:
    mean = problem.b.values[problem.has_b & problem.partition.train].mean(axis=0)
    return Imputer(digest("mean", _key(problem)), lambda a: np.tile(mean, (len(a), 1)))


def _ridge(session: Session, problem: Problem) -> Imputer:
    rows = problem.paired & problem.partition.train
    network = ridge_by_leave_one_out(problem.a.values[rows], problem.b.values[rows])
    return Imputer(digest("ridge", _key(problem)), network)


def _knn(session: Session, problem: Problem) -> Imputer:
    regressor = late_import("sklearn.neighbors").KNeighborsRegressor
    part, a, b = problem.partition, problem.a.values, problem.b.values
    train, validation = problem.paired & part.train, problem.paired & part.validation
    fits = (regressor(k).fit(a[train], b[train]) for k in NEIGHBOURS if k <= train.sum())
    best = min(
        fits, key=lambda fit: patient_errors(b[validation], fit.predict(a[validation])).mean()
    )
    return Imputer(digest("knn", _key(problem)), best.predict)


def network_of(search: Search, trial: Trial, name: str) -> Network:
    return Network.from_arrays(unnest(name, search.weights(trial)))


def _key(problem: Problem) -> str:
    return digest(problem.a.key, problem.b.key, problem.partition.train)


IMPUTERS: dict[str, Callable[[Session, Problem], Imputer]] = {
    "tdimpute": _tdimpute,
    "cm-vae": partial(_cross_modal, adversarial=False),
    "cm-vae-adv": partial(_cross_modal, adversarial=True),
    "mean": _mean,
    "knn": _knn,
    "ridge": _ridge,
}
