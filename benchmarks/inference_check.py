"""Do the intervals and tests keep their promises? Seeded simulations with a known truth.

Usage: python benchmarks/inference_check.py [SIMULATIONS]
"""

import sys

import numpy as np

from dacmva.evaluation import inference
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini
from dacmva.evaluation.curves import Curves

KNOTS = np.linspace(0, 4, 13)
FOLDS, FEATURES = 5, 10


def outcomes(rng, log_hazard):
    death = rng.exponential(4 * np.exp(-log_hazard))
    censoring = rng.uniform(0, 4, len(death))
    return np.minimum(death, censoring), death < censoring


def curves(score):
    return Curves(KNOTS, np.exp(-np.exp(score)[:, None] * KNOTS / 4))


def two_equal_models(rng, patients):
    """Each sees the true log hazard through its own noise."""
    truth = rng.normal(size=patients)
    models = [curves((truth + rng.normal(size=patients)) / 2) for _ in range(2)]
    return *outcomes(rng, truth), models


def holdout_rates(simulations, patients=521, resamples=1000):
    """How often the interval covers the true C_td, and how often each test rejects at 5%."""
    rng = np.random.default_rng(0)
    large = (two_equal_models(rng, 2000) for _ in range(150))
    truth = np.mean([antolini(t, e, m[0], resample_counts(2000, 0))[0] for t, e, m in large])
    rows = []
    for seed in range(simulations):
        time, event, models = two_equal_models(rng, patients)
        counts = resample_counts(patients, resamples, seed)
        first, second = (antolini(time, event, model, counts) for model in models)
        interval = inference.bootstrap_interval(first)
        paired = inference.bootstrap_difference(first - second).p
        papers = inference.wilcoxon_greater(first[1:], second[1:])
        rows.append([interval.low <= truth <= interval.high, paired < 0.05, papers < 0.05])
    return dict(zip(["coverage", "paired", "wilcoxon"], np.mean(rows, axis=0), strict=True))


def fold_rates(simulations, repeats, patients=300):
    """How often two equally good learners, each on its own features, are told apart at 5%."""
    rng, rows = np.random.default_rng(1), []
    for _ in range(simulations):
        x = rng.normal(size=(2, patients, FEATURES))
        time, event = outcomes(rng, 0.7 * x[:, :, 0].sum(axis=0))
        residual = event - time * event.sum() / time.sum()
        differences = []
        for _ in range(repeats):
            for test in np.array_split(rng.permutation(patients), FOLDS):
                train, ones = np.delete(np.arange(patients), test), resample_counts(len(test), 0)
                fits = (view[test] @ np.linalg.lstsq(view[train], residual[train])[0] for view in x)
                first, second = (antolini(time[test], event[test], curves(f), ones) for f in fits)
                differences.append(first[0] - second[0])
        naive = inference.fold_interval(differences, folds=10**9)
        rows.append([inference.fold_interval(differences, FOLDS).p < 0.05, naive.p < 0.05])
    return dict(zip(["corrected", "uncorrected"], np.mean(rows, axis=0), strict=True))


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    rates = {"one test set": holdout_rates(count)}
    rates |= {f"{repeats} x {FOLDS} folds": fold_rates(count, repeats) for repeats in (1, 3)}
    for design, found in rates.items():
        print(design, *(f"{name}={rate:.3f}" for name, rate in found.items()))
