"""A cohort: named modalities and the outcomes, in memory and as a folder."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.matrix import Matrix
from dacmva.errors import InputError, check_choice
from dacmva.util.arrays import Array, digest
from dacmva.util.folders import read_manifest, replacing_folder, write_manifest
from dacmva.util.spreadsheets import write_csv

RESERVED_NAMES = ("clinical", "covariates", "all")


@dataclass(frozen=True)
class Cohort:
    """Patients, each with any of the `modalities`, and most with an outcome.

    `clinical` is indexed by patient. It has `time` in years (NaN without an outcome) and `event`,
    and may have `group`, `centre` and `split`. `covariates` has the same index, and float or text
    columns with gaps. `endpoint` names what the event is, such as OS or PFI.
    """

    modalities: dict[str, Matrix]
    clinical: pd.DataFrame
    covariates: pd.DataFrame
    simulated: bool = False
    notes: list[str] = field(default_factory=list)  # what `prepare` decided
    dropped: pd.DataFrame | None = None  # what it left out, and why; saved as dropped.csv
    endpoint: str = "OS"

    def __post_init__(self) -> None:
        check_modality_names(list(self.modalities))

    def __getitem__(self, modality: str) -> Matrix:
        """The named modality, which has no patients if the cohort lacks it."""
        return self.modalities.get(modality) or Matrix.empty()

    def has(self, modality: str) -> Array:
        """Whether each patient has the named modality."""
        return self[modality].patients.get_indexer(self.patients) >= 0

    # The modalities that `--a` and `--b` name.
    a = property(lambda self: self["a"])
    b = property(lambda self: self["b"])
    has_a = property(lambda self: self.has("a"))
    has_b = property(lambda self: self.has("b"))

    @property
    def patients(self) -> pd.Index:
        return self.clinical.index

    @property
    def time(self) -> Array:
        return self.clinical["time"].to_numpy(float)

    @property
    def event(self) -> Array:
        return self.clinical["event"].to_numpy(bool)

    @property
    def has_outcome(self) -> Array:
        return ~np.isnan(self.time)

    def labels(self, column: str) -> Array | None:
        """Each patient's `group`, `centre` or `split`, or None if the cohort has no such column."""
        return self.clinical[column].to_numpy(str) if column in self.clinical else None

    def with_modalities(self, **modalities: Matrix) -> "Cohort":
        """A copy in which these modalities are added or replaced."""
        return replace(self, modalities=self.modalities | modalities)

    def roles(self, scarce: str | None = None, source: str | None = None) -> tuple[str, str | None]:
        """The scarce modality, and the one to impute it from, if there is another.

        Unless they are named, the scarce one is b or else the rarest, and the source the commonest.
        """
        names = sorted(sorted(self.modalities), key=lambda name: -len(self[name].patients))
        scarce = scarce or ("b" if "b" in names else names[-1])
        check_choice("--scarce", scarce, names)
        others = [name for name in names if name != scarce]
        check_choice("--source", source, [None, *others])
        return scarce, source or next(iter(others), None)

    @cached_property
    def fingerprint(self) -> str:
        """A key that changes with any value. Studies and models store it, so its recipe stays."""
        names = sorted(self.modalities)
        matrices = [self[name] for name in names]
        return digest(
            *(part for m in matrices for part in (list(m.patients), list(m.features))),
            *(matrix.values.T for matrix in matrices),
            self.clinical.to_csv(),
            self.covariates.to_csv(),
            *([] if names == ["a", "b"] else [names]),
        )

    def describe(self) -> str:
        """Two sentences on the patients, their follow-up and each modality."""
        groups = (
            self.clinical["group"][self.has_outcome].nunique() if "group" in self.clinical else 0
        )
        time, lacking = self.time[self.has_outcome], (~self.has_outcome).sum()
        sizes = "; ".join(
            f"{display_name(name)} has {len(m.patients):,} patients by {len(m.features):,} features"
            for name, m in self.modalities.items()
        )
        count, complete = len(self.modalities), np.all([*map(self.has, self.modalities)], 0).sum()
        shared = f"there are {complete:,} pairs" if count == 2 else f"{complete:,} have them all"
        return (
            f"{len(self.patients):,} {'SIMULATED ' * self.simulated}patients"
            f"{f' in {groups} groups' * (groups > 1)}"
            f"{f' ({lacking:,} without an outcome)' if lacking else ''}, "
            f"{self.event.sum():,} {event_word(self.endpoint)}s, follow-up median "
            f"{np.median(time):.1f} and longest {time.max():.1f} years. "
            f"{sizes}{f'; {shared}' * (count > 1)}."
        )

    def save(self, folder: str | Path) -> None:
        """Write the cohort as a folder of Parquet files, which `load` reads back."""
        with replacing_folder(Path(folder), "cohort") as draft:
            for name, matrix in self.modalities.items():
                matrix.save(draft / f"{name}.parquet")
            self.clinical.to_parquet(draft / "clinical.parquet")
            self.covariates.to_parquet(draft / "covariates.parquet")
            if self.dropped is not None:
                write_csv(self.dropped, draft / "dropped.csv")
            content = {
                "modalities": {name: m.about() for name, m in self.modalities.items()},
                "endpoint": self.endpoint,
                "simulated": self.simulated,
                "notes": self.notes,
            }
            write_manifest(draft, "cohort", content)

    @classmethod
    def load(cls, folder: str | Path) -> "Cohort":
        """Open a folder that `dacmva prepare` or `save` wrote."""
        folder = Path(folder)
        saved = read_manifest(folder, "cohort")
        try:
            check_modality_names(list(saved["modalities"]))
            matrices = {
                name: Matrix.load(folder / f"{name}.parquet", about)
                for name, about in saved["modalities"].items()
            }
            clinical = pd.read_parquet(folder / "clinical.parquet")
            covariates = pd.read_parquet(folder / "covariates.parquet").reindex(clinical.index)
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} is damaged ({error}). Prepare it again.") from None
        modalities = {name: matrix for name, matrix in matrices.items() if len(matrix.features)}
        facts = {name: saved[name] for name in ("simulated", "notes", "endpoint")}
        return cls(modalities, clinical, covariates, **facts)


def check_modality_names(names: list[str]) -> None:
    """A name becomes a file's name and a column's prefix, on any system."""
    folded = [name.casefold() for name in names]
    for name, key in zip(names, folded, strict=True):
        if not re.fullmatch(r"\w[\w-]*", name) or key in RESERVED_NAMES or folded.count(key) > 1:
            raise InputError(
                f"{name!r} cannot name a modality. Give each its own name of letters, digits, - "
                f"and _, other than {', '.join(RESERVED_NAMES)}."
            )


def display_name(modality: str) -> str:
    """A modality's name in a sentence, where a lone `a` would read as the article."""
    return modality.upper() if modality in ("a", "b") else modality


def event_word(endpoint: str) -> str:
    """Only in overall survival is the event a death, and its absence being alive."""
    return "death" if endpoint == "OS" else f"{endpoint} event"
