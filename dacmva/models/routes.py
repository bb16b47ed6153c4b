"""How a model's networks are put together for the inputs that a patient has."""

from dataclasses import dataclass

COVARIATES = "covariates"  # the one input that is not a modality


@dataclass(frozen=True)
class Member:
    """Its `inputs` (modalities or covariates), side by side, pass through `networks` in turn.

    It gives a hazard logit for each interval, or one that counts in every interval.
    """

    name: str
    inputs: list[str]
    networks: list[str]


@dataclass(frozen=True)
class Route:
    """For a patient who has all of `inputs`, the logits are this weighted sum of members."""

    inputs: list[str]
    weights: dict[str, float]
