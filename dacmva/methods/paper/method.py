"""A survival network, with an imputer and a way to use its imputations."""

from dataclasses import replace
from typing import Any

from dacmva.methods.base import Fitted, Method
from dacmva.methods.ensemble import (
    Chosen,
    best_of,
    describe_ensemble,
    ensemble_of,
    merged,
    recipe_of,
)
from dacmva.methods.imputer import (
    Imputation,
    Imputer,
    MeanImputation,
    NeighbourImputation,
    RidgeImputation,
)
from dacmva.methods.paper.imputations import SearchedImputation, imputer_of
from dacmva.methods.paper.imputer_stages import AdversarialStage, CrossModalStage, TdImputeStage
from dacmva.methods.paper.survival_rows import Use
from dacmva.methods.paper.survival_stages import JointStage, SurvivalStage
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner
from dacmva.models.network import Network
from dacmva.models.routes import Member, Route
from dacmva.search.search import Search
from dacmva.search.trial_set import Proposal
from dacmva.util.arrays import derive_seed


class NetworkMethod(Method):
    """`traits` are further attributes of `Method`."""

    compared_with = ("multisurv", "group-only")

    def __init__(
        self,
        name: str,
        description: str,
        use: Use = "none",
        imputation: Imputation | None = None,
        **traits: Any,
    ) -> None:
        vars(self).update(traits)
        self.name, self.description, self.imputation = name, description, imputation
        self.control = "multisurv" if imputation else None
        self.survival = SurvivalStage(name, use, imputation, self.reads == "source")
        self.stages = [*(imputation.stages if imputation else ()), self.survival]
        if imputation and isinstance(stage := getattr(imputation, "stage", None), CrossModalStage):
            self.joint = JointStage(stage, self.survival)

    def lacks(self, problem: Problem) -> str | None:
        return (
            "a second modality"
            if self.imputation and not problem.source
            else super().lacks(problem)
        )

    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        search = self._search(problem, runner)
        chosen, logits = ensemble_of([search], problem.scorer(self.has_input(problem)))
        best, imputer = chosen[0], self._imputer(problem, runner, chosen[0])
        recipe, stagewise = recipe_of(chosen), not best.partner()
        if problem.settings.paper and stagewise and not search.settings.fixed:
            chosen = [self._retrained(problem, runner, search)]
            logits, recipe = (
                chosen[0].source.weights(chosen[0].trial)["logits"],
                recipe_of(chosen, self.survival.name),
            )
        by_fold = [
            (network, one.share / len(found))
            for one in chosen
            for found in [one.networks("hazards")]
            for network in found
        ]
        about = {
            "config": best.trial.config,
            "trial": chosen[0].trial.id,
            "search_trial": best.trial.id,
        }
        model = problem.model(
            Network.average(*zip(*by_fold, strict=True)), self.survival.reads(problem), about=about
        )
        if imputer and isinstance(imputer.impute, Network):
            source = str(problem.source)
            model = replace(
                imputer.added_to(model, problem),
                members=[*model.members, Member("imputed", [source], ["imputer", "hazards"])],
                routes=[*model.routes, Route([source], {"imputed": 1.0})],
            )
        recipe = merged(imputer.recipe if imputer else {}, recipe)
        notes = [describe_ensemble(chosen)] * (len(chosen) > 1)
        return Fitted(
            model,
            None,
            logits,
            imputer,
            best.trial.config,
            len(search.record.trials),
            notes,
            recipe,
        )

    def _search(self, problem: Problem, runner: Runner) -> Search:
        """The search of the survival stage, or of all stages jointly if that did better."""
        joint = runner.earlier(self.joint, problem) if self.joint else None
        if joint and (joint.settings.fixed or not runner.has_searched(self.survival, problem)):
            return joint
        rivals = [runner.search(self.survival, problem), *filter(None, [joint])]
        return min(rivals, key=lambda search: search.record.rank(search.winners()[0]))

    def _imputer(self, problem: Problem, runner: Runner, best: Chosen) -> Imputer | None:
        if not self.imputation:
            return None
        if vae_a := best.partner():  # a joint trial brings its own
            return imputer_of(self.imputation.name, best, vae_a, {})
        return self.imputation.imputer(problem, runner)

    def _retrained(self, problem: Problem, runner: Runner, search: Search) -> Chosen:
        """On one validation set the best score is partly luck, so it must be earned again."""
        stage, seed = self.survival, derive_seed(problem.settings.seed, "promotion", 0)
        again = [Proposal(search.winners()[0].config, seed)]
        return best_of(
            runner.train(
                stage,
                problem,
                "promotion",
                search.key,
                lambda: stage.data(problem, runner, None),
                again,
                search.epochs,
            )
        )


_TDIMPUTE, _CM_VAE, _CM_VAE_ADV = map(
    SearchedImputation, (TdImputeStage(), CrossModalStage(), AdversarialStage())
)
PAPER_METHODS = (
    NetworkMethod("multisurv", "real B only"),
    NetworkMethod("ov", "real B, resampled", "resample"),
    NetworkMethod("tdimpute", "TDImpute, added", "add", _TDIMPUTE),
    NetworkMethod("tdimpute-ov", "TDImpute, oversampled", "oversample", _TDIMPUTE),
    DACMVA := NetworkMethod("cm-vae-ov", "cross-modal VAE, oversampled", "oversample", _CM_VAE),
    NetworkMethod("cm-vae-adv", "adversarial VAE, added", "add", _CM_VAE_ADV),
    NetworkMethod("cm-vae-adv-ov", "adversarial VAE, oversampled", "oversample", _CM_VAE_ADV),
)
NETWORK_BASELINES = (
    NetworkMethod("a-only", "the network on A", baseline=True, reads="source", unmasked=True),
    NetworkMethod(
        "mean-ov", "mean imputation, oversampled", "oversample", MeanImputation(), baseline=True
    ),
    NetworkMethod(
        "knn-ov",
        "neighbour imputation, oversampled",
        "oversample",
        NeighbourImputation(),
        baseline=True,
    ),
    NetworkMethod(
        "ridge-ov", "ridge imputation, oversampled", "oversample", RidgeImputation(), baseline=True
    ),
    NetworkMethod("ceiling", "the network with no B hidden", baseline=True, unmasked=True),
)
# The pairs of the paper's Wilcoxon tables: is the first better than the second?
IMPUTER_TESTS = [
    (name, rival) for name in ("cm-vae", "cm-vae-adv") for rival in ("tdimpute", "ridge")
]
METHOD_TESTS = [(name, "tdimpute") for name in ("cm-vae-ov", "cm-vae-adv", "cm-vae-adv-ov")]
