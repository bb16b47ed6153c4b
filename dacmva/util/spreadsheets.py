"""Writing tables in which users' text stays text."""

import math
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd

from dacmva.errors import InputError
from dacmva.util.folders import check_output, replacing_file

ENDINGS = (".csv", ".tsv", ".parquet", ".xlsx", ".csv.gz", ".tsv.gz")
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384  # Excel's limits
CREATOR = "dacmva"


def check_table_output(path: Path, inputs: Iterable[object] = ()) -> None:
    """Raise now, before any work, what `write_table` would, and protect `inputs` too."""
    check_output(path, inputs)
    if not path.name.lower().endswith(ENDINGS):
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(ENDINGS)}.")
    if path.suffix.lower() == ".xlsx" and path.exists() and not _is_our_workbook(path):
        raise InputError(
            f"{path} was not written by dacmva, and all its sheets would be lost. "
            "Name another file."
        )


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write the format that the name's ending asks for. The index is not written."""
    check_table_output(path)
    ending = path.suffix.lower()
    if ending == ".xlsx" and (len(table) >= SHEET_ROWS or table.shape[1] > SHEET_COLUMNS):
        raise InputError(
            f"Cannot write {path}: {len(table):,} rows of {table.shape[1]:,} columns do not fit "
            "into an Excel sheet. Name a .csv or .parquet file."
        )
    try:
        with replacing_file(path) as draft:
            if ending == ".parquet":
                table.to_parquet(draft, index=False)
            elif ending == ".xlsx":
                _write_workbook(table, draft)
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
    tabs = path.name.lower().endswith((".tsv", ".tsv.gz"))
    table.to_csv(path, sep="\t" if tabs else ",", index=False)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    book = Workbook(write_only=True)
    book.properties.creator = CREATOR
    sheet = book.create_sheet(CREATOR)

    def cell(value: object) -> object:
        if pd.isna(value):
            return None
        if not isinstance(value, str) and value not in (math.inf, -math.inf):
            return value
        escaped = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        text = Cell(sheet, row=1, column=1, value=escaped)
        text.data_type = "s"  # or `=A1` becomes a formula and `#N/A` an error
        return text

    for row in chain([table.columns], table.itertuples(index=False, name=None)):
        sheet.append([cell(value) for value in row])
    book.save(path)


def _is_our_workbook(path: Path) -> bool:
    try:
        with ZipFile(path) as book:
            return f">{CREATOR}</".encode() in book.read("docProps/core.xml")
    except (BadZipFile, KeyError):
        return False
