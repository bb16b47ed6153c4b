"""What each part of `auto`'s closed form adds, and how it fares when its teacher is pure noise.

Five-fold means of C_td for each setting, and of C_td and the Brier score over all of them,
predicting from the scarce modality alone. A COHORT is a folder that `dacmva prepare` wrote.

Usage: python benchmarks/ablation.py COHORT:MP ...
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import dacmva
from dacmva.data.split import folds
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.scorecard import Sample, score_survival
from dacmva.methods.auto.fits import AS_LEVEL
from dacmva.methods.auto.stages import INPUTS, student_data
from dacmva.methods.auto.trainers import InputsTrainer, StudentTrainer
from dacmva.methods.problem import Problem
from dacmva.settings import Settings

SEED = 3
VARIANTS = {
    "no imputed rows": {"real_share": 1},
    "no imputer error": {"noise": 0},
    "nothing beyond the teacher": {"missed_variance": 1e-9},
    "no plain model": {"plain_share": 0},
    "no smooth part": {"linear": 2e6, "additive": 1e6},
    "no additive part": {"additive": 0},
    "no linear part": {"linear": 0},
}


def taught(problem):
    """The final model's data. Leaving out the folds saves their teachers."""
    data = INPUTS.data(problem, None, None)
    final = {"train": data["train"][-1:]}
    return student_data(problem, InputsTrainer(data | final, {}, []).fit(SEED)[0]) | final


def variants(problem, with_noise):
    """Each variant's data and settings."""
    data = taught(problem)
    yield "the closed form", data, {}
    yield "real B alone", student_data(problem, None), {}
    yield "no trend over time", data | {"scores": data["scores"] * AS_LEVEL}, {}
    for name, settings in VARIANTS.items():
        yield name, data, settings
    yield "A replaced by noise", taught(with_noise), {}


def scores(setting):
    folder, mp = setting.rsplit(":", 1)
    cohort = dacmva.Cohort.load(folder)
    scarce, source = cohort.roles()
    noise = np.random.default_rng(SEED).standard_normal(cohort[source].values.shape, np.float32)
    noisy = cohort.with_modalities(
        **{source: replace(cohort[source], values=noise, log_counts=False)}
    )
    for split in folds(cohort, 5, 1, SEED):
        problem, with_noise = (
            Problem(one, split, Settings(seed=SEED), float(mp)) for one in (cohort, noisy)
        )
        tested = split.test & cohort.has(scarce)
        test = problem.b.scaler.transform(cohort[scarce], cohort.patients[tested])
        sample = Sample(
            cohort.time[tested], cohort.event[tested], None, resample_counts(tested.sum(), 0), 5
        )
        for name, data, settings in variants(problem, with_noise):
            logits = StudentTrainer(data, settings, []).network(-1, SEED)(test)
            card = score_survival(sample, problem.grid.curves(logits))
            labels = {"variant": name, "setting": Path(setting).name}
            yield labels | {metric: card[metric, ""][0] for metric in ("ctd", "ibs")}


if __name__ == "__main__":
    table = pd.DataFrame(row for setting in sys.argv[1:] for row in scores(setting))
    means = table.groupby("variant", sort=False)[["ctd", "ibs"]].mean()
    print(
        table.pivot_table("ctd", "variant", "setting", sort=False).join(means).round(3).to_string()
    )
