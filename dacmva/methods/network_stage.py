"""What the stages that train PyTorch networks share: shipped spaces, users' modules and cost."""

import inspect
import math
import timeit
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from dacmva.errors import InputError
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner, Stage
from dacmva.models.architectures import weight_count
from dacmva.search.search import Search
from dacmva.search.space import OPTIONS, Space, overlay, within
from dacmva.search.space_file import shipped
from dacmva.util.arrays import Array
from dacmva.util.user_code import accepted_options, load_object

STEP_SECONDS, WEIGHT_SECONDS = 7e-4, 7e-10  # Python's cost of a step, and Adam's of a weight


class NetworkStage(Stage):
    """Its space is `search_spaces/NAME.yaml`, or its section of `paper.yaml` if it has one.

    `network_settings` are those that may name a user's network, and `shape_settings` those that
    only our own networks take.
    """

    uses_torch = True
    network_settings: Sequence[str] = ("network",)
    shape_settings: Sequence[str] = ("layers", "width", "hidden", "dropout")

    def default_space(self, paper: bool) -> Space:
        file = shipped("paper" if paper and self.name in shipped("paper").entries else self.name)
        return overlay({}, file.entries[self.name], self.settings, file.name)

    def user_code(self, config: Mapping[str, Any]) -> list[str]:
        return [code for name in self.network_settings if ":" in (code := config.get(name, ""))]

    def check_space(self, space: Space) -> None:
        options, used = dict.fromkeys(within(OPTIONS, space)), set[str]()
        for name in self.network_settings:
            for code in (choice for choice in _choices(space, name) if ":" in choice):
                factory = load_object(code)
                try:
                    inspect.signature(factory).bind(
                        1, 1, **(taken := accepted_options(factory, options))
                    )
                except TypeError as error:
                    raise InputError(
                        f"{self.name}: {code} cannot be called as f(inputs, outputs, **options): "
                        f"{error}. List its further arguments under `options`."
                    ) from None
                used |= taken.keys()
        if unused := sorted(options.keys() - used):
            raise InputError(
                f"{self.name}: no network takes the option {unused[0]!r}. Check its spelling, and "
                f"name yours with `{self.network_settings[0]}: MODULE:FUNCTION`."
            )

    def narrow(
        self, space: Space, problem: Problem, runner: Runner, upstream: Search | None
    ) -> Space:
        if any(
            ":" not in choice for name in self.network_settings for choice in _choices(space, name)
        ):
            return space
        return without(space, *self.shape_settings)


def without(space: Space, *names: str) -> Space:
    return {name: parameter for name, parameter in space.items() if name not in names}


def row_numbers(masks: Array) -> Array:
    """Folds x rows: where each fold's mask is true. A shorter fold repeats its first rows."""
    return np.array([np.resize(np.flatnonzero(mask), masks.sum(axis=1).max()) for mask in masks])


def network_seconds(
    widths: list[int], rows: int, batch_size: int, step_rows: float, members: int = 1
) -> float:
    """An epoch over `rows`, in which each step passes `step_rows` through the layers."""
    weights = members * weight_count(widths)
    step = STEP_SECONDS + weights * (WEIGHT_SECONDS + 6 * step_rows / operations_a_second())
    return math.ceil(rows / batch_size) * step


@cache
def operations_a_second(size: int = 512) -> float:
    """On one core: while a command runs, NumPy has one thread."""
    square = np.ones((size, size), np.float32)
    return 2 * size**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=3))


def _choices(space: Space, name: str) -> list[str]:
    return space[name].choices or [] if name in space else [""]
