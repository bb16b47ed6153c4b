"""The samplers and schedulers that have names, and names for Optuna objects that have none."""

import json
from contextlib import suppress
from typing import Any

from dacmva.errors import InputError, check_choice
from dacmva.util.arrays import digest

SAMPLERS = {
    "tpe": "TPE",
    "random": "random sampling",
    "qmc": "Sobol sampling",
    "gp": "a Gaussian process",
}
SCHEDULERS = {
    "asha": "ASHA",
    "median": "median pruning",
    "hyperband": "Hyperband",
    "none": "no pruning",
}


def sampler_name(sampler: Any) -> str:
    return _name("--sampler", sampler, SAMPLERS, "sample_independent", "optuna.samplers")


def scheduler_name(scheduler: Any) -> str:
    return _name("--scheduler", scheduler, SCHEDULERS, "prune", "optuna.pruners")


def _name(option: str, given: Any, named: dict[str, str], method: str, home: str) -> str:
    """An object is named by its class and its arguments, so that the same one resumes a search."""
    if isinstance(given, str):
        check_choice(option, given, named)
        return given
    if isinstance(given, type) or not hasattr(given, method):
        raise InputError(
            f"{option} takes one of {', '.join(named)}, or an object from {home}, not {given!r}. "
            "Ray's own schedulers and searchers work with Study.trainable."
        )
    return f"{type(given).__name__} {digest(_arguments(given))[:6]}"


def _arguments(given: Any) -> dict[str, Any]:
    """Without seeds, which some samplers draw anew each time that they are made."""
    found = {}
    for name, value in vars(given).items():
        if hasattr(value, "prune") or hasattr(value, "sample_independent"):
            value = [type(value).__name__, _arguments(value)]
        with suppress(TypeError, ValueError):
            found[name] = "" if "seed" in name else json.dumps(value)
    return found
