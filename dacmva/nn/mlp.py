"""Fully connected networks that hold several seeds' weights along a leading axis.

Activations are seeds x rows x units. One network is the case of one seed.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor

from dacmva.models.network import Layer, Network
from dacmva.nn.linear import linear
from dacmva.nn.randomness import Streams

NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1


class BatchNorm:
    """Batch normalisation that can leave rows out of the statistics."""

    def __init__(self, width: int, streams: Streams) -> None:
        ones = torch.ones(len(streams), 1, width, device=streams.device)
        self.gain, self.shift = ones.clone().requires_grad_(), (0 * ones).requires_grad_()
        self.mean, self.variance = 0 * ones, ones

    def train(self, x: Tensor, present: Tensor) -> Tensor:
        """`present` is seeds x rows, and 0 for a row that must have no effect."""
        count = present.sum(dim=1).view(-1, 1, 1)
        share = present.unsqueeze(1) / count
        mean = share.bmm(x)
        centred = x - mean
        variance = share.bmm(centred.square())
        with torch.no_grad():
            momentum = NORM_MOMENTUM * (count > 1)  # one row says nothing about a variance
            self.mean.lerp_(mean, momentum)
            self.variance.lerp_(variance * (count / (count - 1).clamp(min=1)), momentum)
        return torch.addcmul(self.shift, centred, self.gain * (variance + NORM_EPSILON).rsqrt())

    def affine(self) -> tuple[Tensor, Tensor]:
        """The scale and the offset that it applies in evaluation."""
        scale = self.gain * (self.variance + NORM_EPSILON).rsqrt()
        return scale, self.shift - self.mean * scale


class Mlp:
    """Each hidden layer is dropout, linear, ReLU, then batch norm if it is in `normed`."""

    def __init__(
        self,
        widths: Sequence[int],
        streams: Streams,
        output: Literal["linear", "sigmoid"] = "linear",
        dropout: float = 0.0,
        normed: Collection[int] = (),
    ) -> None:
        self.streams, self.output, self.dropout = streams, output, dropout
        self.weights, self.biases = [], []
        for inputs, outputs in pairwise(widths):
            bound = inputs**-0.5  # as torch.nn.Linear starts
            self.weights.append(streams.uniform(inputs, outputs, low=-bound, high=bound))
            self.biases.append(streams.uniform(1, outputs, low=-bound, high=bound))
        self.norms = {depth: BatchNorm(widths[depth + 1], streams) for depth in normed}
        for parameter in self.parameters():
            parameter.requires_grad_()

    def __call__(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        """Evaluation mode, or training mode if `present` marks the rows of a batch."""
        hidden = len(self.weights) - 1
        for depth in range(hidden):
            if present is not None and self.dropout:
                kept = self.streams.uniform(*x.shape[1:]).ge_(self.dropout)
                x = x * kept.div_(1 - self.dropout)
            x = linear(x, self.weights[depth], self.biases[depth]).relu()
            if depth in self.norms and present is not None:
                x = self.norms[depth].train(x, present)
            elif depth in self.norms:
                scale, offset = self.norms[depth].affine()
                x = torch.addcmul(offset, x, scale)
        x = linear(x, self.weights[hidden], self.biases[hidden])
        return x.sigmoid() if self.output == "sigmoid" else x

    def parameters(self) -> list[Tensor]:
        norms = [tensor for norm in self.norms.values() for tensor in (norm.gain, norm.shift)]
        return [*self.weights, *self.biases, *norms]

    def tensors(self) -> list[Tensor]:
        """The parameters and the running statistics."""
        running = [tensor for norm in self.norms.values() for tensor in (norm.mean, norm.variance)]
        return self.parameters() + running

    @torch.no_grad()
    def export(self, member: int) -> Network:
        """One seed's network in evaluation mode, each batch norm folded into the next layer."""
        layers = []
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            weight, bias = weights[member], biases[member]
            if depth - 1 in self.norms:
                scale, offset = (part[member] for part in self.norms[depth - 1].affine())
                weight, bias = weight * scale.T, bias + offset @ weight
            activation = "relu" if depth < len(self.weights) - 1 else self.output
            arrays = (part.detach().cpu().numpy().copy() for part in (weight, bias[0]))
            layers.append(Layer(next(arrays), next(arrays), activation))
        return Network(tuple(layers))
