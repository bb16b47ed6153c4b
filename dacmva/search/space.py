"""Search spaces: YAML files that give each setting of a stage a value, choices or a range."""

from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from dacmva.errors import InputError, suggest
from dacmva.training.configs import SurvivalConfig, TdImputeConfig, VaeBConfig, VaeConfig

CONFIG_TYPES: dict[str, Any] = {
    "vae-a": VaeConfig,
    "vae-b": VaeBConfig,
    "tdimpute": TdImputeConfig,
    "survival": SurvivalConfig,
}
PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package, and a checkout beside it.
SHIPPED = next(f for f in (PACKAGE, PACKAGE.parent) if (f / "search_spaces").is_dir()).joinpath(
    "search_spaces"
)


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


Space = dict[str, Parameter]


def free_parameters(space: Space) -> Space:
    return {name: p for name, p in space.items() if p.choices != [p.start]}


def load_spaces(file: str | Path | None, paper: bool) -> dict[str, Space]:
    """Every stage's space: the shipped one, with whatever `file` names in its place."""
    shipped = ["paper"] if paper else list(CONFIG_TYPES)
    spaces: dict[str, Space] = {stage: {} for stage in CONFIG_TYPES}
    for path in [SHIPPED / f"{name}.yaml" for name in shipped] + ([Path(file)] if file else []):
        for stage, entries in _read(path).items():
            for name, entry in entries.items():
                try:
                    spaces[stage][name] = _parameter(stage, name, entry, spaces[stage].get(name))
                except ValueError as error:
                    raise InputError(f"{path}: {stage}: {name}: {_reason(error)}") from None
    return spaces


def stages_named_in(file: str | Path | None) -> list[str]:
    return list(_read(Path(file))) if file else []


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in names[:place]:
                raise yaml.YAMLError(f"{key.value!r} is repeated at line {key.start_mark.line + 1}")
        return super().construct_mapping(node, deep)


def _read(path: Path) -> dict[str, dict[str, Any]]:
    try:
        content = yaml.load(path.read_bytes(), _StrictLoader)
    except OSError as error:
        raise InputError(f"Cannot read the search space {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    form = "Write a stage's name, then its settings indented beneath it."
    if not isinstance(content, dict):
        raise InputError(f"{path} names no stage. {form}")
    for stage, entries in content.items():
        if stage not in CONFIG_TYPES:
            raise InputError(
                f"{path}: unknown stage {stage!r}. {suggest(stage, CONFIG_TYPES)} {form}"
            )
        if not isinstance(entries, dict):
            raise InputError(f"{path}: {stage} has no settings. {form}")
    return content


def _parameter(stage: str, name: str, entry: Any, shipped: Parameter | None) -> Parameter:
    defaults: dict[str, Any] = {field.name: field.default for field in fields(CONFIG_TYPES[stage])}
    if name not in defaults:
        raise ValueError(f"unknown setting. {suggest(name, defaults)}")
    if not isinstance(entry, dict):
        entry = {"choices": entry if isinstance(entry, list) else [entry]}
    given = Parameter.model_validate(entry)

    def typed(value: Any) -> Any:
        return getattr(_adapter(stage).validate_python({name: value}), name)

    if given.choices:
        parameter = Parameter(choices=list(dict.fromkeys(map(typed, given.choices))))
    elif isinstance(defaults[name], str) or (name == "latent" and stage != "tdimpute"):
        raise ValueError("give a value or a list of choices, not a range")
    else:
        parameter = Parameter(low=typed(given.low), high=typed(given.high), log=given.log)
        if parameter.low >= parameter.high:
            raise ValueError(f"low ({parameter.low}) must be below high ({parameter.high})")
        if parameter.log and parameter.low <= 0:
            raise ValueError("a log range must start above 0")

    start = shipped.start if shipped else defaults[name]
    if given.start is not None:
        if not parameter.holds(start := typed(given.start)):
            raise ValueError(f"start ({start}) lies outside the choices or the range")
    elif not parameter.holds(start):
        start = (parameter.choices or [min(max(start, parameter.low), parameter.high)])[0]
    return parameter.model_copy(update={"start": start})


@cache
def _adapter(stage: str) -> TypeAdapter[Any]:
    return TypeAdapter(CONFIG_TYPES[stage])


def _reason(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return (
            f"unknown key {first['loc'][0]!r}. {suggest(first['loc'][0], Parameter.model_fields)}"
        )
    return f"{first['msg'].removeprefix('Value error, ')}, not {first['input']!r}"
