"""Each stage's settings. The defaults are the paper's, and the metadata bounds a search space."""

from dataclasses import dataclass, field
from typing import Any, Literal


def _bounded(default: float, **bounds: float) -> Any:
    return field(default=default, metadata={"lt": 1e9} | bounds)  # which also excludes NaN


@dataclass(frozen=True)
class AutoencoderConfig:
    layers: int = _bounded(3, ge=1, le=12)
    latent: int = _bounded(32, ge=1)
    batch_size: int = _bounded(32, ge=1)
    learning_rate: float = _bounded(1e-4, gt=0)


@dataclass(frozen=True)
class VaeConfig(AutoencoderConfig):
    kl_weight: float = _bounded(1e-3, ge=0)
    hidden: int = _bounded(0, ge=0)  # the first hidden layer's width; 0 halves the input
    kl_cycles: int = _bounded(6, ge=1)


@dataclass(frozen=True)
class VaeBConfig(VaeConfig):
    kl_weight: float = _bounded(1e-4, ge=0)
    cm_weight: float = _bounded(0.6, ge=0)
    discriminator_rate: float = _bounded(5e-5, gt=0)


@dataclass(frozen=True)
class TdImputeConfig(AutoencoderConfig):
    network: Literal["halving", "sigmoid"] = "halving"
    width: int = _bounded(4000, ge=1)  # of the sigmoid network's one hidden layer


@dataclass(frozen=True)
class SurvivalConfig:
    network: Literal["halving", "multisurv"] = "multisurv"
    layers: int = _bounded(2, ge=0, le=12)
    width: int = _bounded(128, ge=1)
    dropout: float = _bounded(0.5, ge=0, lt=1)
    batch_size: int = _bounded(8, ge=1)
    learning_rate: float = _bounded(1e-5, gt=0)
    weight_decay: float = _bounded(0.0, ge=0)
    warm_up: int = _bounded(0, ge=0)  # steps before an epoch may be kept; at most half of all
    patience: int = _bounded(0, ge=0)  # epochs without a better score; 0 never stops early
    bs_ov: int = _bounded(32, ge=1)
    gamma: float = _bounded(0.6, ge=0, le=1)
    t: float = _bounded(0.1, gt=0)


def describe_config(config: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in config.items()
    )
