"""The `auto` method: its trial, its model, and its account of what it did."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini_sums
from dacmva.evaluation.curves import Curves
from dacmva.evaluation.inference import bootstrap_difference
from dacmva.methods import Method
from dacmva.methods.auto.learner import IMPUTED_SHARE
from dacmva.methods.auto.trainer import AutoTrainer
from dacmva.models.model import Model, Profiles
from dacmva.models.network import Network
from dacmva.models.routes import Member, Route
from dacmva.search.journal import Trial
from dacmva.search.task import Task
from dacmva.search.trial_set import TrialSet
from dacmva.util.arrays import Array, Arrays, derive_seed, digest, unnest
from dacmva.workflow.fitted import Fitted, predictor
from dacmva.workflow.imputers import Imputer
from dacmva.workflow.problem import Problem
from dacmva.workflow.session import Session


def fit_auto(session: Session, problem: Problem, method: Method, imputer: Imputer | None) -> Fitted:
    fits = session.together(lambda teacher: _train(session, problem, teacher), [True, False])
    trial, arrays = fits[method.use != "teach"]
    model = build_model(problem, arrays)
    if method.reads == "everything":
        cohort = problem.partition.cohort

        def predict(patients: pd.Index) -> Curves:
            everything = Profiles(patients, {"a": cohort.a, "b": cohort.b}, cohort.covariates)
            return model.curves(everything)[0]

        return Fitted(method, predict)
    fitted = Fitted(method, predictor(model, problem, "b"), trial.metrics, trials=1)
    if method.baseline:
        return fitted
    if imputer and isinstance(imputer.impute, Network):
        networks = model.networks | {"imputer": imputer.impute}
        model = replace(model, networks=networks, imputation_r2=imputer.validation_r2(problem))
    return replace(
        fitted,
        rank=(trial.flaw is not None, trial.loss),
        model=replace(model, about={"trial": trial.id}),
        imputer=imputer,
        notes=[_what_it_combined(problem, arrays), _what_it_gained(problem, arrays, fits[1][1])],
    )


def fit_auto_here(problem: Problem) -> Model:
    """The same model without a session, and without the cross-validation that only reports."""
    seed = _seed(problem)
    trainer = AutoTrainer(auto_data(problem), {"teacher": True}, [seed])
    return build_model(problem, trainer.members(*trainer.look(seed)))


def auto_data(problem: Problem) -> Arrays:
    part = problem.partition
    known = part.cohort.covariates.loc[part.patients]
    return {
        "a": problem.a.values,
        "b": problem.b.values,
        "has_a": part.has_a,
        "has_b": problem.has_b,
        "covariates": part.encoder.transform(known) if part.encoder else np.empty((len(known), 0)),
        "time": part.time,
        "event": part.event,
        "validation": part.validation,
        "edges": part.grid.edges,
        **part.scorer_inputs(problem.has_b),
    }


def build_model(problem: Problem, arrays: Arrays) -> Model:
    part, exported = problem.partition, unnest("members", arrays)
    names = sorted({name.partition(".")[0] for name in exported})
    networks = {name: Network.from_arrays(unnest(name, exported)) for name in names}
    inputs = {name: [] if name == "baseline" else [name.partition("_")[0]] for name in names}
    mixes = [{"b": 1.0}]
    if both := unnest("both", arrays):
        mixes = [{modality: float(both[modality]) for modality in "ab"}, *mixes, {"a": 1.0}]
    routes = []
    for mix in mixes:
        weights = {
            name: w for modality, w in mix.items() for name in names if inputs[name] == [modality]
        }
        if "covariates" in names:  # this member holds a baseline of its own
            scaled = {name: w * float(arrays["omics_weight"]) for name, w in weights.items()}
            routes.append(Route([*mix, "covariates"], scaled | {"covariates": 1.0}))
        routes.append(Route([*mix], weights | {"baseline": 1.0}))
    return Model(
        {"b": problem.b.scaler} | ({"a": problem.a.scaler} if both else {}),
        part.grid,
        part.follow_up,
        networks,
        [Member(name, inputs[name], [name]) for name in names],
        routes,
        part.encoder if "covariates" in names else None,
    )


def _train(session: Session, problem: Problem, teacher: bool) -> tuple[Trial, Arrays]:
    part, data = problem.partition, auto_data(problem)
    key = digest(part.key, problem.a.key, problem.b.key, data["covariates"])
    if not teacher:
        data["a"] = data["a"][:, :0]
    tags = problem.tags | {"method": "auto" if teacher else "auto-b-only"}
    task = Task("fit", "dacmva.methods.auto.trainer:AutoTrainer", key, lambda: data, tags)
    proposal = {"teacher": teacher}, _seed(problem)
    fit = session.train(TrialSet, task, 1, [proposal])
    return fit.winners()[0], fit.weights(fit.winners()[0])


def _seed(problem: Problem) -> int:
    return derive_seed(problem.partition.settings.seed, "auto")


def _what_it_combined(problem: Problem, arrays: Arrays) -> str:
    part, shares = problem.partition, unnest("shares", arrays)
    plentiful, scarce = "AB" if part.settings.scarce == "b" else "BA"

    def blend(modality: str) -> str:
        own = {name[2:]: float(share) for name, share in shares.items() if name[0] == modality}
        return ", ".join(f"{share:.0%} {view}" for view, share in sorted(own.items()))

    return (
        f"it learned risk from {plentiful} on {part.has_a.sum():,} patients ({blend('a')}), taught "
        f"it to {scarce} on {problem.paired.sum():,} pairs ({blend('b')}), corrected that by "
        f"the outcomes of the {problem.has_b.sum():,} patients with {scarce}, and gave "
        f"{IMPUTED_SHARE:.0%} of the weight to a model on imputed {scarce}"
    )


def _what_it_gained(problem: Problem, taught: Arrays, alone: Arrays) -> str:
    """Cross-validated C_td against the same learner on real B alone, from pairs within folds."""
    part, fold = problem.partition, taught["fold"]
    time, event = part.time[problem.has_b], part.event[problem.has_b]
    counts = resample_counts(len(fold), seed=derive_seed(part.settings.seed, "gain"))

    def ctd(arrays: Arrays) -> Array:
        curves, folds = part.grid.curves(arrays["logits"]), (fold == n for n in np.unique(fold))
        sums = [antolini_sums(time[f], event[f], curves[f], counts[:, f]) for f in folds]
        credit, pairs = np.sum(sums, axis=0)
        return credit / np.where(pairs > 0, pairs, np.nan)

    ours, theirs, scarce = ctd(taught), ctd(alone), part.settings.scarce.upper()
    gain, lacking = bootstrap_difference(ours - theirs), (~problem.has_b).sum()
    if np.isnan(gain.low):
        return f"too few patients with {scarce} died to say what the others added"
    source = f"the {lacking:,} patients without {scarce}" if lacking else "the other modality"
    return (
        f"{source} added {gain.estimate:+.3f} ({gain.low:+.3f} to {gain.high:+.3f}) to C_td, from "
        f"{theirs[0]:.3f} to {ours[0]:.3f}, in cross-validation without the test patients"
    )
