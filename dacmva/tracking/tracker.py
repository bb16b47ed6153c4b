"""The driver's side of tracking: a child process that copies the journal into MLflow.

A search never waits for that process, so a slow or dead server cannot hold it up.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dacmva.errors import InputError
from dacmva.tracking.relocation import default_uri

URI_VARIABLE = "DACMVA_TRACKING_URI"  # not an argument, since a URI may hold a password
LOG = "tracking.log"
HAS_MESSAGE = 3  # the follower's exit status when the last line of its log is for the user


def behind(study: Path) -> str:
    return (
        f"MLflow is behind (see {study / LOG}). No result is lost: it catches up the next time "
        "that this command runs."
    )


def mlflow_environment(inherited: Mapping[str, str]) -> dict[str, str]:
    """MLflow with its calls home switched off, and quick to give up on a server."""
    patience = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    private = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "1",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK": "true",
    }
    return patience | dict(inherited) | private


@contextmanager
def tracking(study: Path, uri: str | None, say: Callable[[str], None]) -> Iterator[None]:
    """The follower runs until its input closes, which also happens if the driver is killed."""
    if uri and uri.startswith("databricks"):
        raise InputError(
            "--tracking-uri does not take Databricks. Give an MLflow server (https://...) or a "
            "database (sqlite:///...)."
        )
    with (study / LOG).open("w") as log:
        follower = subprocess.Popen(
            [sys.executable, "-m", "dacmva.tracking.follower", str(study)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=mlflow_environment(os.environ) | {URI_VARIABLE: uri or default_uri(study)},
            start_new_session=True,  # Ctrl-C is the driver's to handle
        )
    patience = None
    try:
        yield
    except KeyboardInterrupt:
        patience = 3
        raise
    finally:
        try:
            follower.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            pass
        finally:
            follower.kill()
        if follower.wait() == HAS_MESSAGE:
            say((study / LOG).read_text(errors="replace").splitlines()[-1])
        elif follower.returncode:
            say(behind(study))
