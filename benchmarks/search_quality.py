"""Does ASHA with TPE, in a fifth of the training time, match 64 random trials without pruning?

Each search's winner is retrained on fresh seeds and scored on test patients: L_CM for stage B,
C_td for the survival stage. Both searches of a stage share the stages before it.

Usage: python benchmarks/search_quality.py COHORT
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from dacmva.workflow.imputers import IMPUTERS, network_of, search_vae_a, vae_b_task
from dacmva.workflow.networks import survival_task

import dacmva
from dacmva.data.split import holdout
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini
from dacmva.methods import METHODS
from dacmva.methods.problem import Partition, Problem
from dacmva.models.network import Network
from dacmva.search.search import Search
from dacmva.search.trial_set import TrialSet
from dacmva.settings import Settings
from dacmva.util.arrays import unnest
from dacmva.workflow.session import Session

SEEDS, RETRAINED, MP = 5, 3, 90


def contest(session, task, score):
    """For each searcher: trials, training seconds, and the retrained winner's test score."""
    plan = session.plan(task.stage, task.rows)
    plan = replace(plan, space=task.narrow(plan.space))

    def search(name, **changes):
        key, changed = f"{task.stage}-{name}", replace(plan, **changes)
        found = Search(
            session.ledger, replace(task, exports=False), key, changed, session.settings.seed
        )
        return session.complete(found, key, changed.to_json()).record

    def spent(trials):
        return sum(trial.seconds for trial in trials)

    random = search("random", trials=64, sampler="random", scheduler="none")
    allowed = spent(random.trials) / 5
    asha = search("asha", trials=64, seconds=allowed / session.engine.allocation.slots)
    asha = replace(
        asha, trials=[t for t in asha.trials if spent(asha.trials[: t.number + 1]) <= allowed]
    )
    for name, record in {"random": random, "asha": asha}.items():
        proposals = [(record.usable()[0].config, 100 + repeat) for repeat in range(RETRAINED)]
        again = session.train(
            TrialSet, replace(task, exports=True), plan.epochs, proposals, together=True
        )
        value = np.mean([score(trial, again.weights(trial)) for trial in again.record.trials])
        yield {
            "stage": task.stage,
            "search": name,
            "trials": len(record.trials),
            "seconds": spent(record.trials),
            "test": value,
        }


def one_seed(cohort, seed, folder):
    settings = Settings(seed=seed, quiet=True)
    split, session = holdout(cohort, 0.2, seed), Session(folder, settings, ())
    problem, tested = (
        Problem(Partition(cohort, split, settings), MP),
        split.test & cohort.has_a & cohort.has_b,
    )
    a, b = (
        getattr(problem, m).scaler.transform(getattr(cohort, m), cohort.patients[tested])
        for m in "ab"
    )
    with session.open({}):
        stage_a = search_vae_a(session, problem.partition)
        latents = {
            t.config["latent"]: network_of(stage_a, t, "encoder")(a) for t in stage_a.winners()
        }

        def l_cm(trial, weights):
            size = trial.config["latent"]
            return np.abs(
                Network.from_arrays(unnest("decoder", weights))(latents[size][:, :size]) - b
            ).mean()

        def ctd(trial, weights):
            curves = problem.partition.grid.curves(
                Network.from_arrays(unnest("hazards", weights))(b)
            )
            return antolini(
                cohort.time[tested], cohort.event[tested], curves, resample_counts(len(b), 0)
            )[0]

        yield from contest(session, vae_b_task(problem, stage_a, adversarial=False), l_cm)
        imputer = IMPUTERS["cm-vae"](session, problem)
        yield from contest(session, survival_task(problem, METHODS["cm-vae-ov"], imputer), ctd)


if __name__ == "__main__":
    cohort, rows = dacmva.Cohort.load(sys.argv[1]), []
    cohort = replace(cohort, clinical=cohort.clinical.drop(columns="split", errors="ignore"))
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            rows += [row | {"seed": seed} for row in one_seed(cohort, seed, Path(folder))]
        print(*rows[-4:], sep="\n", flush=True)
    table = pd.DataFrame(rows)
    print(
        table.groupby(["stage", "search"])[["trials", "seconds", "test"]]
        .agg(["mean", "sem"])
        .round(4)
    )
    paired = table.pivot(index=["stage", "seed"], columns="search", values="test")
    print((paired["asha"] - paired["random"]).groupby("stage").agg(["mean", "sem"]).round(4))
