"""The linear layer, by the fastest kernel for its size."""

from typing import Any

import torch
from torch import Tensor
from torch.backends.cpu import get_cpu_capability

# PyTorch multiplies float32 with MKL, which leaves AVX-512 unused on AMD's processors. Its oneDNN
# uses it, but costs more for each call, and is the slower of the two without it.
ONEDNN = torch.backends.mkldnn.is_available() and get_cpu_capability() == "AVX512"
ONEDNN_FROM = 50_000  # weights


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`x @ weight + bias` for each member. `weight` is members x inputs x outputs."""
    if ONEDNN and weight.numel() >= ONEDNN_FROM and weight.shape[0] == 1 and weight.is_cpu:
        output: Tensor = _OneDnnLinear.apply(x, weight, bias)
        return output
    return torch.baddbmm(bias, x, weight)


def onednn_product(left: Tensor, right_transposed: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        left, right_transposed, bias, "none", [], ""
    )
    return product


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return onednn_product(x, weight[0].T, bias.view(-1))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        gradient = gradient.contiguous()
        return (
            onednn_product(gradient, weight[0]) if context.needs_input_grad[0] else None,
            onednn_product(x.mT, gradient[0].T),
            gradient.sum(dim=1, keepdim=True),
        )
