"""Losses. Each gives one value a patient, so that trainers can weigh and select patients."""

import torch
from torch import Tensor
from torch.nn.functional import softplus


def absolute_error(predicted: Tensor, actual: Tensor) -> Tensor:
    return (predicted - actual).abs().mean(dim=-1)


def squared_error(predicted: Tensor, actual: Tensor) -> Tensor:
    return (predicted - actual).square().mean(dim=-1)


def kl_divergence(posterior: Tensor) -> Tensor:
    """Nats from N(0, 1). A posterior is the means, then the log variances, on its last axis."""
    mean, log_variance = posterior.chunk(2, dim=-1)
    return 0.5 * (mean.square() + log_variance.expm1() - log_variance).sum(dim=-1)


def sample(posterior: Tensor, noise: Tensor) -> Tensor:
    mean, log_variance = posterior.chunk(2, dim=-1)
    return torch.addcmul(mean, noise, (0.5 * log_variance).exp())


def cyclic_ramp(progress: float, cycles: int) -> float:
    """The share of the KL weight in force: it rises over half of each cycle, then holds."""
    return min(1.0, 2 * (progress * cycles % 1))


def hazard_loss(logits: Tensor, at_risk: Tensor, died: Tensor) -> Tensor:
    """The negative log-likelihood of discrete hazards, with targets from `TimeGrid.targets`."""
    return (at_risk * softplus(logits) - died * logits).sum(dim=-1)
