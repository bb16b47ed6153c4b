"""Which patient a label means, and which column a name means."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from dacmva.data.reading.sample_kinds import GDC_CODES, Kind, suffix_kind
from dacmva.util.arrays import Array

BARCODE = re.compile(
    r"(?i)(TCGA[-._]\w\w[-._][^\W_]{4}|TARGET[-._]\d\d[-._][^\W_]{6})(?:[-._](\d\d).*)?"
)
# Programs that count reads name each sample after its file: aligned/P7.sorted.bam.
FILE_NAME = re.compile(
    r"(?:.*[/\\])?(.+?)(?:[._]?aligned.*|[._](?:sorted|sort|dedup|markdup))*\.(?:bam|cram|cel)(?:\.gz)?"
)
MARK = re.compile(r"[\W_]")
GDC_PREFIX = re.compile(r"^(cases|demographic|diagnoses|follow_ups|project|samples)\.")

# In order of preference.
PATIENT_COLUMNS = (
    *("patient", "bcr_patient_barcode", "case_submitter_id", "submitter_id", "patient_id"),
    *("patientid", "subject", "subject_id", "participant_id", "usubjid", "record_id", "case_id"),
    "id",
)
SAMPLE_COLUMNS = ("sample", "sample_id", "sampleid", "sample_submitter_id")

Key = Callable[[str], str]
Value = TypeVar("Value")


def column_key(name: str) -> str:
    """A column's name without its case, punctuation or GDC prefix."""
    return re.sub(r"[\W_]+", "_", GDC_PREFIX.sub("", name.strip().casefold())).strip("_")


def loose_key(label: str) -> str:
    """A label without what spreadsheets change: case, outer spaces, leading zeros, a final .0."""
    key = label.strip().casefold()
    number = key[:1].isdigit() and re.fullmatch(r"0*(\d+)(\.0)?", key)
    return number[1] if number else key


def loosest_key(label: str) -> str:
    """A loose key without what R changes too: every mark becomes a dot, and 1000 becomes X1000."""
    key = loose_key(label)
    if key.endswith(("am", "cel", "gz")) and (file := FILE_NAME.fullmatch(key)):
        key = file[1]
    key = key if key.isalnum() else MARK.sub(".", key)
    return loose_key(key[1:] if key[:1] == "x" and not key[1:2].isalpha() else key) or key


def match(labels: Iterable[str], known: Iterable[str]) -> Array:
    """Each label's position in `known`, or -1. An inexact match counts only if it is unique."""
    return match_by(labels, known, [(loose_key, loose_key), (loosest_key, loosest_key)])


def match_by(labels: Iterable[str], known: Iterable[str], keys: Iterable[tuple[Key, Key]]) -> Array:
    """Match exactly, then what is left by each pair of keys: one for labels, one for `known`."""
    labels, places = list(labels), {label: place for place, label in enumerate(known)}
    found = {label: places[label] for label in labels if label in places}
    for own_key, known_key in keys:
        taken = set(found.values())
        spare = _by_unique_key((x for x, place in places.items() if place not in taken), known_key)
        if not spare:
            continue
        for key, label in _by_unique_key(set(labels) - found.keys(), own_key).items():
            if key in spare:
                found[label] = places[spare[key]]
    return np.array([found.get(label, -1) for label in labels], int)


def _by_unique_key(labels: Iterable[str], key: Key) -> dict[str, str]:
    keys = {label: key(label) for label in labels}
    uses = Counter(keys.values())
    return {key: label for label, key in keys.items() if key and uses[key] == 1}


@dataclass
class Samples:
    """Maps sample labels to patients: by TCGA or TARGET barcode, or by a table that lists both."""

    # Both hold a sample under its loose key, and under its loosest.
    patients: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)

    def learn_patients(self, labels: Iterable[str], patients: Iterable[str]) -> None:
        for label, patient in zip(labels, patients, strict=True):
            self.patients[loose_key(label)] = patient
            self.patients.setdefault(loosest_key(label), patient)

    def learn_kinds(self, labels: Iterable[str], kinds: Iterable[Kind]) -> None:
        pairs = set(zip(labels, kinds, strict=True))
        rows = Counter(label for label, _ in pairs)
        for label, kind in pairs:
            if kind != Kind.UNKNOWN and rows[label] == 1:
                self.kinds[loose_key(label)] = kind
                self.kinds.setdefault(loosest_key(label), kind)

    def patient(self, label: str) -> str:
        if code := BARCODE.fullmatch(label):
            return re.sub(r"[._]", "-", code[1]).upper()
        return _look_up(self.patients, label, label)

    def kind(self, label: str) -> Kind:
        """What a sample is: by its barcode, or by a table that describes it."""
        if (code := BARCODE.fullmatch(label)) and code[2]:
            return GDC_CODES.get(int(code[2]), Kind.NOT_TUMOUR)
        return _look_up(self.kinds, label, Kind.UNKNOWN)

    def suffix(self, label: str) -> str | None:
        """What a sample's label adds to its patient's id, or None if it is built otherwise."""
        own, patient = loosest_key(label), loosest_key(self.patient(label))
        return own.removeprefix(patient) if own.startswith(patient) else None

    def preference(self, label: str) -> tuple[Kind, Kind, str]:
        """Sorts a patient's samples so that the one to use comes first."""
        suffix = self.suffix(label) if self.patients else None
        return self.kind(label), suffix_kind(suffix) if suffix else Kind.UNKNOWN, label

    def count_known(self, labels: Iterable[str], known: set[str]) -> int:
        """How many distinct patients of `labels` are in `known`, which holds loose keys."""
        return len(self.keys(labels) & known)

    def keys(self, labels: Iterable[str]) -> set[str]:
        return {loosest_key(self.patient(label)) for label in set(labels)} - {""}


def _look_up(table: dict[str, Value], label: str, default: Value) -> Value:
    if not table:
        return default
    key = loose_key(label)
    return table[key] if key in table else table.get(loosest_key(label), default)
