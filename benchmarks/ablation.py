"""What each part of `auto` adds, and how it fares when A is noise or nothing is missing.

Five-fold means of C_td, C_td within groups and the Brier score, predicting from B alone.

Usage: python benchmarks/ablation.py parts COHORT:MP ...
       python benchmarks/ablation.py safety COHORT:MP ...
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from dacmva.workflow.auto import auto_data
from dacmva.workflow.imputers import Imputer
from dacmva.workflow.networks import survival_task

import dacmva
from dacmva.data.split import folds
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.curves import Curves
from dacmva.evaluation.scorecard import Sample, score_survival
from dacmva.methods import METHODS
from dacmva.methods.auto.fits import Targets
from dacmva.methods.auto.learner import Patients, learn
from dacmva.methods.auto.views import VIEWS, fit_view
from dacmva.methods.baselines.ridge_cox import ridge_cox, survival_forest
from dacmva.methods.paper.trainers.cross_modal import CrossModalTrainer
from dacmva.methods.paper.trainers.survival import SurvivalTrainer
from dacmva.methods.paper.trainers.vae import VaeTrainer
from dacmva.methods.problem import Partition, Problem
from dacmva.models.network import Network
from dacmva.search.space import load_spaces
from dacmva.settings import Settings
from dacmva.util.arrays import unnest

STARTS = {
    stage: {n: p.start for n, p in space.items()}
    for stage, space in load_spaces(None, False).items()
}


def auto_variants(problem, test):
    """A function from the views to use, and the steps to take, to logits for `test`."""
    data, part = auto_data(problem), problem.partition
    views = {
        m: {n: fit_view(n, data[m], np.flatnonzero(data[f"has_{m}"]), 0) for n in VIEWS}
        for m in "ab"
    }
    a, b = ({n: view(data[m]).astype(float) for n, view in views[m].items()} for m in "ab")
    targets = Targets(*part.grid.targets(part.time, part.event))

    def logits(names=tuple(VIEWS), teacher=True, without=""):
        kept = ({n: columns[n] for n in names} for columns in (a, b))
        patients = Patients(*kept, data["has_a"], data["has_b"], targets)
        learned = learn(patients if teacher else replace(patients, a={}), without)
        return learned.student({n: views["b"][n](test) for n in names})[:, None] + learned.baseline

    return logits


def trained(kind, data, config, epochs, name):
    trainer = kind(data, config, [0], epochs)
    while not trainer.finished:
        trainer.step()
    return Network.from_arrays(unnest(name, trainer.export(0)))


def network(problem, method):
    """An untuned network method: every stage at the start of its space."""
    part, a, b, imputer = problem.partition, problem.a.values, problem.b.values, None
    if method == "cm-vae-ov":
        data = {"train": a[part.has_a & part.train], "validation": a[part.has_a & part.validation]}
        encoder = trained(VaeTrainer, data, STARTS["vae-a"], 24, "encoder")
        train, validation = problem.paired & part.train, problem.paired & part.validation
        data = {
            "train": b[train],
            "validation": b[validation],
            "paired": np.ones(train.sum(), np.float32),
        }
        data |= {"train_a.32": encoder(a[train]), "validation_a.32": encoder(a[validation])}
        decoder = trained(CrossModalTrainer, data, STARTS["vae-b"], 96, "decoder")
        imputer = Imputer("", encoder.first_outputs(32).then(decoder))
    return trained(
        SurvivalTrainer,
        survival_task(problem, METHODS[method], imputer).data(),
        STARTS["survival"],
        48,
        "hazards",
    )


def parts(problem, test):
    logits = auto_variants(problem, test)
    whole, vae = logits(), network(problem, "cm-vae-ov")(test)
    variants = {"auto": whole, "no teacher (real B only)": logits(teacher=False)}
    variants |= {f"no {step}": logits(without=step) for step in ("correction", "imputation")}
    variants |= {f"no {view} view": logits([n for n in VIEWS if n != view]) for view in VIEWS}
    variants |= {"linear view alone": logits(["linear"]), "cm-vae-ov, untuned": vae}
    variants["auto with a third of cm-vae-ov"] = (2 * whole + vae) / 3
    return {name: problem.partition.grid.curves(values) for name, values in variants.items()}


def safety(problem, test):
    part, logits, rows = problem.partition, auto_variants(problem, test), problem.has_b
    variants = {
        "auto": logits(),
        "auto-b-only": logits(teacher=False),
        "multisurv": network(problem, "multisurv")(test),
    }
    curves = {name: part.grid.curves(values) for name, values in variants.items()}
    for name, fit in {"cox": ridge_cox, "forest": survival_forest}.items():
        survival = fit(
            problem.b.values[rows], part.time[rows], part.event[rows], test, part.grid.edges, 0
        )
        curves[name] = Curves(part.grid.edges, survival)
    return curves


def scores(experiment, setting, seed):
    folder, mp = setting.rsplit(":", 1)
    cohort = dacmva.Cohort.load(folder)
    if experiment is safety and float(mp):
        noise = np.random.default_rng(seed).standard_normal(cohort.a.values.shape, np.float32)
        cohort = cohort.with_modalities(a=replace(cohort.a, values=noise))
    for split in folds(cohort, 5, 1, seed):
        problem, tested = (
            Problem(Partition(cohort, split, Settings(seed=seed)), float(mp)),
            split.test & cohort.has_b,
        )
        test, ones = (
            problem.b.scaler.transform(cohort.b, cohort.patients[tested]),
            resample_counts(tested.sum(), 0),
        )
        sample = Sample(
            cohort.time[tested], cohort.event[tested], cohort.labels("group")[tested], ones, 5
        )
        for name, curves in experiment(problem, test).items():
            card = score_survival(sample, curves)
            yield {"variant": name, "setting": setting} | {
                m: card[m, ""][0] for m in ("ctd", "ctd_within", "ibs")
            }


if __name__ == "__main__":
    experiment, seeds = {"parts": (parts, [0]), "safety": (safety, [0, 1, 2])}[sys.argv[1]]
    table = pd.DataFrame(
        row for s in sys.argv[2:] for seed in seeds for row in scores(experiment, s, seed)
    )
    means = table.groupby("variant", sort=False)[["ctd", "ctd_within", "ibs"]].mean()
    print(
        table.pivot_table("ctd", "variant", "setting", sort=False).join(means).round(3).to_string()
    )
