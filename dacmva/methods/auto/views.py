"""Three ways to look at a modality, each as a few uncorrelated columns. None sees an outcome.

A linear model of a view is a linear, an additive or a smooth nonlinear model of the features.
Unlike a kernel method's, its weights can be shared without the training patients' values.
"""

from collections.abc import Callable

import numpy as np

from dacmva.models.network import Layer, Network
from dacmva.util.arrays import Array

MOST_COLUMNS = 400
MOST_ROWS = 1500  # enough to find that many directions
SEGMENTS = 5  # of each feature's range, in the additive view
RADIAL_AXES, WAVES = 30, 2048


def linear(x: Array, rng: np.random.Generator) -> Network:
    return Network((_principal_axes(x, MOST_COLUMNS),))


def additive(x: Array, rng: np.random.Generator) -> Network:
    """A ramp between each two quantiles of each feature, so that each gets a curve of its own."""
    knots = np.quantile(x, np.linspace(0, 1, SEGMENTS + 1), axis=0).T
    widths = np.diff(knots, axis=1)
    slopes = np.where(widths > 1e-4, 1 / widths.clip(1e-4), 0)
    ramps = Layer(slopes.astype(np.float32), (-knots[:, :-1] * slopes).astype(np.float32), "ramps")
    # At this scale, squared distances between patients are L1 distances between their features.
    scale = np.sqrt(widths).reshape(-1).astype(np.float32)
    axes = _principal_axes(ramps(x) * scale, MOST_COLUMNS)
    return Network((ramps, Layer(axes.weight * scale[:, None], axes.bias)))


def radial(x: Array, rng: np.random.Generator) -> Network:
    """Random Fourier features of the leading axes: a Gaussian kernel as wide as the cohort."""
    leading = _principal_axes(x, RADIAL_AXES)
    frequencies = rng.standard_normal((len(leading.bias), WAVES // 2), np.float32)
    phases = np.repeat(np.array([0, np.pi / 2], np.float32), WAVES // 2)
    waves = Network((leading, Layer(np.tile(frequencies, 2), phases, "cosine")))
    return Network((*waves.layers, _principal_axes(waves(x), MOST_COLUMNS)))


VIEWS: dict[str, Callable[[Array, np.random.Generator], Network]] = {
    "linear": linear,
    "additive": additive,
    "radial": radial,
}


def fit_view(name: str, x: Array, rows: Array, seed: int) -> Network:
    rng = np.random.default_rng(seed)
    return VIEWS[name](x[rng.permutation(rows)[:MOST_ROWS]], rng)


def _principal_axes(x: Array, most: int) -> Layer:
    """The projection on the leading axes, scaled so that their variances sum to 1."""
    mean = x.mean(axis=0)
    centred, wide = x - mean, x.shape[1] > len(x)
    gram = centred @ centred.T if wide else centred.T @ centred
    strengths, axes = np.linalg.eigh(gram.astype(np.float64))
    if not strengths[-1] > 1e-9:
        return Layer(np.zeros((x.shape[1], 1), np.float32), np.zeros(1, np.float32))
    kept = np.flatnonzero(strengths > 1e-6 * strengths[-1])[::-1][:most]
    strengths, axes = strengths[kept], axes[:, kept]
    axes = axes / np.sqrt(strengths.sum() / len(x)) / (np.sqrt(strengths) if wide else 1)
    weight = centred.T @ axes.astype(np.float32) if wide else axes.astype(np.float32)
    return Layer(weight, -mean @ weight)
