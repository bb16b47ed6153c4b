"""Batched networks: several folds' and seeds' weights along a leading axis of members.

Activations are members x rows x units. A plain network is the case of one member.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from dacmva.models.network import Layer, Network
from dacmva.nn.linear import linear
from dacmva.nn.randomness import Streams

NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1


class BatchedModule(nn.Module, ABC):
    """It is in training mode wherever gradients are on, and in evaluation mode elsewhere.

    Calling it takes the inputs, and optionally `present` (members x rows), which is 0 for a row
    that must stay out of the batch's statistics.
    """

    @abstractmethod
    def tensors(self, members: slice) -> list[Tensor]:
        """These members' parameters and buffers, as views that can be written to."""

    @abstractmethod
    def export(self, member: int) -> Network:
        """One member in evaluation mode, as plain arrays."""


class BatchNorm(nn.Module):
    """Batch normalisation that can leave rows out of the statistics."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, streams: Streams) -> None:
        super().__init__()
        ones = torch.ones(len(streams), 1, width, device=streams.device)
        self.gain, self.shift = nn.Parameter(ones.clone()), nn.Parameter(0 * ones)
        self.register_buffer("mean", 0 * ones)
        self.register_buffer("variance", ones)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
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


class Mlp(BatchedModule):
    """Each hidden layer is dropout, linear, ReLU, then batch norm if it is in `normed`."""

    def __init__(
        self,
        widths: Sequence[int],
        streams: Streams,
        output: Literal["linear", "sigmoid"] = "linear",
        dropout: float = 0.0,
        normed: Collection[int] = (),
    ) -> None:
        super().__init__()
        self.streams, self.output, self.dropout = streams, output, dropout
        self.weights, self.biases = [], []
        for inputs, outputs in pairwise(widths):
            bound = inputs**-0.5  # as torch.nn.Linear starts
            self.weights.append(
                nn.Parameter(streams.uniform(inputs, outputs, low=-bound, high=bound))
            )
            self.biases.append(nn.Parameter(streams.uniform(1, outputs, low=-bound, high=bound)))
        self.norms = {depth: BatchNorm(widths[depth + 1], streams) for depth in normed}
        # Steps read the plain lists above, since PyTorch's containers are slow to index.
        self.linear_parameters = nn.ParameterList([*self.weights, *self.biases])
        self.norm_modules = nn.ModuleList(self.norms.values())
        self.state = [tensor.detach() for tensor in (*self.parameters(), *self.buffers())]

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        hidden, training = len(self.weights) - 1, torch.is_grad_enabled()
        for depth in range(hidden):
            if training and self.dropout:
                kept = self.streams.uniform(*x.shape[1:]).ge_(self.dropout)
                x = x * kept.div_(1 - self.dropout)
            x = linear(x, self.weights[depth], self.biases[depth]).relu()
            if depth in self.norms and training:
                x = self.norms[depth](x, x.new_ones(x.shape[:2]) if present is None else present)
            elif depth in self.norms:
                scale, offset = self.norms[depth].affine()
                x = torch.addcmul(offset, x, scale)
        x = linear(x, self.weights[hidden], self.biases[hidden])
        return x.sigmoid() if self.output == "sigmoid" else x

    __call__ = forward  # it has no hooks, and looking for them shows in a small network's step

    def tensors(self, members: slice) -> list[Tensor]:
        return [tensor[members] for tensor in self.state]

    @torch.no_grad()
    def export(self, member: int) -> Network:
        """Each batch norm is folded into the next layer."""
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
