"""Which patient a label means, and which column a name means."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from dacmva.util.arrays import Array

BARCODE = re.compile(r"TCGA[-._](\w\w)[-._]([^\W_]{4})(?:[-._](\d\d).*)?", re.IGNORECASE)
GDC_PREFIX = re.compile(r"^(cases|demographic|diagnoses|follow_ups|project|samples)\.")
FIRST_NORMAL_TYPE = 10

# In order of preference.
PATIENT_COLUMNS = (
    *("patient", "bcr_patient_barcode", "case_submitter_id", "submitter_id", "patient_id"),
    *("patientid", "subject", "subject_id", "participant_id", "case_id", "id"),
)
SAMPLE_COLUMNS = ("sample", "sample_id", "sampleid")

Key = Callable[[str], str]


def column_key(name: str) -> str:
    """A column's name without its case, punctuation or GDC prefix."""
    return re.sub(r"[\W_]+", "_", GDC_PREFIX.sub("", name.strip().casefold())).strip("_")


def loose_key(label: str) -> str:
    """A label without what spreadsheets change: case, outer spaces, leading zeros, a final .0."""
    key = label.strip().casefold()
    number = re.fullmatch(r"0*(\d+)(\.0)?", key)
    return number[1] if number else key


def loosest_key(label: str) -> str:
    """A loose key without what R changes too: every mark becomes a dot, and 1000 becomes X1000."""
    return loose_key(re.sub(r"^x(?=[\d.])", "", re.sub(r"[\W_]", ".", loose_key(label))))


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
    """Maps sample labels to patients: by TCGA barcode, or by a table that lists both."""

    patients: dict[str, str] = field(default_factory=dict)  # by the sample's loose key
    normal: set[str] = field(default_factory=set)

    def patient(self, label: str) -> str:
        if code := BARCODE.fullmatch(label):
            return f"TCGA-{code[1]}-{code[2]}".upper()
        return self.patients.get(loose_key(label), label) if self.patients else label

    def sample_type(self, label: str) -> int:
        """TCGA's code: 1 to 9 for a tumour, 1 being the primary. A label without one has 0."""
        if (code := BARCODE.fullmatch(label)) and code[3]:
            return int(code[3])
        return FIRST_NORMAL_TYPE if self.normal and loose_key(label) in self.normal else 0

    def count_known(self, labels: Iterable[str], known: set[str]) -> int:
        """How many distinct patients of `labels` are in `known`, which holds loose keys."""
        return len(self.keys(labels) & known)

    def keys(self, labels: Iterable[str]) -> set[str]:
        return {loosest_key(self.patient(label)) for label in set(labels)} - {""}
