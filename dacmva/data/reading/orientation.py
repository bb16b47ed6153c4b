"""Which way round a block lies, and which of its labels are patients."""

import re
from collections import Counter
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from dacmva.data.reading.block import Block
from dacmva.data.reading.feature_names import match_features
from dacmva.data.reading.id_columns import (
    ROW_NAMES,
    Column,
    asked_column,
    counts_rows,
    joining_column,
    likeliest_column,
)
from dacmva.data.reading.ids import PATIENT_COLUMNS, SAMPLE_COLUMNS, Samples, column_key
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.numbers import is_missing, numeric_share
from dacmva.data.reading.sample_kinds import column_kinds
from dacmva.errors import InputError, examples
from dacmva.util.arrays import Array

ID_COLUMNS = (*SAMPLE_COLUMNS, *PATIENT_COLUMNS)
# Columns and rows that describe or sum up the features.
SUMMARY = re.compile(
    r"([a-z]+_?)?(length|start|end|stop|position|mean|median|total)(_(position|pos|bp|kb))?"
    r"|width|strand|pos|gc(_content)?|average|sum|sd|variance|log2?_?(fc|fold_?change)"
    r"|p_?val(ue)?|padj|fdr"
)
# Totals, and the reads that HTSeq and STAR could not assign.
TALLY = re.compile(
    r"__[a-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:(grand )?total|sum)"
)
# What salmon, kallisto, RSEM and STAR report of one sample.
MEASURE = re.compile(r"(tpm|fpkm|rpkm)(_\D*)?|numreads|(est|expected|raw)_counts?|(un)?stranded\D*")

Axes = tuple[list[str], list[str], Array]  # samples, features, and values as samples x features


class UnmatchedError(InputError):
    """No id of a file is among those that it should join."""


def orient_by_patients(
    block: Block,
    patients: list[str],
    id_names: Collection[str],
    samples: Samples,
    patients_in: str | None,
    log: ReadLog,
) -> Axes:
    """Patients lie along whichever axis holds the known ids, from columns named `id_names`."""
    known, candidates = samples.keys(patients), block.id_columns()
    in_columns = samples.count_known(block.columns, known)
    column_share, ids = in_columns / len(block.columns), None
    if patients_in != "columns":
        # With the patients plainly in the columns, no other column is a rival for their ids.
        if column_share > 0.5 and not patients_in:
            candidates = [max(candidates, key=lambda c: samples.count_known(c[1], known))]
        ids = joining_column(block.name, candidates, samples, known, id_names, ID_COLUMNS)
    if not (ids or in_columns):
        rows = (candidates or block.labels)[0]
        raise UnmatchedError(
            f"No patient id in {block.name} matches the clinical table. Its rows are "
            f"{examples(rows[1])} and its columns {examples(block.columns)}; the clinical ids are "
            f"{examples(patients)}. Use the same ids in both, name their column with --id-column "
            f"({ROW_NAMES} if it has no name), or add a table that maps samples to patients with "
            "a second --clinical."
        )
    row_share = samples.count_known(ids[1], known) / len(ids[1]) if ids else 0
    if not patients_in and min(row_share, column_share) > max(row_share, column_share) / 2:
        raise InputError(
            f"Both the rows and the columns of {block.name} look like patient ids. "
            "Pass --patients-in rows or --patients-in columns."
        )
    if ids is None or (not patients_in and column_share > row_share):
        axes = block.columns, _feature_names(block), block.values.T
        for name, cells in block.labels:
            if (
                cells is axes[1]
                and samples.count_known([name], known)
                and numeric_share(cells) == 1
            ):
                raise InputError(
                    f"{block.name} has no feature names. Put them in its first column."
                )
    else:
        axes = _in_rows(block, ids, log)
        described = ((column_key(name), cells) for name, cells in block.labels)
        samples.learn_kinds(ids[1], column_kinds(described, ids[1]))
    tallies = [name for name in axes[1] if TALLY.fullmatch(name)]
    log.drop(block.name, tallies, "a total, not a feature")
    axes = _without_features(axes, set(tallies))
    return _only_patients(block, axes, lambda x: bool(samples.count_known([x], known)), log)


def orient_by_features(block: Block, features: pd.Index, log: ReadLog) -> Axes:
    """Keep the known features, under their known names. Patients lie along the other axis."""
    names, down, across = _feature_matches(block, features)
    if len(set(down)) > len(set(across)):
        _check_columns(block, names, features)
        axes = block.columns, names[1], block.values.T
        found = down
    else:
        spare = [c for c in block.spare if across[block.columns.index(c[0])] < 0 and _no_gene(c[0])]
        ids = asked_column(block.labels, block.id_names)
        if ids is None and (across >= 0).any():
            ids = likeliest_column(block.name, block.labels, spare)
        ids = ids or block.labels[0]
        if match_features([ids[0]], features)[0] >= 0:
            raise InputError(f"{block.name} has no patient ids. Put them in its first column.")
        axes, found = (ids[1], block.columns, block.values), across
    labels, _, values = _only_patients(block, axes, lambda _: False, log)
    return labels, list(features[found[found >= 0]]), values[:, found >= 0]


def shared_features(block: Block, features: pd.Index) -> Array:
    """Whether the block has each of `features`, along either axis and in any spelling."""
    found = max(_feature_matches(block, features)[1:], key=lambda places: len(set(places)))
    return np.isin(np.arange(len(features)), found)


def id_column(block: Block) -> list[str]:
    """The column named as ids; else the first that is neither empty nor a row number."""
    by_name = {column_key(name): cells for name, cells in reversed(block.labels)}
    for key in ID_COLUMNS:
        if key in by_name:
            return by_name[key]
    columns = [cells for _, cells in block.labels if any(cells)] or [block.labels[0][1]]
    return next((cells for cells in columns if not counts_rows(cells)), columns[0])


def _in_rows(block: Block, ids: Column, log: ReadLog) -> Axes:
    if others := [name for name, cells in block.labels if cells is not ids[1] and name]:
        log.notes.append(
            f"{block.name}: ids from {ids[0] or ROW_NAMES!r}; ignored {examples(others)}"
        )
    # Ids that are numbers were read as a feature too, and may be there twice.
    copies = {
        name
        for name, cells in block.spare
        if cells == ids[1] and (len(cells) > 3 or cells is ids[1])
    }
    return _without_features((ids[1], block.columns, block.values), copies)


def _without_features(axes: Axes, names: set[str]) -> Axes:
    labels, features, values = axes
    kept = [place for place, name in enumerate(features) if name not in names]
    return (labels, [features[place] for place in kept], values[:, kept]) if names else axes


def _only_patients(block: Block, axes: Axes, is_known: Callable[[str], bool], log: ReadLog) -> Axes:
    """Leave out the likes of `Length` and `Total`, and any column of one word among ids."""
    labels, features, values = axes
    odd = {label for label in labels if SUMMARY.fullmatch(column_key(label))}
    if labels is block.columns:
        starts = {label[:3] for label in labels if re.search(r"\d", label)}
        words = {x for x in labels if re.fullmatch(r"\D*[a-z]{3}\D*", x) and x[:3] not in starts}
        odd |= words if len(words - odd) <= min(10, len(labels) / 4) else set()
    if not (odd := {label for label in odd if not is_known(label)}):
        return axes
    log.drop(block.name, sorted(odd), "it describes the features, and is not a patient")
    kept = [place for place, label in enumerate(labels) if label not in odd]
    return [labels[place] for place in kept], features, values[kept]


def _feature_matches(block: Block, features: pd.Index) -> tuple[Column, Array, Array]:
    """The label column that names most features, its matches, and those of the header."""
    usual = _feature_names(block)
    name = next((name for name, cells in block.labels if cells is usual), "")
    columns = [
        (name, usual),
        *(c for c in block.labels if c[1] is not usual and not counts_rows(c[1])),
    ]
    found = [match_features(cells, features) for _, cells in columns]
    best = max(range(len(columns)), key=lambda place: len(set(found[place])))
    return columns[best], found[best], match_features(block.columns, features)


def _check_columns(block: Block, names: Column, features: pd.Index) -> None:
    """Refuse one sample's own file, whose columns name no patient."""
    if len(measures := [c for c in block.columns if MEASURE.fullmatch(column_key(c))]) > 1:
        raise InputError(
            f"{block.name} measures one sample in several ways ({examples(measures)}). Keep the "
            "column that the model was trained on, with the patient's id as its name."
        )
    like_a_feature = re.sub(r"\d+", "0", names[0]) == re.sub(r"\d+", "0", names[1][0]) != "0"
    if numeric_share(block.columns) == 1 and (
        like_a_feature or match_features([names[0]], features)[0] >= 0
    ):
        raise InputError(f"{block.name} has no header. Add a first row with the patients' ids.")


def _no_gene(name: str) -> bool:
    return not (name.isupper() or re.search(r"\d", name))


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
