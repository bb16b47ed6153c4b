"""What is kept of the training data when a model is saved."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.counts import is_per_million, raw_counts
from dacmva.data.matrix import Matrix
from dacmva.models.model import Model, Profiles
from dacmva.models.reference import SHARES, Reference, graded_features, summaries
from dacmva.models.training_record import write_record
from dacmva.util.arrays import Array, spaced

MOST_PATIENTS, SMALLEST_GROUP = 1000, 10


def with_reference(
    model: Model,
    cohort: Cohort,
    patients: pd.Index,
    study: Path | None = None,
    unhidden: Cohort | None = None,
) -> Model:
    """The model with a `Reference`, so that it can check and harmonise new patients.

    `patients` are those who trained or chose it, and `cohort` lacks the rows that were hidden from
    it. Who they are goes into the `study` folder and never into the model. There they can be
    recognised by their hidden rows too, if `unhidden` is the cohort that has them.
    """
    ranges, risks, quantiles, per_million = {}, {}, {}, []
    groups = cohort.clinical.get("group", pd.Series("", cohort.patients))
    for name, scaler in model.scalers.items():
        matrix = cohort[name].take(
            spaced(patients.intersection(cohort[name].patients), MOST_PATIENTS)
        )
        values = scaler.reader(matrix, matrix.patients)(slice(None))
        bounds = summaries(scaler, values[:, graded_features(scaler)]).quantile([0.01, 0.99])
        ranges[name] = {str(key): column.tolist() for key, column in bounds.items()}
        values[:, np.isnan(values).all(axis=0)] = 0
        quantiles[name] = np.nanquantile(values, SHARES, axis=0).astype(np.float32)
        if is_per_million(raw_counts(matrix.take(matrix.patients[:20])).values):
            per_million.append(name)
        if model.route([name]):
            odds = risk_log_odds(model, name, matrix)
            by_group = pd.Series(odds).groupby(groups.reindex(matrix.patients).to_numpy())
            spreads = [odds.std(), *by_group.std()[by_group.size() >= SMALLEST_GROUP]]
            risks[name] = [*np.quantile(odds, [0.05, 0.95]).tolist(), float(min(spreads))]
    record = write_record(model, unhidden or cohort, patients, study) if study else None
    return replace(model, reference=Reference(ranges, risks, record, per_million, quantiles))


def risk_log_odds(model: Model, name: str, matrix: Matrix) -> Array:
    """Each patient's risk from this modality alone, on a scale with no ceiling."""
    curves, _ = model.curves(Profiles(matrix.patients, {name: matrix}))
    risk = curves.risk(model.follow_up).clip(1e-9, 1 - 1e-9)
    return np.log(risk / (1 - risk))
