"""The benchmark's input: feature tables over the same rows, and targets with gaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort, display_name
from dacmva.data.reading.block import Block
from dacmva.data.reading.frames import Source, as_text
from dacmva.data.reading.ids import column_key, loose_key
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.omics import read_block
from dacmva.data.reading.orientation import id_column
from dacmva.errors import InputError, examples, suggest
from dacmva.util.arrays import Array, digest

MOST_CLASSES = 10  # a number with more values than this is continuous


@dataclass(frozen=True)
class Dataset:
    """A target is class numbers, or for survival two columns: time and event. NaN is no label."""

    tables: dict[str, Array]
    targets: dict[str, Array]
    notes: list[str]
    simulated: bool = False

    @property
    def labelled(self) -> Array:
        return ~np.isnan(np.column_stack(list(self.targets.values()))).any(axis=1)

    @property
    def fingerprint(self) -> str:
        return digest(*(part for pair in (self.tables | self.targets).items() for part in pair))


def from_cohort(cohort: Cohort) -> Dataset:
    """Each modality, on the patients who have them all, with survival as the target."""
    matrices = {display_name(name): matrix for name, matrix in cohort.modalities.items()}
    shared = np.all([cohort.patients.isin(m.patients) for m in matrices.values()], axis=0)
    tables = {name: m.take(cohort.patients[shared]).values for name, m in matrices.items()}
    survival = np.column_stack([cohort.time, cohort.event])[shared]
    return Dataset(tables, {"survival": survival}, [], cohort.simulated)


def from_tables(
    sources: Sequence[Source], targets: list[str], exclude: list[str], bins: str
) -> Dataset:
    """Every numeric column that is neither a target nor excluded is a feature.

    Several tables are joined on their ids, and a target may be in any of them.
    """
    log = ReadLog()
    blocks = [read_block(s, f"number {n}", log, needs_ids=False) for n, s in enumerate(sources, 1)]
    rows = _shared_rows(blocks, log)
    columns = {name: _column(blocks, rows, name) for name in (*targets, *exclude)}
    spared = {column_key(name) for name in columns}
    tables: dict[str, Array] = {}
    for block, chosen in zip(blocks, rows, strict=True):
        kept = np.array([column_key(name) not in spared for name in block.columns])
        if kept.any():  # else it is a table of labels alone
            name = Path(block.name).name.partition(".")[0]
            name = f"{name} ({len(tables) + 1})" if name in tables else name
            tables[name] = block.values[np.ix_(chosen, kept)]
            text = [label for label, _ in block.labels if label and column_key(label) not in spared]
            ignored = f"; ignored {examples(text)}" if text else ""
            log.notes.append(f"{name}: {len(chosen):,} rows, {kept.sum():,} features{ignored}")
    if not tables:
        raise InputError("No feature is left once the targets and --exclude are set aside.")
    classes = {name: _classes(name, columns[name], bins, log) for name in targets}
    return Dataset(tables, classes, log.lines())


def _shared_rows(blocks: list[Block], log: ReadLog) -> list[Array]:
    """Each block's rows for the ids that all blocks have."""
    ids = [pd.Index(map(loose_key, id_column(block)) if block.labels else []) for block in blocks]
    if len(blocks) == 1:
        return [np.flatnonzero((~np.isnan(blocks[0].values)).sum(axis=1))]
    for block, index in zip(blocks, ids, strict=True):
        if index.empty or not index.is_unique:
            raise InputError(
                f"{block.name} needs a first column of distinct ids, to join it to the other "
                "tables."
            )
    shared = reduce(pd.Index.intersection, ids)
    if shared.empty:
        raise InputError(f"No id is in every table: {' against '.join(map(examples, ids))}.")
    for block, index in zip(blocks, ids, strict=True):
        log.drop(block.name, index.difference(shared), "not in every table")
    return [index.get_indexer(shared) for index in ids]


def _column(blocks: list[Block], rows: list[Array], name: str) -> pd.Series:
    for block, chosen in zip(blocks, rows, strict=True):
        for label, cells in block.labels:
            if column_key(label) == column_key(name):
                text = pd.Series(cells).iloc[chosen].str.casefold()
                return text.mask(text.map(is_missing))
        for place, label in enumerate(block.columns):
            if column_key(label) == column_key(name):
                return pd.Series(block.values[chosen, place])
    known = [n for block in blocks for n in (*(label for label, _ in block.labels), *block.columns)]
    raise InputError(f"No table has a column {name!r}. {suggest(name, known)}")


def _classes(name: str, column: pd.Series, bins: str, log: ReadLog) -> Array:
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > MOST_CLASSES:
        cuts = (
            [column.mean()]
            if bins == "mean"
            else column.quantile(np.arange(1, int(bins)) / int(bins))
        )
        log.notes.append(f"{name}: cut at {', '.join(f'{cut:.4g}' for cut in np.unique(cuts))}")
        column = pd.Series(np.searchsorted(np.unique(cuts), column)).where(
            column.notna().to_numpy()
        )
    counts = column.value_counts()
    if len(counts) < 2 or counts.median() < 2:
        raise InputError(
            f"Target {name!r} cannot be learned: it has {len(counts):,} different values "
            f"({examples(as_text(counts.index.to_series()))}) in {counts.sum():,} rows."
        )
    if counts.iloc[-1] < 0.01 * counts.sum():
        log.notes.append(
            f"{name}: class {counts.index[-1]!r} has only {counts.iloc[-1]} rows. Small samples "
            "will lack it, and its test rows then count as errors."
        )
    return np.where(column.isna(), np.nan, pd.factorize(column, sort=True)[0])
