"""A joint trial: VAE B in every fold, then the survival network on its imputations."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np

from dacmva.methods.paper.configs import JointConfig
from dacmva.methods.paper.survival_rows import with_imputations
from dacmva.methods.paper.trainers.survival import SurvivalTrainer
from dacmva.models.network import Network
from dacmva.nn.trainer import TrialResult
from dacmva.search.space import within
from dacmva.util.arrays import Arrays, nest, unnest


class JointTrainer:
    """Data: each stage's under its name, and for each latent size L, `means_a.L` of the patients
    to impute. Its epochs are the survival network's; the imputer trains before the first.
    """

    def __init__(
        self,
        data: Arrays,
        config: dict[str, Any],
        seeds: Sequence[int],
        epochs: int,
        device: str,
        imputer_trainer: str,
    ) -> None:
        own, self.epoch = JointConfig.of(config), 0
        vae_data = unnest("vae-b", data) | {"last_epoch": np.array(own.imputer_epochs)}
        vae_config = within("vae-b", config) | {"latent": own.latent}
        self.imputer = resolve_name(imputer_trainer)(
            vae_data, vae_config, seeds, own.imputer_epochs, device
        )
        self.rows, self.means = unnest("survival", data), data[f"means_a.{own.latent}"]
        self.arguments = [(within("survival", config), [seed], epochs, device) for seed in seeds]
        self.networks: list[SurvivalTrainer] = []

    @property
    def finished(self) -> bool:
        return bool(self.networks) and all(network.finished for network in self.networks)

    def step(self) -> list[dict[str, float]]:
        if not self.networks:
            while not self.imputer.finished:
                self.imputer.step()
            self._start_networks()
        self.epoch += 1
        return [network.step()[0] for network in self.networks]

    def result(self, trial: int) -> TrialResult:
        imputer = self.imputer.result(trial)
        return TrialResult(np.inf, imputer.flaw) if imputer.flaw else self.networks[trial].result(0)

    def export(self, trial: int) -> Arrays:
        return dict(self.imputer.export(trial)) | self.networks[trial].export(0)

    def save(self) -> Arrays:
        state = nest("imputer", self.imputer.save())
        for trial, network in enumerate(self.networks):
            state |= nest(str(trial), network.save())
        return state

    def load(self, state: Arrays) -> None:
        self.imputer.load(unnest("imputer", state))
        self._start_networks()
        for trial, network in enumerate(self.networks):
            network.load(unnest(str(trial), state))
            self.epoch = network.epoch

    def _start_networks(self) -> None:
        for trial, arguments in enumerate(self.arguments):
            exported, folds = self.imputer.export(trial), range(self.imputer.folds)
            decoders = (Network.from_arrays(unnest(f"decoder.{fold}", exported)) for fold in folds)
            data = with_imputations(self.rows, [decoder(self.means) for decoder in decoders])
            self.networks.append(SurvivalTrainer(data, *arguments))
