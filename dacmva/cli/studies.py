"""The commands that run or show a study."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

import dacmva
from dacmva.cli.application import app
from dacmva.cli.models import validate_model
from dacmva.errors import InputError
from dacmva.settings import Settings

if TYPE_CHECKING:
    pass


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StudyOptions(Settings):
    mp: str | None = None
    method: str | None = None

    def study(self) -> "dacmva.Study":
        return dacmva.Study(**vars(self))


DEFAULTS = StudyOptions()


@app.command(sort_key=2)
def run(*, options: StudyOptions = DEFAULTS) -> None:
    """Tune every stage, promote the best and score it on test patients.

    Example: dacmva run --data cohort --mp 90
    """
    options.study().run()


@app.command(sort_key=3)
def tune(
    stage: Literal["vae-a", "vae-b", "survival"], /, *, options: StudyOptions = DEFAULTS
) -> None:
    """Search one stage, after any earlier stages that the study lacks.

    Example: dacmva tune vae-b --data cohort --mp 90 --trials 40

    Parameters
    ----------
    stage
        The stage to search. With --method tdimpute, vae-b searches that imputer.
    """
    options.study().tune(stage)


@app.command(sort_key=4)
def evaluate(*, model: Path | None = None, options: StudyOptions = DEFAULTS) -> None:
    """Promote the best configurations that the study has found, then score on test patients.

    Example: dacmva evaluate --data cohort --mp 90

    Parameters
    ----------
    model
        Score this saved model on every patient of --data instead. --out then names a table.
    """
    if model is None:
        options.study().evaluate()
        return
    if options.data is None or replace(options, data=None, out=None, seed=0) != DEFAULTS:
        raise InputError("--model needs --data, and takes no other option but --out and --seed.")
    validate_model(model, options.data, options.out, options.seed)


@app.command(sort_key=8)
def status(study: Path | None = None, /) -> None:
    """Show how far a study has come, even while it runs.

    Example: dacmva status runs/cohort

    Parameters
    ----------
    study
        The study's folder. The default is the latest under runs/.
    """
    from dacmva.report.status import status

    print(status(study or _latest_study()))


@app.command(sort_key=10)
def report(study: Path | None = None, /) -> None:
    """Write a study's latest results as one HTML page, with its figures as SVG and PNG.

    Example: dacmva report runs/cohort

    Parameters
    ----------
    study
        The study's folder, or one folder under its results. The default is the latest under runs/.
    """
    from dacmva.report.page import locate, write_report

    study, results = locate(study or _latest_study())
    print(f"Report:  {write_report(study, results)}\nFigures: {results / 'figures'}")


@app.command(sort_key=9)
def ui(study: Path | None = None, /, *, port: int = 5000) -> None:
    """Open a study's runs in MLflow, on this machine only.

    Example: dacmva ui runs/cohort

    Parameters
    ----------
    study
        The study's folder. The default is the latest under runs/.
    port
        The port to listen on.
    """
    from dacmva.tracking.ui import ui_command

    command, environment = ui_command(study or _latest_study(), port)
    print(
        f"MLflow is starting at http://127.0.0.1:{port}/#/experiments/1/runs (Ctrl-C stops it)",
        flush=True,
    )
    os.execve(command[0], command, environment)


def _latest_study() -> Path:
    journals = list(Path("runs").glob("*/journal.jsonl"))
    if not journals:
        raise InputError("There is no study under runs/. Name a study's folder.")
    return max(journals, key=lambda journal: journal.stat().st_mtime).parent
