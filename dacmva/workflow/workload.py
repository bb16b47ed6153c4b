"""How many searches a command holds, and roughly how long they take on this machine's CPU."""

import math
import os
import timeit
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from dacmva.methods import Method
from dacmva.models.architectures import halving, survival_hidden, weight_count
from dacmva.search.space import CONFIG_TYPES, Parameter
from dacmva.workflow.problem import Problem
from dacmva.workflow.session import Session

START_SECONDS = 6
STEP_SECONDS, WEIGHT_SECONDS = 7e-4, 7e-10  # Python's cost of a step, and Adam's of a weight
PRUNED_SHARE = 0.55  # of a search's epochs that are run under ASHA
DRAWS = 40


@dataclass(frozen=True)
class Work:
    """One search, or with stage "fit" one fit without epochs. `variant` tells like ones apart."""

    stage: str
    variant: tuple[Any, ...]
    rows: int
    features_a: int
    features_b: int
    oversamples: bool = False


def workload(problems: list[Problem], methods: list[Method], last_stage: str) -> set[Work]:
    works = set()
    for problem in problems:
        part, most = problem.partition, problem.partition.settings.most_features
        a, b = (min(len(getattr(part.cohort, name).features), most[name]) for name in "ab")
        with_a, with_b = (int((has & part.train).sum()) for has in (part.has_a, problem.has_b))
        for method in methods:
            where = part.split.name, None if method.unmasked else problem.mp
            if method.imputer in ("cm-vae", "cm-vae-adv"):
                works.add(Work("vae-a", where[:1], with_a, a, a))
                works.add(Work("vae-b", (*where, method.imputer), with_b, b, b))
            elif method.imputer == "tdimpute":
                works.add(Work("tdimpute", where, with_b, a, b))
            if method.model == "network":
                rows = with_a if method.use == "add" or method.unmasked else with_b
                inputs = a if method.reads == "a" else b
                more = method.use in ("oversample", "resample")
                works.add(Work("survival", (*where, method.name), rows, inputs, 0, more))
            elif method.model != "kaplan-meier" and method.reads != "everything":
                rows, inputs = (with_a, a) if method.use == "teach" else (with_b, b)
                works.add(Work("fit", (*where, method.name), rows, inputs, 0))
    later = {"vae-a": ("vae-b", "tdimpute", "survival", "fit"), "vae-b": ("survival", "fit")}
    return {work for work in works if work.stage not in later.get(last_stage, ())}


def estimate(session: Session, works: set[Work], promotes: bool) -> str:
    settings = session.settings
    cores = getattr(os, "process_cpu_count", os.cpu_count)() or 1
    cores = min(
        cores, math.ceil((settings.max_concurrent or cores) * (settings.cpus_per_trial or 1))
    )
    seconds = START_SECONDS + sum(_seconds(session, work, promotes) for work in works) / cores
    seconds = min(seconds, settings.seconds or seconds)
    amount, unit = next(
        (seconds / size, unit)
        for size, unit in ((3600, "hours"), (60, "minutes"), (1, "seconds"))
        if seconds >= 2 * size
    )
    return (
        f"From scratch this takes roughly {float(f'{amount:.2g}'):g} {unit} on {cores} of this "
        "machine's cores; half or double that is common."
    )


def _seconds(session: Session, work: Work, promotes: bool) -> float:
    if work.stage == "fit":
        return 1 + min(work.rows, 1500) / 300 + work.rows * (2e8 + 2e4 * work.features_a) / _rate()
    plan, rng = session.plan(work.stage, work.rows), np.random.default_rng(0)
    draws = ({name: _draw(p, rng) for name, p in plan.space.items()} for _ in range(DRAWS))
    epoch = np.mean([_epoch_seconds(work, CONFIG_TYPES[work.stage](**draw)) for draw in draws])
    trials = plan.trials * (PRUNED_SHARE if plan.scheduler == "asha" else 1)
    if promotes and work.stage == "survival":
        trials += session.budget.finalists * (1 + session.budget.seeds) / 2
    return float(trials * plan.epochs * epoch)


def _epoch_seconds(work: Work, config: Any) -> float:
    rows = config.batch_size
    if work.stage == "survival":
        widths = [work.features_a, *survival_hidden(config.network, config.layers, config.width)[0]]
        rows += 1.4 * config.bs_ov * work.oversamples
    elif getattr(config, "network", "") == "sigmoid":
        widths = [work.features_a, config.width, work.features_b]
    else:
        ends = (
            halving(size, config.layers, config.latent)
            for size in (work.features_a, work.features_b)
        )
        widths = [*next(ends), config.latent, *reversed(next(ends))]
        rows *= 1.5 if work.stage == "vae-b" else 1
    step = STEP_SECONDS + weight_count(widths) * (WEIGHT_SECONDS + 6 * rows / _rate())
    return float(math.ceil(work.rows / config.batch_size) * step)


def _draw(parameter: Parameter, rng: np.random.Generator) -> Any:
    if parameter.choices:
        return parameter.choices[rng.integers(len(parameter.choices))]
    low, high, share = parameter.low, parameter.high, rng.random()
    value = low * (high / low) ** share if parameter.log else low + (high - low) * share
    return round(value) if isinstance(low, int) else value


@cache
def _rate(size: int = 512) -> float:
    """One core's operations a second: in a session, NumPy has one thread."""
    square = np.ones((size, size), np.float32)
    return 2 * size**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=3))
