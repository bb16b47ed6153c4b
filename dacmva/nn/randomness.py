"""Random numbers for the members of a batched model."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Streams:
    """One generator a member. Every draw has a leading member axis, and a member's slice of it
    does not depend on which others train beside it.
    """

    def __init__(self, seeds: Sequence[int], device: str) -> None:
        self.device = device
        self.generators = [torch.Generator(device).manual_seed(seed) for seed in seeds]

    def __len__(self) -> int:
        return len(self.generators)

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        draws = torch.empty(len(self), *shape, device=self.device)
        for draw, generator in zip(draws.unbind(), self.generators, strict=True):
            draw.uniform_(low, high, generator=generator)
        return draws

    def normal(self, *shape: int) -> Tensor:
        draws = torch.empty(len(self), *shape, device=self.device)
        for draw, generator in zip(draws.unbind(), self.generators, strict=True):
            draw.normal_(generator=generator)
        return draws

    def integers(self, below: int, count: int, wanted: Sequence[bool] | None = None) -> Tensor:
        """Draws with replacement. A member that is not `wanted` gets zeros and spends nothing."""
        draws = torch.zeros(len(self), count, dtype=torch.long, device=self.device)
        for member, generator in enumerate(self.generators):
            if wanted is None or wanted[member]:
                draws[member].random_(below, generator=generator)
        return draws

    def permutation(self, rows: int) -> Tensor:
        orders = [torch.randperm(rows, generator=g, device=self.device) for g in self.generators]
        return torch.stack(orders)

    def seeds(self) -> list[int]:
        """A fresh seed from each stream."""
        return self.integers(2**62, 1).view(-1).tolist()
