"""Which methods a command runs."""

from dataclasses import replace
from pathlib import Path

from dacmva.data.cohort import Cohort
from dacmva.errors import InputError
from dacmva.methods import METHODS, Method, resolve
from dacmva.search.journal import Journal
from dacmva.settings import Settings
from dacmva.util.options import listed
from dacmva.workflow.problem import mp_label


def to_evaluate(names: list[str], cohort: Cohort, settings: Settings) -> list[Method]:
    """Those named that the cohort allows, and the baselines to score beside them."""
    asked = resolve(names)
    lacks = {
        "group": cohort.labels("group") is None,
        "covariates": not (cohort.covariates.nunique() > 1).any(),
    }
    for method in asked:
        if lacks.get(method.reads) and method.name in names:
            option = "--group-column" if method.reads == "group" else "--covariates"
            raise InputError(f"{method.name} needs a cohort that was prepared with {option}.")
    beside = [name for m in asked for name in m.scored_beside if settings.test_fraction != 0]
    added = [replace(method, baseline=True) for method in resolve(beside) if method not in asked]
    allowed = (method for method in asked + added if not lacks.get(method.reads))
    return sorted(allowed, key=lambda method: method.baseline)


def to_tune(stage: str, settings: Settings) -> list[Method]:
    names = listed(settings.method) or ["cm-vae-ov"]
    methods = [method for method in resolve(names) if method.model == "network"]
    if stage != "survival":
        methods = [m for m in methods if m.imputer in ("cm-vae", "cm-vae-adv", "tdimpute")]
    if not methods:
        raise InputError(
            f"--method {','.join(names)} has no {stage} stage to tune. Use `dacmva run`, or "
            "another method, such as cm-vae-ov."
        )
    return methods


def searched_so_far(study: Path, settings: Settings) -> list[str]:
    """The methods with a survival search at these missing shares, or else with an imputer."""
    mps = set(map(mp_label, settings.mps))
    tuned = {
        (record.stage, record.tags["method"])
        for record in Journal(study).searches.values()
        if record.tags.get("mp") in mps
    }
    rows = [method for method in METHODS.values() if not method.baseline]
    imputed = {name for stage, name in tuned if stage in ("vae-b", "tdimpute")}
    names = [m.name for m in rows if ("survival", m.name) in tuned]
    if len(names) > 1 and "multisurv" in names:  # it runs beside the others anyway
        names.remove("multisurv")
    return names or [m.name for m in rows if m.imputer in imputed and m.use == "oversample"]
