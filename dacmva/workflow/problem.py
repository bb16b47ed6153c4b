"""One split and one mask, preprocessed: all that training may know."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.covariates import CovariateEncoder
from dacmva.data.masks import hide_b
from dacmva.data.matrix import Matrix
from dacmva.data.scaling import Scaler
from dacmva.data.split import Split
from dacmva.errors import InputError
from dacmva.evaluation.validation import ValidationScorer
from dacmva.models.time_grid import TimeGrid
from dacmva.settings import Settings
from dacmva.util.arrays import Array, Arrays, digest


@dataclass(frozen=True)
class Modality:
    """Scaled values with a row for every patient: zeros for those whom `has` leaves out."""

    scaler: Scaler
    has: Array
    values: Array

    @cached_property
    def key(self) -> str:
        return digest(self.has, self.values)


class Partition:
    """The training and validation patients of a split. It does not depend on the mask."""

    def __init__(self, cohort: Cohort, split: Split, settings: Settings) -> None:
        self.cohort, self.split, self.settings = cohort, split, settings
        known = ~split.test
        self.patients: pd.Index = cohort.patients[known]
        self.train, self.validation = split.train[known], split.validation[known]
        self.time, self.event = cohort.time[known], cohort.event[known]
        self.has_a, self.has_b = cohort.has_a[known], cohort.has_b[known]

    @cached_property
    def a(self) -> Modality:
        return self.scale(self.cohort.a, self.has_a, self.settings.most_features["a"])

    @cached_property
    def grid(self) -> TimeGrid:
        if self.settings.paper:
            return TimeGrid.yearly()
        return TimeGrid.from_deaths(self.time[self.train], self.event[self.train])

    @cached_property
    def encoder(self) -> CovariateEncoder | None:
        """None if the cohort has no covariate that varies."""
        encoder = CovariateEncoder.fit(self.cohort.covariates.loc[self.patients[self.train]])
        return encoder if encoder.names else None

    @cached_property
    def follow_up(self) -> float:
        return float(min(self.grid.edges[-1], self.time[self.train].max()) or 1)

    @cached_property
    def key(self) -> str:
        return digest(self.train, self.time, self.event, self.grid.edges, self.settings.paper)

    def scale(self, matrix: Matrix, has: Array, most: int) -> Modality:
        scaler = Scaler.fit(
            matrix, self.patients[has & self.train], most, self.settings.scaling_used
        )
        values = scaler.transform(matrix, self.patients[has])
        if not has.all():
            values, present = np.zeros((len(has), len(scaler.features)), np.float32), values
            values[has] = present
        return Modality(scaler, has, values)

    def scorer_inputs(self, scored: Array) -> Arrays:
        """What scoring the validation patients among `scored` needs."""
        return ValidationScorer.inputs(
            self.time, self.event, self.train, self.validation & scored, not self.settings.paper
        )


class Problem:
    """A partition with B hidden for `mp` percent. Making one checks that it can be trained."""

    def __init__(self, partition: Partition, mp: float | None) -> None:
        self.partition, self.mp = partition, mp
        cohort, split, settings = partition.cohort, partition.split, partition.settings
        hidden = hide_b(cohort, split, mp, settings.missing_by, settings.seed)
        self.has_b = partition.has_b & ~hidden[~split.test]
        self.paired = partition.has_a & self.has_b
        self._check()

    @property
    def a(self) -> Modality:
        return self.partition.a

    @cached_property
    def b(self) -> Modality:
        partition = self.partition
        return partition.scale(
            partition.cohort.b, self.has_b, partition.settings.most_features["b"]
        )

    @property
    def missing_percent(self) -> float:
        """The real share of the patients with A who lack B."""
        return float(100 * (1 - self.paired.sum() / self.partition.has_a.sum()))

    @property
    def tags(self) -> dict[str, str]:
        fold = self.partition.split.name
        return {"mp": mp_label(self.mp)} | ({"fold": fold} if fold else {})

    def _check(self) -> None:
        part = self.partition
        train, validation = (
            int((self.paired & role).sum()) for role in (part.train, part.validation)
        )
        cause = f"--mp {self.mp:g} leaves" if self.mp else "The split leaves"
        fix = "Lower --mp, or add" if self.mp else "Add"
        if train < 2 or validation < 1:
            raise InputError(
                f"{cause} {train} paired patients for training and {validation} for validation; "
                f"at least 2 and 1 are needed. {fix} patients who have both modalities."
            )
        if not (part.event & part.train & self.has_b).any():
            raise InputError(
                f"{cause} no death among the training patients with the scarce modality. "
                f"{fix} patients who have both modalities."
            )


def mp_label(mp: float | None) -> str:
    return "none" if mp is None else f"{mp:g}"
