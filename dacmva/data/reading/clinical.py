"""Clinical tables as text, joined by patient."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.reading.frames import Source, as_text, index_as_column, read_frame, source_name
from dacmva.data.reading.ids import PATIENT_COLUMNS, SAMPLE_COLUMNS, Samples, column_key, loose_key
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.numbers import NumberReader, is_missing, numeric_share
from dacmva.data.reading.sheet import open_sheet, reading
from dacmva.errors import InputError, examples, suggest

MOST_LEVELS_OF_A_CODE = 10


@dataclass
class Table:
    """Stripped text. The index says where each row is in its file."""

    name: str
    cells: pd.DataFrame
    delimiter: str = ""
    patients: pd.Series | None = None

    def find(self, *names: str) -> pd.Series | None:
        """The first of these columns: by its exact name, else whatever its case and punctuation."""
        header = list(self.cells.columns)
        for name in names:
            places = [p for p, column in enumerate(header) if column == name]
            places = places or [
                p for p, c in enumerate(header) if column_key(c) == column_key(name)
            ]
            if len({tuple(self.cells.iloc[:, p]) for p in places}) > 1 and header.count(name) > 1:
                raise InputError(f"{self.name} has two different columns {name!r}. Rename one.")
            if places:
                return self.cells.iloc[:, places[0]]
        return None

    def numbers(self, column: pd.Series) -> pd.Series:
        reader = NumberReader(self.delimiter)
        values = reader.read(column.tolist(), lambda row: self.place(column, row))
        reader.finish()
        return pd.Series(values, column.index)

    def place(self, column: pd.Series, row: int) -> str:
        return f"{self.name}, {column.index[row]}, column {column.name!r}"


class Clinical:
    """One or more tables, whose rows are assigned to the patients of the omics files."""

    def __init__(
        self,
        sources: Source | Sequence[Source],
        omics_labels: Iterable[str],
        log: ReadLog,
        id_column: str | None = None,
    ) -> None:
        several = sources if isinstance(sources, list | tuple) else [sources]
        self.tables = [_read_table(source) for source in several]
        self.name, self.log = " and ".join(table.name for table in self.tables), log
        self.samples = Samples()
        for table in self.tables:
            _learn_samples(table, self.samples)
        known = self.samples.keys(omics_labels)
        if id_column:
            self.require(id_column, "--id-column")
        for table in self.tables:
            self._assign_patients(table, known, id_column)

    @property
    def patients(self) -> list[str]:
        return list(pd.concat([table.patients for table in self.tables]).unique())

    def find(self, *names: str) -> tuple[Table, pd.Series] | None:
        found = ((table, table.find(name)) for name in names for table in self.tables)
        return next(((table, column) for table, column in found if column is not None), None)

    def require(self, name: str, option: str) -> tuple[Table, pd.Series]:
        if found := self.find(name):
            return found
        known = (column for table in self.tables for column in table.cells.columns)
        raise InputError(f"{self.name} has no column {name!r} ({option}). {suggest(name, known)}")

    def per_patient(self, table: Table, values: pd.DataFrame, what: str) -> pd.DataFrame:
        """Each patient's one complete row of `values`, once repeats are settled."""
        assert table.patients is not None
        rows = values.set_axis(pd.Index(table.patients, name="patient")).dropna()
        rows = rows[~rows.reset_index(allow_duplicates=True).duplicated().to_numpy()]
        repeated = rows.index.duplicated()
        left_out = self.log.settle(table.name, list(rows.index[repeated].unique()), what)
        return rows[~repeated].drop(left_out)

    def labels(self, table: Table, column: pd.Series) -> pd.Series:
        """A text column by patient. Spellings that differ only in case are one label."""
        text = column.mask(column.map(is_missing))
        spelling = text.dropna().groupby(text.str.casefold()).agg(lambda same: same.mode()[0])
        text = text.str.casefold().map(spelling)
        return self.per_patient(table, text.to_frame(), f"values of {column.name!r}").iloc[:, 0]

    def covariate(self, name: str, option: str, numeric: bool | None = None) -> pd.Series:
        """A column by patient, as numbers if it holds numbers. `numeric` settles that instead."""
        table, column = self.require(name, option)
        if numeric is None:
            share = numeric_share(column)
            # A stray word among many numbers is a mistake; among a few, it is one more level.
            numeric = share == 1 or (share > 0.5 and column.nunique() > MOST_LEVELS_OF_A_CODE)
        if not numeric:
            return self.labels(table, column)
        values = table.numbers(column).to_frame()
        return self.per_patient(table, values, f"values of {name!r}").iloc[:, 0]

    def _assign_patients(self, table: Table, known: set[str], id_column: str | None) -> None:
        def overlap(labels: Iterable[str]) -> int:
            return self.samples.count_known(labels, known)

        ids: Any = table.find(id_column) if id_column else None
        if ids is None:
            if overlap(table.cells.columns[1:]) > max(len(table.cells), table.cells.shape[1] / 20):
                table.cells = _transposed(table.cells)
            named: list[Any] = [table.find(name) for name in (*PATIENT_COLUMNS, *SAMPLE_COLUMNS)]
            named = [column for column in named if column is not None]
            # Other columns come last and only by most matches: days can pass for numeric ids.
            others = [column for _, column in table.cells.items()]
            ids = next((column for column in named if overlap(column)), None)
            if ids is None:
                ids = max(named[:1] + others, key=overlap)
        blank = ids.map(is_missing).to_numpy(bool)
        self.log.drop(table.name, ids.index[blank], "no patient id")
        table.cells, table.patients = table.cells[~blank], ids[~blank].map(self.samples.patient)
        if table.cells.empty:
            raise InputError(
                f"{table.name} has no patient ids. Name their column with --id-column."
            )


def _read_table(source: Source) -> Table:
    name = source_name(source, "clinical")
    with reading(path := Path(name)):
        if (frame := read_frame(source, clinical=True)) is not None:
            columns = index_as_column(frame) + [(str(n), as_text(c)) for n, c in frame.items()]
            cells = np.array([column for _, column in columns], object).T
            places = [f"row {number + 1}" for number in range(len(frame))]
            return Table(name, pd.DataFrame(cells, places, [n.strip() for n, _ in columns]))
        with open_sheet(path) as sheet:
            rows, width = dict(sheet.rows), len(sheet.header)
    padded = [
        [c.strip("\0").strip() for c in cells] + [""] * (width - len(cells))
        for cells in rows.values()
    ]
    table = pd.DataFrame(padded, [f"line {line}" for line in rows], sheet.header, dtype=object)
    return Table(name, table, sheet.delimiter)


def _transposed(cells: pd.DataFrame) -> pd.DataFrame:
    places = [f"column {number + 2}" for number in range(cells.shape[1] - 1)]
    turned = pd.DataFrame(cells.iloc[:, 1:].to_numpy().T, places, cells.iloc[:, 0].tolist())
    turned.insert(0, cells.columns[0], cells.columns[1:], allow_duplicates=True)
    return turned


def _learn_samples(table: Table, samples: Samples) -> None:
    labels, patients = table.find(*SAMPLE_COLUMNS), table.find(*PATIENT_COLUMNS)
    if labels is None or patients is None:
        return
    owners = {loose_key(patient) for patient in patients}
    pairs = [(loose_key(s), p) for s, p in zip(labels, patients, strict=True) if s and p]
    if shared := [s for s, p in pairs if s in owners and s != loose_key(p)]:
        raise InputError(
            f"{table.name}: {examples(shared)} name both a sample and another patient. "
            f"Remove whichever of {labels.name!r} and {patients.name!r} the omics files do not use."
        )
    samples.patients.update(pairs)
    if (kinds := table.find("sample_type", "tissue_type")) is not None:
        samples.normal.update(labels[kinds.str.contains("normal", case=False)].map(loose_key))
