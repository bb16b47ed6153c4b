"""Clinical tables as text, joined by patient."""

from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from dacmva.data.reading.block import Block
from dacmva.data.reading.frames import Source
from dacmva.data.reading.id_columns import (
    Column,
    asked_column,
    counts_rows,
    joining_column,
)
from dacmva.data.reading.ids import (
    BARCODE,
    PATIENT_COLUMNS,
    SAMPLE_COLUMNS,
    Samples,
    column_key,
    loose_key,
)
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.numbers import (
    is_missing,
    missing_codes,
    numeric_share,
)
from dacmva.data.reading.sample_kinds import Kind, column_kinds
from dacmva.data.reading.table import Table, read_table, transposed
from dacmva.errors import InputError, examples, suggest
from dacmva.util.options import listed

MOST_LEVELS_OF_A_CODE = 10
SUMMARY_ROWS = {"total", "grand total", "sum", "mean", "average", "median"}
ID_COLUMNS = (*PATIENT_COLUMNS, *SAMPLE_COLUMNS)


class Clinical:
    """One or more tables, whose rows are assigned to the patients of the omics files."""

    def __init__(
        self,
        sources: Source | Sequence[Source],
        omics_labels: Iterable[str],
        log: ReadLog,
        id_column: str | Sequence[str] | None = None,
        omics_id_names: Collection[str] = (),
    ) -> None:
        several = sources if isinstance(sources, list | tuple) else [sources]
        self.tables = [read_table(source) for source in several]
        self.name, self.log = " and ".join(table.name for table in self.tables), log
        self.samples, self.id_names = Samples(), list[str]()
        self._asked, self._theirs = listed(id_column), omics_id_names
        labels = set(omics_labels)
        known = self.samples.keys(labels)
        for table in self.tables:
            self._turn(table, known)
            self._learn_samples(table, known)
        known = self.samples.keys(labels) if self.samples.patients else known
        for table in self.tables:
            self._assign_patients(table, known)

    @property
    def patients(self) -> list[str]:
        return list(pd.concat([table.patients for table in self.tables]).unique())

    def find(self, *names: str) -> tuple[Table, pd.Series] | None:
        return next((found for name in names for found in self.find_all(name)), None)

    def find_all(self, *names: str | None) -> list[tuple[Table, pd.Series]]:
        found = ((table, table.find(name)) for name in names if name for table in self.tables)
        return [(table, column) for table, column in found if column is not None]

    def require(self, name: str, option: str) -> tuple[Table, pd.Series]:
        if found := self.find(name):
            return found
        known = (column for table in self.tables for column in table.cells.columns)
        raise InputError(f"{self.name} has no column {name!r} ({option}). {suggest(name, known)}")

    def numbers(self, table: Table, column: pd.Series) -> pd.Series:
        """A column's numbers, with gaps in place of codes such as 999."""
        values = table.numbers(column)
        if codes := missing_codes(values.to_numpy()):
            self.log.notes.append(
                f"{table.name}: {' and '.join(f'{code:g}' for code in codes)} in column "
                f"{column.name!r} cannot be real, and count as missing "
                f"({values.isin(codes).sum():,} rows)"
            )
        return values.mask(values.isin(codes))

    def per_patient(self, table: Table, values: pd.DataFrame, what: str) -> pd.DataFrame:
        """Each patient's one complete row of `values`, which is the primary tumour's."""
        rows = values.set_axis(pd.Index(table.patients, name="patient"))
        return self.settle(table, rows[table.preferred().to_numpy()].dropna(), what)

    def settle(self, table: Table, rows: pd.DataFrame, what: str) -> pd.DataFrame:
        """One of the `rows` for each patient in their index, by the rule for repeats."""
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
            levels = MOST_LEVELS_OF_A_CODE * (1 if share > 0.95 else 2)
            numeric = share == 1 or (share > 0.5 and column.nunique() > levels)
        if not numeric:
            return self.labels(table, column)
        values = self.numbers(table, column).to_frame()
        return self.per_patient(table, values, f"values of {name!r}").iloc[:, 0]

    def _turn(self, table: Table, known: set[str]) -> None:
        """Put the patients in rows, if the header holds their ids."""
        cells, asked = table.cells, any(table.find(name) is not None for name in self._asked)
        across = 0 if asked else self.samples.count_known(cells.columns[1:], known)
        if across > max(len(cells), cells.shape[1] / 20):
            table.cells = transposed(cells)

    def _id_column(self, table: Table, known: set[str]) -> Column | None:
        columns = table.columns()
        return asked_column(columns, self._asked) or joining_column(
            table.name, columns, self.samples, known, self._theirs, ID_COLUMNS
        )

    def _learn_samples(self, table: Table, known: set[str]) -> None:
        """Learn whose each sample is, from a table that has a column of each."""
        labels, patients = table.find(*SAMPLE_COLUMNS), table.find(*PATIENT_COLUMNS)
        if patients is None:
            return
        if labels is None:
            labels = self._unnamed_samples(table, patients, known)
        if labels is None or (column_key(patients.name) == "id" and counts_rows(list(patients))):
            return
        owners = {loose_key(patient) for patient in patients}
        given = ~(labels.map(is_missing) | patients.map(is_missing))
        pairs = zip(labels[given].map(loose_key), patients[given], strict=True)
        if shared := [s for s, p in pairs if s in owners and s != loose_key(p)]:
            if asked_column(
                [(labels.name, []), (patients.name, [])], [*self._asked, *self._theirs]
            ):
                return  # the omics files name the one that they use
            raise InputError(
                f"{table.name}: {examples(shared)} name both a sample and another patient. Give "
                f"--id-column the one of {labels.name!r} and {patients.name!r} that the "
                "omics files use."
            )
        self.samples.learn_patients(labels[given], patients[given])
        self.samples.learn_kinds(labels, _kinds(table, list(patients)))

    def _unnamed_samples(
        self, table: Table, patients: pd.Series, known: set[str]
    ) -> pd.Series | None:
        """The omics files' ids, if they are not the patients' and the difference matters."""
        if column_key(patients.name) == "id" or not (ids := self._id_column(table, known)):
            return None
        labels = pd.Series(ids[1], patients.index, name=ids[0])
        if labels.equals(patients) or BARCODE.fullmatch(labels.iloc[0]):
            return None
        own = patients[~patients.map(is_missing)]
        several = labels[own.index].nunique() > own.nunique() > labels.nunique() / 5
        links = len(self.tables) > 1 and not set(labels) & set(patients)
        return labels if several or links else None

    def _assign_patients(self, table: Table, known: set[str]) -> None:
        columns = table.columns()
        name, ids = self._id_column(table, known) or asked_column(columns, ID_COLUMNS) or columns[0]
        self.id_names.append(name)
        table.patients = pd.Series(map(self.samples.patient, ids), table.cells.index)
        kinds = _kinds(table, list(table.patients))
        if len(set(ids)) == len(ids) and set(kinds) & {Kind.NOT_TUMOUR}:
            self.samples.learn_kinds(ids, kinds)
        if (samples := table.find(*SAMPLE_COLUMNS)) is not None:
            own = map(self.samples.kind, samples)
            kinds = [
                new if old == Kind.UNKNOWN else old for old, new in zip(kinds, own, strict=True)
            ]
        table.kinds = pd.Series(map(int, kinds), table.cells.index)
        if (primary := table.find("diagnosis_is_primary_disease")) is not None:
            table.kinds = primary.str.casefold().map({"true": 0, "false": 2}).fillna(table.kinds)
        blank = pd.Series(
            [is_missing(id_) or id_.casefold() in SUMMARY_ROWS for id_ in ids],
            table.cells.index,
            bool,
        )
        self.log.drop(table.name, table.cells.index[blank], "no patient id")
        table.keep(~blank)
        if table.cells.empty:
            raise InputError(
                f"{table.name} has no patient ids. Name their column with --id-column."
            )


def _kinds(table: Table, patients: list[str]) -> list[Kind]:
    return column_kinds(((column_key(name), cells) for name, cells in table.columns()), patients)


def clinical_tables(
    sources: Source | Sequence[Source], blocks: dict[str, Block], id_names: list[str], log: ReadLog
) -> Clinical:
    """The tables, joined to these omics files. `id_names` are from --id-column, and must exist."""
    labels = (label for block in blocks.values() for label in block.ids())
    names = [name for block in blocks.values() for name, _ in block.id_columns()]
    tables = Clinical(sources, labels, log, id_names, names)
    everywhere = [(name, [""]) for name in (*names, *tables.id_names)]
    for name in id_names:
        if not asked_column(everywhere, [name]) and not tables.find(name):
            known = [*names, *(column for table in tables.tables for column in table.cells)]
            raise InputError(f"No file has a column {name!r} (--id-column). {suggest(name, known)}")
    return tables
