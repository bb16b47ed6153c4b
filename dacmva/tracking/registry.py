"""Keeping MLflow's registry in agreement with the promoted models in a study's folders."""

import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import RegisteredModel

from dacmva.search.journal import Event
from dacmva.tracking.runs import legal
from dacmva.util.folders import PARTS, read_manifest

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

    from dacmva.models.model import Model

CHAMPION, SHARE_ALIAS = "champion", re.compile(r"mp\d[\d_]*")
FACTS = ("id", "method", "mp", "trial", "search_trial")
OUTPUTS = ("risk", "survival_1", "survival_2.5", "survival_5")
REQUIREMENTS = (
    "charset-normalizer",
    "mlflow",
    "numpy",
    "pandas",
    "pyarrow",
    "python-calamine",
    "python-dateutil",
    "safetensors",
    "scipy",
)


@dataclass(frozen=True)
class PromotedModel:
    """`model` or `mp90/model` in a study, as it was at one moment."""

    folder: Path
    saved_at: int
    alias: str | None

    @cached_property
    def about(self) -> dict[str, Any]:
        return dict(read_manifest(self.folder, "model")["about"])


class Promotions:
    """Which models a study has promoted, and which of them last."""

    def __init__(self, study: Path) -> None:
        self.study = study
        self._order: dict[Path, tuple[bool, int]] = {}
        self._count = 0

    def note(self, event: Event) -> None:
        """A format 1 journal has no "promoted" events: its results name the models."""
        explicit = event["event"] == "promoted"
        runs = event["runs"] if event["event"] == "results" else []
        for name in filter(None, [event["folder"]] if explicit else [r.get("model") for r in runs]):
            self._count += 1
            folder = self.study / name
            self._order[folder] = max(self._order.get(folder, (False, 0)), (explicit, self._count))

    def on_disk(self) -> list[PromotedModel]:
        found = []
        for folder in (self.study / "model", *self.study.glob("mp*/model")):
            alias = None if folder.parent == self.study else folder.parent.name.replace(".", "_")
            if alias is None or SHARE_ALIAS.fullmatch(alias):
                with suppress(FileNotFoundError):
                    saved_at = (folder / "model.json").stat().st_mtime_ns
                    found.append(PromotedModel(folder, saved_at, alias))
        return found

    def champion_first(self, models: list[PromotedModel]) -> list[PromotedModel]:
        return sorted(
            models, key=lambda m: (self._order.get(m.folder, ()), m.saved_at), reverse=True
        )


class Registry:
    """One registered model, with a version for each model that was ever promoted."""

    def __init__(self, client: MlflowClient, name: str) -> None:
        self.client, self.name = client, name
        self._versions: dict[PromotedModel, str] = {}

    def enter(self, model: PromotedModel, source_run: Callable[[str | None, str], str]) -> None:
        """Make `model` a version, unless it is one. `source_run` gives the run for its files."""
        facts = {name: str(model.about[name]) for name in FACTS if name in model.about}
        for known in self.client.search_model_versions(f"name = '{self.name}'"):
            if _identity(known.tags) == _identity(facts):
                self._versions[model] = known.version
                return
        label = legal(f"model-{facts.get('id') or facts.get('trial')}")
        with tempfile.TemporaryDirectory() as scratch:
            # Only the model's own files: a user may keep predictions for patients beside them.
            (copy := Path(scratch, "model")).mkdir()
            for name in (*PARTS["model"], "model.json"):
                shutil.copyfile(model.folder / name, copy / name)
            if (model.folder / "model.json").stat().st_mtime_ns != model.saved_at:
                return  # it was replaced meanwhile, which the next pass will see
            _save_pyfunc(copy, pyfunc := f"{scratch}/pyfunc")
            run_id = source_run(facts.get("trial"), label)
            self.client.log_artifacts(run_id, pyfunc, label)
        if not self._registered():
            self.client.create_registered_model(self.name)
        settings = {legal(f"config.{n}"): str(v) for n, v in model.about.get("config", {}).items()}
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{label}"
        created = self.client.create_model_version(self.name, source, run_id, facts | settings)
        self._versions[model] = created.version

    def set_aliases(self, models: list[PromotedModel]) -> None:
        """The first model is the champion. An alias of ours without a model is removed."""
        if not (registered := self._registered()):
            return
        named = [(CHAMPION, model) for model in models[:1]] + [(m.alias, m) for m in models]
        wanted = {alias: self._versions[m] for alias, m in named if alias and m in self._versions}
        for alias in registered.aliases.keys() - wanted.keys():
            if alias == CHAMPION or SHARE_ALIAS.fullmatch(alias):
                self.client.delete_registered_model_alias(self.name, alias)
        for alias, number in wanted.items():
            if str(registered.aliases.get(alias)) != str(number):
                self.client.set_registered_model_alias(self.name, alias, number)

    def _registered(self) -> RegisteredModel | None:
        return next(iter(self.client.search_registered_models(f"name = '{self.name}'")), None)


def _identity(facts: dict[str, str]) -> tuple[str | None, ...]:
    """A format 1 model has no id, and is known by its trial."""
    return tuple(facts.get(name) for name in ("id", "method", "mp", "trial"))


def _save_pyfunc(folder: Path, target: str) -> None:
    import mlflow.pyfunc
    from safetensors import safe_open

    from dacmva.models.model import WEIGHTS, Model

    signature = _signature(Model.load(folder))
    with safe_open(folder / WEIGHTS, "numpy") as weights:
        onnx = any("onnx" in name for name in weights.keys())  # noqa: SIM118
    libraries = [*REQUIREMENTS, *["onnx"] * onnx]
    mlflow.pyfunc.save_model(
        target,
        python_model=str(Path(__file__).parents[1] / "serving" / "served_model.py"),
        artifacts={"model": str(folder)},
        signature=signature,
        # The package travels with the model, since no index holds it.
        code_paths=[str(Path(__file__).parents[1])],
        pip_requirements=[f"{library}=={version(library)}" for library in libraries],
    )


def _signature(model: "Model") -> "ModelSignature":
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    inputs = [f"{m}:{name}" for m, scaler in model.scalers.items() for name in scaler.features]
    if known := model.covariates:
        inputs += [f"covariates:{name}" for name in (*known.numbers, *known.categories)]
    return ModelSignature(
        # A "double" column would refuse whole numbers. The model checks the values itself.
        Schema([ColSpec(AnyType(), name, required=False) for name in inputs]),
        Schema([ColSpec("double", name) for name in OUTPUTS]),
    )
