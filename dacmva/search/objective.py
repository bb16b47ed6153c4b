"""What a search trains, and how much of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dacmva.search.space import Parameter, Space
from dacmva.util.arrays import Arrays


@dataclass(frozen=True)
class Objective:
    """A trainer and its inputs. `data` is called only if there is something left to train.

    `methods.stage.Stage` explains the other fields, and makes one of these for each problem.
    """

    stage: str
    trainer: Any  # "module:Class", so that the driver need not import PyTorch; or a callable
    data: Callable[[], Arrays]
    tags: dict[str, str] = field(default_factory=dict)
    trainer_options: dict[str, Any] = field(default_factory=dict)
    user_code: tuple[str, ...] = ()
    uses_torch: bool = False
    metric: str = ""
    rungs: tuple[float, ...] = ()
    stratify_by: str | None = None
    keeps: int = 1  # how many of the best trials' weights are needed later


@dataclass(frozen=True)
class SearchSettings:
    """How a search proposes and prunes. The journal stores it under the name `plan`."""

    trials: int
    epochs: int
    space: Space
    scheduler: str = "asha"
    sampler: str = "tpe"
    seconds: float | None = None  # of the whole cluster's time, after which no trial starts
    fixed: list[dict[str, Any]] | None = None  # `FixedTrial`s, which take the sampler's place

    def to_json(self) -> dict[str, Any]:
        space = {name: p.model_dump(exclude_defaults=True) for name, p in self.space.items()}
        return vars(self) | {"space": space}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "SearchSettings":
        space = {name: Parameter(**parameter) for name, parameter in content["space"].items()}
        return replace(cls(**content), space=space)
