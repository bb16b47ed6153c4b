"""The methods that `--method` can name. Ours are registered just as a user's are."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from dacmva.errors import InputError, check_choice
from dacmva.methods.auto.method import AUTO, AUTO_BASELINES
from dacmva.methods.base import Method
from dacmva.methods.baselines.kaplan_meier import KaplanMeier
from dacmva.methods.estimator.method import EstimatorMethod
from dacmva.methods.paper.method import DACMVA, NETWORK_BASELINES, PAPER_METHODS
from dacmva.util.options import listed
from dacmva.util.user_code import load_object

METHODS: dict[str, Method] = {}
RUN_BY_DEFAULT, TUNED_BY_DEFAULT = AUTO, DACMVA
ENSEMBLE = "ensemble"  # the name of several methods' models averaged


def register(*methods: Method) -> None:
    """Make methods known by their names, and part of `--method all`, in this process."""
    for method in methods:
        METHODS[_checked(method).name] = method


def named_methods(given: object) -> list[Any]:
    """The items of `--method`, each as it was given."""
    if isinstance(given, str | None):
        return listed(given)
    return list(given) if isinstance(given, Iterable) else [given]


def resolve(given: object) -> list[Method]:
    """The methods that `--method` stands for: names, `paper`, `all`, MODULE:NAME, or objects."""
    sets: dict[str, list[Method]] = {"all": list(METHODS.values()), "paper": list(PAPER_METHODS)}
    found: list[Method] = []
    for item in named_methods(given):
        if isinstance(item, str) and ":" not in item:
            check_choice("--method", item, [*METHODS, *sets])
            found += sets.get(item) or [METHODS[item]]
        else:
            item = load_object(item) if isinstance(item, str) else item
            found.append(
                _checked(item() if isinstance(item, type) and issubclass(item, Method) else item)
            )
    found = list(dict.fromkeys(found))
    if len({method.name for method in found}) < len(found):
        raise InputError("Two of the methods have one name. Give each its own.")
    order = list(METHODS)
    return sorted(found, key=lambda m: order.index(m.name) if m.name in order else len(order))


def _checked(method: object) -> Method:
    if not isinstance(method, Method):
        raise InputError(
            f"{method!r} is not a dacmva.Method. Wrap an estimator as "
            "dacmva.EstimatorMethod(NAME, estimator, space)."
        )
    name = getattr(method, "name", "")
    taken = METHODS.get(name, method) is not method or name in ("all", "paper", ENSEMBLE)
    if taken or not re.fullmatch(r"\w[\w-]*", name):  # it names a folder
        raise InputError(
            f"{name!r} cannot name a method. Give it a new name of letters, digits and -."
        )
    return method


_baseline = partial(EstimatorMethod, baseline=True)
_COX, _FOREST = (
    "dacmva.methods.baselines.ridge_cox:RidgeCox",
    "dacmva.methods.baselines.forest:SurvivalForest",
)

register(AUTO, *PAPER_METHODS, *AUTO_BASELINES)
register(KaplanMeier("kaplan-meier", "one curve for everyone"))
register(KaplanMeier("group-only", "one curve a group", reads="group"))
register(
    _baseline("covariates-only", _COX, description="ridge Cox on covariates", reads="covariates")
)
register(_baseline("cox", _COX, description="ridge Cox on real B"))
register(_baseline("forest", _FOREST, description="survival forest on real B"))
register(*NETWORK_BASELINES)
