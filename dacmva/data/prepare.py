"""From omics sources and their clinical tables to a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.checks.leaks import outcome_copies, outcome_covariates
from dacmva.data.checks.losses import check_lost_outcomes
from dacmva.data.checks.pairing import check_pairing
from dacmva.data.checks.twins import without_twins
from dacmva.data.cohort import Cohort
from dacmva.data.counts import log_counts, looks_like_counts
from dacmva.data.covariates import check_learnable
from dacmva.data.joining import joined_matrices
from dacmva.data.matrix import Matrix
from dacmva.data.reading.clinical import Clinical, clinical_tables
from dacmva.data.reading.frames import Source
from dacmva.data.reading.ids import column_key
from dacmva.data.reading.labels import in_groups, read_labels, with_labels
from dacmva.data.reading.log import CHECKS, DUPLICATE_RULES, NO_OUTCOME, ReadLog
from dacmva.data.reading.modalities import Modalities, holds_modalities, named_sources
from dacmva.data.reading.omics import read_block
from dacmva.data.reading.orientation import shared_features
from dacmva.data.reading.outcome_columns import PER_YEAR, OutcomeOptions, is_outcome_name
from dacmva.data.reading.outcomes import Outcomes, read_outcomes
from dacmva.errors import InputError, check_choice, examples
from dacmva.util.arrays import Array
from dacmva.util.folders import check_writable
from dacmva.util.options import listed


def prepare(
    a: Source | Modalities | None = None,
    b: Source | Sequence[Source] | None = None,
    clinical: Source | Sequence[Source] | None = None,
    out: str | Path | None = None,
    *,
    modalities: Modalities | None = None,
    endpoint: str | None = None,
    time_column: str | None = None,
    time_unit: str | None = None,
    start_column: str | None = None,
    event_column: str | None = None,
    event_value: str | None = None,
    id_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    groups: str | Sequence[str] = (),
    centre_column: str | None = None,
    split_column: str | None = None,
    covariates: str | Sequence[str] = (),
    features_from: Modalities | None = None,
    drop_without_outcome: bool = False,
    patients_in: str | None = None,
    duplicates: str = "error",
    allow: str | Sequence[str] = (),
) -> Cohort:
    """Read files or data frames into a cohort, and save it to `out` if that is given.

    The modalities are `a` and `b`, or a mapping or a MuData in place of both:

        prepare("methylation.tsv", "mrna.csv", "clinical.csv")
        prepare({"mrna": mrna, "protein": "rppa.tsv"}, "clinical.csv")
        prepare(mudata)  # whose `obs` is the clinical table

    The other arguments are the options of `dacmva prepare`. `features_from` is a mapping too.
    """
    sources, clinical, out = _arguments(a, b, clinical, out, modalities)
    references = named_sources(features_from, option="--features-from")
    check_choice("--time-unit", time_unit, (None, *PER_YEAR))
    check_choice("--patients-in", patients_in, (None, "rows", "columns"))
    check_choice("--duplicates", duplicates, DUPLICATE_RULES)
    for check in listed(allow):
        check_choice("--allow", check, CHECKS)
    for name in references:
        check_choice("--features-from", name, sources)
    if out is not None:
        check_writable(Path(out), "cohort", [*sources.values(), *references.values(), *clinical])

    log = ReadLog(duplicates, allowed=listed(allow))
    blocks = {name: read_block(s, name, log, id_column=id_column) for name, s in sources.items()}
    files = {name: block.name for name, block in blocks.items()}
    tables = clinical_tables(clinical, blocks, listed(id_column), log)
    options = OutcomeOptions(
        endpoint, time_column, time_unit, event_column, event_value, start_column
    )
    read = read_outcomes(tables, options)
    labels = read_labels(tables, group_column, centre_column, split_column)
    chosen = in_groups(tables.name, labels, listed(groups)) if listed(groups) else None

    matrices = joined_matrices(blocks, tables, patients_in, chosen)
    outcomes = _measured(tables, read, matrices, chosen, drop_without_outcome)
    for name, matrix in matrices.items():
        matrix = _without_leaks(files[name], matrix, outcomes, read.columns, log)
        matrices[name] = (
            _shared(files[name], matrix, references[name], log) if name in references else matrix
        )
    plentiful = max(matrices, key=lambda name: len(matrices[name].patients))
    for name in sorted(matrices.keys() - {plentiful}):
        check_pairing(matrices[plentiful], matrices[name], (files[plentiful], files[name]), log)
    kept = without_twins(matrices, files, outcomes, log)
    outcomes = outcomes[np.any([outcomes.index.isin(ids) for ids in kept.values()], axis=0)]
    _check_events(tables, outcomes)
    if drop_without_outcome:
        outcomes = outcomes[outcomes["time"].notna()]
    extras = _covariates(tables, listed(covariates), outcomes, read.columns)
    for name, matrix in matrices.items():
        matrices[name] = matrix = matrix.take(outcomes.index[outcomes.index.isin(kept[name])])
        if looks_like_counts(matrix.values):
            log.notes.append(
                f"{files[name]}: raw counts or the like, stored as log2(1 + value); "
                "models correct them for depth"
            )
            matrices[name] = log_counts(matrix)
    _check_matrices(matrices, files, log)

    outcomes = with_labels(tables.name, outcomes, labels)
    cohort = Cohort(
        matrices, outcomes, extras, False, log.lines(), log.dropped_table(), read.endpoint
    )
    if out is not None:
        cohort.save(out)
    return cohort


def _arguments(
    a: Any, b: Any, clinical: Any, out: Any, modalities: Any
) -> tuple[dict[str, Source], list[Source], str | Path | None]:
    """A mapping or a MuData stands for both `a` and `b`, so what follows it moves up a place."""
    if holds_modalities(a) and modalities is None:
        if b is not None:
            clinical, out = b, clinical if out is None else out
        modalities, a, b = a, None, None
    if not isinstance(out, str | Path | None):
        raise InputError("After a mapping or a MuData come the clinical table and the folder.")
    if not (sources := named_sources(modalities, a, b)):
        raise InputError("Give at least one modality, with --modality NAME=FILE, --a or --b.")
    if clinical is None and not hasattr(clinical := modalities, "obs"):
        raise InputError("Give the table of outcomes with --clinical.")
    return sources, list(clinical) if isinstance(clinical, list | tuple) else [clinical], out


def _measured(
    tables: Clinical,
    read: Outcomes,
    matrices: dict[str, Matrix],
    chosen: pd.Index | None,
    drop: bool,
) -> pd.DataFrame:
    """`time` and `event` of everyone with a profile. Without an outcome, the time is NaN."""
    log, clinical = tables.log, pd.Index(tables.patients)
    patients = sorted({patient for matrix in matrices.values() for patient in matrix.patients})
    wanted = clinical if chosen is None else chosen
    log.drop(tables.name, clinical.difference(wanted), "not in --groups")
    log.drop(tables.name, wanted.difference(patients), "in no omics file")
    outcomes = read.table.reindex(pd.Index(patients, name="patient"))
    outcomes["fault"] = outcomes["fault"].fillna("not in the clinical table")
    check_lost_outcomes(tables.name, outcomes, log)
    for fault, lacking in outcomes[outcomes["time"].isna()].groupby("fault"):
        log.drop(tables.name, lacking.index, f"{'' if drop else NO_OUTCOME}{fault}")
    return outcomes[["time"]].assign(event=(outcomes["event"] == 1) & outcomes["time"].notna())


def _without_leaks(
    source: str, matrix: Matrix, outcomes: pd.DataFrame, columns: list[str], log: ReadLog
) -> Matrix:
    keys = set(map(column_key, columns))
    named = [name for name in matrix.features if column_key(name) in keys or is_outcome_name(name)]
    leaking = outcome_copies(matrix, outcomes).union(named)
    log.drop(source, leaking, "a feature that is the outcome itself")
    return _with_features(source, matrix, ~matrix.features.isin(leaking), "but the outcome")


def _shared(source: str, matrix: Matrix, reference: Source, log: ReadLog) -> Matrix:
    block = read_block(reference, "--features-from", ReadLog("first"))
    shared = shared_features(block, matrix.features)
    log.notes.append(
        f"{source}: kept the {shared.sum():,} of {len(shared):,} features that {block.name} has"
    )
    return _with_features(source, matrix, shared, f"in common with {block.name}")


def _with_features(source: str, matrix: Matrix, kept: Array, lacking: str) -> Matrix:
    if not kept.any():
        raise InputError(f"{source} has no feature {lacking}. Check that it is the right file.")
    if kept.all():
        return matrix
    return replace(matrix, features=matrix.features[kept], values=matrix.values.T[kept].T)


def _covariates(
    tables: Clinical, names: list[str], outcomes: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    keys = set(map(column_key, columns))
    if leaking := [name for name in names if column_key(name) in keys]:
        raise InputError(
            f"--covariates names {examples(leaking)}, which is the outcome. Remove it."
        )
    read = {name: tables.covariate(name, "--covariates").reindex(outcomes.index) for name in names}
    covariates = pd.DataFrame(read, outcomes.index)
    if leaking := outcome_covariates(covariates, outcomes) or [*filter(is_outcome_name, names)]:
        tables.log.refuse(
            "outcome-covariates",
            f"--covariates names {examples(leaking)}, which gives the outcome away. Remove it.",
        )
    check_learnable(tables.name, covariates)
    return covariates


def _check_matrices(matrices: dict[str, Matrix], files: dict[str, str], log: ReadLog) -> None:
    for name, matrix in matrices.items():
        if matrix.patients.empty:
            causes = "; ".join(line for line in log.lines() if line.startswith(files[name]))
            raise InputError(f"No patient of {files[name]} is left. {causes}")
    if matrices.keys() == {"a", "b"}:
        a, b = matrices["a"].patients, matrices["b"].patients
        if a.intersection(b).empty:
            raise InputError(
                f"No patient has both modalities: A has {len(a):,} ({examples(a)}) and B has "
                f"{len(b):,} ({examples(b)}). Paired patients are what links A to B; check that "
                "both files use the same ids."
            )


def _check_events(tables: Clinical, outcomes: pd.DataFrame) -> None:
    if len(outcomes) and outcomes["time"].isna().all():
        causes = "; ".join(line for line in tables.log.lines() if line.startswith(tables.name))
        raise InputError(f"No patient has an outcome. Check the columns of the outcome. {causes}")
    if len(outcomes) and not outcomes["event"].any():
        raise InputError(
            f"{tables.name}: no patient had the event. Check --event-column and --event-value."
        )
