"""An omics source as a labelled block of numbers, before anyone knows which way round it lies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.reading.annotated import Row
from dacmva.data.reading.frames import as_text, index_as_column
from dacmva.data.reading.id_columns import (
    UNNAMED,
    Column,
    asked_column,
    counts_rows,
    names_ids,
    without_row_numbers,
)
from dacmva.data.reading.ids import PATIENT_COLUMNS, SAMPLE_COLUMNS, column_key
from dacmva.data.reading.limits import check_size
from dacmva.data.reading.numbers import NumberReader, numeric_share
from dacmva.data.reading.sheet import Sheet
from dacmva.errors import InputError
from dacmva.util.arrays import Array

CELLS_PER_PASS = 1_000_000
SPARE_COLUMNS = 3  # of numbers, at the left, that might turn out to be ids
FEATURE_COLUMN = re.compile(
    r"(gene|feature|probe|probeset|protein|transcript|analyte|marker|variable|cpg|mirna)"
    r"(_?(id|name|symbol))?|symbol|name|hugo_symbol|entrez(_?gene)?(_?id)?"
)
LABEL_COLUMNS = {
    *(*PATIENT_COLUMNS, *SAMPLE_COLUMNS, "description", "chr", "chrom", "chromosome", "seqnames"),
    *("unnamed_0", ""),
}

Labels = list[Column]


@dataclass
class Block:
    """`values` is float32, with a row for each entry of a label column, and `columns`.

    `spare` repeats as text the first columns of whole numbers. `id_names` is from --id-column.
    `text_rows` names the rows under the header that describe the columns, and were passed over.
    """

    name: str
    labels: Labels
    columns: list[str]
    values: Array
    spare: Labels = field(default_factory=list)
    id_names: Sequence[str] = ()
    text_rows: list[str] = field(default_factory=list)

    def take(self, rows: list[int]) -> "Block":
        def cut(columns: Labels) -> Labels:
            return [(name, [cells[row] for row in rows]) for name, cells in columns]

        return replace(
            self, labels=cut(self.labels), values=self.values[rows], spare=cut(self.spare)
        )

    def id_columns(self) -> Labels:
        """Every column that might hold the patients' ids."""
        if asked := asked_column(self.labels, self.id_names):
            return [asked]
        distinct = [column for column in self.spare if len(set(column[1])) == len(column[1])]
        return without_row_numbers(self.labels + distinct)

    def ids(self) -> list[str]:
        """Everything that might be a patient's id."""
        return self.columns + [cell for _, cells in self.id_columns() for cell in cells]


def block_from_sheet(path: Path, sheet: Sheet, needs_ids: bool, id_names: Sequence[str]) -> Block:
    width = len(sheet.header)
    previews = zip(
        *(cells + [""] * (width - len(cells)) for _, cells in sheet.preview), strict=True
    )
    texts = _label_places(sheet.header, dict(enumerate(previews)), needs_ids, id_names)
    texts = sorted({*texts, *range(sheet.label_columns)})
    columns = [name for place, name in enumerate(sheet.header) if place not in texts]
    labels: Labels = [(sheet.header[place], []) for place in texts]
    spare: Labels = [(name, []) for name in columns[:SPARE_COLUMNS]]
    remarks: set[int] = set()
    numbers, parts = NumberReader(sheet.delimiter), [np.empty((0, len(columns)), np.float32)]
    text_rows = _text_rows(sheet, texts)
    table = (
        row for row in islice(sheet.rows, len(text_rows), None) if len(row[1]) > 1
    )  # a lone cell is a footnote
    while rows := list(islice(table, max(1, CELLS_PER_PASS // width))):
        flat: list[str] = []
        for line, cells in rows:
            if len(cells) < width:
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells, and the header has {width}. "
                    "If the file was cut short, download it again."
                )
            cells = list(cells)
            for place, (_, column) in zip(reversed(texts), reversed(labels), strict=True):
                column.append(cells.pop(place).strip())
            flat += cells
        for place, (_, column) in enumerate(spare):
            column += flat[place :: len(columns)]

        def where(cell: int) -> str:
            row, column = divmod(cell, len(columns))
            return f"{path}, line {rows[row][0]}, column {columns[column]!r}"

        try:
            part = numbers.read(_blanked(flat, remarks, len(columns)), where)
        except InputError:
            remarks |= _late_text(flat, parts)
            part = numbers.read(_blanked(flat, remarks, len(columns)), where)
        parts.append(part.astype(np.float32).reshape(len(rows), len(columns)))
        check_size(path, sum(part.size for part in parts))
    numbers.finish()
    if remarks:
        labels += [(columns[place], [""] * sum(map(len, parts))) for place in sorted(remarks)]
        columns = [name for place, name in enumerate(columns) if place not in remarks]
        parts = [np.delete(part, list(remarks), axis=1) for part in parts]
    return Block(
        str(path), labels, columns, np.concatenate(parts), _whole(spare), id_names, text_rows
    )


def _text_rows(sheet: Sheet, texts: list[int]) -> list[str]:
    """The first rows, if they have words where the others have numbers: subtypes, or units."""

    def is_text(row: Row) -> bool:
        cells = [cell for place, cell in enumerate(row[1]) if place not in texts]
        return len(cells) > 2 and numeric_share(cells) == 0

    return [cells[0] for _, cells in takewhile(is_text, sheet.preview)]


def _late_text(flat: list[str], parts: list[Array]) -> set[int]:
    """Columns that were blank so far and now hold mostly words, as a column of remarks does."""
    blank = np.all([np.isnan(part).all(axis=0) for part in parts], axis=0)
    places = np.flatnonzero(blank).tolist()
    return {place for place in places if numeric_share(flat[place :: len(blank)]) < 0.5}


def _blanked(flat: list[str], places: set[int], width: int) -> list[str]:
    for place in places:
        flat[place::width] = [""] * (len(flat) // width)
    return flat


def _whole(columns: Labels) -> Labels:
    stripped = ((name, [cell.strip() for cell in cells]) for name, cells in columns)
    return [(name, cells) for name, cells in stripped if all(map(str.isdigit, cells))]


def block_from_frame(
    name: str, frame: pd.DataFrame, needs_ids: bool, id_names: Sequence[str]
) -> Block:
    labels = index_as_column(frame)
    header = [str(column).strip() for column in frame.columns]
    untyped = {
        place: as_text(frame.iloc[:, place])
        for place, dtype in enumerate(frame.dtypes)
        if not pd.api.types.is_numeric_dtype(dtype)
    }
    texts = _label_places(header, untyped, needs_ids and not labels, id_names)
    labels += [(header[place], as_text(frame.iloc[:, place])) for place in texts]
    places = [place for place in range(len(header)) if place not in texts]
    columns = np.empty((len(places), len(frame)), np.float32)
    for column, place in zip(columns, places, strict=True):  # one by one, so that no copy is whole
        where = partial(_frame_cell, name, header[place])
        if place in untyped:
            numbers = NumberReader("")
            column[:] = numbers.read(untyped[place], where)
            numbers.finish()
            continue
        with np.errstate(over="ignore"):
            column[:] = frame.iloc[:, place].to_numpy(np.float32, na_value=np.nan)
        if np.isinf(column).any():
            raise InputError(
                f"{where(int(np.isinf(column).argmax()))} is not a finite number. "
                "If it is the logarithm of 0, use log(1 + x)."
            )
    spare = [(header[place], as_text(frame.iloc[:, place])) for place in places[:SPARE_COLUMNS]]
    names = [header[place] for place in places]
    return Block(name, labels, names, columns.T, _whole(spare), id_names)


def _frame_cell(name: str, column: str, row: int) -> str:
    return f"{name}, row {row + 1}, column {column!r}"


def _label_places(
    header: list[str],
    previews: Mapping[int, Sequence[str]],
    needs_ids: bool,
    id_names: Sequence[str],
) -> list[int]:
    """The columns that name or describe the rows. If ids are needed, the first may have to."""
    keys = LABEL_COLUMNS | set(map(column_key, id_names))

    def is_label(place: int) -> bool:
        cells = previews.get(place, ())
        key = column_key(header[place])
        if key in keys or FEATURE_COLUMN.fullmatch(key) or names_ids(key):
            return True
        # What R calls the row numbers of a file that it read and saved again.
        if (
            place < 2
            and key in UNNAMED
            and header[place] not in ("1", "V1")
            and counts_rows(list(cells))
        ):
            return True
        # Most columns show at a glance that they are numbers.
        plain = bool(cells) and cells[0].lstrip("-").replace(".", "", 1).isdigit()
        return bool(cells) and not plain and numeric_share(cells) < 0.5

    places = [place for place in range(len(header)) if is_label(place)]
    named = not needs_ids or any(any(previews.get(place, "?")) for place in places)
    first = next((place for place in range(len(header)) if place not in places), None)
    return places if named or first is None else sorted([*places, first])
