"""The commands that use a saved model."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import dacmva
from dacmva.cli.application import app

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class NewPatients:
    """The new patients' omics files, and how to read them.

    Parameters
    ----------
    modality
        NAME=FILE, once for each modality that the patients have.
    a
        The same as --modality a=FILE.
    b
        The same as --modality b=FILE.
    harmonise
        Map each file, which is from another platform, onto the training distribution.
    feature_map
        A table of two columns: each feature's name in the files, and in the model.
    id_column
        The column of patient ids, where the files leave that in doubt.
    duplicates
        For repeats that disagree: error, first, or drop.
    """

    modality: list[str] | None = None
    a: Path | None = None
    b: Path | None = None
    harmonise: bool = False
    feature_map: Path | None = None
    id_column: str | None = None
    duplicates: str = "error"

    def arguments(self, out: Path | None, clinical: list[Path] | None = None) -> dict[str, Any]:
        """These options as keyword arguments, once `out` is known to be safe to write."""
        from dacmva.data.reading.modalities import named_sources
        from dacmva.util.spreadsheets import check_table_output

        sources = named_sources(self.modality, self.a, self.b)
        if out:
            check_table_output(out, [*sources.values(), self.feature_map, *(clinical or [])])
        shared = ("harmonise", "feature_map", "id_column", "duplicates")
        return {"modalities": sources} | {name: getattr(self, name) for name in shared}


Files = Annotated[NewPatients, Parameter(name="*")]
NO_FILES = NewPatients()


@app.command(sort_key=5)
def predict(
    model: Path,
    /,
    *,
    out: Path,
    files: Files = NO_FILES,
    clinical: list[Path] | None = None,
    everyone: bool = False,
    times: str = "1,2.5,5",
) -> None:
    """Give new patients a risk and a survival curve.

    Example: dacmva predict runs/cohort/model --b new_mrna.tsv --out risk.csv

    Parameters
    ----------
    model
        A model folder.
    out
        The table to write: .csv, .tsv, .parquet or .xlsx.
    clinical
        Their covariates, or a table that maps samples to patients.
    everyone
        Also predict patients who are in no omics file, from their covariates.
    times
        The years at which to give survival.
    """
    arguments = files.arguments(out, clinical)
    table = dacmva.predict(model, clinical=clinical, times=times, everyone=everyone, **arguments)
    _deliver(table, out)


@app.command(sort_key=6)
def impute(model: Path, /, *, out: Path, files: Files = NO_FILES) -> None:
    """Estimate the scarce modality from the plentiful one.

    Example: dacmva impute runs/cohort/model --a new_methylation.tsv --out mrna.csv

    Parameters
    ----------
    model
        A model folder.
    out
        The table to write. Each feature's validation R² goes beside it, as NAME.r2.csv.
    """
    from dacmva.util.folders import check_ours
    from dacmva.util.spreadsheets import write_table

    arguments = files.arguments(out)
    quality = out.with_name(out.name.removesuffix(".gz")).with_suffix(".r2.csv")
    check_ours(quality, "feature,validation_r2")
    loaded = dacmva.Model.load(model)
    _deliver(dacmva.impute(loaded, **arguments), out)
    write_table(dacmva.imputation_quality(loaded).reset_index(), quality)
    print(f"Wrote each feature's validation R² to {quality}")


@app.command(sort_key=7)
def explain(
    model: Path,
    /,
    *,
    files: Files = NO_FILES,
    clinical: list[Path] | None = None,
    patient: str | None = None,
    out: Path | None = None,
) -> None:
    """List the features that drive a model's risk, overall or for one patient.

    Example: dacmva explain runs/cohort/model --b mrna.tsv --patient TCGA-A2-A04P

    Parameters
    ----------
    model
        A model folder.
    clinical
        Their covariates, or a table that maps samples to patients.
    patient
        Explain this patient alone.
    out
        Write every feature to this table. The screen shows the first 15.
    """
    arguments = files.arguments(out, clinical)
    table = dacmva.explain(model, clinical=clinical, patient=patient, **arguments)
    _deliver(table, out)
    print(table.head(15).to_string(index=False, float_format="{:.4f}".format))


def validate_model(
    model: Path,
    data: Path,
    out: Path | None,
    seed: int,
    harmonise: bool = False,
    feature_map: Path | None = None,
) -> None:
    """`dacmva evaluate --model`."""
    from dacmva.report.markdown import interval
    from dacmva.report.tables import SURVIVAL_NAMES
    from dacmva.util.spreadsheets import check_table_output

    if out:
        check_table_output(out, [feature_map])
    table = dacmva.validate(model, data, seed, harmonise=harmonise, feature_map=feature_map)
    _deliver(table, out)
    overall = table[table["part"] == ""]
    for (inputs, patients), rows in overall.groupby(["inputs", "patients"], sort=False):
        print(f"From {inputs}, {patients:,} patients, horizon {table['horizon'][0]:g} years:")
        for _, row in rows.iterrows():
            print(f"  {SURVIVAL_NAMES[row['metric']]:20}{interval(row)} {row['note']}".rstrip())


def _deliver(table: "pd.DataFrame", out: Path | None) -> None:
    from dacmva.util.spreadsheets import write_table

    print(*table.attrs.pop("notes"), sep="\n", file=sys.stderr)
    if out:
        write_table(table.reset_index(drop=not table.index.name, allow_duplicates=True), out)
        print(f"Wrote {len(table):,} {table.index.name or 'row'}s to {out}")
