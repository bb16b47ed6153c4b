"""The layer widths of each kind of network."""

from itertools import pairwise

MULTISURV_BLOCKS = ((2048, 1024, 512), (2048, 1024, 512, 512))
DISCRIMINATOR_WIDTHS = (128, 64, 32, 1)


def halving(features: int, layers: int, latent: int, first: int = 0) -> list[int]:
    """An encoder's input and hidden widths. `layers` also counts the layer that ends it."""
    first = first or features // 2
    return [features, *(max(first >> depth, 2 * latent) for depth in range(layers - 1))]


def survival_hidden(network: str, layers: int, width: int) -> tuple[list[int], list[int]]:
    """The hidden widths, and the layers that batch norm follows: all but a block's last."""
    searched = (tuple(max(width >> depth, 8) for depth in range(layers)),)
    widths: list[int] = []
    normed: list[int] = []
    for block in MULTISURV_BLOCKS if network == "multisurv" else searched:
        normed += range(len(widths), len(widths) + len(block) - 1)
        widths += block
    return widths, normed


def weight_count(widths: list[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))
