"""Clinical covariates as model inputs, fitted on training patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dacmva.data.levels import meanings
from dacmva.data.scaling import feature_statistics
from dacmva.errors import InputError, examples
from dacmva.util.arrays import Array

RAREST_LEVEL = 5  # patients; a rarer level could not be estimated, and might identify someone
FEW_LEVELS = 5  # a longer list of categories is seldom complete
ENOUGH_VALUES = 5  # for their median to be held to the training range
ENOUGH_PATIENTS = 20  # to tell a rare category from a column of them
DATE = r"\d{1,4}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{1,4}([ t].*)?|\d{4}-\d\d"


@dataclass(frozen=True)
class CovariateEncoder:
    """Numbers are clipped and standardised, and categories become centred indicators.

    A gap or a rare category is zero: the average training patient. Gaps get no indicator,
    because whether a value was recorded seldom means the same in another hospital.
    """

    numbers: dict[str, list[float]]  # low, high, mean, standard deviation
    categories: dict[str, dict[str, float]]  # each level's share
    rare: dict[str, float] | None = None  # the share of patients in other levels, if it was kept

    @classmethod
    def fit(cls, covariates: pd.DataFrame) -> "CovariateEncoder":
        numbers, categories, rare = {}, {}, {}
        for name, column in covariates.items():
            known = column.dropna()
            if known.nunique() < 2:
                continue
            if pd.api.types.is_numeric_dtype(known):
                values = known.to_numpy(float)[None]
                _, low, high, mean, scale, _ = feature_statistics(values, "standard")[:, 0].tolist()
                numbers[name] = [low, high, mean, scale]
            else:
                counts = _levels(known).value_counts().sort_index()
                if len(common := counts[counts >= RAREST_LEVEL]):
                    categories[name] = (common / common.sum()).to_dict()
                    rare[name] = float(1 - common.sum() / counts.sum())
        return cls(numbers, categories, rare)

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.categories]

    @property
    def features(self) -> list[str]:
        levels = (f"{name}={level}" for name, shares in self.categories.items() for level in shares)
        return [*self.numbers, *levels]

    def check(self, source: str, covariates: pd.DataFrame) -> list[str]:
        """Refuse other units and other codings, and return notes on categories."""
        for name, statistics in self.numbers.items():
            _check_numbers(f"{source}: column {name!r}", covariates[name].dropna(), *statistics)
        return [
            note
            for name in self.categories
            for note in self._check_levels(f"{source}: column {name!r}", name, covariates[name])
        ]

    def transform(self, covariates: pd.DataFrame) -> Array:
        columns = [
            ((covariates[name].astype(float).clip(low, high) - mean) / deviation).fillna(0)
            for name, (low, high, mean, deviation) in self.numbers.items()
        ]
        for name, shares in self.categories.items():
            levels = _levels(covariates[name])
            meant = {v: found for v, found in self._meanings(name, levels).items() if found}
            for level, share in shares.items():
                parts = {
                    value: (level in found) * share / sum(shares[each] for each in found) - share
                    for value, found in meant.items()
                }
                columns.append(levels.map(parts).astype(float).fillna(0))
        return np.array(columns, np.float32).reshape(len(columns), len(covariates)).T

    def _meanings(self, name: str, levels: pd.Series) -> dict[str, list[str] | None]:
        # A model without `rare` was trained with its rare substages as gaps.
        known, kin = self.categories[name], self.rare is not None
        return {value: meanings(value, known, name, kin) for value in levels.unique() if value}

    def _check_levels(self, place: str, name: str, column: pd.Series) -> list[str]:
        levels, known = _levels(column), list(self.categories[name])
        meant, notes = self._meanings(name, levels), []
        if read := [f"{v} as {' or '.join(f)}" for v, f in meant.items() if f and f != [v]]:
            notes.append(f"{place}: read {examples(read, 6)}")
        if not (unknown := [value for value, found in meant.items() if found is None]):
            return notes
        count, total = levels.isin(unknown).sum(), (levels != "").sum()
        rare = 0.01 if self.rare is None else self.rare[name] or 0.01 * (len(known) > FEW_LEVELS)
        # A few patients may have a level that was too rare to learn. More mean another coding.
        allowed = total * np.clip(10 * rare, 0.05 * (total >= ENOUGH_PATIENTS), 0.5) + 2 * (
            rare > 0
        )
        are_codes = {value.replace(".", "").isdigit() for value in unknown}
        if count > allowed or not are_codes <= {
            level.replace(".", "").isdigit() for level in known
        }:
            raise InputError(
                f"{place} has {examples(unknown)} for {count:,} of {total:,} patients, and the "
                f"model knows only {examples(known, 12)}. Use those words, or leave a cell blank "
                "to have the patient count as average."
            )
        return [
            *notes,
            f"{place}: {examples(unknown)} were too rare to learn, and count as average",
        ]


def check_learnable(source: str, covariates: pd.DataFrame) -> None:
    """Refuse a covariate that a model would have to ignore: dates, or text that seldom repeats."""
    for name, column in covariates.items():
        if pd.api.types.is_numeric_dtype(column) or (levels := _levels(column.dropna())).empty:
            continue
        if levels.str.fullmatch(DATE).mean() > 0.5:
            raise InputError(
                f"{source}: the covariate {name!r} holds dates, such as {levels.iloc[0]!r}. Give a "
                "number instead, such as the year or the age at diagnosis."
            )
        if levels.nunique() > max(ENOUGH_PATIENTS, len(levels) / 2):
            raise InputError(
                f"{source}: the covariate {name!r} holds text that differs for most patients "
                f"({examples(levels.unique())}). Give numbers or a few categories instead."
            )


def _check_numbers(
    place: str, column: pd.Series, low: float, high: float, mean: float, deviation: float
) -> None:
    values, training = pd.to_numeric(column, errors="coerce"), f"it ran from {low:g} to {high:g}"
    if values.isna().any():
        text = column[values.isna()]
        raise InputError(
            f"{place} has {text.iloc[0]!r} for patient {text.index[0]!r}, and the model needs a "
            "number. Correct it, or leave the cell blank."
        )
    # Only a column of two values varies as much as its range allows.
    two_valued = deviation**2 > 0.999 * (high - mean) * (mean - low) and high - low == 1
    if two_valued and (other := values[~values.isin([low, high])]).size > len(values) / 4:
        raise InputError(
            f"{place} has {other.iloc[0]:g}, and in training it was {low:g} or {high:g}. "
            "Use the same coding."
        )
    if (values := values[values != 0]).empty:  # zero is zero in any unit
        return

    def outside(values: pd.Series, down: float, up: float) -> pd.Series:
        if low > 0:
            return ~values.between(low / down, high * up)
        width = high - low or abs(high) or 1
        return ~values.between(low - (up - 1) * width, high + (up - 1) * width)

    # One patient may be extreme, and the more so in a skewed measure such as a cell count.
    reach = max(3, (high / mean) ** 3) if low >= 0 and mean > 0 else 3
    margin = reach if len(values) < ENOUGH_VALUES else 1.5
    shrunk = low == 0 and len(values) >= ENOUGH_VALUES and values.max() < mean / 20
    if shrunk or outside(pd.Series([values.median()]), margin, margin).any():
        raise InputError(
            f"{place} is typically {values.median():g}, and in training {training}. "
            "Use the same unit."
        )
    if (astray := values[outside(values, max(reach, 30), max(reach, 10))]).size:
        raise InputError(
            f"{place} has {astray.iloc[0]:g} for patient {astray.index[0]!r}, and in training "
            f"{training}. Use the same unit, or leave the cell blank."
        )


def _levels(column: pd.Series) -> pd.Series:
    return column.astype(object).map(lambda v: "" if pd.isna(v) else str(v).strip().casefold())
