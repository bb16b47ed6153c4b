"""The YAML files of `--space`: the shipped ones, a user's, and those that `dacmva best` writes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dacmva.errors import InputError, suggest

PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package, and a checkout beside it.
SHIPPED = next(f for f in (PACKAGE, PACKAGE.parent) if (f / "search_spaces").is_dir()).joinpath(
    "search_spaces"
)
STUDY, SHARES = "study", "shares"  # the two sections that are not stages
FORM = "Write a stage's name, then its settings indented beneath it."


class FixedTrial(BaseModel):
    """One trial to train again exactly. `share` is its weight in its method's ensemble."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    method: str | None = None
    seed: int = Field(ge=0)
    epochs: int = Field(ge=1)
    share: float = Field(default=1, gt=0)
    settings: dict[str, Any]


@dataclass(frozen=True)
class SpaceFile:
    """By stage: `entries` to lay over its space, or the `trials` that replace its search.

    `study` holds study options, and `shares` each method's weight in the promoted model.
    """

    name: str = ""
    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    trials: dict[str, list[FixedTrial]] = field(default_factory=dict)
    study: dict[str, Any] = field(default_factory=dict)
    shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Path | Mapping[str, Any] | None) -> "SpaceFile":
        if source is None:
            return cls()
        name, content = (
            ("space", source) if isinstance(source, Mapping) else (str(source), _load(source))
        )
        if not isinstance(content, Mapping):
            raise InputError(f"{name} names no stage. {FORM}")
        entries, trials = {}, {}
        for stage, section in content.items():
            if isinstance(section, dict):
                entries[stage] = section
            elif section and isinstance(section, list):
                try:
                    trials[stage] = list(map(FixedTrial.model_validate, section))
                except ValidationError as error:
                    first = error.errors()[0]
                    place = ": ".join(map(str, (name, stage, *first["loc"])))
                    raise InputError(f"{place}: {first['msg']}. {FORM}") from None
            else:
                raise InputError(f"{name}: {stage} has no settings. {FORM}")
        study, shares = entries.pop(STUDY, {}), entries.pop(SHARES, {})
        return cls(name, entries, trials, study, shares)

    def check_stages(self, known: Collection[str]) -> None:
        for stage in (*self.entries, *self.trials):
            if stage not in known:
                raise InputError(
                    f"{self.name}: unknown stage {stage!r}. {suggest(stage, known)} {FORM}"
                )


@cache
def shipped(name: str) -> SpaceFile:
    return SpaceFile.read(SHIPPED / f"{name}.yaml")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in names[:place]:
                raise yaml.YAMLError(f"{key.value!r} is repeated at line {key.start_mark.line + 1}")
        return super().construct_mapping(node, deep)


# PyYAML takes 1e-3 for text, as it has no decimal point.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def _load(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the search space {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
