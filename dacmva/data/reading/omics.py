"""From any omics source to a matrix with one row a patient."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dacmva.data.matrix import Matrix
from dacmva.data.reading.block import Block, block_from_frame, block_from_sheet
from dacmva.data.reading.feature_names import match_features
from dacmva.data.reading.frames import Source, read_frame, source_name
from dacmva.data.reading.ids import (
    FIRST_NORMAL_TYPE,
    PATIENT_COLUMNS,
    SAMPLE_COLUMNS,
    Samples,
    column_key,
    match,
)
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.per_sample import is_sample_sheet, read_gdc_download, read_patient_folder
from dacmva.data.reading.sheet import open_sheet, reading
from dacmva.errors import InputError, examples
from dacmva.util.arrays import Array

ID_COLUMNS = (*SAMPLE_COLUMNS, *PATIENT_COLUMNS)

Axes = tuple[list[str], list[str], Array]  # samples, features, and values as samples x features


def read_block(source: Source, role: str, log: ReadLog, needs_ids: bool = True) -> Block:
    name = source_name(source, role)
    with reading(path := Path(name)):
        if (frame := read_frame(source)) is not None:
            block = block_from_frame(name, frame, needs_ids)
            del frame
            pa.default_memory_pool().release_unused()  # or Arrow keeps a Parquet file's worth
        elif path.is_dir():
            block = read_patient_folder(path)
        else:
            with open_sheet(path) as sheet:
                gdc = is_sample_sheet(sheet)
                block = (
                    read_gdc_download(path, sheet, log)
                    if gdc
                    else block_from_sheet(path, sheet, needs_ids)
                )
    if not block.values.size:
        raise InputError(f"{name} holds no numbers. It needs ids, feature names and values.")
    return block


def orient_by_patients(
    block: Block, patients: list[str], samples: Samples, patients_in: str | None, log: ReadLog
) -> Axes:
    """Patients lie along whichever axis holds the clinical table's ids."""
    known = samples.keys(patients)
    named = [label for label in block.labels if column_key(label[0]) in ID_COLUMNS]
    named = [label for label in named if samples.count_known(label[1], known)]
    ids = max(named or block.labels, key=lambda label: samples.count_known(label[1], known))
    in_rows, in_columns = (samples.count_known(axis, known) for axis in (ids[1], block.columns))
    if not (in_rows or in_columns):
        raise InputError(
            f"No patient id in {block.name} matches the clinical table. Its rows are "
            f"{examples(ids[1])} and its columns {examples(block.columns)}; the clinical ids are "
            f"{examples(patients)}. Use the same ids in both, or add a table that maps samples to "
            "patients with a second --clinical."
        )
    row_share, column_share = in_rows / len(ids[1]), in_columns / len(block.columns)
    if not patients_in and min(row_share, column_share) > max(row_share, column_share) / 2:
        raise InputError(
            f"Both the rows and the columns of {block.name} look like patient ids. "
            "Pass --patients-in rows or --patients-in columns."
        )
    if patients_in == "columns" or (not patients_in and column_share > row_share):
        return block.columns, _feature_names(block), block.values.T
    if others := [label[0] for label in block.labels if label is not ids and label[0]]:
        log.notes.append(f"{block.name}: ignored the text columns {examples(others)}")
    return ids[1], block.columns, block.values


def orient_by_features(block: Block, features: pd.Index) -> Axes:
    """Keep the known features, under their known names. Patients lie along the other axis."""
    down, across = (match_features(x, features) for x in (_feature_names(block), block.columns))
    if len(set(down)) > len(set(across)):
        labels, found, values = block.columns, down, block.values.T
    else:
        labels, found, values = id_column(block), across, block.values
        name = next(name for name, cells in block.labels if cells is labels)
        if match([name], features)[0] >= 0:
            raise InputError(f"{block.name} has no patient ids. Put them in its first column.")
    return labels, list(features[found[found >= 0]]), values[:, found >= 0]


def to_matrix(
    name: str,
    axes: Axes,
    samples: Samples,
    log: ReadLog,
    rename: Callable[[list[str]], list[str | None]] = list,
) -> Matrix:
    """One tumour sample a patient, and each feature once. Features are sorted by name.

    `rename` gives each patient's final id, or None to leave the patient out.
    """
    labels, features, values = axes
    rows = _distinct(name, labels, values, log)
    columns = sorted(_distinct(name, features, values.T, log), key=features.__getitem__)
    measured = np.isnan(values).sum(axis=1) < values.shape[1]
    chosen: dict[str, int] = {}
    # The lowest sample type is the primary tumour; then the first label in alphabetical order.
    for row in sorted(rows, key=lambda row: (samples.sample_type(labels[row]), labels[row])):
        if not measured[row]:
            log.drop(name, [labels[row]], "no measurements")
        elif samples.sample_type(labels[row]) >= FIRST_NORMAL_TYPE:
            log.drop(name, [labels[row]], "not a tumour sample")
        elif chosen.setdefault(samples.patient(labels[row]), row) != row:
            log.drop(name, [labels[row]], "a further sample; the lowest type, then label, is used")
    patients = sorted(chosen, key=chosen.__getitem__)
    kept = {new: chosen[old] for old, new in zip(patients, rename(patients), strict=True) if new}
    return Matrix(
        pd.Index(list(kept), dtype=str),
        pd.Index([features[column] for column in columns], dtype=str),
        values.T[np.ix_(columns, list(kept.values()))].T,
    )


def _distinct(name: str, labels: list[str], values: Array, log: ReadLog) -> list[int]:
    """The first row of each label, once repeats are settled."""
    places = defaultdict(list)
    for place, label in enumerate(labels):
        places[label].append(place)
    unnamed = [f"number {place + 1}" for place in places.pop("", [])]
    log.drop(name, unnamed, "a row or column without a name")
    conflicts = []
    for label, (first, *repeats) in places.items():
        if not all(np.array_equal(values[first], values[r], equal_nan=True) for r in repeats):
            conflicts.append(label)
        else:
            log.drop(name, [label] * len(repeats), "an exact repeat")
    left_out = set(log.settle(name, conflicts, "values"))
    return [rows[0] for label, rows in places.items() if label not in left_out]


def id_column(block: Block) -> list[str]:
    """The column named as ids; else the first that is neither empty nor a row number."""
    by_name = {column_key(name): cells for name, cells in reversed(block.labels)}
    for key in ID_COLUMNS:
        if key in by_name:
            return by_name[key]
    columns = [cells for _, cells in block.labels if any(cells)] or [block.labels[0][1]]
    numbering = [[str(n + start) for n in range(len(columns[0]))] for start in (0, 1)]
    return next((cells for cells in columns if cells not in numbering), columns[0])


def _feature_names(block: Block) -> list[str]:
    """cBioPortal's symbols may be blank or repeated, and then the Entrez id tells them apart."""
    by_name = {column_key(name): cells for name, cells in block.labels}
    if not {"hugo_symbol", "entrez_gene_id"} <= by_name.keys():
        return id_column(block)
    symbols, uses = by_name["hugo_symbol"], Counter(by_name["hugo_symbol"])
    numbers = ("" if is_missing(number) else number for number in by_name["entrez_gene_id"])
    return [
        number if is_missing(symbol) else f"{symbol}|{number}" if uses[symbol] > 1 else symbol
        for symbol, number in zip(symbols, numbers, strict=True)
    ]
