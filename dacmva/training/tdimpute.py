"""TDImpute: one deterministic network from A to B."""

from typing import Any

import torch
from torch import Tensor

from dacmva.models.architectures import halving
from dacmva.nn.losses import absolute_error
from dacmva.nn.mlp import Mlp
from dacmva.nn.optimiser import Adam
from dacmva.training.base import Metrics, NetworkTrainer, take
from dacmva.training.configs import TdImputeConfig


class TdImputeTrainer(NetworkTrainer):
    """Data: `train_a`, `train_b`, `validation_a` and `validation_b` of the paired patients."""

    exported = ("encoder", "decoder")

    def build(self, config: dict[str, Any]) -> None:
        settings = TdImputeConfig(**config)
        self.rows, features_a = self.data["train_a"].shape
        self.batch_size = settings.batch_size
        features_b = self.data["train_b"].shape[1]
        if settings.network == "sigmoid":
            encoder = Mlp([features_a, settings.width], self.streams, output="sigmoid")
            decoder = Mlp([settings.width, features_b], self.streams)
        else:
            shape = settings.layers, settings.latent
            encoder = Mlp([*halving(features_a, *shape), settings.latent], self.streams)
            decoder = Mlp([settings.latent, *reversed(halving(features_b, *shape))], self.streams)
        self.networks = {"encoder": encoder, "decoder": decoder}
        self.optimiser = Adam(encoder.parameters() + decoder.parameters(), settings.learning_rate)
        self.optimisers = [self.optimiser]

    def impute(self, a: Tensor) -> Tensor:
        return self.networks["decoder"](self.networks["encoder"](a))

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        error = self.impute(take(self.data["train_a"], rows)) - take(self.data["train_b"], rows)
        rmse = torch.linalg.vector_norm(error, dim=(1, 2)) / error[0].numel() ** 0.5
        self.optimiser.descend(rmse)
        return {"train_rmse": rmse}

    def validate(self) -> Metrics:
        imputed = self.impute(self.for_each_seed(self.data["validation_a"]))
        return {"val_cm": absolute_error(imputed, self.data["validation_b"]).mean(dim=1)}

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return (metrics["val_cm"],)
