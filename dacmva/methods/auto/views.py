"""An input as a few uncorrelated columns, which see no outcome.

A linear model of the columns is the sum of a linear, an additive and a smooth model of the
features: it is kernel regression with the sum of three kernels. Unlike a kernel method's, its
weights can be shared without the training patients' values.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from dacmva.methods.auto.settings import StudentSettings
from dacmva.models.network import Layer, Network
from dacmva.util.arrays import Array

MOST_COLUMNS = 400
MOST_ROWS = 1500  # enough to find that many directions
SEGMENTS = 5  # of each feature's range, in the additive part
HINGES = 1024  # random features, in the smooth part
HINGE_SPREAD = 0.3  # how far from the cohort's centre they bend, in standard deviations


@dataclass(frozen=True)
class View:
    """The columns are the sum of `parts`. The "smooth" part's first layer is `leading`."""

    parts: dict[str, Network]

    def __call__(self, x: Array) -> Array:
        return np.sum([part(x) for part in self.parts.values()], axis=0, dtype=float)

    def leading(self, x: Array) -> Array:
        """The leading principal components, which are all that the smooth part reads."""
        return self.parts["smooth"].layers[0](x)

    def smooth(self, leading: Array) -> Array:
        """The smooth part of the columns, from the leading components."""
        return Network(self.parts["smooth"].layers[1:])(leading.astype(np.float32))

    def folded(self, weights: Array, bias: Array) -> Network:
        """`self(x) @ weights + bias` as a network, from which the columns cannot be recovered."""
        parts = []
        for part in self.parts.values():
            *body, last = part.layers
            head = Layer(last.weight @ weights, last.bias @ weights + bias / len(self.parts))
            parts.append(Network((*body, head)))
        return Network.average(parts, [1.0] * len(parts))


def fit_view(x: Array, settings: StudentSettings, seed: int) -> View:
    """The view of these patients' scaled features. Its columns' variances sum to about 1."""
    rng = np.random.default_rng(seed)
    x = x[rng.permutation(len(x))[:MOST_ROWS]].astype(np.float32)
    leading, (ramps, lengths) = _leading_axes(x, settings.axes), _ramps(x)
    slopes = rng.standard_normal((len(leading.bias), HINGES), np.float32)
    shifts = HINGE_SPREAD * rng.standard_normal(HINGES, np.float32)
    hinges = Layer(slopes, shifts, "absolute")
    bodies = {"linear": (), "additive": (ramps,), "smooth": (leading, hinges)}
    weights = {"linear": settings.linear, "additive": settings.additive, "smooth": 1.0}
    features, means, scales = {}, {}, {}
    kernel = np.zeros((len(x), len(x)), np.float32)
    for name, body in bodies.items():
        values, units = Network(body)(x), lengths if name == "additive" else np.ones(1, np.float32)
        means[name] = values.mean(axis=0, dtype=float).astype(np.float32)
        values = (values - means[name]) * units
        factor = (weights[name] / max(float(np.vdot(values, values)), 1e-6)) ** 0.5
        features[name], scales[name] = values * factor, units[:, None] * factor
        kernel += features[name] @ features[name].T
    strengths, loadings = _leading_eigenvectors(kernel, MOST_COLUMNS)
    loadings *= np.sqrt(len(x) / strengths.sum() / strengths)
    parts = {}
    for name, body in bodies.items():
        weight = features[name].T @ loadings * scales[name]
        parts[name] = Network((*body, Layer(weight, -means[name] @ weight)))
    return View(parts)


def _ramps(x: Array) -> tuple[Layer, Array]:
    """A ramp between each two quantiles of each feature, so that each gets a curve of its own, and
    the ramps' lengths at which squared distances between patients are L1 distances in `x`.
    """
    knots = np.quantile(x, np.linspace(0, 1, SEGMENTS + 1), axis=0).T.astype(np.float32)
    widths = np.diff(knots, axis=1)
    slopes = np.where(widths > 1e-4, 1 / widths.clip(1e-4), 0)
    return Layer(slopes, -knots[:, :-1] * slopes, "ramps"), np.sqrt(widths).reshape(-1)


def _leading_axes(x: Array, most: int) -> Layer:
    """The projection on the leading principal axes, scaled so that their variances sum to 1."""
    mean = x.mean(axis=0)
    centred, wide = x - mean, x.shape[1] > len(x)
    gram = centred @ centred.T if wide else centred.T @ centred
    strengths, axes = _leading_eigenvectors(gram, most)
    axes = centred.T @ axes / np.sqrt(strengths) if wide else axes
    weight = axes * np.sqrt(len(x) / strengths.sum())
    return Layer(weight, -mean @ weight)


def _leading_eigenvectors(gram: Array, most: int) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors, largest first. A constant input gives one column of zeros."""
    strengths, vectors = eigh(gram, driver="evd")
    if not strengths[-1] > 1e-6:
        return np.ones(1, gram.dtype), np.zeros((len(gram), 1), gram.dtype)
    kept = np.flatnonzero(strengths > 1e-5 * strengths[-1])[::-1][:most]
    return strengths[kept], vectors[:, kept]
