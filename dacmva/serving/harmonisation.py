"""Mapping a file from another platform onto the training distribution."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from dacmva.data.counts import at_typical_depth, log_counts, looks_like_counts, own_depths
from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.errors import InputError
from dacmva.models.model import Model
from dacmva.models.reference import SHARES

FEWEST_PATIENTS = 30  # their mean risk is then known to a fifth of a standard deviation


def harmonised(source: str, model: Model, name: str, matrix: Matrix, log: ReadLog) -> Matrix:
    """Each value becomes the training quantile of its rank in the file, feature by feature.

    That undoes any rising transformation of each feature. `matrix` is as its file gave it, and
    holds none but the features of the model's modality `name`.
    """
    scaler, values = model.scalers[name], matrix.values
    if len(values) < FEWEST_PATIENTS:
        raise InputError(
            f"--harmonise needs {FEWEST_PATIENTS} or more patients to learn a platform's scale, "
            f"and {source} has {len(values):,}. Add other patients from that platform to the file."
        )
    if looks_like_counts(values):
        logged = log_counts(matrix).values
        depths = own_depths(logged, np.arange(len(values)))
        values = values if depths is None else at_typical_depth(logged, depths)
    quantiles = model.reference.quantiles.get(name)
    if quantiles is None:
        normal = np.array([NormalDist().inv_cdf(share) for share in SHARES])
        quantiles = scaler.fill + normal[:, None] * scaler.spread
    table = pd.DataFrame(values)
    ranks = ((table.rank() - 0.5) / table.count()).to_numpy()
    columns = scaler.features.get_indexer(matrix.features)
    mapped = [np.interp(r, SHARES, quantiles[:, c]) for r, c in zip(ranks.T, columns, strict=True)]
    log.notes.append(
        f"{source}: harmonised. This assumes that its {len(values):,} patients are a mix like the "
        "training patients, measured on one platform. If they are sicker or healthier as a whole, "
        "that is erased: trust the order of their risks more than their survival figures. Each "
        "result now depends on who else is in the file."
    )
    stored = scaler.as_stored(np.array(mapped, np.float32).T)
    return replace(matrix, values=stored, log_counts=scaler.log_counts)
