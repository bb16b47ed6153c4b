"""MLflow's web interface for one study."""

import os
import sys
from pathlib import Path

from dacmva.errors import InputError
from dacmva.tracking.relocation import ARTIFACTS, DATABASE, default_uri, relocate
from dacmva.tracking.tracker import mlflow_environment
from dacmva.util.folders import read_manifest


def ui_address(port: int) -> str:
    """The page of the study's runs, in the view whose menu has the model registry."""
    return f"http://127.0.0.1:{port}/#/experiments/1/runs?workflowType=machine_learning"


def ui_command(study: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a server that listens on loopback only."""
    read_manifest(study, "study")
    if not (study / DATABASE).exists():
        raise InputError(f"{study} has no mlflow.db. If it used --tracking-uri, open that server.")
    relocate(study)
    options = {
        "backend-store-uri": default_uri(study),
        "artifacts-destination": str((study / ARTIFACTS).resolve()),
        "host": "127.0.0.1",
        "port": str(port),
        "workers": "1",
    }
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        *(f"--{k}={v}" for k, v in options.items()),
    ]
    # These serve features for language models, and would start further processes.
    unused = dict.fromkeys(
        ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"], "false"
    )
    return command, mlflow_environment(os.environ) | unused
