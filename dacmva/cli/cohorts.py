"""The commands that make a cohort."""

import shlex
from pathlib import Path
from typing import Literal

import dacmva
from dacmva.cli.application import app


@app.command(sort_key=1)
def prepare(
    *,
    modality: list[str] | None = None,
    a: Path | None = None,
    b: Path | None = None,
    clinical: list[Path],
    out: Path,
    endpoint: str | None = None,
    time_column: str | None = None,
    time_unit: str | None = None,
    start_column: str | None = None,
    event_column: str | None = None,
    event_value: str | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    groups: str = "",
    centre_column: str | None = None,
    split_column: str | None = None,
    covariates: str = "",
    features_from: list[str] | None = None,
    drop_without_outcome: bool = False,
    patients_in: str | None = None,
    duplicates: str = "error",
    allow: str = "",
) -> None:
    """Turn your files into a cohort.

    Example: dacmva prepare --a methylation.tsv --b mrna.tsv --clinical clinical.csv --out cohort

    Parameters
    ----------
    modality
        NAME=FILE, once for each modality: a table, or a download from GDC, Xena, cBioPortal or GEO.
    a
        Short for --modality a=FILE: the plentiful modality.
    b
        Short for --modality b=FILE: the scarce modality.
    clinical
        The outcomes. Repeat the option for a follow-up file or a table of samples.
    out
        The cohort folder to write.
    endpoint
        OS (the default), PFI, DSS, DFS and so on, to find its columns or to name the event.
    time_column
        The column of follow-up times, or of the dates on which follow-up ends.
    time_unit
        days, months or years, unless the file says so.
    start_column
        The column of dates on which follow-up starts.
    event_column
        The column that says who had the event.
    event_value
        The value or values that mark the event, if the coding does not show it.
    id_column
        The column of patient ids, in each file that has it. Put commas between several names.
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
    features_from
        NAME=FILE: keep only those features of modality NAME that FILE has too.
    drop_without_outcome
        Leave out patients who have no outcome. By default their profiles help to train.
    patients_in
        rows or columns, if the ids cannot show it.
    duplicates
        For repeats that disagree: error, first, or drop.
    allow
        Checks that should not stop the command, as their messages name them.
    """
    options = dict(locals())
    _describe(dacmva.prepare(modalities=options.pop("modality"), **options), out)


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


def _describe(cohort: "dacmva.Cohort", out: Path) -> None:
    print(*cohort.notes, cohort.describe(), sep="\n")
    print(f"Cohort:  {out} (dropped.csv lists all that was left out)")
    data = f"--data {shlex.quote(str(out))}"
    print(f"Next:    dacmva run {data}")
    print(f"Or:      dacmva evaluate --model MODEL {data}")
