"""How many of this machine's processors are ours to use."""

import os

SLURM_LIMITS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")


def usable_cpus() -> int:
    """What `taskset`, a container's quota and a Slurm job all allow."""
    import joblib

    granted = [int(text) for name in SLURM_LIMITS if (text := os.environ.get(name, "")).isdigit()]
    return max(1, min([joblib.cpu_count(), *granted]))
