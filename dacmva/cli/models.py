"""The commands that use a saved model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import dacmva
from dacmva.cli.application import app
from dacmva.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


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
    from dacmva.util.spreadsheets import write_table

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


def validate_model(model: Path, data: Path, out: Path | None, seed: int) -> None:
    """`dacmva evaluate --model`."""
    from dacmva.report.markdown import interval
    from dacmva.report.tables import SURVIVAL_NAMES

    table = dacmva.validate(model, data, seed)
    _deliver(table, out)
    for (inputs, patients), rows in table[table["part"] == ""].groupby(["inputs", "patients"]):
        print(f"From {inputs}, {patients:,} patients, horizon {table['horizon'][0]:g} years:")
        for _, row in rows.iterrows():
            print(f"  {SURVIVAL_NAMES[row['metric']]:20}{interval(row)} {row['note']}".rstrip())


def _protect(out: Path | None, *inputs: Path | None) -> None:
    if out and any(path and path.resolve() == out.resolve() for path in inputs):
        raise InputError(f"--out {out} is one of the input files. Name another file.")


def _deliver(table: "pd.DataFrame", out: Path | None) -> None:
    from dacmva.util.spreadsheets import write_table

    print(*table.attrs.pop("notes"), sep="\n", file=sys.stderr)
    if out:
        write_table(table.reset_index(drop=not table.index.name, allow_duplicates=True), out)
        print(f"Wrote {len(table):,} {table.index.name or 'row'}s to {out}")
