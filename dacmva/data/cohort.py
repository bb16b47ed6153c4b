"""A cohort: two modalities and the outcomes, in memory and as a folder."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.arrays import Array, digest
from dacmva.data.matrix import Matrix
from dacmva.errors import InputError
from dacmva.folders import read_manifest, replacing_folder, write_manifest
from dacmva.spreadsheets import write_csv


@dataclass(frozen=True)
class Cohort:
    """Every patient has an outcome, and A, B or both.

    `clinical` is indexed by patient. It has `time` in years and `event`, and may have `group`,
    `centre` and `split`. `covariates` has the same index, and float or text columns with gaps.
    """

    a: Matrix
    b: Matrix
    clinical: pd.DataFrame
    covariates: pd.DataFrame
    simulated: bool = False
    notes: list[str] = field(default_factory=list)  # what `prepare` decided
    dropped: pd.DataFrame | None = None  # what it left out, and why; saved as dropped.csv

    @property
    def patients(self) -> pd.Index:
        return self.clinical.index

    @cached_property
    def has_a(self) -> Array:
        return self.a.patients.get_indexer(self.patients) >= 0

    @cached_property
    def has_b(self) -> Array:
        return self.b.patients.get_indexer(self.patients) >= 0

    @property
    def time(self) -> Array:
        return self.clinical["time"].to_numpy(float)

    @property
    def event(self) -> Array:
        return self.clinical["event"].to_numpy(bool)

    def labels(self, column: str) -> Array | None:
        """Each patient's `group`, `centre` or `split`, or None if the cohort has no such column."""
        return self.clinical[column].to_numpy(str) if column in self.clinical else None

    @cached_property
    def fingerprint(self) -> str:
        return digest(
            *(part for m in (self.a, self.b) for part in (list(m.patients), list(m.features))),
            self.a.values.T,
            self.b.values.T,
            self.clinical.to_csv(),
            self.covariates.to_csv(),
        )

    def describe(self) -> str:
        paired = (self.has_a & self.has_b).sum()
        groups = self.clinical["group"].nunique() if "group" in self.clinical else 0
        return (
            f"{len(self.patients):,} {'SIMULATED ' * self.simulated}patients"
            f"{f' in {groups} groups' * (groups > 1)}, "
            f"{self.event.sum():,} deaths, follow-up median {np.median(self.time):.1f} and longest "
            f"{self.time.max():.1f} years. A has {self.has_a.sum():,} patients by "
            f"{len(self.a.features):,} features, B has {self.has_b.sum():,} by "
            f"{len(self.b.features):,}, and there are {paired:,} pairs."
        )

    def swapped(self) -> "Cohort":
        return replace(self, a=self.b, b=self.a)

    def save(self, folder: str | Path) -> None:
        with replacing_folder(Path(folder), "cohort") as draft:
            self.a.save(draft / "a.parquet")
            self.b.save(draft / "b.parquet")
            self.clinical.to_parquet(draft / "clinical.parquet")
            self.covariates.to_parquet(draft / "covariates.parquet")
            if self.dropped is not None:
                write_csv(self.dropped, draft / "dropped.csv")
            content = {
                "log_counts": {"a": self.a.log_counts, "b": self.b.log_counts},
                "simulated": self.simulated,
                "notes": self.notes,
            }
            write_manifest(draft, "cohort", content)

    @classmethod
    def load(cls, folder: str | Path) -> "Cohort":
        folder = Path(folder)
        manifest = read_manifest(folder, "cohort")
        try:
            a, b = (Matrix.load(folder / f"{m}.parquet", manifest["log_counts"][m]) for m in "ab")
            clinical = pd.read_parquet(folder / "clinical.parquet")
            covariates = pd.read_parquet(folder / "covariates.parquet").reindex(clinical.index)
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} is damaged ({error}). Prepare it again.") from None
        return cls(a, b, clinical, covariates, manifest["simulated"], manifest["notes"])
