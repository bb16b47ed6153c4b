"""Stage A: a variational autoencoder of one modality."""

from typing import Any

from torch import Tensor

from dacmva.methods.paper.configs import VaeConfig
from dacmva.methods.paper.trainers.imputing import EncoderDecoderTrainer
from dacmva.models.architectures import halving
from dacmva.nn.loop import Metrics, take
from dacmva.nn.losses import cyclic_ramp, kl_divergence, sample
from dacmva.nn.user_network import network

COLLAPSED_KL = 0.01  # nats a patient


class VaeTrainer(EncoderDecoderTrainer):
    """Data: `x`, as patients x features."""

    config_type: type[VaeConfig] = VaeConfig
    exported: tuple[str, ...] = ("encoder",)

    def build(self, config: dict[str, Any]) -> None:
        self.config = own = self.config_type.of(config)
        widths = halving(self.data["x"].shape[1], own.layers, own.latent, own.hidden)
        encoder = network(own.encoder, own.options, [*widths, 2 * own.latent], self.streams)
        decoder = network(own.decoder, own.options, [own.latent, *reversed(widths)], self.streams)
        self.assemble(encoder, decoder, own)
        self.held = take(self.data["x"], self.held_rows)

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        x = take(self.data["x"], rows)
        posterior = self.encoder(x)
        reconstruction = self.error(self.decoder(self.sample(posterior)), x).mean(dim=1)
        kl = kl_divergence(posterior).mean(dim=1)
        self.optimiser.descend(reconstruction + self.kl_weight(progress) * kl)
        return {"train_reconstruction": reconstruction, "train_kl": kl}

    def validate(self) -> Metrics:
        posterior = self.encoder(self.held)
        decoded = self.decoder(posterior[..., : self.config.latent])
        return {
            "val_reconstruction": self.error(decoded, self.held).mean(dim=1),
            "val_kl": kl_divergence(posterior).mean(dim=1),
        }

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return (metrics["val_reconstruction"],)

    def flaw(self, trial: int) -> str | None:
        if "refit" in self.data:  # the search has judged this configuration already
            return None
        kl = min(self.kept[trial]["val_kl"], self.latest[trial]["val_kl"])
        return "collapsed" if kl < COLLAPSED_KL else None

    def sample(self, posterior: Tensor) -> Tensor:
        return sample(posterior, self.streams.normal(posterior.shape[1], self.config.latent))

    def kl_weight(self, progress: float) -> float:
        return self.config.kl_weight * cyclic_ramp(progress, self.config.kl_cycles)
