"""One clinical table, as text."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.reading.frames import Source, as_text, index_as_column, read_frame, source_name
from dacmva.data.reading.id_columns import (
    Column,
    names_ids,
)
from dacmva.data.reading.ids import (
    column_key,
)
from dacmva.data.reading.numbers import (
    GROUPED,
    NumberReader,
)
from dacmva.data.reading.sheet import open_sheet, reading
from dacmva.errors import InputError

SEARCHED_COLUMNS = 300  # for ids, beside those that are named as ids


@dataclass
class Table:
    """Stripped text. The index says where each row is in its file.

    `kinds` tells each row's sample or diagnosis: the primary tumour, a later one, or no tumour.
    """

    name: str
    cells: pd.DataFrame
    delimiter: str = ""
    patients: pd.Series = field(default_factory=pd.Series)
    kinds: pd.Series = field(default_factory=pd.Series)

    def keep(self, rows: pd.Series) -> None:
        self.cells, self.patients, self.kinds = (
            x[rows] for x in (self.cells, self.patients, self.kinds)
        )

    def preferred(self, among: pd.Series | bool = True) -> pd.Series:
        """Whether each row is of the best kind that its patient has among the given rows."""
        kinds = self.kinds.where(pd.Series(among, self.kinds.index))
        return kinds == kinds.groupby(self.patients).transform("min")

    def columns(self) -> list[Column]:
        """Those that might hold ids or describe samples."""
        named = enumerate(self.cells.columns)
        places = [place for place, name in named if place < SEARCHED_COLUMNS or names_ids(name)]
        return [(self.cells.columns[place], self.cells.iloc[:, place].tolist()) for place in places]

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
        # 1.791 among 443 and 381 is more likely a count of days than a fraction of one.
        pointed = column.str.contains(".", regex=False).to_numpy() & ~np.isnan(values)
        if (
            pointed.any()
            and column[pointed].str.match(GROUPED).all()
            and (values[~pointed] >= 100).any()
            and values[pointed].max() < 100
        ):
            row = int(pointed.argmax())
            raise InputError(
                f"{self.place(column, row)}: {column.iloc[row]!r} is ambiguous, since the point "
                "may mark decimals or thousands. Write the numbers without separators."
            )
        return pd.Series(values, column.index)

    def place(self, column: pd.Series, row: int) -> str:
        return f"{self.name}, {column.index[row]}, column {column.name!r}"


def read_table(source: Source, role: str = "clinical") -> Table:
    """Any small table, as text."""
    name = source_name(source, role)
    with reading(path := Path(name)):
        if (frame := read_frame(source, clinical=True)) is not None:
            columns = index_as_column(frame) + [(str(n), as_text(c)) for n, c in frame.items()]
            cells = np.array([column for _, column in columns], object).T
            places = [f"row {number + 1}" for number in range(len(frame))]
            return Table(name, pd.DataFrame(cells, places, [n.strip() for n, _ in columns]))
        with open_sheet(path, clinical=True) as sheet:
            rows, width = dict(sheet.rows), len(sheet.header)
    # TCGA's biotab files have two more rows of header.
    lines = list(rows)
    if len(lines) > 2 and rows[lines[1]][0].startswith("CDE_ID"):
        rows = {line: rows[line] for line in lines[2:]}
    padded = [
        [c.strip("\0").strip() for c in cells] + [""] * (width - len(cells))
        for cells in rows.values()
    ]
    table = pd.DataFrame(padded, [f"line {line}" for line in rows], sheet.header, dtype=object)
    return Table(name, table, sheet.delimiter)


def transposed(cells: pd.DataFrame) -> pd.DataFrame:
    places = [f"column {number + 2}" for number in range(cells.shape[1] - 1)]
    turned = pd.DataFrame(cells.iloc[:, 1:].to_numpy().T, places, cells.iloc[:, 0].tolist())
    turned.insert(0, cells.columns[0], cells.columns[1:], allow_duplicates=True)
    return turned
