"""The `auto` method: how its trials become a model, and its account of what it did."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dacmva.data.cohort import display_name
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.inference import bootstrap_difference
from dacmva.evaluation.stacking import stack
from dacmva.evaluation.validation import ValidationScorer
from dacmva.methods.auto.stages import INPUTS, NETWORKS, STUDENT, UNTAUGHT, inputs_of, is_taught
from dacmva.methods.auto.trainers import InputsTrainer
from dacmva.methods.base import Fitted, Method
from dacmva.methods.ensemble import Chosen, best_of, describe_ensemble, ensemble_of, recipe_of
from dacmva.methods.imputer import RidgeImputation
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner, Stage
from dacmva.models.fusion import Fusion
from dacmva.models.model import Model
from dacmva.models.network import Layer, Network
from dacmva.models.routes import Member, Route
from dacmva.search.search import Search
from dacmva.util.arrays import Array, Arrays, derive_seed, unnest

NETWORK_SHARE = 0.25  # of the ensemble, before any outcome is seen
STEADYING = 0.03  # of each score's variance, added to it, since an input's two scores may be alike


class Auto(Method):
    """The closed form for every subset of the inputs, and an ensemble for the scarce one alone."""

    name, description = "auto", "every input teaches the others"
    stages = (INPUTS, *NETWORKS, STUDENT)
    compared_with = ("auto-b-only", "auto-full", "group-only")
    control, prior = "auto-b-only", 20

    def final_stages(self) -> Sequence[Stage]:
        return NETWORKS[0], STUDENT

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        fitted = searched(problem, runner)
        model = fitted.model
        assert model and fitted.logits is not None
        if is_taught(problem):
            alone = UNTAUGHT_AUTO.fit(problem, runner).logits
            assert alone is not None
            fitted = replace(fitted, notes=[*fitted.notes, _gain(problem, fitted.logits, alone)])
        if (problem.paired & problem.fitting).sum() < 2:
            return fitted
        imputer = RidgeImputation().imputer(problem, runner)
        return replace(fitted, model=imputer.added_to(model, problem), imputer=imputer)


class UntaughtAuto(Method):
    name, description = "auto-b-only", "auto's learner on real B alone"
    stages, baseline = (UNTAUGHT,), True

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        best = best_of(runner.search(UNTAUGHT, problem))
        logits = best.source.weights(best.trial)["logits"]
        return Fitted(
            problem.model(best.networks("hazards")[0]),
            logits=logits,
            trials=1,
            recipe=recipe_of([best]),
        )


class FullAuto(Method):
    name, description = "auto-full", "auto, given every modality and the covariates"
    stages, baseline, reads = Auto.stages, True, "everything"

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        return Fitted(searched(problem, runner).model)


AUTO, UNTAUGHT_AUTO = Auto(), UntaughtAuto()
AUTO_BASELINES = (UNTAUGHT_AUTO, FullAuto())


def searched(problem: Problem, runner: Runner) -> Fitted:
    """Run `auto`'s searches, once for all the methods that ask, and average their best trials."""

    def fit() -> Fitted:
        stages = [STUDENT, *(stage for stage in NETWORKS if stage.serves(problem))]
        # A file from `dacmva best` lists every trial, and may list none of one stage.
        earlier = filter(None, (runner.earlier(stage, problem) for stage in (STUDENT, *NETWORKS)))
        searches = [search for search in earlier if search.settings.fixed]
        searches = searches or runner.together(lambda stage: runner.search(stage, problem), stages)
        chosen, logits = _ensemble(searches, problem.scorer())
        networks = [Network.average(one.networks("hazards")) for one in chosen]
        inputs, best = best_of(runner.search(INPUTS, problem)), chosen[0].trial
        model = build_model(
            problem,
            inputs.source.weights(inputs.trial),
            Network.average(networks, [one.share for one in chosen]),
        )
        return Fitted(
            replace(model, about={"config": best.config, "trial": best.id}),
            logits=logits,
            config=best.config,
            trials=sum(len(search.record.trials) for search in searches),
            notes=[_sources(problem), *[describe_ensemble(chosen)] * (len(chosen) > 1)],
            recipe=recipe_of(chosen),
        )

    return problem.once("auto", fit)


def fit_auto_here(problem: Problem) -> Model:
    """The model that `--budget quick` gives, without Ray and without its validation."""
    data = INPUTS.data(problem, None, None)
    trainer = InputsTrainer(data | {"train": data["train"][:0]}, {}, [])
    return build_model(problem, trainer.fit(derive_seed(problem.settings.seed, "trial", 0))[0])


def build_model(problem: Problem, exported: Arrays, scarce_alone: Network | None = None) -> Model:
    """From what `InputsTrainer` exported, and the network for a patient with nothing but the scarce
    modality if a search has found a better one.
    """
    names, life_table = list(inputs_of(problem)), exported["life_table"]
    networks = {"baseline": Network((Layer(np.empty((0, len(life_table))), life_table),))}
    members, scores = [Member("baseline", [], ["baseline"])], {}
    for kind in ("alone", "part"):
        labels = {name: f"{name}-{kind}" for name in names}
        for number, (name, label) in enumerate(labels.items()):
            networks[label] = Network.from_arrays(unnest(f"{kind}.{number}", exported))
            members.append(Member(label, [name], [label]))
        scores[kind] = {name: {label: 1.0} for name, label in labels.items()}
    alone = {name: weights | {"baseline": 1.0} for name, weights in scores["alone"].items()}
    if scarce_alone:
        networks["searched"], alone[problem.scarce] = scarce_alone, {"searched": 1.0}
        members.append(Member("searched", [problem.scarce], ["searched"]))
    covariance = exported["covariance"] * (1 + STEADYING * np.eye(2 * len(names)))
    signal = covariance[:, len(names) :].sum(axis=1)  # the truth is taken to be the parts' sum
    return problem.model(
        scalers={name: problem.modality(name).scaler for name in problem.modalities},
        networks=networks,
        members=members,
        routes=[Route([name], weights) for name, weights in alone.items()],
        covariates=problem.encoder,
        fusion=Fusion(
            scores["alone"], {"baseline": 1.0}, covariance.tolist(), signal.tolist(), scores["part"]
        ),
    )


def _ensemble(searches: list[Search], scorer: ValidationScorer) -> tuple[list[Chosen], Array]:
    """The best closed forms, the best networks, and then those two kinds, each averaged.

    Ranked all together, a longer search could fill every place with trials of one kind.
    """
    if len(searches) == 1 or searches[0].settings.fixed:
        return ensemble_of(searches, scorer)
    kinds = ensemble_of(searches[:1], scorer), ensemble_of(searches[1:], scorer, most=2)
    prior = np.array([1 - NETWORK_SHARE, NETWORK_SHARE])
    shares, honest = stack(np.array([logits for _, logits in kinds]), scorer, prior, 1)
    chosen = [
        replace(one, share=share * one.share)
        for (trials, _), share in zip(kinds, shares.tolist(), strict=True)
        for one in trials
        if share
    ]
    return sorted(chosen, key=lambda one: -one.share), honest


def _sources(problem: Problem) -> str:
    counts = (f"{display_name(name)} for {has.sum():,}" for name, has in inputs_of(problem).items())
    return (
        f"it learned from {len(problem.patients):,} patients, with {', '.join(counts)} and an "
        f"outcome for {problem.has_outcome.sum():,}"
    )


def _gain(problem: Problem, taught: Array, alone: Array) -> str:
    """Cross-validated C_td against the untaught learner, from pairs within folds."""
    counts = resample_counts(len(taught), seed=derive_seed(problem.settings.seed, "gain"))

    def ctd(logits: Array) -> Array:
        credit, pairs = problem.scorer().concordance_sums(logits, counts)
        return credit / np.where(pairs > 0, pairs, np.nan)

    ours, theirs, scarce = ctd(taught), ctd(alone), display_name(problem.scarce)
    gain = bootstrap_difference(ours - theirs)
    if np.isnan(gain.low):
        return f"too few patients with {scarce} had an event to say what teaching added"
    return (
        f"without the test patients it validates at a C_td of {ours[0]:.3f}, and the same learner "
        f"on real {scarce} alone at {theirs[0]:.3f}: "
        f"{gain.estimate:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})"
    )
