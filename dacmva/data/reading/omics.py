"""From any omics source to a matrix with one row a patient."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dacmva.data.matrix import Matrix
from dacmva.data.reading.block import Block, block_from_frame, block_from_sheet
from dacmva.data.reading.frames import Source, read_frame, source_name
from dacmva.data.reading.ids import PATIENT_COLUMNS, SAMPLE_COLUMNS, Samples, column_key
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.long_table import check_wide, widened
from dacmva.data.reading.orientation import Axes
from dacmva.data.reading.per_sample import is_sample_sheet, read_gdc_download, read_patient_folder
from dacmva.data.reading.sample_kinds import FURTHER_SAMPLE, Kind, column_kinds
from dacmva.data.reading.sheet import open_sheet, reading
from dacmva.errors import InputError
from dacmva.util.arrays import Array
from dacmva.util.options import listed

REPLICATE = re.compile(r"\.?(rep|t|s)?[\d.]*[a-c]?(\.im\d)?")  # P7-1, P7_rep2, P7b, P7-T01-IM5
GAP_CODES = (-9999, -999, -99, 999, 9999)


def read_block(
    source: Source,
    role: str,
    log: ReadLog,
    needs_ids: bool = True,
    id_column: str | Sequence[str] | None = None,
) -> Block:
    """Read any source of measurements. `role` names one that is not a file, in messages."""
    name, id_names = source_name(source, role), listed(id_column)
    with reading(path := Path(name)):
        if (frame := read_frame(source)) is not None:
            block = block_from_frame(name, frame, needs_ids, id_names)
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
                    else block_from_sheet(path, sheet, needs_ids, id_names)
                )
    if not block.values.size:
        raise InputError(f"{name} holds no numbers. It needs ids, feature names and values.")
    log.drop(name, block.text_rows, "a row of text")
    return _primary_rows(widened(block, log), log) if needs_ids else block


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
    if labels:
        check_wide(name, labels, len(features))
    rows = _distinct(name, labels, values, log)
    columns = sorted(_distinct(name, features, values.T, log), key=features.__getitem__)
    chosen = _one_sample_each(name, labels, rows, values, samples, log)
    patients = sorted(chosen, key=chosen.__getitem__)
    kept = {new: chosen[old] for old, new in zip(patients, rename(patients), strict=True) if new}
    return Matrix(
        pd.Index(list(kept), dtype=str),
        pd.Index([features[column] for column in columns], dtype=str),
        _without_codes(name, values.T[np.ix_(columns, list(kept.values()))], log).T,
    )


def _one_sample_each(
    name: str, labels: list[str], rows: list[int], values: Array, samples: Samples, log: ReadLog
) -> dict[str, int]:
    """The row that stands for each patient."""
    measured = np.isnan(values).sum(axis=1) < values.shape[1]
    preferences = {row: samples.preference(labels[row]) for row in rows}
    chosen: dict[str, int] = {}
    undecided = []
    for row in sorted(rows, key=preferences.__getitem__):
        label, patient = labels[row], samples.patient(labels[row])
        if not measured[row]:
            log.drop(name, [label], "no measurements")
        elif samples.kind(label) == Kind.NOT_TUMOUR:
            log.drop(name, [label], "not a tumour sample")
        elif (first := chosen.setdefault(patient, row)) != row:
            log.drop(name, [label], FURTHER_SAMPLE)
            suffixes = (samples.suffix(labels[one]) for one in (first, row))
            replicates = all(x is not None and REPLICATE.fullmatch(x) for x in suffixes)
            unknown = {*preferences[first][:2], *preferences[row][:2]} == {Kind.UNKNOWN}
            if unknown and not replicates:
                undecided.append(patient)
    fix = "Add a SAMPLE_TYPE column (Primary, Metastasis, Normal) to the table of samples"
    for patient in log.settle(name, sorted(set(undecided)), "samples of unknown kind", fix):
        del chosen[patient]
    return chosen


def _primary_rows(block: Block, log: ReadLog) -> Block:
    """Where the table itself describes its samples, the best kind that each patient has."""
    by_key = {column_key(name): cells for name, cells in block.labels}
    patients = next(
        (by_key[key] for key in (*PATIENT_COLUMNS, *SAMPLE_COLUMNS) if key in by_key), None
    )
    if len(by_key) < 2 or not (patients := patients or block.labels[0][1]):
        return block
    kinds = column_kinds(by_key.items(), patients)
    labels = next((by_key[key] for key in SAMPLE_COLUMNS if key in by_key), patients)
    best: dict[str, tuple[Kind, str]] = {}
    for patient, kind, label in sorted(zip(patients, kinds, labels, strict=True)):
        best.setdefault(patient, (kind, label))
    rows = []
    for row, (patient, kind, label) in enumerate(zip(patients, kinds, labels, strict=True)):
        if kind == Kind.NOT_TUMOUR:
            log.drop(block.name, [label], "not a tumour sample")
        elif (kind, label) != best[patient] and {kind, best[patient][0]} != {Kind.UNKNOWN}:
            log.drop(block.name, [label], FURTHER_SAMPLE)
        else:
            rows.append(row)
    return block if len(rows) == len(patients) else block.take(rows)


def _without_codes(name: str, values: Array, log: ReadLog) -> Array:
    """Blank a value such as -999 that lies far beyond every other."""
    if not values.size:
        return values
    for extreme in (np.fmin, np.fmax):
        if (code := extreme.reduce(values, axis=None)) in GAP_CODES:
            coded = values == code
            if 0 < 5 * extreme.reduce(values[~coded], initial=code / 1e9) / code < 1:
                log.notes.append(f"{name}: {coded.sum():,} values of {code:g} count as missing")
                values[coded] = np.nan
    return values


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
