"""From the search of an imputer's stage to the imputer of each fold."""

import numpy as np

from dacmva.methods.base import Recipe
from dacmva.methods.ensemble import Chosen, best_of, recipe_of
from dacmva.methods.imputer import Imputation, Imputer
from dacmva.methods.paper.imputer_stages import ImputerStage
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner
from dacmva.models.network import Network
from dacmva.search.trial_set import Proposal
from dacmva.util.arrays import Arrays, digest


class SearchedImputation(Imputation):
    """The stage's best configuration, trained for its best number of epochs in each fold."""

    def __init__(self, stage: ImputerStage) -> None:
        self.stage, self.name = stage, str(stage.method)
        self.stages = [*filter(None, [stage.upstream]), stage]

    def fit(self, problem: Problem, runner: Runner) -> Imputer:
        search, folds = runner.search(self.stage, problem), problem.folds()
        best = trained = best_of(search)
        if len(folds.train) > 1:

            def data() -> Arrays:
                last = {"last_epoch": np.array(int(best.trial.metrics["epoch"]))}
                last["refit"] = np.array(True)
                return self.stage.data_for(problem, folds, search.upstream) | last

            again, key = (
                [Proposal(best.trial.config, best.trial.seed)],
                digest(best.trial.id, folds.number),
            )
            trained = best_of(
                runner.train(self.stage, problem, "refit", key, data, again, search.epochs)
            )
        return imputer_of(self.name, trained, best.partner(), recipe_of([best]))


def imputer_of(name: str, trained: Chosen, vae_a: Chosen | None, recipe: Recipe) -> Imputer:
    """A cross-modal VAE decodes the means of `vae_a`. Without one, each fold has an encoder."""
    own, decoders = trained.networks("encoder"), trained.networks("decoder")
    if not vae_a:
        whole = [encoder.then(decoder) for encoder, decoder in zip(own, decoders, strict=True)]
        impute, decoder = Network.average(whole), decoders[0]
        return Imputer(
            name,
            trained.trial.id,
            impute,
            whole.__getitem__,
            decoder=decoder,
            latent=own[0].outputs,
            recipe=recipe,
        )
    latent, decoder = vae_a.trial.config["latent"], Network.average(decoders)
    means = vae_a.networks("encoder")[0].first_outputs(latent)
    encoders = means, own[0].first_outputs(latent)
    return Imputer(
        name,
        trained.trial.id,
        means.then(decoder),
        lambda k: means.then(decoders[k]),
        decoder=decoder,
        latent=latent,
        encoders=encoders,
        recipe=recipe,
    )
