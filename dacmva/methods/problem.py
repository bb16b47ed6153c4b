"""One split and one mask, preprocessed: all that a method may know."""

import threading
from collections import defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort, display_name
from dacmva.data.covariates import CovariateEncoder
from dacmva.data.masks import hide_scarce
from dacmva.data.scaling import Scaler
from dacmva.data.split import Split
from dacmva.errors import InputError
from dacmva.evaluation.time_grid import TimeGrid
from dacmva.evaluation.validation import ValidationScorer
from dacmva.models.model import Model, Profiles
from dacmva.models.network import Network
from dacmva.models.routes import Member, Route
from dacmva.settings import Settings
from dacmva.util.arrays import Array, Arrays, derive_seed, digest

FOLDS, FEWEST_PATIENTS = 5, 3

Value = TypeVar("Value")


@dataclass(frozen=True)
class Modality:
    """Scaled values with a row for every patient: zeros for those whom `has` leaves out."""

    scaler: Scaler
    has: Array
    values: Array

    @cached_property
    def key(self) -> str:
        return digest(self.has, self.values)


@dataclass(frozen=True)
class Folds:
    """`number` is the fold that holds each patient out and scores them, or -1 if none does.
    `train` is folds x patients, and says whom each fold may learn from.
    """

    number: Array
    train: Array

    @property
    def held(self) -> Array:
        """Folds x patients."""
        return self.number == np.arange(len(self.train))[:, None]


class Problem:
    """The patients of a split who are not kept for testing, with `mp` percent of the scarce
    modality hidden. Every array has one entry for each of `patients`. No test outcome is here.

    `time` is in years, and NaN where `has_outcome` is false. `scarce` names the modality that
    methods predict from, and `source` the one that it is imputed from, if there is another.
    `validation` is one fixed ninth of the patients, by which the imputers' searches go. Only with
    the paper's budget does everything else go by it too; `fitting` is then the others, and
    otherwise everyone.
    """

    def __init__(
        self, cohort: Cohort, split: Split, settings: Settings, mp: float | None = None
    ) -> None:
        self.split, self.settings, known = split, settings, ~split.test
        self.scarce, self.source = cohort.roles(settings.scarce, settings.source)
        self.groups: pd.Series | None = cohort.clinical.get("group")  # of the test patients too
        self._inputs = Profiles(cohort.patients, cohort.modalities, cohort.covariates)
        self._cohort = cohort = replace(
            cohort, clinical=cohort.clinical[known], covariates=cohort.covariates[known]
        )
        self.patients, self.time, self.event = cohort.patients, cohort.time, cohort.event
        self.has_outcome, self.validation = cohort.has_outcome, split.validation[known]
        self.fitting = ~self.validation | (not settings.paper)
        self._shared = _Memo()
        self._hide(mp)

    def with_mp(self, mp: float | None) -> "Problem":
        """The same split under another mask. The other modalities are scaled only once."""
        other = copy(self)
        other._hide(mp)
        return other

    @property
    def modalities(self) -> list[str]:
        return sorted(self._cohort.modalities)

    def has(self, modality: str) -> Array:
        """Who has the modality, as far as a method may know."""
        has = self._shared.once(("has", modality), lambda: self._cohort.has(modality))
        return has & ~self._hidden if modality == self.scarce else has

    def feature_count(self, modality: str) -> int:
        """The width of `modality(name).values`, without scaling anything."""
        most = self.settings.most_features(modality, modality == self.scarce)
        return min(most, len(self._cohort[modality].features))

    def modality(self, name: str) -> Modality:
        """The named modality with its features chosen, its gaps filled and its values scaled."""

        def scale() -> Modality:
            matrix, has, scaling = self._cohort[name], self.has(name), self.settings.scaling_used
            scaler = Scaler.fit(
                matrix, self.patients[has & self.fitting], self.feature_count(name), scaling
            )
            values = scaler.transform(matrix, self.patients[has])
            if not has.all():
                values, present = np.zeros((len(has), len(scaler.features)), np.float32), values
                values[has] = present
            return Modality(scaler, has, values)

        return (self._own if name == self.scarce else self._shared).once(("scaled", name), scale)

    @property
    def a(self) -> Modality:
        """The source modality, which the paper calls A."""
        return self.modality(str(self.source))

    @property
    def b(self) -> Modality:
        """The scarce modality, which the paper calls B."""
        return self.modality(self.scarce)

    @property
    def paired(self) -> Array:
        """Who has both the source and the scarce modality."""
        return self.has(self.source or "") & self.has(self.scarce)

    @property
    def encoder(self) -> CovariateEncoder | None:
        """None if the cohort has no covariate that varies."""
        known = self._cohort.covariates[self.fitting]
        encoder = self._shared.once("encoder", lambda: CovariateEncoder.fit(known))
        return encoder if encoder.names else None

    @property
    def covariates(self) -> Array:
        """Patients x encoded covariates, in which a gap is 0."""
        known, encoder = self._cohort.covariates, self.encoder
        return encoder.transform(known) if encoder else np.empty((len(known), 0), np.float32)

    @property
    def has_covariates(self) -> Array:
        names = self.encoder.names if self.encoder else []
        return self._cohort.covariates[names].notna().any(axis=1).to_numpy()

    @cached_property
    def grid(self) -> TimeGrid:
        """The intervals for which every model gives a hazard logit."""
        rows = self.fitting & self.has_outcome
        return (
            TimeGrid.yearly()
            if self.settings.paper
            else TimeGrid.from_deaths(self.time[rows], self.event[rows])
        )

    @property
    def key(self) -> str:
        """A key that changes with any outcome, scaled value or role."""
        return self.once(
            "key",
            lambda: digest(
                self.outcome_key,
                self.scarce,
                self.source,
                self.covariates,
                *((name, self.modality(name).key) for name in self.modalities),
            ),
        )

    @property
    def outcome_key(self) -> str:
        return digest(self.fitting, self.validation, self.time, self.event, self.grid.edges)

    def folds(self, has: Array | None = None) -> Folds:
        """The folds of the patients who have an outcome and are among `has`, which by default are
        those with the scarce modality. With the paper's budget there is one: the validation set.
        """
        scored = self.has_outcome & (self.has(self.scarce) if has is None else has)
        if self.settings.paper:
            return Folds(np.where(scored & self.validation, 0, -1), self.fitting[None])
        shuffle = np.random.default_rng(derive_seed(self.settings.seed, "inner folds")).random(
            scored.sum()
        )
        number = np.full(len(scored), -1)
        number[scored] = np.argsort(np.lexsort([shuffle, self.event[scored]])) % FOLDS
        return Folds(number, number != np.arange(number.max() + 1)[:, None])

    def scorer_inputs(self, has: Array | None = None) -> Arrays:
        """What a `ValidationScorer` needs to score the held-out patients of `folds(has)`."""
        train = self.fitting & self.has_outcome
        return ValidationScorer.inputs(
            self.time, self.event, train, self.folds(has).number, self.grid
        )

    def scorer(self, has: Array | None = None) -> ValidationScorer:
        return ValidationScorer(self.scorer_inputs(has))

    def model(
        self, hazards: Network | None = None, reads: str | None = None, **parts: Any
    ) -> Model:
        """A model for this problem, in which `hazards` maps a scaled modality (by default the
        scarce one) to a logit for each interval of `grid`. `parts` are other fields of `Model`.
        """
        reads, followed = reads or self.scarce, self.time[self.fitting & self.has_outcome].max()
        fields: dict[str, Any] = {
            "scalers": {reads: self.modality(reads).scaler},
            "grid": self.grid,
            "follow_up": float(min(self.grid.edges[-1], followed) or 1),
            "networks": {"hazards": hazards},
            "members": [Member("network", [reads], ["hazards"])],
            "routes": [Route([reads], {"network": 1.0})],
            "scarce": self.scarce,
            "source": self.source,
            "endpoint": self._cohort.endpoint,
        }
        return Model(**fields | parts)

    def profiles(
        self, patients: pd.Index, modalities: list[str], covariates: bool = False
    ) -> Profiles:
        """Unscaled inputs of any patients, test patients too, to predict them from."""
        matrices = {name: self._inputs.matrices[name] for name in modalities}
        return Profiles(patients, matrices, self._inputs.covariates if covariates else None)

    def training_cohort(self) -> Cohort:
        """The unscaled data that a model of this problem has seen."""
        seen = self._cohort[self.scarce].take(self.patients[self.has(self.scarce)])
        return self._cohort.with_modalities(**{self.scarce: seen})

    def once(self, name: object, make: Callable[[], Value]) -> Value:
        """`make()`, which runs once however many methods ask for `name`."""
        return self._own.once(name, make)

    def release(self) -> None:
        """Let go of the scaled values, which are large, once the split is finished."""
        self._own.values.clear()
        self._shared.values.clear()

    @property
    def missing_percent(self) -> float:
        """The real share of the patients with the source modality who lack the scarce one."""
        among = self.has(self.source) if self.source else slice(None)
        return float(100 * (1 - self.has(self.scarce)[among].mean()))

    @property
    def tags(self) -> dict[str, str]:
        return {"mp": mp_label(self.mp)} | ({"fold": self.split.name} if self.split.name else {})

    def shortage(self, what: str) -> InputError:
        """The error for a split or a mask that leaves too little to learn from."""
        cause, fix = (
            (f"--mp {self.mp:g}", "Lower --mp, or add") if self.mp else ("The split", "Add")
        )
        return InputError(
            f"{cause} leaves {what}. {fix} patients who have {display_name(self.scarce)}."
        )

    def _hide(self, mp: float | None) -> None:
        settings, self.mp, self._own = self.settings, mp, _Memo()
        self._hidden = hide_scarce(
            self._cohort,
            self.scarce,
            self.source,
            self.validation,
            mp,
            settings.missing_by,
            settings.seed,
        )
        scored = self.has(self.scarce) & self.has_outcome
        if scored.sum() < FEWEST_PATIENTS or (settings.paper and not scored[self.validation].any()):
            raise self.shortage(
                f"{scored.sum()} patients to train and validate on, which is too few"
            )
        if not (self.event & self.fitting & scored).any():
            raise self.shortage("no event among the training patients with the scarce modality")


class _Memo:
    def __init__(self) -> None:
        self.values: dict[object, Any] = {}
        self.turns: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)

    def once(self, name: object, make: Callable[[], Value]) -> Value:
        with self.turns[name]:
            if name not in self.values:
                self.values[name] = make()
        value: Value = self.values[name]
        return value


def mp_label(mp: float | None) -> str:
    return "none" if mp is None else f"{mp:g}"
