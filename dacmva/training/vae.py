"""Stage A: a variational autoencoder of one modality."""

from typing import Any

from torch import Tensor

from dacmva.models.architectures import halving
from dacmva.nn.losses import absolute_error, cyclic_ramp, kl_divergence, sample
from dacmva.nn.mlp import Mlp
from dacmva.nn.optimiser import Adam
from dacmva.training.base import Metrics, NetworkTrainer, take
from dacmva.training.configs import VaeConfig

COLLAPSED_KL = 0.01  # nats a patient


class VaeTrainer(NetworkTrainer):
    """Data: `train` and `validation`, each patients x features."""

    config_type: type[VaeConfig] = VaeConfig
    exported: tuple[str, ...] = ("encoder",)

    def build(self, config: dict[str, Any]) -> None:
        self.config = settings = self.config_type(**config)
        self.rows, features = self.data["train"].shape
        self.batch_size = settings.batch_size
        widths = halving(features, settings.layers, settings.latent, settings.hidden)
        self.encoder = Mlp([*widths, 2 * settings.latent], self.streams)
        self.decoder = Mlp([settings.latent, *reversed(widths)], self.streams)
        self.networks = {"encoder": self.encoder, "decoder": self.decoder}
        parameters = self.encoder.parameters() + self.decoder.parameters()
        self.optimiser = Adam(parameters, settings.learning_rate)
        self.optimisers = [self.optimiser]

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        x = take(self.data["train"], rows)
        posterior = self.encoder(x)
        reconstruction = absolute_error(self.decoder(self.sample(posterior)), x).mean(dim=1)
        kl = kl_divergence(posterior).mean(dim=1)
        self.optimiser.descend(reconstruction + self.kl_weight(progress) * kl)
        return {"train_reconstruction": reconstruction, "train_kl": kl}

    def validate(self) -> Metrics:
        x = self.for_each_seed(self.data["validation"])
        posterior = self.encoder(x)
        decoded = self.decoder(posterior[..., : self.config.latent])
        return {
            "val_reconstruction": absolute_error(decoded, x).mean(dim=1),
            "val_kl": kl_divergence(posterior).mean(dim=1),
        }

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return (metrics["val_reconstruction"],)

    def flaw(self, member: int) -> str | None:
        kl = min(self.kept[member]["val_kl"], self.latest[member]["val_kl"])
        return "collapsed" if kl < COLLAPSED_KL else None

    def sample(self, posterior: Tensor) -> Tensor:
        return sample(posterior, self.streams.normal(posterior.shape[1], self.config.latent))

    def kl_weight(self, progress: float) -> float:
        return self.config.kl_weight * cyclic_ramp(progress, self.config.kl_cycles)
