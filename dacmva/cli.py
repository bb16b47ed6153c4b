"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import gc
import io
import os
import shlex
import signal
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App, CycloptsError, Parameter

import dacmva
from dacmva.errors import DacmvaError, InputError
from dacmva.scarcity.options import ScarcitySettings
from dacmva.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

app = App(
    name="dacmva",
    help="Survival prediction for cohorts in which one modality is missing for most patients.\n\n"
    "Try it on simulated data: dacmva run --mp 90",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StudyOptions(Settings):
    mp: str | None = None
    method: str | None = None

    def study(self) -> "dacmva.Study":
        return dacmva.Study(**vars(self))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ScarcityOptions(ScarcitySettings):
    targets: str = ""
    exclude: str = ""
    embeddings: str = str(ScarcitySettings.embeddings)
    predictors: str | None = None
    bins: str = "5"


DEFAULTS, SCARCITY_DEFAULTS = StudyOptions(), ScarcityOptions()


@app.command(sort_key=1)
def prepare(
    *,
    a: Path | None = None,
    b: Path | None = None,
    clinical: list[Path],
    out: Path,
    endpoint: str | None = None,
    time_column: str | None = None,
    time_unit: str | None = None,
    event_column: str | None = None,
    event_value: str | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    groups: str = "",
    centre_column: str | None = None,
    split_column: str | None = None,
    covariates: str = "",
    patients_in: str | None = None,
    duplicates: str = "error",
) -> None:
    """Turn your files into a cohort.

    Example: dacmva prepare --a methylation.tsv --b mrna.tsv --clinical clinical.csv --out cohort

    Parameters
    ----------
    a
        The plentiful modality: a table, or a download from GDC, Xena, cBioPortal or LinkedOmics.
    b
        The scarce modality. A cohort that only validates a model may leave out --a or --b.
    clinical
        The outcomes. Repeat the option for a follow-up file or a table of samples.
    out
        The cohort folder to write.
    endpoint
        OS (the default), PFI, DSS, DFS and so on, where the file uses the usual column names.
    time_column
        The column of follow-up times.
    time_unit
        days, months or years, unless the file says so.
    event_column
        The column that says who had the event.
    event_value
        The value that marks the event, if the coding does not show it.
    id_column
        The clinical table's column of patient ids.
    group_column
        The column of cancer types or other groups.
    groups
        Keep only these groups, such as BRCA,LUAD.
    centre_column
        The column of hospitals or centres, for --missing-by centre.
    split_column
        A column of train, validation and test, in place of a random split.
    covariates
        Clinical columns to use as further inputs, such as age,stage.
    patients_in
        rows or columns, if the ids cannot show it.
    duplicates
        For repeats that disagree: error, first, or drop.
    """
    _describe(dacmva.prepare(**locals()), out)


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
    from dacmva.report.markdown import interval
    from dacmva.report.tables import SURVIVAL_NAMES

    if options.data is None or replace(options, data=None, out=None, seed=0) != DEFAULTS:
        raise InputError("--model needs --data, and takes no other option but --out and --seed.")
    table = dacmva.validate(model, options.data, options.seed)
    _deliver(table, options.out)
    for (inputs, patients), rows in table[table["part"] == ""].groupby(["inputs", "patients"]):
        print(f"From {inputs}, {patients:,} patients, horizon {table['horizon'][0]:g} years:")
        for _, row in rows.iterrows():
            print(f"  {SURVIVAL_NAMES[row['metric']]:20}{interval(row)} {row['note']}".rstrip())


@app.command(sort_key=5)
def predict(
    model: Path,
    /,
    *,
    out: Path,
    a: Path | None = None,
    b: Path | None = None,
    clinical: list[Path] | None = None,
    times: str = "1,2.5,5",
    duplicates: str = "error",
) -> None:
    """Give new patients a risk and a survival curve.

    Example: dacmva predict runs/cohort/model --b new_mrna.tsv --out risk.csv

    Parameters
    ----------
    model
        A model folder.
    out
        The table to write: .csv, .tsv or .parquet.
    a
        The patients' modality A.
    b
        The patients' modality B.
    clinical
        Their covariates, or a table that maps samples to patients.
    times
        The years at which to give survival.
    duplicates
        For repeats that disagree: error, first, or drop.
    """
    _protect(out, a, b, *(clinical or []))
    _deliver(dacmva.predict(model, a, b, clinical, times, duplicates), out)


@app.command(sort_key=6)
def impute(
    model: Path,
    /,
    *,
    out: Path,
    a: Path | None = None,
    b: Path | None = None,
    duplicates: str = "error",
) -> None:
    """Estimate the scarce modality from the plentiful one.

    Example: dacmva impute runs/cohort/model --a new_methylation.tsv --out mrna.csv

    Parameters
    ----------
    model
        A model folder.
    out
        The table to write. Each feature's validation R² goes beside it, as NAME.r2.csv.
    a
        The patients' modality A.
    b
        Their modality B instead, for a model trained with --scarce a.
    duplicates
        For repeats that disagree: error, first, or drop.
    """
    from dacmva.spreadsheets import write_table

    _protect(out, a, b)
    loaded = dacmva.Model.load(model)
    _deliver(dacmva.impute(loaded, a, b, duplicates), out)
    write_table(
        dacmva.imputation_quality(loaded).reset_index(), quality := out.with_suffix(".r2.csv")
    )
    print(f"Wrote each feature's validation R² to {quality}")


@app.command(sort_key=7)
def explain(
    model: Path,
    /,
    *,
    a: Path | None = None,
    b: Path | None = None,
    clinical: list[Path] | None = None,
    patient: str | None = None,
    out: Path | None = None,
    duplicates: str = "error",
) -> None:
    """List the features that drive a model's risk, overall or for one patient.

    Example: dacmva explain runs/cohort/model --b mrna.tsv --patient TCGA-A2-A04P

    Parameters
    ----------
    model
        A model folder.
    a
        The patients' modality A.
    b
        The patients' modality B.
    clinical
        Their covariates, or a table that maps samples to patients.
    patient
        Explain this patient alone.
    out
        Write every feature to this table. The screen shows the first 15.
    duplicates
        For repeats that disagree: error, first, or drop.
    """
    _protect(out, a, b, *(clinical or []))
    table = dacmva.explain(model, a, b, clinical, patient, duplicates)
    _deliver(table, out)
    print(table.head(15).to_string(index=False, float_format="{:.4f}".format))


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


@app.command(sort_key=11)
def scarcity(
    *,
    table: list[Path] | None = None,
    data: Path | None = None,
    out: Path = Path("runs/scarcity"),
    options: ScarcityOptions = SCARCITY_DEFAULTS,
) -> None:
    """Measure what unlabelled rows are worth beside more labels.

    Example: dacmva scarcity --table brains.csv --targets sex,age --budget quick

    Parameters
    ----------
    table
        A table with one row a subject. Repeat the option to compare several.
    data
        A cohort in place of tables: its two modalities, with survival as the target.
    out
        The folder for the run.
    """
    dacmva.label_scarcity(table, data, out, **vars(options))


@app.command(sort_key=12)
def download(source: Literal["tcga"], /, *, out: Path, cache: Path | None = None) -> None:
    """Build the paper's ten-cancer cohort from 5.4 GB of public files.

    Example: dacmva download tcga --out tcga

    Parameters
    ----------
    source
        What to download.
    out
        The cohort folder to write.
    cache
        Where to keep the downloads. The default is your system's cache folder.
    """
    from dacmva.data.tcga import download_tcga

    _describe(download_tcga(out, cache), out)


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


def _describe(cohort: "dacmva.Cohort", out: Path) -> None:
    print(*cohort.notes, cohort.describe(), sep="\n")
    print(f"Cohort:  {out} (dropped.csv lists all that was left out)")
    command = "run" if (cohort.has_a & cohort.has_b).any() else "evaluate --model MODEL"
    print(f"Next:    dacmva {command} --data {shlex.quote(str(out))}")


def _protect(out: Path | None, *inputs: Path | None) -> None:
    if out and any(path and path.resolve() == out.resolve() for path in inputs):
        raise InputError(f"--out {out} is one of the input files. Name another file.")


def _deliver(table: "pd.DataFrame", out: Path | None) -> None:
    from dacmva.spreadsheets import write_table

    print(*table.attrs.pop("notes"), sep="\n", file=sys.stderr)
    if out:
        write_table(table.reset_index(drop=not table.index.name, allow_duplicates=True), out)
        print(f"Wrote {len(table):,} {table.index.name or 'row'}s to {out}")


def main(*leading: str) -> None:
    """Run the command line, after the words that a runner puts in front."""
    # Schedulers end a job with SIGTERM, which deserves the same orderly stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not end a run on an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, arguments, _ = app.parse_args(
            [*leading, *sys.argv[1:]], exit_on_error=False, print_error=False
        )
        command(*arguments.args, **arguments.kwargs)
    except CycloptsError as error:
        error.verbose = False
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(InputError.exit_status)
    except DacmvaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(DacmvaError.exit_status)
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()  # or Python walks every library once more as it exits
