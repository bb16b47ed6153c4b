"""An omics source as a labelled block of numbers, before anyone knows which way round it lies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.reading.frames import as_text, check_size, index_as_column
from dacmva.data.reading.ids import PATIENT_COLUMNS, SAMPLE_COLUMNS, column_key
from dacmva.data.reading.numbers import NumberReader, numeric_share
from dacmva.data.reading.sheet import PREVIEW_ROWS, Sheet
from dacmva.errors import InputError
from dacmva.util.arrays import Array

CELLS_PER_PASS = 1_000_000
LABEL_COLUMNS = {
    *(*PATIENT_COLUMNS, *SAMPLE_COLUMNS, "hugo_symbol", "entrez_gene_id", "entity_stable_id"),
    *("name", "description", "transcript_id", "unnamed_0", ""),
}

Labels = list[tuple[str, list[str]]]  # text columns, each with its name


@dataclass
class Block:
    """`values` is float32, with a row for each entry of a label column, and `columns`."""

    name: str
    labels: Labels
    columns: list[str]
    values: Array

    def ids(self) -> list[str]:
        """Everything that might be a patient's id."""
        return self.columns + [cell for _, cells in self.labels for cell in cells]


def block_from_sheet(path: Path, sheet: Sheet, needs_ids: bool) -> Block:
    width = len(sheet.header)
    previews = zip(
        *(cells + [""] * (width - len(cells)) for _, cells in sheet.preview), strict=True
    )
    texts = _label_places(sheet.header, dict(enumerate(previews)), needs_ids)
    columns = [name for place, name in enumerate(sheet.header) if place not in texts]
    if sheet.preview and sheet.delimiter:
        cells = sheet.preview[-1][1]
        check_size(path, path.stat().st_size / (1 + np.mean([len(cell) for cell in cells])))
    labels: Labels = [(sheet.header[place], []) for place in texts]
    numbers, parts = NumberReader(sheet.delimiter), [np.empty((0, len(columns)), np.float32)]
    while rows := list(islice(sheet.rows, max(1, CELLS_PER_PASS // width))):
        flat: list[str] = []
        for line, cells in rows:
            if 1 < len(cells) < width:
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells, and the header has {width}. "
                    "If the file was cut short, download it again."
                )
            cells = cells + [""] * (width - len(cells))
            for place, (_, column) in zip(reversed(texts), reversed(labels), strict=True):
                column.append(cells.pop(place).strip())
            flat += cells

        def where(cell: int) -> str:
            row, column = divmod(cell, len(columns))
            return f"{path}, line {rows[row][0]}, column {columns[column]!r}"

        parts.append(numbers.read(flat, where).astype(np.float32).reshape(len(rows), len(columns)))
        check_size(path, sum(part.size for part in parts))
    numbers.finish()
    return Block(str(path), labels, columns, np.concatenate(parts))


def block_from_frame(name: str, frame: pd.DataFrame, needs_ids: bool) -> Block:
    labels = index_as_column(frame)
    header = [str(column).strip() for column in frame.columns]
    untyped = {
        place: as_text(frame.iloc[:, place])
        for place, dtype in enumerate(frame.dtypes)
        if not pd.api.types.is_numeric_dtype(dtype)
    }
    previews = {place: column[:PREVIEW_ROWS] for place, column in untyped.items()}
    texts = _label_places(header, previews, needs_ids and not labels)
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
    return Block(name, labels, [header[place] for place in places], columns.T)


def _frame_cell(name: str, column: str, row: int) -> str:
    return f"{name}, row {row + 1}, column {column!r}"


def _label_places(
    header: list[str], previews: Mapping[int, Sequence[str]], needs_ids: bool
) -> list[int]:
    """The columns that name or describe the rows. If ids are needed, the first may have to."""

    def is_label(place: int) -> bool:
        cells = previews.get(place, ())
        if column_key(header[place]) in LABEL_COLUMNS:
            return True
        # Most columns show at a glance that they are numbers.
        plain = bool(cells) and cells[0].lstrip("-").replace(".", "", 1).isdigit()
        return bool(cells) and not plain and numeric_share(cells) < 0.5

    places = [place for place in range(len(header)) if is_label(place)]
    named = not needs_ids or any(any(previews.get(place, "?")) for place in places)
    first = next((place for place in range(len(header)) if place not in places), None)
    return places if named or first is None else sorted([*places, first])
