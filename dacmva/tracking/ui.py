"""MLflow's web interface for one study."""

import os
import sys
from pathlib import Path

from dacmva.errors import InputError
from dacmva.tracking.tracker import default_uri, mlflow_environment
from dacmva.util.folders import read_manifest


def ui_command(study: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a server that listens on loopback only."""
    read_manifest(study, "study")
    if not (study / "mlflow.db").exists():
        raise InputError(f"{study} has no mlflow.db. If it used --tracking-uri, open that server.")
    options = {
        "backend-store-uri": default_uri(study),
        "artifacts-destination": str((study / "mlartifacts").resolve()),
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
