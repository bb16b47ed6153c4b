"""Search spaces: each setting of a stage has a value, choices or a range."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from dacmva.errors import InputError, suggest
from dacmva.util.user_code import name_of

OPTIONS = "options"  # the settings of a user's own network or estimator, which we cannot check


class StageSettings(BaseModel):
    """What one trial of a stage is given. A subclass's fields are the names in its space."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    options: dict[str, Any] = {}

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """From a trial's flat configuration, in which an option is named `options.NAME`."""
        own = {name: value for name, value in config.items() if "." not in name}
        return cls(**own, options=within(OPTIONS, config))


class Parameter(BaseModel):
    """Either `choices` (one, for a fixed value) or `low` and `high`. Trial 0 takes `start`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    choices: list[Any] | None = Field(default=None, min_length=1)
    low: Any = None
    high: Any = None
    log: bool = False
    start: Any = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        bounds = (self.low is not None) + (self.high is not None)
        if bounds != (0 if self.choices else 2):
            raise ValueError("give either choices, or both low and high")
        return self

    @classmethod
    def fixed(cls, value: Any) -> "Parameter":
        return cls(choices=[value], start=value)

    def holds(self, value: Any) -> bool:
        return value in self.choices if self.choices else self.low <= value <= self.high

    def at(self, share: float) -> Any:
        """The value this far through the choices or the range, for `share` from 0 to below 1."""
        if self.choices:
            return self.choices[math.floor(share * len(self.choices))]
        low, high = self.low, self.high
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return round(value) if isinstance(low, int) else value

    def __str__(self) -> str:
        if self.choices:
            return " or ".join(map(_short, self.choices))
        return f"{_short(self.low)} to {_short(self.high)}"


Space = dict[str, Parameter]


def free_parameters(space: Space) -> Space:
    return {name: p for name, p in space.items() if p.choices != [p.start]}


def within(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """The entries named `PREFIX.NAME`, by NAME."""
    start = f"{prefix}."
    return {n.removeprefix(start): value for n, value in named.items() if n.startswith(start)}


def describe_config(config: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_short(value)}" for name, value in config.items())


def overlay(
    space: Space, entries: Mapping[str, Any], schema: type[StageSettings], place: str
) -> Space:
    """`space` with `entries`, as a space file gives them, in the place of its own."""
    entries, space = dict(entries), dict(space)
    options = entries.pop(OPTIONS, {})
    if not isinstance(options, Mapping):
        raise InputError(f"{place}: {OPTIONS} must list names with their values beneath it.")
    for name, entry in (entries | {f"{OPTIONS}.{n}": e for n, e in options.items()}).items():
        try:
            space[name] = _parameter(schema, str(name), entry, space.get(name))
        except ValueError as error:
            raise InputError(f"{place}: {name}: {_reason(error)}") from None
    return space


def _parameter(
    schema: type[StageSettings], name: str, entry: Any, shipped: Parameter | None
) -> Parameter:
    field = schema.model_fields.get(name)
    if not field and not name.startswith(f"{OPTIONS}."):
        raise ValueError(f"unknown setting. {suggest(name, schema.model_fields)}")
    if not isinstance(entry, dict):
        entry = {"choices": list(entry) if isinstance(entry, list | tuple) else [entry]}
    given = Parameter.model_validate(entry)

    def typed(value: Any) -> Any:
        value = name_of(value) if callable(value) else value
        return getattr(schema(**{name: value}), name) if field else value

    if given.choices:
        choices = list(map(typed, given.choices))
        parameter = Parameter(choices=[c for n, c in enumerate(choices) if c not in choices[:n]])
    else:
        low, high = typed(given.low), typed(given.high)
        if not all(type(bound) in (int, float) for bound in (low, high)):
            raise ValueError("give a value or a list of choices, not a range")
        if low >= high:
            raise ValueError(f"low ({low}) must be below high ({high})")
        if given.log and low <= 0:
            raise ValueError("a log range must start above 0")
        kind = int if type(low) is type(high) is int else float
        parameter = Parameter(low=kind(low), high=kind(high), log=given.log)

    middle = parameter.at(0 if parameter.choices else 0.5)
    start = shipped.start if shipped else field.default if field else middle
    if given.start is not None:
        if not parameter.holds(start := typed(given.start)):
            raise ValueError(f"start ({start}) lies outside the choices or the range")
    elif not parameter.holds(start):
        start = (parameter.choices or [min(max(start, parameter.low), parameter.high)])[0]
    return parameter.model_copy(update={"start": start})


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _reason(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return (
            f"unknown key {first['loc'][0]!r}. {suggest(first['loc'][0], Parameter.model_fields)}"
        )
    return f"{first['msg'].removeprefix('Value error, ')}, not {first['input']!r}"
