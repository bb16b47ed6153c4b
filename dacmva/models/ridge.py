"""Ridge regression whose penalty is chosen by leave-one-out error, from one decomposition."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dacmva.models.network import Layer, Network
from dacmva.util.arrays import Array

RELATIVE_PENALTIES = np.geomspace(1e-3, 1e3, 19)  # times the summed variance of the inputs


@dataclass(frozen=True)
class LinearFit:
    """The score is `x @ weights + bias`. `held_out` is each row's, had the row been left out."""

    weights: Array
    bias: Any  # a number, or one for each output
    held_out: Array


def ridge(x: Array, y: Array, penalties: Array) -> LinearFit:
    """Least squares, with the penalty that has the lowest leave-one-out error over all of `y`."""
    mean, targets = x.mean(axis=0, dtype=np.float64), (y - y.mean(axis=0)).reshape(len(y), -1)
    x, wide = x - mean, x.shape[1] > len(x)
    strengths, axes = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    strengths = strengths.clip(0)[:, None]
    rotated = axes * np.sqrt(strengths.T) if wide else x @ axes
    moments, squares = rotated.T @ targets, rotated**2

    def errors(penalty: float) -> Array:
        inverses = 1 / (strengths + penalty)
        leverage = squares @ inverses + 1 / len(x)
        return (targets - rotated @ (inverses * moments)) / (1 - leverage).clip(1e-9)

    best = min(penalties, key=lambda penalty: (errors(penalty) ** 2).sum())
    weights = axes @ ((axes.T @ targets if wide else moments) / (strengths + best))
    weights = (x.T @ weights if wide else weights).reshape(-1, *y.shape[1:])
    return LinearFit(weights, y.mean(axis=0) - mean @ weights, y - errors(best).reshape(y.shape))


def ridge_network(x: Array, y: Array) -> tuple[Network, Array]:
    """The map from `x` to `y` (rows x outputs) as one dense layer, and its leave-one-out values."""
    fit = ridge(x, y, RELATIVE_PENALTIES * max(x.var(axis=0, dtype=np.float64).sum(), 1e-12))
    return Network(
        (Layer(fit.weights.astype(np.float32), fit.bias.astype(np.float32)),)
    ), fit.held_out
