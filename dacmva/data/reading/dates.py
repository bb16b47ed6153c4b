"""Columns of dates as numbers of days."""

import re
from collections.abc import Sequence

import pandas as pd

from dacmva.data.reading.ids import column_key
from dacmva.data.reading.numbers import is_missing, numeric_share
from dacmva.data.reading.table import Table
from dacmva.errors import InputError

CLOCK = r"(?:[ T]\d\d?:\d\d.*)?"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d\d){{1,2}}{CLOCK}")
YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{CLOCK}|(19|20)\d{{6}}")
SPELT = re.compile(rf"(?i)(\d\d?[-/. ]*{MONTH}[-/., ]*|{MONTH} \d\d?,? )(\d\d){{1,2}}{CLOCK}")
DATE_NAME = re.compile(r"(^|_)(date|dt|datum)(_|$)|date$")
SPREADSHEET_ORIGIN = pd.Timestamp("1899-12-30")


def holds_dates(column: pd.Series) -> bool:
    """Whether a column has dates, be they text or a spreadsheet's numbers of days."""
    cells = [cell for cell in column.unique() if not is_missing(cell)]
    if 2 * sum(map(_is_date, cells)) > len(cells):
        return True
    if not cells or not DATE_NAME.search(column_key(column.name)) or numeric_share(cells) < 1:
        return False
    return bool(pd.to_numeric(pd.Series(cells), errors="coerce").median() > 10_000)


def as_days(table: Table, column: pd.Series) -> pd.Series:
    """Days since a fixed origin. All the table's dates show whether days or months come first."""
    if not any(map(_is_date, column)):
        return table.numbers(column)
    day_first = _day_first(table, column) if any(map(YEAR_LAST.fullmatch, column)) else False
    days = {}
    for row, cell in enumerate(column):
        if cell in days or is_missing(cell):
            continue
        first = day_first and not YEAR_FIRST.fullmatch(cell)
        date = pd.to_datetime(cell, format="mixed", dayfirst=first, errors="coerce", utc=True)
        if not _is_date(cell) or pd.isna(date):
            raise InputError(
                f"{table.place(column, row)}: {cell!r} is not a whole date. Write it as "
                "2021-03-31, or leave the cell empty if it is missing."
            )
        days[cell] = (date.date() - SPREADSHEET_ORIGIN.date()).days
    return column.map(days).astype(float)


def _is_date(cell: str) -> bool:
    return any(form.fullmatch(cell) for form in (YEAR_FIRST, YEAR_LAST, SPELT))


def _day_first(table: Table, column: pd.Series) -> bool:
    # The column's own dates decide. Those of the rest of the table help only if they cannot.
    scopes: Sequence[pd.Series] = (column, table.cells.stack())
    for cells in scopes:
        dates = [found for cell in cells.unique() if (found := YEAR_LAST.fullmatch(cell))]
        day_first, month_first = ([d[0] for d in dates if int(d[part]) > 12] for part in (1, 3))
        if bool(day_first) != bool(month_first):
            return bool(day_first)
        if day_first:
            cause = f"has both {day_first[0]!r} and {month_first[0]!r}"
            break
    else:
        if all(date[2] == "." for date in dates):  # nobody writes the month first with dots
            return True
        cause = f"has only dates such as {dates[0][0]!r}"
    raise InputError(
        f"{table.name} {cause}, so column {column.name!r} does not show whether days or months "
        "come first. Write the dates as 2021-03-31."
    )
