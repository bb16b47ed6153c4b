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


def _results_1(old: Manifest) -> Manifest:
    if "most_features" not in old:  # the label-scarcity benchmark's, which have not changed
        return old
    scarce, most = old["settings"]["scarce"], old["most_features"]
    source = "a" if scarce == "b" else "b"
    networks = "tdimpute tdimpute-ov cm-vae-ov cm-vae-adv cm-vae-adv-ov"
    controls = {"auto": "auto-b-only"} | dict.fromkeys(networks.split(), "multisurv")
    baselines = [
        "auto-b-only",
        "auto-full",
        "kaplan-meier",
        "group-only",
        "covariates-only",
        "cox",
        "forest",
        "a-only",
        "mean-ov",
        "knn-ov",
        "ridge-ov",
        "ceiling",
    ]
    reads = {"a-only": "source", "group-only": "group", "covariates-only": "covariates"}
    methods = {
        name: {
            "description": "",
            "baseline": name in baselines,
            "control": controls.get(name),
            "reads": reads.get(name, "scarce"),
            "unmasked": name in ("a-only", "ceiling"),
        }
        for name in (*controls, "multisurv", "ov", *baselines)
    }
    return old | {
        "endpoint": "OS",
        "methods": methods,
        "most_features": {source: most["a"], scarce: most["b"]},
        "settings": old["settings"] | {"source": source},
        "cross_validated": False,
    }


# By kind of folder: the step from version 1, then from version 2, and so on.
MIGRATIONS: dict[str, list[Callable[[Manifest], Manifest]]] = {
    "cohort": [_cohort_1],
    "model": [_model_1],
    "study": [dict],
    "results": [_results_1],
}
