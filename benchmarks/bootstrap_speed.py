"""1,000 resamples of C_td against loops over pycox and scikit-survival, and at 20,000 patients.

Usage: python benchmarks/bootstrap_speed.py
"""

import resource
import timeit

import numpy as np
import pandas as pd
from inference_check import two_equal_models

from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini, harrell
from dacmva.evaluation.scorecard import Sample, score_survival


def best(work, repeats):
    return min(timeit.repeat(work, number=1, repeat=repeats))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    time, event, (curves, _) = two_equal_models(rng, 20_000)
    groups = rng.integers(10, size=20_000).astype(str)
    taken = best(
        lambda: score_survival(Sample(time, event, groups, resample_counts(20_000), 3), curves), 1
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"20,000 patients, every metric: {taken:.1f} s, {peak:.2f} GB")

    from pycox.evaluation import EvalSurv
    from sksurv.metrics import concordance_index_censored

    time, event, (curves, _) = two_equal_models(rng, 521)
    knots, risk = np.unique(time), curves.risk(3)
    table, draws = pd.DataFrame(curves.at(knots).T, knots), rng.integers(521, size=(1000, 521))
    contests = {
        "C_td, pycox": (
            lambda: antolini(time, event, curves, resample_counts(521)),
            lambda: [EvalSurv(table.iloc[:, d], time[d], event[d]).concordance_td() for d in draws],
        ),
        "Harrell, scikit-survival": (
            lambda: harrell(time, event, risk, resample_counts(521)),
            lambda: [concordance_index_censored(event[d], time[d], risk[d]) for d in draws],
        ),
    }
    for name, (ours, theirs) in contests.items():
        fast, slow = best(ours, 10), best(theirs, 2)
        print(f"{name}: {1000 * fast:.1f} ms against {slow:.2f} s, {slow / fast:.0f} times")
