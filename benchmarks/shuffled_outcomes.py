"""With outcomes shuffled, the whole pipeline must find nothing: its interval should cover 0.5.

Usage: python benchmarks/shuffled_outcomes.py COHORT
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np

import dacmva

SHUFFLES, METHODS = 20, ["auto", "cm-vae-ov"]

if __name__ == "__main__":
    cohort, covered = dacmva.Cohort.load(sys.argv[1]), dict.fromkeys(METHODS, 0)
    for seed in range(SHUFFLES):
        order = np.random.default_rng(seed).permutation(len(cohort.patients))
        clinical = cohort.clinical.assign(time=cohort.time[order], event=cohort.event[order])
        with tempfile.TemporaryDirectory() as folder:
            options = {"mp": 80, "method": METHODS, "budget": "quick", "seed": seed, "quiet": True}
            results = dacmva.Study(replace(cohort, clinical=clinical), folder, **options).run()
        for method in METHODS:
            score = results.score(method)
            covered[method] += score["low"] <= 0.5 <= score["high"]
            print(
                seed,
                method,
                *(f"{score[part]:.3f}" for part in ("estimate", "low", "high")),
                flush=True,
            )
    print(*(f"{method}={count}/{SHUFFLES}" for method, count in covered.items()))
