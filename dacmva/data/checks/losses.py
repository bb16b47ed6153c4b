"""Patients who lack an outcome for a reason that would bias the rest."""

import re
from collections import Counter

import pandas as pd

from dacmva.data.reading.ids import BARCODE, loosest_key
from dacmva.data.reading.log import ReadLog
from dacmva.errors import examples

LARGEST_GAP = 0.25  # between the shares that are lost of those with and without the event
BEYOND_CHANCE = 3.3  # standard errors, which chance exceeds once in a thousand times


def check_lost_outcomes(source: str, outcomes: pd.DataFrame, log: ReadLog) -> None:
    """Stop if having an outcome depends on the outcome. `event` is NaN if even that is unknown."""
    lost, status = outcomes["time"].isna(), outcomes["event"]
    shares, counts = lost.groupby(status).mean(), status.value_counts()
    if len(shares) == 2 and abs(shares[0] - shares[1]) > LARGEST_GAP:
        pooled = lost[status.notna()].mean()
        variance = pooled * (1 - pooled) * (1 / counts[0] + 1 / counts[1])
        if abs(shares[0] - shares[1]) > BEYOND_CHANCE * variance**0.5:
            worst = shares.idxmax()
            faults = outcomes["fault"][lost & (status == worst)]
            who = "patients who had the event" if worst else "living or censored patients"
            count = (
                f"all {len(faults):,}"
                if shares[worst] == 1
                else f"{len(faults):,} of the {counts[worst]:,}"
            )
            log.refuse(
                "lost-outcomes",
                f"{source}: {count} {who} lack a usable time ({faults.mode()[0]}: "
                f"{examples(faults.index)}), against {shares.min():.0%} of the others, so the rest "
                "would give a false picture of survival. Add the table that has their times with "
                "a second --clinical (from the GDC, follow_up.tsv), or check --time-column.",
            )
    elif list(shares.index) == [1] and status.isna().sum() > max(2, len(status) / 10):
        log.refuse(
            "lost-outcomes",
            f"{source}: everyone with an outcome had the event, and {status.isna().sum():,} "
            f"patients have no status ({examples(status.index[status.isna()])}). If they were "
            "censored, give them a time and a status.",
        )


def check_strangers(source: str, patients: pd.Index, clinical: pd.Index, log: ReadLog) -> None:
    """Stop if profiles that the clinical table lacks seem to be its patients, spelt otherwise."""
    strangers, absent = patients.difference(clinical), clinical.difference(patients)
    strangers = strangers[[not BARCODE.fullmatch(stranger) for stranger in strangers]]
    if strangers.empty:
        return
    by_parts, by_numbers = ({key(p): p for p in absent} for key in (_parts, _numbers))
    by_key = {loosest_key(patient): patient for patient in absent}
    pairs = {s: by_parts.get(_parts(s)) or owner(s, by_key) for s in strangers}
    if not any(pairs.values()):
        # Another prefix, if the numbers fit the absent patients and never a present one.
        present = {_numbers(patient) for patient in patients.intersection(clinical)}
        numbers = Counter(map(_numbers, strangers))
        if present and not present & numbers.keys() and () not in numbers:
            pairs = {stranger: by_numbers.get(_numbers(stranger)) for stranger in strangers}
            pairs = pairs if 2 * sum(map(bool, pairs.values())) > len(pairs) else {}
    found = [f"{stranger} for {patient}" for stranger, patient in pairs.items() if patient]
    # As many ids of another build as there are patients missing are no coincidence either.
    if not found and 2 < len(strangers) == len(absent) and not _builds(strangers) & _builds(absent):
        found = list(strangers)
    if found:
        log.refuse(
            "unmatched-ids",
            f"{source} has {len(found):,} ids that the clinical table seems to spell otherwise "
            f"({examples(found)}), and they would lose their outcomes. Use the same ids in both, "
            "or add a table that maps samples to patients with a second --clinical.",
        )


def owner(label: str, patients: dict[str, str]) -> str | None:
    """The patient whose id, given by its loosest key, the label extends: P7 for P7-N or P7b."""
    key = loosest_key(label)
    ends = [found.start() for found in re.finditer(r"\.|(?<=\d)[a-z]", key)]
    return next((patients[key[:end]] for end in reversed(ends) if key[:end] in patients), None)


def _builds(labels: pd.Index) -> set[str]:
    return {re.sub(r"\d", "0", label) for label in labels}


def _parts(label: str) -> tuple[str, ...]:
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", label.casefold()))


def _numbers(label: str) -> tuple[str, ...]:
    return tuple(number.lstrip("0") for number in re.findall(r"\d+", label))
