"""Entering a promoted model in MLflow's registry."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from dacmva.models.model import Model

OUTPUTS = ("risk", "survival_1", "survival_2.5", "survival_5")
REQUIREMENTS = ("mlflow", "numpy", "pandas", "pyarrow", "python-calamine", "safetensors")


def register(client: MlflowClient, name: str, run_id: str, folder: Path, trial: str) -> None:
    """Make the model in `folder` a version of `name`, unless a later command has replaced it."""
    if not folder.exists() or (model := Model.load(folder)).about["trial"] != trial:
        return
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    versions = list(client.search_model_versions(f"run_id = '{run_id}'"))
    if not versions:
        with tempfile.TemporaryDirectory() as scratch:
            mlflow.pyfunc.save_model(
                f"{scratch}/model",
                python_model=str(Path(__file__).with_name("served_model.py")),
                artifacts={"model": str(folder)},
                signature=_signature(model),
                # The package travels with the model, since no index holds it.
                code_paths=[str(Path(__file__).parents[1])],
                pip_requirements=[f"{library}=={version(library)}" for library in REQUIREMENTS],
            )
            client.log_artifacts(run_id, f"{scratch}/model", "model")
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        tags = {key: str(model.about[key]) for key in ("method", "mp", "trial")}
        versions = [client.create_model_version(name, source, run_id, tags)]
    mp = model.about["mp"].replace(".", "_")
    for alias in ["champion"] if mp == "none" else ["champion", f"mp{mp}"]:
        client.set_registered_model_alias(name, alias, versions[0].version)


def _signature(model: Model) -> ModelSignature:
    inputs = {
        f"{m}:{name}": "double" for m, scaler in model.scalers.items() for name in scaler.features
    }
    if model.covariates:
        inputs |= {f"covariates:{name}": "double" for name in model.covariates.numbers}
        inputs |= {f"covariates:{name}": "string" for name in model.covariates.categories}
    return ModelSignature(
        Schema([ColSpec(kind, name, required=False) for name, kind in inputs.items()]),
        Schema([ColSpec("double", name) for name in OUTPUTS]),
    )
