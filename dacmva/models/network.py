"""A trained network as plain arrays, so that using it needs neither PyTorch nor pickle."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dacmva.util.arrays import Array, Arrays, passes

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "cosine": np.cos,
}
SLOPES: dict[str, Callable[[Array], Array]] = {
    "linear": np.ones_like,
    "relu": lambda x: x > 0,
    "sigmoid": lambda x: 0.25 - 0.25 * np.tanh(x / 2) ** 2,
    "cosine": lambda x: -np.sin(x),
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


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]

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
        """The gradient of `self(x) @ outputs` for each row of `x`."""
        inputs = [x]
        for layer in self.layers[:-1]:
            inputs.append(layer(inputs[-1]))
        gradient = np.tile(outputs.astype(x.dtype), (len(x), 1))
        for layer in reversed(self.layers):
            gradient = layer.backward(inputs.pop(), gradient)
        return gradient

    def then(self, other: "Network") -> "Network":
        return Network(self.layers + other.layers)

    def first_outputs(self, count: int) -> "Network":
        *body, last = self.layers
        return Network((*body, Layer(last.weight[:, :count], last.bias[:count], last.activation)))

    def arrays(self) -> Arrays:
        return {
            f"{depth}.{layer.activation}.{name}": np.ascontiguousarray(values, np.float32)
            for depth, layer in enumerate(self.layers)
            for name, values in (("weight", layer.weight), ("bias", layer.bias))
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Network":
        stems = {name.rpartition(".")[0] for name in arrays}
        return cls(
            tuple(
                Layer(arrays[f"{stem}.weight"], arrays[f"{stem}.bias"], stem.partition(".")[2])
                for stem in sorted(stems, key=lambda stem: int(stem.partition(".")[0]))
            )
        )
