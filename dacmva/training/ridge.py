"""Ridge regression whose penalty is chosen by leave-one-out error, from one decomposition."""

import numpy as np

from dacmva.models.network import Layer, Network
from dacmva.util.arrays import Array
from dacmva.util.imports import late_import

PENALTIES = np.geomspace(1e-3, 1e3, 19)  # times the mean squared length of a row


def ridge_by_leave_one_out(x: Array, y: Array) -> Network:
    """The map from `x` to `y` (rows x outputs), as one dense layer."""
    x = x.astype(np.float64)
    penalties = PENALTIES * max(x.var(axis=0).sum(), 1e-12)
    fit = late_import("sklearn.linear_model").RidgeCV(penalties).fit(x, y)
    weight = fit.coef_.reshape(y.shape[1], -1).T
    return Network((Layer(weight.astype(np.float32), np.float32(fit.intercept_).reshape(-1)),))
