"""From blocks of numbers to matrices whose patients carry the clinical table's ids."""

from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd

from dacmva.data.checks.losses import check_strangers, owner
from dacmva.data.matrix import Matrix
from dacmva.data.reading.block import Block
from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.ids import loosest_key, match
from dacmva.data.reading.omics import to_matrix
from dacmva.data.reading.orientation import Axes, UnmatchedError, orient_by_patients
from dacmva.data.reading.sample_kinds import Kind
from dacmva.errors import examples


def joined_matrices(
    blocks: dict[str, Block],
    tables: Clinical,
    patients_in: str | None,
    chosen: Collection[str] | None,
) -> dict[str, Matrix]:
    """Each modality's patients in their file's order: the `chosen` ones, or everyone.

    `blocks` is emptied as the matrices are made, which halves the peak memory.
    """
    sources = {name: block.name for name, block in blocks.items()}
    axes = _oriented(blocks, tables, patients_in)
    blocks.clear()
    later = _later_tumours(axes, tables, sources)
    everyone, matrices = tables.patients, {}
    for name, source in sources.items():
        rename = partial(_final_ids, source, tables, everyone, later[name], chosen)
        matrices[name] = to_matrix(source, axes.pop(name), tables.samples, tables.log, rename)
        everyone = everyone + list(matrices[name].patients.difference(everyone))
    return matrices


def _final_ids(
    source: str,
    tables: Clinical,
    everyone: list[str],
    later: set[str],
    chosen: Collection[str] | None,
    ids: list[str],
) -> list[str | None]:
    """Each id as the clinical table or an earlier modality spells it, or None to leave it out."""
    places, clinical = match(ids, everyone), pd.Index(tables.patients)
    found = pd.Index(
        [everyone[at] if at >= 0 else own for own, at in zip(ids, places, strict=True)]
    )
    known = found.isin(clinical)
    present = {loosest_key(patient): patient for patient in found[known]}
    further = ~known & [
        not k and bool(owner(own, present)) for own, k in zip(ids, known, strict=True)
    ]
    check_strangers(source, found[known | (~further & (places < 0))], clinical, tables.log)
    reasons = {
        "by its label, a further sample of another patient": further,
        "a later tumour than in the patient's other modalities": [
            loosest_key(x) in later for x in ids
        ],
        "not in --groups": ~found.isin(found if chosen is None else chosen),
    }
    left_out = np.select([np.array(rows, bool) for rows in reasons.values()], list(reasons), "")
    for reason in reasons:
        tables.log.drop(source, found[left_out == reason], reason)
    return [None if reason else patient for patient, reason in zip(found, left_out, strict=True)]


def _oriented(
    blocks: dict[str, Block], tables: Clinical, patients_in: str | None
) -> dict[str, Axes]:
    """A modality that only patients without an outcome have is joined through the others."""
    axes: dict[str, Axes] = {}

    def orient(name: str, patients: list[str]) -> None:
        axes[name] = orient_by_patients(
            blocks[name], patients, tables.id_names, tables.samples, patients_in, tables.log
        )

    unmatched = []
    for name in blocks:
        try:
            orient(name, tables.patients)
        except UnmatchedError:
            unmatched.append(name)
    for name in unmatched:
        orient(
            name, tables.patients + [label for labels, _, _ in axes.values() for label in labels]
        )
    return axes


def _later_tumours(
    axes: dict[str, Axes], tables: Clinical, sources: dict[str, str]
) -> dict[str, set[str]]:
    """By modality, the patients whose only sample there would be paired with their primary."""
    best = {}
    for name, (labels, _, _) in axes.items():
        patients = [loosest_key(tables.samples.patient(label)) for label in labels]
        kinds = pd.Series([int(tables.samples.kind(label)) for label in labels], patients)
        best[name] = kinds.groupby(level=0).min()
    table = pd.DataFrame(best)
    has_primary, later = (table == Kind.PRIMARY).any(axis=1), {}
    for name, kinds in table.items():
        is_later = kinds.isin([Kind.RECURRENCE, Kind.METASTASIS])
        # A modality that is mostly of metastases was meant to be.
        mixed = is_later & has_primary & (is_later.sum() < np.sum(kinds <= Kind.UNKNOWN))
        later[name] = set(table.index[mixed])
        if len(only := table.index[is_later & ~mixed]):
            spelt = {loosest_key(patient): patient for patient in tables.patients}
            tables.log.notes.append(
                f"{sources[name]}: {len(only):,} patients have only a metastasis or a recurrence, "
                f"which is used ({examples(spelt.get(key, key) for key in only)})"
            )
    return later
