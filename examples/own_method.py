"""Run a method of your own, and a scikit-survival estimator, beside ours.

Run it with `python examples/own_method.py`, or from this folder with
`dacmva run --method auto,own_method:Components,own_method:BOOSTING`.
"""

import numpy as np
from sklearn.decomposition import PCA
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import dacmva

# An estimator needs only a name and a space.
BOOSTING = dacmva.EstimatorMethod(
    "boosting", GradientBoostingSurvivalAnalysis(n_estimators=20), {"max_depth": [1, 2]}
)


class ComponentsTrainer(dacmva.OneShotTrainer):
    """One trial, in a worker: a Cox model on principal components, in each fold and on everyone."""

    def fit(self, seed):
        data, scorer = self.data, dacmva.ValidationScorer(self.data)
        logits = np.zeros((len(scorer.fold), len(scorer.grid)))
        for fold, (train, held) in enumerate(zip(data["train"], data["held"], strict=True)):
            logits[scorer.fold == fold] = self.network(train, scorer.grid)(data["x"][held])
        final = self.network(data["train"].any(axis=0), scorer.grid)
        return final.arrays() | {"logits": logits}, dacmva.out_of_fold_result(scorer, logits)

    def network(self, rows, grid):
        x, time, event = (self.data[name][rows] for name in ("x", "time", "event"))
        pca = PCA(self.config["options.components"], svd_solver="full").fit(x)
        cox = CoxPHSurvivalAnalysis(alpha=10).fit(pca.transform(x), Surv.from_arrays(event, time))
        at_risk, died = grid.targets(time, event)
        baseline = np.log((died.sum(axis=0) + 0.5) / ((at_risk - died).sum(axis=0) + 0.5))
        slope = np.outer(pca.components_.T @ cox.coef_, np.ones(len(grid)))
        return dacmva.Network((dacmva.Layer(slope, baseline - pca.mean_ @ slope),))


class ComponentsStage(dacmva.Stage):
    id = name = method = "components"
    trainer = ComponentsTrainer
    space = {"options": {"components": {"low": 1, "high": 12}}}  # noqa: RUF012
    keeps = 8

    def data(self, problem, runner, upstream):
        rows, folds = problem.b.has & problem.has_outcome, problem.folds()
        return problem.scorer_inputs() | {
            "x": problem.b.values[rows],
            "time": problem.time[rows],
            "event": problem.event[rows],
            "train": folds.train[:, rows],
            "held": folds.held[:, rows],
        }


class Components(dacmva.Method):
    name, description = "components", "a Cox model on principal components"
    stages = (ComponentsStage(),)

    def fit(self, problem, runner):
        search = runner.search(self.stages[0], problem)
        chosen, logits = dacmva.ensemble_of([search], problem.scorer())
        exports = [search.weights(one.trial) for one in chosen]
        networks = [{n: a for n, a in arrays.items() if n != "logits"} for arrays in exports]
        hazards = dacmva.Network.average(
            list(map(dacmva.Network.from_arrays, networks)), [one.share for one in chosen]
        )
        return dacmva.Fitted(
            problem.model(hazards),
            logits=logits,
            config=chosen[0].trial.config,
            trials=len(search.record.trials),
            recipe=dacmva.recipe_of(chosen),
        )


if __name__ == "__main__":
    cohort = dacmva.simulate(patients=400, features_a=30, features_b=20).cohort
    methods = ["auto", Components(), BOOSTING]
    dacmva.Study(cohort, "runs/own-method", mp=70, method=methods, budget="quick").run()
