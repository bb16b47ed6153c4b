"""A trained network as plain arrays, so that using it needs neither PyTorch nor pickle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dacmva.util.arrays import Array, Arrays, nest, passes, unnest
from dacmva.util.imports import late_import

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "cosine": np.cos,
    "absolute": np.abs,
}
SLOPES: dict[str, Callable[[Array], Array]] = {
    "linear": np.ones_like,
    "relu": lambda x: x > 0,
    "sigmoid": lambda x: 0.25 - 0.25 * np.tanh(x / 2) ** 2,
    "cosine": lambda x: -np.sin(x),
    "absolute": np.sign,
}


@dataclass(frozen=True)
class Layer:
    """`activation(x @ weight + bias)`, with `weight` as inputs x outputs.

    "ramps" is the exception: each input gets its own row of slopes and biases, clipped to [0, 1].
    """

    weight: Array
    bias: Array
    activation: str = "linear"

    def __call__(self, x: Array) -> Array:
        if self.activation == "ramps":
            return (
                (x[:, :, None] * self.weight + self.bias).clip(0, 1).reshape(len(x), self.bias.size)
            )
        return ACTIVATIONS[self.activation](x @ self.weight + self.bias)

    def backward(self, x: Array, gradient: Array) -> Array:
        """The gradient at the inputs `x`, from that at the outputs."""
        if self.activation == "ramps":
            rising = np.abs(x[:, :, None] * self.weight + self.bias - 0.5) < 0.5
            return (gradient.reshape(rising.shape) * rising * self.weight).sum(axis=2)
        return (gradient * SLOPES[self.activation](x @ self.weight + self.bias)) @ self.weight.T

    def arrays(self) -> Arrays:
        parts = {"weight": self.weight, "bias": self.bias}
        return nest(
            self.activation, {n: np.ascontiguousarray(v, np.float32) for n, v in parts.items()}
        )


@dataclass(frozen=True)
class OnnxLayer:
    """A user's network as the bytes of an ONNX graph, which ONNX evaluates with NumPy."""

    graph: Array

    @cached_property
    def _evaluator(self) -> Any:
        model = late_import("onnx").load_from_string(self.graph.tobytes())
        return late_import("onnx.reference").ReferenceEvaluator(model)

    def __call__(self, x: Array) -> Array:
        with np.errstate(all="ignore"):  # some operators overflow on the way to a finite value
            return np.asarray(self._evaluator.run(None, {"x": x.astype(np.float32)})[0], x.dtype)

    def backward(self, x: Array, gradient: Array, step: float = 1e-2) -> Array:
        """By finite differences, since a graph has no derivatives."""
        moves, slopes = np.vstack([np.zeros(x.shape[1]), step * np.eye(x.shape[1])]), []
        for rows in passes(len(x), max(1, 4096 // len(moves))):
            outputs = self((x[rows, None] + moves).reshape(-1, x.shape[1]))
            sums = np.einsum(
                "rmo,ro->rm", outputs.reshape(len(rows), len(moves), -1), gradient[rows]
            )
            slopes.append((sums[:, 1:] - sums[:, :1]) / step)
        return np.vstack(slopes)

    def arrays(self) -> Arrays:
        return {"onnx.graph": self.graph}


@dataclass(frozen=True)
class SumLayer:
    """A weighted sum of networks on the same inputs: an ensemble."""

    networks: Sequence["Network"]
    shares: Array

    def __call__(self, x: Array) -> Array:
        parts = zip(self.networks, self.shares.tolist(), strict=True)
        return np.asarray(sum(share * network(x) for network, share in parts))

    def backward(self, x: Array, gradient: Array) -> Array:
        parts = zip(self.networks, self.shares.tolist(), strict=True)
        return np.asarray(sum(share * network.gradient(x, gradient) for network, share in parts))

    def arrays(self) -> Arrays:
        arrays = {"sum.shares": np.asarray(self.shares, np.float64)}
        for number, network in enumerate(self.networks):
            arrays |= nest(f"sum.{number}", network.arrays())
        return arrays


@dataclass(frozen=True)
class Network:
    """Layers in turn, from rows x inputs to rows x outputs."""

    layers: tuple[Any, ...]

    @classmethod
    def average(cls, networks: Sequence["Network"], shares: Sequence[float] = ()) -> "Network":
        """The networks' mean output, or their sum weighted by `shares`."""
        weights = np.array(shares or [1 / len(networks)] * len(networks))
        return networks[0] if weights.tolist() == [1] else cls((SumLayer(networks, weights),))

    @property
    def outputs(self) -> int:
        last = self.layers[-1]
        return last.networks[0].outputs if isinstance(last, SumLayer) else len(last.bias)

    def __call__(self, inputs: Array) -> Array:
        """The outputs for each row, in the wider of the inputs' and the weights' precision."""
        parts = []
        for rows in passes(len(inputs)):
            x = inputs[rows]
            for layer in self.layers:
                x = layer(x)
            parts.append(x)
        return np.concatenate(parts)

    def gradient(self, x: Array, outputs: Array) -> Array:
        """For each row of `x`, the gradient of the sum of its outputs weighted by `outputs`."""
        inputs = [x]
        for layer in self.layers[:-1]:
            inputs.append(layer(inputs[-1]))
        gradient = np.broadcast_to(outputs.astype(x.dtype), (len(x), outputs.shape[-1]))
        for layer in reversed(self.layers):
            gradient = layer.backward(inputs.pop(), gradient)
        return gradient

    def then(self, other: "Network") -> "Network":
        return Network(self.layers + other.layers)

    def first_outputs(self, count: int) -> "Network":
        *body, last = self.layers
        return Network((*body, Layer(last.weight[:, :count], last.bias[:count], last.activation)))

    def arrays(self) -> Arrays:
        """Named `DEPTH.KIND.PART`, as `from_arrays` reads them."""
        layers = (nest(str(depth), layer.arrays()) for depth, layer in enumerate(self.layers))
        return {name: values for layer in layers for name, values in layer.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Network":
        stems = sorted({(int(depth), kind) for depth, kind, *_ in (n.split(".") for n in arrays)})
        return cls(tuple(_layer(kind, unnest(f"{depth}.{kind}", arrays)) for depth, kind in stems))


def _layer(kind: str, parts: Arrays) -> Layer | OnnxLayer | SumLayer:
    if kind == "onnx":
        return OnnxLayer(parts["graph"])
    if kind == "sum":
        shares = parts["shares"]
        return SumLayer(
            [Network.from_arrays(unnest(str(n), parts)) for n in range(len(shares))], shares
        )
    return Layer(parts["weight"], parts["bias"], kind)
