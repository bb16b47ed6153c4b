"""Which methods a command runs."""

from copy import copy
from pathlib import Path

from dacmva.errors import InputError, check_choice
from dacmva.methods.base import Method
from dacmva.methods.problem import Problem, mp_label
from dacmva.methods.registry import METHODS, TUNED_BY_DEFAULT, named_methods, resolve
from dacmva.methods.stage import Stage
from dacmva.search.journal import Journal
from dacmva.settings import Settings

JOINT = "all"  # the name in `tune all`


def known_stages(methods: list[Method]) -> list[Stage]:
    """The stages that a space file may name."""
    return [stage for method in (*METHODS.values(), *methods) for stage in method.all_stages()]


def to_evaluate(asked: list[Method], problem: Problem) -> list[Method]:
    """Those that the cohort allows, and the baselines to score beside them."""
    whole_sets = {"all", "paper"} & set(named_methods(problem.settings.method))
    for method in asked:
        if (lack := method.lacks(problem)) and not whole_sets:
            raise InputError(f"{method.name} needs {lack}.")
    scored = problem.settings.test_fraction != 0
    beside = resolve([name for m in asked if scored and not m.baseline for name in m.compared_with])
    added = [copy(method) for method in beside if method not in asked]
    for method in added:
        method.baseline = True
    return sorted((m for m in asked + added if not m.lacks(problem)), key=lambda m: m.baseline)


def to_tune(name: str, problem: Problem) -> list[tuple[Method, Stage]]:
    """Each method's stage of this name. With nothing to join, `all` is a method's last stage."""
    methods = resolve(problem.settings.method) or [TUNED_BY_DEFAULT]
    check_choice(
        "stage", name, dict.fromkeys([JOINT, *(stage.name for stage in known_stages(methods))])
    )
    found = []
    for method in (method for method in methods if method.stages and not method.lacks(problem)):
        if name == JOINT:
            found += [
                (method, stage)
                for stage in ([method.joint] if method.joint else method.final_stages())
            ]
        else:
            found += [
                (method, stage) for stage in method.stages if name in (stage.name, stage.tuned_as)
            ]
    if not found:
        lack = next(filter(None, (method.lacks(problem) for method in methods)), None)
        raise InputError(
            f"--method {','.join(method.name for method in methods)} "
            + (
                f"needs {lack}."
                if lack
                else f"has no {name} stage to tune. Use `dacmva run`, or another method, "
                f"such as {TUNED_BY_DEFAULT.name}."
            )
        )
    return found


def searched_so_far(study: Path, settings: Settings) -> list[Method]:
    """The methods whose last stage the study has searched at these missing shares, and one
    method for each earlier stage that none of those has.
    """
    mps, records = set(map(mp_label, settings.mps)), Journal(study).searches.values()
    tuned = {(r.stage, r.tags.get("method")) for r in records if r.tags.get("mp") in mps}
    methods = [method for method in METHODS.values() if not method.baseline]
    ready = [
        m
        for m in methods
        if any((s.name, s.method) in tuned for s in (*m.final_stages(), *filter(None, [m.joint])))
    ]
    beside = {name for method in ready for name in method.compared_with if name != method.name}
    begun = {s: m for m in methods for s in m.stages if (s.name, s.method) in tuned}
    ready += [m for stage, m in begun.items() if not any(stage in own.stages for own in ready)]
    return resolve([method for method in ready if method.name not in beside])
