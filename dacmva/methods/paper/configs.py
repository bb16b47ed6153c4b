"""Each stage's settings. The defaults are the paper's."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from dacmva.search.space import StageSettings


def _network(*ours: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in ours and ":" not in name:
            raise ValueError(f"give {' or '.join(ours)}, or your own as MODULE:FUNCTION")
        return name

    return AfterValidator(check)


class AutoencoderConfig(StageSettings):
    layers: int = Field(default=3, ge=1, le=12)
    latent: int = Field(default=32, ge=1)
    batch_size: int = Field(default=32, ge=1)
    learning_rate: float = Field(default=1e-4, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)


class VaeConfig(AutoencoderConfig):
    encoder: Annotated[str, _network("halving")] = "halving"
    decoder: Annotated[str, _network("halving")] = "halving"
    kl_weight: float = Field(default=1e-3, ge=0)
    hidden: int = Field(default=0, ge=0)  # the first hidden layer's width; 0 halves the input
    kl_cycles: int = Field(default=6, ge=1)


class VaeBConfig(VaeConfig):
    kl_weight: float = Field(default=1e-4, ge=0)
    cm_weight: float = Field(default=0.6, ge=0)
    discriminator_rate: float = Field(default=5e-5, gt=0)


class TdImputeConfig(AutoencoderConfig):
    network: Literal["halving", "sigmoid"] = "halving"
    width: int = Field(default=4000, ge=1)  # of the sigmoid network's one hidden layer


class SurvivalConfig(StageSettings):
    network: Annotated[str, _network("halving", "multisurv")] = "multisurv"
    layers: int = Field(default=2, ge=0, le=12)
    width: int = Field(default=128, ge=1)
    proportional: bool = False  # one output that shifts every interval's logit, not one for each
    dropout: float = Field(default=0.5, ge=0, lt=1)
    batch_size: int = Field(default=8, ge=1)
    learning_rate: float = Field(default=1e-5, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    # These two matter only where an epoch is picked, which cross-validation does not do.
    warm_up: int = Field(default=0, ge=0)  # steps before an epoch may be kept; at most half of all
    patience: int = Field(default=0, ge=0)  # epochs without a better score; 0 never stops early
    bs_ov: int = Field(default=32, ge=1)
    gamma: float = Field(default=0.6, ge=0, le=1)
    t: float = Field(default=0.1, gt=0)


class JointConfig(StageSettings):
    latent: int = Field(default=32, ge=1)
    imputer_epochs: int = Field(default=48, ge=1)
