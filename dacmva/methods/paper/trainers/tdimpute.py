"""TDImpute: one deterministic network from A to B."""

from typing import Any

import torch
from torch import Tensor

from dacmva.methods.paper.configs import TdImputeConfig
from dacmva.methods.paper.trainers.imputing import EncoderDecoderTrainer
from dacmva.models.architectures import halving
from dacmva.nn.loop import Metrics, take
from dacmva.nn.mlp import Mlp


class TdImputeTrainer(EncoderDecoderTrainer):
    """Data: `a` and `b` of the paired patients."""

    exported = ("encoder", "decoder")

    def build(self, config: dict[str, Any]) -> None:
        own = TdImputeConfig.of(config)
        features_a, features_b = self.data["a"].shape[1], self.data["b"].shape[1]
        if own.network == "sigmoid":
            encoder = Mlp([features_a, own.width], self.streams, output="sigmoid")
            decoder = Mlp([own.width, features_b], self.streams)
        else:
            encoder = Mlp([*halving(features_a, own.layers, own.latent), own.latent], self.streams)
            decoder = Mlp(
                [own.latent, *reversed(halving(features_b, own.layers, own.latent))], self.streams
            )
        self.assemble(encoder, decoder, own)

    def impute(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The imputed and the measured B."""
        return self.decoder(self.encoder(take(self.data["a"], rows))), take(self.data["b"], rows)

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        error = torch.sub(*self.impute(rows))
        rmse = torch.linalg.vector_norm(error, dim=(1, 2)) / error[0].numel() ** 0.5
        self.optimiser.descend(rmse)
        return {"train_rmse": rmse}

    def validate(self) -> Metrics:
        return {"val_cm": self.error(*self.impute(self.held_rows)).mean(dim=1)}

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return (metrics["val_cm"],)
