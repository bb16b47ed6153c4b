"""The commands that run or show a study."""

import os
import shlex
from pathlib import Path

from cyclopts import Parameter

import dacmva
from dacmva.cli.application import app
from dacmva.cli.models import validate_model
from dacmva.errors import InputError
from dacmva.settings import Settings
from dacmva.tracking.relocation import relocate


@Parameter(name="*")
class StudyOptions(Settings):
    mp: str | None = None
    method: str | None = None
    space: Path | None = None
    scheduler: str | None = None
    sampler: str | None = None

    def study(self) -> "dacmva.Study":
        return dacmva.Study(**self.given())


DEFAULTS = StudyOptions.model_construct()


@app.command(sort_key=2)
def run(*, options: StudyOptions = DEFAULTS) -> None:
    """Tune every stage, promote the best and score it on test patients.

    Example: dacmva run --data cohort --mp 90
    """
    options.study().run()


@app.command(sort_key=3)
def tune(stage: str, /, *, options: StudyOptions = DEFAULTS) -> None:
    """Search one stage, after any earlier stages that the study lacks.

    Example: dacmva tune vae-b --data cohort --mp 90 --trials 40

    Parameters
    ----------
    stage
        vae-a, vae-b or survival; or all, to search them jointly for the survival score.
    """
    options.study().tune(stage)


@app.command(sort_key=4)
def evaluate(
    *,
    model: Path | None = None,
    harmonise: bool = False,
    feature_map: Path | None = None,
    options: StudyOptions = DEFAULTS,
) -> None:
    """Promote from the best searches that the study holds, then score on test patients.

    Example: dacmva evaluate --data cohort --mp 90

    Parameters
    ----------
    model
        Score this saved model on every patient of --data instead. --out then names a table.
    harmonise
        With --model: map a cohort from another platform onto the training distribution.
    feature_map
        With --model: a table of each feature's name in the cohort and in the model.
    """
    if model is None:
        if harmonise or feature_map:
            raise InputError("--harmonise and --feature-map need --model.")
        options.study().evaluate()
        return
    if options.data is None or options.given().keys() - {"data", "out", "seed"}:
        raise InputError("--model needs --data, and takes no study option but --out and --seed.")
    validate_model(model, options.data, options.out, options.seed, harmonise, feature_map)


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

    print(status(study := study or _latest_study()))
    relocate(study)


@app.command(sort_key=10)
def report(study: Path | None = None, /) -> None:
    """Write a study's latest results or searches as one HTML page, with figures as SVG and PNG.

    Example: dacmva report runs/cohort

    Parameters
    ----------
    study
        The study's folder, or one folder under its results. The default is the latest under runs/.
    """
    from dacmva.report.page import report

    relocate(study := study or _latest_study())
    print("Report:  {}\nFigures: {}".format(*report(study)))


@app.command(sort_key=10)
def best(study: Path | None = None, /, *, out: Path, mp: float | None = None) -> None:
    """Write a study's winner, with its seeds, as a file for --space that trains exactly it again.

    Example: dacmva best runs/cohort --mp 90 --out best.yaml

    Parameters
    ----------
    study
        The study's folder. The default is the latest under runs/.
    out
        The YAML file to write.
    mp
        Which missing share's winner, if the study has several.
    """
    dacmva.best(study or _latest_study(), mp, out)
    print(f"Wrote {out}\nNext:    dacmva run --data COHORT --space {shlex.quote(str(out))}")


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
    from dacmva.tracking.ui import ui_address, ui_command

    command, environment = ui_command(study or _latest_study(), port)
    print(
        f"MLflow is starting at {ui_address(port)} (Ctrl-C stops it)",
        flush=True,
    )
    os.execve(command[0], command, environment)


def _latest_study() -> Path:
    journals = list(Path("runs").glob("*/journal.jsonl"))
    if not journals:
        raise InputError("There is no study under runs/. Name a study's folder.")
    return max(journals, key=lambda journal: journal.stat().st_mtime).parent
