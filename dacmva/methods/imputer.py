"""Imputers of the scarce modality, and the three that need no search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dacmva.evaluation.imputation import feature_fit, patient_errors
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner, Stage
from dacmva.models.model import Model
from dacmva.models.network import Network
from dacmva.models.ridge import ridge_network
from dacmva.util.arrays import Array, derive_seed, digest
from dacmva.util.imports import late_import

NEIGHBOURS = (1, 3, 5, 10, 20, 40)
PRIOR_DRAWS = 1000

Impute = Callable[[Array], Array]  # from the scaled source modality to the scaled scarce one


@dataclass(frozen=True)
class Imputer:
    """`impute` serves new patients, and can be saved in a model if it is a `Network`.

    `for_fold` gives the imputer that never saw the held-out patients of one of `problem.folds()`.
    `r2` is each feature's validation R², if the imputer has a cheaper way to it than those folds.
    """

    name: str
    key: str
    impute: Impute
    for_fold: Callable[[int], Impute]
    r2: Array | None = None
    decoder: Network | None = None
    latent: int = 0  # the decoder's inputs
    encoders: tuple[Network, Network] | None = None  # to the latent means, from each modality
    recipe: dict[str, Any] = field(default_factory=dict)

    def prior_mean(self, seed: int) -> Array | None:
        """The mean of what the decoder makes of N(0, 1)."""
        if not self.decoder:
            return None
        rng = np.random.default_rng(derive_seed(seed, "prior"))
        return self.decoder(rng.standard_normal((PRIOR_DRAWS, self.latent), np.float32)).mean(0)

    def added_to(self, model: Model, problem: Problem) -> Model:
        """The model with this imputer for `dacmva impute`, if it can be saved."""
        if not isinstance(self.impute, Network):
            return model
        held, r2 = problem.folds().held & problem.paired, self.r2
        if r2 is None:
            actual = np.vstack([problem.b.values[rows] for rows in held])
            imputed = [self.for_fold(k)(problem.a.values[rows]) for k, rows in enumerate(held)]
            r2 = _feature_r2(actual, np.vstack(imputed))
        return replace(
            model,
            scalers=model.scalers | {str(problem.source): problem.a.scaler},
            networks=model.networks | {"imputer": self.impute},
            imputation_r2=r2,
        )


class Imputation(ABC):
    """A way to make an `Imputer`, which may search `stages`."""

    name: str
    stages: Sequence[Stage] = ()

    def imputer(self, problem: Problem, runner: Runner) -> Imputer:
        """Made once for all the methods that share it."""
        return problem.once(("imputer", self.name), lambda: self.fit(problem, runner))

    @abstractmethod
    def fit(self, problem: Problem, runner: Runner) -> Imputer: ...


class PlainImputation(Imputation):
    """One that is quick enough to fit in the driver, once for everyone and once for each fold."""

    def fit(self, problem: Problem, runner: Runner | None = None) -> Imputer:
        train = problem.folds().train
        impute, r2 = self.fit_rows(problem, problem.fitting)
        key = digest(self.name, problem.a.key, problem.b.key, train)
        return Imputer(self.name, key, impute, lambda k: self.fit_rows(problem, train[k])[0], r2)

    @abstractmethod
    def fit_rows(self, problem: Problem, rows: Array) -> tuple[Impute, Array | None]:
        """The imputer from these patients, and each feature's leave-one-out R² if it comes free."""


class MeanImputation(PlainImputation):
    name = "mean"

    def fit_rows(self, problem: Problem, rows: Array) -> tuple[Impute, None]:
        mean = problem.b.values[problem.b.has & rows].mean(axis=0)
        return lambda a: np.tile(mean, (len(a), 1)), None


class RidgeImputation(PlainImputation):
    name = "ridge"

    def fit_rows(self, problem: Problem, rows: Array) -> tuple[Impute, Array]:
        a, b = (modality.values[problem.paired & rows] for modality in (problem.a, problem.b))
        network, held_out = ridge_network(a, b)
        return network, _feature_r2(b, held_out)


class NeighbourImputation(PlainImputation):
    name = "knn"

    def fit_rows(self, problem: Problem, rows: Array) -> tuple[Impute, None]:
        a, b = (modality.values[problem.paired & rows] for modality in (problem.a, problem.b))
        regressor = late_import("sklearn.neighbors").KNeighborsRegressor
        fits = [regressor(k).fit(a, b) for k in NEIGHBOURS if k < max(2, len(a))]
        if len(fits) > 1:  # asked about no rows, it leaves each training row out in turn
            fits.sort(key=lambda fit: patient_errors(b, fit.predict(None)).mean())
        return fits[0].predict, None


def check_pairs(problem: Problem) -> None:
    train, validation = (
        (problem.paired & v).sum() for v in (~problem.validation, problem.validation)
    )
    if train < 2 or validation < 1:
        raise problem.shortage(
            f"{train} paired patients for training and {validation} for validation; at least 2 "
            "and 1 are needed"
        )


def _feature_r2(actual: Array, imputed: Array) -> Array:
    return feature_fit(actual, imputed, np.ones((1, len(actual))))[0][0]
