"""The `auto` method: its stage, its model, and its account of what it did."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dacmva.data.cohort import display_name
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.inference import bootstrap_difference
from dacmva.methods.auto.learner import IMPUTED_SHARE
from dacmva.methods.auto.trainer import AutoTrainer
from dacmva.methods.base import Fitted, Method
from dacmva.methods.ensemble import best_of, recipe_of
from dacmva.methods.imputer import RidgeImputation
from dacmva.methods.network_stage import operations_a_second
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Budget, Runner, Stage
from dacmva.models.model import Model
from dacmva.models.network import Network
from dacmva.models.routes import COVARIATES, Member, Route
from dacmva.search.search import Search
from dacmva.util.arrays import Array, Arrays, derive_seed, digest, unnest


class ClosedFormStage(Stage):
    id = name = "auto"
    trainer = "dacmva.methods.auto.trainer:AutoTrainer"
    budgets: Mapping[str, Budget] = dict.fromkeys(("quick", "standard", "paper"), Budget(1))

    def __init__(self, method: str, taught: bool) -> None:
        self.method, self.taught = method, taught

    def data(self, problem: Problem, runner: Runner | None, upstream: Search | None) -> Arrays:
        taught, known, folds = self.taught and problem.source, problem.has_outcome, problem.folds()
        arrays = {
            "a": problem.a.values if taught else problem.b.values[:, :0],
            "b": problem.b.values,
            "has_a": problem.has(problem.source or ""),
            "has_b": problem.b.has,
            "covariates": problem.covariates,
            "time": problem.time,
            "event": problem.event,
            "fold": folds.number,
        }
        return (
            arrays if known.all() else {n: v[known] for n, v in arrays.items()}
        ) | problem.scorer_inputs()

    def key(self, problem: Problem, runner: Runner) -> str:
        return digest(problem.key, self.taught)

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        reads = problem.source if self.taught and problem.source else problem.scarce
        rows, features = int(problem.has(reads).sum()), problem.feature_count(reads)
        return 1 + min(rows, 1500) / 300 + rows * (2e8 + 2e4 * features) / operations_a_second()


TAUGHT, ALONE = ClosedFormStage("auto", taught=True), ClosedFormStage("auto-b-only", taught=False)


class Auto(Method):
    """`traits` are further attributes of `Method`."""

    def __init__(self, name: str, description: str, stage: ClosedFormStage, **traits: Any) -> None:
        self.name, self.description, self.stages = name, description, [stage]
        vars(self).update(traits)

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        best = best_of(runner.search(self.stages[0], problem))
        arrays = best.source.weights(best.trial)
        model = replace(build_model(problem, arrays), about={"trial": best.trial.id})
        if self.reads == "everything":
            return Fitted(model)
        fitted = Fitted(model, logits=arrays["logits"], trials=1, recipe=recipe_of([best]))
        if self.baseline or (problem.paired & problem.fitting).sum() < 2:
            return fitted
        imputer, alone = (
            RidgeImputation().imputer(problem, runner),
            best_of(runner.search(ALONE, problem)),
        )
        gain = _what_it_gained(
            problem, arrays["logits"], alone.source.weights(alone.trial)["logits"]
        )
        notes = [_what_it_combined(problem, arrays), gain]
        return replace(fitted, model=imputer.added_to(model, problem), imputer=imputer, notes=notes)


AUTO = Auto(
    "auto",
    "risk learned from A and taught to B",
    TAUGHT,
    compared_with=("auto-b-only", "auto-full", "group-only"),
    control="auto-b-only",
    prior=20,
)
AUTO_BASELINES = (
    Auto("auto-b-only", "auto's learner on real B alone", ALONE, baseline=True),
    Auto(
        "auto-full", "auto, given A and covariates too", TAUGHT, baseline=True, reads="everything"
    ),
)


def fit_auto_here(problem: Problem) -> Model:
    """The same model without Ray, and without the cross-validation that only reports."""
    seed = derive_seed(problem.settings.seed, "trial", 0)
    trainer = AutoTrainer(TAUGHT.data(problem, None, None), {}, [seed])
    return build_model(problem, trainer.members(*trainer.look(seed)))


def build_model(problem: Problem, arrays: Arrays) -> Model:
    exported, role = (
        unnest("members", arrays),
        {"a": str(problem.source), "b": problem.scarce, COVARIATES: COVARIATES},
    )
    names = sorted({name.partition(".")[0] for name in exported})
    networks = {name: Network.from_arrays(unnest(name, exported)) for name in names}
    inputs = {name: [] if name == "baseline" else [role[name.partition("_")[0]]] for name in names}
    mixes = [{role["b"]: 1.0}]
    if both := unnest("both", arrays):
        mixes = [{role[m]: float(both[m]) for m in "ab"}, *mixes, {role["a"]: 1.0}]
    routes = []
    for mix in mixes:
        weights = {
            name: w for modality, w in mix.items() for name in names if inputs[name] == [modality]
        }
        if COVARIATES in names:  # this member holds a baseline of its own
            scaled = {name: w * float(arrays["omics_weight"]) for name, w in weights.items()}
            routes.append(Route([*sorted(mix), COVARIATES], scaled | {COVARIATES: 1.0}))
        routes.append(Route(sorted(mix), weights | {"baseline": 1.0}))
    return problem.model(
        scalers={name: problem.modality(name).scaler for name in mixes[0]},
        networks=networks,
        members=[Member(name, inputs[name], [name]) for name in names],
        routes=routes,
        covariates=problem.encoder if COVARIATES in names else None,
    )


def _what_it_combined(problem: Problem, arrays: Arrays) -> str:
    shares = unnest("shares", arrays)
    plentiful, scarce = display_name(str(problem.source)), display_name(problem.scarce)

    def blend(modality: str) -> str:
        own = {name[2:]: float(share) for name, share in shares.items() if name[0] == modality}
        return ", ".join(f"{share:.0%} {view}" for view, share in sorted(own.items()))

    return (
        f"it learned risk from {plentiful} on {problem.a.has.sum():,} patients ({blend('a')}), "
        f"taught it to {scarce} on {problem.paired.sum():,} pairs ({blend('b')}), corrected that "
        f"by the outcomes of the {problem.b.has.sum():,} patients with {scarce}, and gave "
        f"{IMPUTED_SHARE:.0%} of the weight to a model on imputed {scarce}"
    )


def _what_it_gained(problem: Problem, taught: Array, alone: Array) -> str:
    """Cross-validated C_td against the same learner on real B alone, from pairs within folds."""
    counts = resample_counts(len(taught), seed=derive_seed(problem.settings.seed, "gain"))

    def ctd(logits: Array) -> Array:
        credit, pairs = problem.scorer().concordance_sums(logits, counts)
        return credit / np.where(pairs > 0, pairs, np.nan)

    ours, theirs, scarce = ctd(taught), ctd(alone), display_name(problem.scarce)
    gain, lacking = bootstrap_difference(ours - theirs), (~problem.b.has).sum()
    if np.isnan(gain.low):
        return f"too few patients with {scarce} died to say what the others added"
    source = f"the {lacking:,} patients without {scarce}" if lacking else "the other modality"
    return (
        f"{source} added {gain.estimate:+.3f} ({gain.low:+.3f} to {gain.high:+.3f}) to C_td, from "
        f"{theirs[0]:.3f} to {ours[0]:.3f}, in cross-validation without the test patients"
    )
