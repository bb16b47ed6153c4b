"""What to train, and how much of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dacmva.search.space import Parameter, Space
from dacmva.util.arrays import Arrays


@dataclass(frozen=True)
class Task:
    """A trainer and its inputs. `key` changes whenever `data` would, and `data` is called only
    if there is something left to train.
    """

    stage: str
    trainer: str  # "module:Class"
    key: str
    data: Callable[[], Arrays]
    tags: dict[str, str]
    rows: int = 1  # in an epoch
    rungs: tuple[float, ...] = (1 / 6, 1 / 2)  # of the epochs: the ends of KL cycles 1 and 3
    bracket: str | None = None  # only trials that agree on this setting compete
    exports: bool = True  # whether later stages need the winners' weights
    narrow: Callable[[Space], Space] = field(default=lambda space: space)


@dataclass(frozen=True)
class Plan:
    trials: int
    epochs: int
    space: Space
    scheduler: str = "asha"
    sampler: str = "tpe"
    seconds: float | None = None  # of the whole cluster's time, after which no trial starts

    def to_json(self) -> dict[str, Any]:
        space = {name: p.model_dump(exclude_defaults=True) for name, p in self.space.items()}
        return vars(self) | {"space": space}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Plan":
        space = {name: Parameter(**parameter) for name, parameter in content["space"].items()}
        return replace(cls(**content), space=space)
