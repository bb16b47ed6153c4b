"""How a manifest of an earlier format version reads in the next. Stored files never change."""

from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]


def _cohort_1(old: Manifest) -> Manifest:
    modalities = {name: {"log_counts": counts} for name, counts in old["log_counts"].items()}
    return old | {"modalities": modalities, "endpoint": "OS"}


def _model_1(old: Manifest) -> Manifest:
    source = "a" if old["scarce"] == "b" else "b"
    return old | {"source": source, "endpoint": "OS", "fusion": None, "reference": {}}


# By kind of folder: the step from version 1, then from version 2, and so on.
MIGRATIONS: dict[str, list[Callable[[Manifest], Manifest]]] = {
    "cohort": [_cohort_1],
    "model": [_model_1],
    "study": [dict],
    "results": [dict],
}
