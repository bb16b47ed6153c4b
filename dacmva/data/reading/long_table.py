"""Tables with a row for each sample and feature, as tidy data and databases have them."""

import re
from itertools import permutations

import numpy as np
import pandas as pd

from dacmva.data.reading.block import FEATURE_COLUMN, Block
from dacmva.data.reading.id_columns import PERSON_ID, counts_rows
from dacmva.data.reading.ids import PATIENT_COLUMNS, SAMPLE_COLUMNS, column_key
from dacmva.data.reading.limits import check_size
from dacmva.data.reading.log import ReadLog
from dacmva.errors import InputError, examples

MOST_VALUE_COLUMNS = 10
LEAST_FEATURES = 10  # fewer, in a column of unknown name, may be visits or kinds of sample
MODALITY_COLUMN = re.compile(r"view|assay|modality|omics?|layer|data_?type")
WIDE = "Save it with a row for each patient and a column for each feature."


def widened(block: Block, log: ReadLog) -> Block:
    """A long table with a row for each sample. Any other table comes back as it is."""
    if len(block.columns) > MOST_VALUE_COLUMNS or not (pair := _naming_columns(block)):
        return block
    (sample_name, samples), (feature_name, features) = (block.labels[place] for place in pair)
    long = f"{block.name} is a long table, with a row for each {sample_name!r} and {feature_name!r}"
    if len(block.columns) > 1:
        raise InputError(
            f"{long}, and has several columns of values ({examples(block.columns)}). Keep one."
        )
    for name, cells in block.labels:
        if MODALITY_COLUMN.fullmatch(column_key(name)) and len(kinds := sorted(set(cells))) > 1:
            raise InputError(f"{long}, and mixes {examples(kinds)}. Give each its own file.")
    cells = pd.DataFrame({"row": samples, "column": features, "value": block.values[:, 0]})
    cells = cells.drop_duplicates()
    (rows, ids), (columns, names) = pd.factorize(cells["row"]), pd.factorize(cells["column"])
    if 2 * len(cells) < len(ids) * len(names) or cells["value"].nunique() == 1:
        raise InputError(f"{long}, and does not say whether the pairs it lacks are 0. {WIDE}")
    check_size(block.name, len(ids) * len(names))
    values = np.full((len(ids), len(names)), np.nan, np.float32)
    repeated = cells.duplicated(["row", "column"]).to_numpy()
    values[rows[~repeated], columns[~repeated]] = cells["value"][~repeated]
    conflicts = (cells["row"][repeated] + ", " + cells["column"][repeated]).unique()
    if log.settle(block.name, list(conflicts), "values"):
        values[rows[repeated], columns[repeated]] = np.nan
    # Columns that describe the samples, such as their patient or type, stay beside them.
    described = (pd.Series(column).groupby(samples, sort=False) for _, column in block.labels)
    labels = [
        (name, by_sample.first().tolist())
        for (name, _), by_sample in zip(block.labels, described, strict=True)
        if by_sample.nunique().max() == 1
    ]
    log.notes.append(long)
    return Block(block.name, labels, list(names), values, id_names=block.id_names)


def check_wide(name: str, labels: list[str], features: int) -> None:
    """Refuse ids that repeat so often that the rows must be measurements, and not samples."""
    if (each := len(labels) / len(set(labels))) > max(3, features):
        raise InputError(
            f"{name} has about {each:.0f} rows for each patient, and is not a table of one "
            f"sample, feature and value a row. {WIDE}"
        )


def _naming_columns(block: Block) -> tuple[int, int] | None:
    """Two columns that each repeat, and together tell the rows apart."""
    keys, rows = [column_key(name) for name, _ in block.labels], len(block.values)
    levels = [len(set(cells)) for _, cells in block.labels]
    is_id = [key in (*SAMPLE_COLUMNS, *PATIENT_COLUMNS) or PERSON_ID.fullmatch(key) for key in keys]
    order = sorted(range(len(keys)), key=lambda p: (not is_id[p], keys[p] not in SAMPLE_COLUMNS))
    for sample, feature in permutations(order, 2):
        least = 2 if FEATURE_COLUMN.fullmatch(keys[feature]) else LEAST_FEATURES
        alone = is_id[sample] and levels[sample] == 1
        if is_id[feature] or counts_rows(block.labels[feature][1]):
            continue
        if levels[feature] < least or 1.5 * levels[sample] > rows:
            continue
        if alone or 1.5 * levels[feature] <= rows:
            pairs = set(zip(block.labels[sample][1], block.labels[feature][1], strict=True))
            if len(pairs) > (0.4 if least == 2 and is_id[sample] else 0.9) * rows:
                return sample, feature
    return None
