"""Fused Adam."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Adam with decoupled weight decay. It acts on each weight alone, so members never mix.

    `torch.optim.Adam` would import the compiler, which takes longer than a small trial.
    """

    def __init__(
        self, parameters: Iterable[Tensor], rate: float, weight_decay: float = 0.0
    ) -> None:
        self.parameters = parameters = [tensor for tensor in parameters if tensor.requires_grad]
        self.rate, self.weight_decay = rate, weight_decay
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = [parameter.new_zeros(()) for parameter in parameters]

    def descend(self, losses: Tensor) -> None:
        """Take one step down `losses`, which holds one loss a member."""
        gradients = torch.autograd.grad(losses.sum(), self.parameters, allow_unused=True)
        with torch.no_grad():
            adam(
                self.parameters,
                # The fused kernel walks memory, so a gradient must be laid out like its weight.
                [
                    torch.zeros_like(weight) if gradient is None else gradient.contiguous()
                    for weight, gradient in zip(self.parameters, gradients, strict=True)
                ],
                self.means,
                self.squares,
                [],
                self.steps,
                fused=True,
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )

    def tensors(self) -> list[Tensor]:
        return [*self.means, *self.squares, *self.steps]
