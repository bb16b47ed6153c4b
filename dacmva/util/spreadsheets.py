"""Writing tables in which users' text stays text."""

import re
from pathlib import Path

import pandas as pd

from dacmva.errors import InputError
from dacmva.util.folders import replacing_file

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Parquet, TSV or CSV, as the name says. The index is not written."""
    try:
        with replacing_file(path) as draft:
            if path.suffix.lower() == ".parquet":
                table.to_parquet(draft, index=False)
            else:
                write_csv(table, draft)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.rename(columns=_inert)
    for place, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(place, table.iloc[:, place].map(_inert))
    table.to_csv(path, sep="\t" if ".tsv" in path.suffixes else ",", index=False)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
