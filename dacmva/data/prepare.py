"""From two omics sources and their clinical tables to a cohort."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.counts import log_counts, looks_like_counts
from dacmva.data.matrix import Matrix
from dacmva.data.reading.block import Block
from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.frames import Source
from dacmva.data.reading.ids import column_key, match
from dacmva.data.reading.log import DUPLICATE_RULES, ReadLog
from dacmva.data.reading.omics import (
    orient_by_patients,
    read_block,
    to_matrix,
)
from dacmva.data.reading.outcomes import PER_YEAR, OutcomeOptions, is_multisurv, read_outcomes
from dacmva.errors import InputError, check_choice, examples, suggest
from dacmva.util.folders import check_writable
from dacmva.util.options import listed

GROUP_COLUMNS = ("project_id", "cancer type abbreviation", "cancer_type", "cancer")
NOTHING = Matrix.empty()
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def prepare(
    a: Source | None,
    b: Source | None,
    clinical: Source | Sequence[Source],
    out: str | Path | None = None,
    *,
    endpoint: str | None = None,
    time_column: str | None = None,
    time_unit: str | None = None,
    event_column: str | None = None,
    event_value: str | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    groups: str | Sequence[str] = (),
    centre_column: str | None = None,
    split_column: str | None = None,
    covariates: str | Sequence[str] = (),
    patients_in: str | None = None,
    duplicates: str = "error",
) -> Cohort:
    """Read files or data frames into a cohort, and save it to `out` if that is given.

    The arguments are those of `dacmva prepare`.
    """
    check_choice("--time-unit", time_unit, (None, *PER_YEAR))
    check_choice("--patients-in", patients_in, (None, "rows", "columns"))
    check_choice("--duplicates", duplicates, DUPLICATE_RULES)
    if out is not None:
        check_writable(Path(out), "cohort")
    log = ReadLog(duplicates)
    if a is None and b is None:
        raise InputError(
            "Give --a and --b, or one of them for a cohort that only validates a model."
        )
    blocks = {n: read_block(s, n, log) for n, s in {"A": a, "B": b}.items() if s is not None}
    tables = Clinical(
        clinical, (label for block in blocks.values() for label in block.ids()), log, id_column
    )
    outcomes, outcome_columns = read_outcomes(
        tables, OutcomeOptions(endpoint, time_column, time_unit, event_column, event_value)
    )
    outcomes = _with_labels(tables, outcomes, group_column, centre_column, split_column)
    outcomes = _in_groups(tables, outcomes, listed(groups))
    outcome_keys = {column_key(name) for name in outcome_columns}
    if leaking := [name for name in listed(covariates) if column_key(name) in outcome_keys]:
        raise InputError(
            f"--covariates names {examples(leaking)}, which is the outcome. Remove it."
        )
    extras = {name: tables.covariate(name, "--covariates") for name in listed(covariates)}

    # Each block is let go as its matrix is made, which halves the peak memory.
    matrix_a, matrix_b = (
        _matrix(blocks.pop(name), tables, outcomes.index, outcome_keys, patients_in)
        if name in blocks
        else NOTHING
        for name in "AB"
    )
    measured = outcomes.index.isin(matrix_a.patients.union(matrix_b.patients))
    log.drop(tables.name, outcomes.index[~measured], "in neither omics file")
    outcomes = outcomes[measured]
    _check_usable(tables, outcomes, matrix_a, matrix_b)
    extra_table = pd.DataFrame(
        {n: c.reindex(outcomes.index) for n, c in extras.items()}, outcomes.index
    )
    modalities = {n: m for n, m in {"a": matrix_a, "b": matrix_b}.items() if m is not NOTHING}
    cohort = Cohort(modalities, outcomes, extra_table, False, log.lines(), log.dropped_table())
    if out is not None:
        cohort.save(out)
    return cohort


def _matrix(
    block: Block, tables: Clinical, patients: pd.Index, outcome: set[str], patients_in: str | None
) -> Matrix:
    log, everyone = tables.log, tables.patients
    labels, features, values = orient_by_patients(block, everyone, tables.samples, patients_in, log)
    if leaking := [name for name in features if column_key(name) in outcome]:
        log.drop(block.name, leaking, "a feature that is the outcome itself")
        kept = [name not in leaking for name in features]
        features, values = [name for name in features if name not in leaking], values[:, kept]

    def clinical_ids(ids: list[str]) -> list[str | None]:
        found = [everyone[place] if place >= 0 else None for place in match(ids, everyone)]
        for id_, patient in zip(ids, found, strict=True):
            if patient not in patients:
                reason = (
                    "no usable outcome, or not chosen" if patient else "not in the clinical table"
                )
                log.drop(block.name, [id_], reason)
        return [patient if patient in patients else None for patient in found]

    matrix = to_matrix(block.name, (labels, features, values), tables.samples, log, clinical_ids)
    block.values = values = values[:0, :0].copy()
    matrix = matrix.take(patients)
    if looks_like_counts(matrix.values):
        log.notes.append(f"{block.name}: raw counts, stored as log2(1 + count)")
        return log_counts(matrix)
    return matrix


def _with_labels(
    tables: Clinical,
    outcomes: pd.DataFrame,
    group: str | None,
    centre: str | None,
    split: str | None,
) -> pd.DataFrame:
    if not group and (found := tables.find(*GROUP_COLUMNS)):
        group = str(found[1].name)
    if not split and any(map(is_multisurv, tables.tables)):
        split = "group"
    for role, name in {"group": group, "centre": centre, "split": split}.items():
        if name:
            labels = tables.labels(*tables.require(name, f"--{role}-column"))
            outcomes[role] = labels.reindex(outcomes.index).fillna("unknown").astype(str)
            tables.log.notes.append(f"{role}: column {name!r}")
    if split:
        roles = outcomes["split"].str.casefold().map(SPLIT_WORDS)
        if roles.isna().any():
            wrong = outcomes["split"][roles.isna()]
            raise InputError(
                f"{tables.name}: column {split!r} has {wrong.iloc[0]!r} for patient "
                f"{wrong.index[0]!r}. Give every patient train, validation or test."
            )
        outcomes["split"] = roles
    return outcomes


def _in_groups(tables: Clinical, outcomes: pd.DataFrame, groups: list[str]) -> pd.DataFrame:
    if not groups:
        return outcomes
    if "group" not in outcomes:
        raise InputError(
            f"--groups needs a column of groups in {tables.name}: pass --group-column."
        )

    def short(name: str) -> str:
        return name.casefold().removeprefix("tcga-")

    known = outcomes["group"].map(short)
    for name in groups:
        if short(name) not in set(known):
            choices = suggest(name, sorted(set(outcomes["group"])))
            raise InputError(f"{tables.name} has no group {name!r} (--groups). {choices}")
    chosen = known.isin([short(name) for name in groups])
    tables.log.drop(tables.name, outcomes.index[~chosen], "not in --groups")
    return outcomes[chosen]


def _check_usable(tables: Clinical, outcomes: pd.DataFrame, a: Matrix, b: Matrix) -> None:
    if a is not NOTHING and b is not NOTHING and a.patients.intersection(b.patients).empty:
        raise InputError(
            f"No patient has both modalities and an outcome: A has {len(a.patients):,} "
            f"({examples(a.patients)}) and B has {len(b.patients):,} ({examples(b.patients)}). "
            "Paired patients are what links A to B; check that both files use the same ids."
        )
    if not outcomes["event"].any():
        raise InputError(
            f"{tables.name}: no patient had the event. Check --event-column and --event-value."
        )
