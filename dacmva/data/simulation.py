"""A simulated cohort whose truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.matrix import Matrix
from dacmva.util.arrays import Array

SHARED, PRIVATE, GROUPS = 6, 3, 4
RISK_WEIGHTS = np.array([0.9, -0.7, 0, 0, 0, 0])


@dataclass(frozen=True)
class Simulation:
    """The cohort, each patient's true log hazard, and the features that measure a risk factor."""

    cohort: Cohort
    log_hazard: Array
    drivers_a: pd.Index
    drivers_b: pd.Index


def simulate(
    patients: int = 2000, features_a: int = 200, features_b: int = 100, seed: int = 0
) -> Simulation:
    """Draw a cohort in which everyone has both modalities.

    Six latent factors are shared by A and B, and each modality has three of its own. A feature is
    a saturating (A) or rectifying (B) function of two factors, plus noise. Groups shift the shared
    factors, two of which set a Weibull hazard. About half of the patients are censored.
    """
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"sim{number:06d}" for number in range(patients)], name="patient")
    group = rng.integers(GROUPS, size=patients)
    shared = 0.5 * rng.normal(size=(GROUPS, SHARED))[group] + rng.normal(size=(patients, SHARED))

    def measure(name: str, count: int) -> tuple[Matrix, pd.Index]:
        factors = np.hstack([shared, rng.normal(size=(patients, PRIVATE))]).astype(np.float32)
        main = np.arange(count) % factors.shape[1]
        minor = rng.integers(np.count_nonzero(RISK_WEIGHTS), factors.shape[1], size=count)
        signal = factors[:, main] + 0.5 * factors[:, minor]
        signal *= rng.choice([-1, 1], count) * rng.uniform(0.6, 1.2, count)
        values = 1.5 * np.tanh(signal) if name == "a" else np.logaddexp(0, 2 * signal) / 1.5
        values += 0.8 * rng.standard_normal(values.shape, np.float32)
        features = pd.Index([f"{name}{number:05d}" for number in range(count)])
        return Matrix(ids, features, values), features[np.isin(main, np.flatnonzero(RISK_WEIGHTS))]

    (a, drivers_a), (b, drivers_b) = measure("a", features_a), measure("b", features_b)
    log_hazard = shared @ RISK_WEIGHTS
    log_hazard -= log_hazard.mean()
    death = 6 * (rng.exponential(size=patients) / np.exp(log_hazard)) ** (1 / 1.3)
    censoring = rng.uniform(0, 12, patients)
    clinical = pd.DataFrame(
        {
            "time": np.minimum(death, censoring),
            "event": death <= censoring,
            "group": [f"group {number + 1}" for number in group],
        },
        ids,
    )
    cohort = Cohort({"a": a, "b": b}, clinical, pd.DataFrame(index=ids), simulated=True)
    return Simulation(cohort, log_hazard, drivers_a, drivers_b)
