"""How many searches a command holds, and roughly how long they take on this machine's CPU."""

import math
from collections.abc import Iterable

import numpy as np

from dacmva.methods.problem import Problem
from dacmva.methods.stage import Stage
from dacmva.util.processors import usable_cpus
from dacmva.workflow.runner import SearchOptions

START_SECONDS = 6
PRUNED_SHARE = 0.6  # of a search's epochs that are run under a scheduler
DRAWS = 20


def distinct_searches(pairs: Iterable[tuple[Stage, Problem]]) -> list[tuple[Stage, Problem]]:
    """Methods and missing shares that share a search count it once."""
    return list({(s.id, *s.tags(problem).items()): (s, problem) for s, problem in pairs}.values())


def estimate(options: SearchOptions, searches: list[tuple[Stage, Problem]]) -> str:
    settings, cores = options.settings, usable_cpus()
    cores = min(
        cores, math.ceil((settings.max_concurrent or cores) * (settings.cpus_per_trial or 1))
    )
    seconds = START_SECONDS + sum(_seconds(options, *search) for search in searches) / cores
    seconds = min(seconds, settings.seconds or seconds)
    units = ((3600, "hours"), (60, "minutes"))
    size, unit = next((pair for pair in units if seconds >= 2 * pair[0]), (1, "seconds"))
    return (
        f"From scratch this takes roughly {float(f'{seconds / size:.2g}'):g} {unit} on {cores} of "
        "this machine's cores; half or double that is common."
    )


def _seconds(options: SearchOptions, stage: Stage, problem: Problem) -> float:
    search, rng = options.for_stage(stage, stage.rows(problem)), np.random.default_rng(0)
    configs = [trial["settings"] for trial in search.fixed or ()]
    configs = configs or [
        {n: p.at(rng.random()) for n, p in search.space.items()} for _ in range(DRAWS)
    ]
    epoch = np.mean([stage.epoch_seconds(problem, config) for config in configs])
    pruned = search.scheduler != "none" and stage.rungs
    return float(search.trials * (PRUNED_SHARE if pruned else 1) * search.epochs * epoch)
