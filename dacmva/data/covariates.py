"""Clinical covariates as model inputs, fitted on training patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dacmva.errors import InputError, examples
from dacmva.util.arrays import Array

RAREST_LEVEL = 5  # patients; a rarer level could not be estimated, and might identify someone


@dataclass(frozen=True)
class CovariateEncoder:
    """Numbers are clipped and standardised, and categories become centred indicators.

    A gap or an unknown category is zero: the average training patient. Gaps get no indicator,
    because whether a value was recorded seldom means the same in another hospital.
    """

    numbers: dict[str, list[float]]  # low, high, mean, standard deviation
    categories: dict[str, dict[str, float]]  # each level's share

    @classmethod
    def fit(cls, covariates: pd.DataFrame) -> "CovariateEncoder":
        numbers, categories = {}, {}
        for name, column in covariates.items():
            known = column.dropna()
            if known.nunique() < 2:
                continue
            if pd.api.types.is_numeric_dtype(known):
                low, high = known.quantile(0.01, "lower"), known.quantile(0.99, "higher")
                known = known.clip(low, high)
                numbers[name] = [float(v) for v in (low, high, known.mean(), known.std() or 1)]
            else:
                counts = _levels(known).value_counts().sort_index()
                if len(common := counts[counts >= RAREST_LEVEL]):
                    categories[name] = (common / common.sum()).to_dict()
        return cls(numbers, categories)

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.categories]

    @property
    def features(self) -> list[str]:
        levels = (f"{name}={level}" for name, shares in self.categories.items() for level in shares)
        return [*self.numbers, *levels]

    def check(self, source: str, covariates: pd.DataFrame) -> list[str]:
        """Refuse numbers in plainly other units, and return notes on unknown categories."""
        for name, (low, high, _, _) in self.numbers.items():
            known = covariates[name].dropna()
            if len(known) and not 2 * low - high <= known.median() <= 2 * high - low:
                raise InputError(
                    f"{source}: column {name!r} is typically {known.median():g}, and in training "
                    f"it ran from {low:g} to {high:g}. Use the same unit."
                )
        return [
            f"{source}: {examples(unknown)} in {name!r} count as missing: the model knows none"
            for name, shares in self.categories.items()
            if (unknown := sorted(set(_levels(covariates[name])) - {"", *shares}))
        ]

    def transform(self, covariates: pd.DataFrame) -> Array:
        columns = [
            ((covariates[name].clip(low, high) - mean) / deviation).fillna(0)
            for name, (low, high, mean, deviation) in self.numbers.items()
        ]
        for name, shares in self.categories.items():
            levels = _levels(covariates[name])
            known = levels.isin(list(shares))
            columns += [((levels == level) - share) * known for level, share in shares.items()]
        return np.array(columns, np.float32).reshape(len(columns), len(covariates)).T


def _levels(column: pd.Series) -> pd.Series:
    return column.astype(object).fillna("").map(lambda level: str(level).strip().casefold())
