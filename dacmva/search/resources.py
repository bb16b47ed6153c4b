"""Sharing a cluster's processors and cards among trials."""

import math
from dataclasses import dataclass

from dacmva.errors import InputError

TRIALS_PER_GPU = 4  # one of these networks leaves most of a card idle


@dataclass(frozen=True)
class Request:
    """What the user asked for. None leaves the choice to the cluster's size."""

    address: str | None = None
    cpus_per_trial: float | None = None
    gpus_per_trial: float | None = None
    max_concurrent: int | None = None


@dataclass(frozen=True)
class Allocation:
    cpus: float
    gpus: float
    slots: int
    nodes: int = 1


def allocate(request: Request, nodes: list[dict[str, float]]) -> Allocation:
    """Each trial's share, and how many trials fit at once on nodes with these resources."""
    cpus, gpus = request.cpus_per_trial or 1.0, request.gpus_per_trial
    if gpus is None:
        gpus = 1 / TRIALS_PER_GPU if any(node.get("GPU") for node in nodes) else 0.0
    slots = 0
    for node in nodes:
        fit = math.floor(node.get("CPU", 0) / cpus + 1e-9)
        cards = node.get("GPU", 0)
        if gpus:  # a share of a card cannot straddle two cards
            fit = min(fit, int(cards * math.floor(1 / gpus + 1e-9) if gpus < 1 else cards // gpus))
        slots += fit
    if not slots:
        most_cpus, most_gpus = (max(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
        raise InputError(
            f"No machine can give a trial {cpus:g} CPUs and {gpus:g} GPUs: the most on one machine "
            f"is {most_cpus:g} CPUs and {most_gpus:g} GPUs. Lower --cpus-per-trial or "
            "--gpus-per-trial."
        )
    return Allocation(cpus, gpus, min(slots, request.max_concurrent or slots), len(nodes))
