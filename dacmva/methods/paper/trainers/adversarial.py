"""Stage B with a discriminator that pulls B's latents towards A's."""

from typing import Any

import torch
from torch import Tensor

from dacmva.methods.paper.trainers.cross_modal import CrossModalTrainer, paired_mean
from dacmva.models.architectures import DISCRIMINATOR_WIDTHS
from dacmva.nn.loop import Metrics, take
from dacmva.nn.mlp import Mlp
from dacmva.nn.optimiser import Adam

WARM_UP = 0.25  # the share of the epochs in which only the VAE trains


class AdversarialTrainer(CrossModalTrainer):
    """A's latents come from the same patients as B's, so only the modality tells them apart."""

    def build(self, config: dict[str, Any]) -> None:
        super().build(config)
        self.discriminator = Mlp([self.config.latent, *DISCRIMINATOR_WIDTHS], self.streams)
        self.networks["discriminator"] = self.discriminator
        self.discriminator_optimiser = Adam(
            self.discriminator.parameters(), self.config.discriminator_rate
        )
        self.encoder_optimiser = Adam(self.encoder.parameters(), self.config.learning_rate)
        self.optimisers += [self.discriminator_optimiser, self.encoder_optimiser]

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        metrics = super().train_batch(rows, progress)
        if self.epoch < WARM_UP * self.epochs:
            return metrics
        latent_b = self.sample(self.encoder(take(self.data["x"], rows)))
        return metrics | {
            "train_discriminator": self.train_discriminator(rows, latent_b.detach()),
            "train_adversarial": self.deceive(latent_b),
        }

    def train_discriminator(self, rows: Tensor, latent_b: Tensor) -> Tensor:
        """Least squares, with A labelled 1 and B labelled 0."""
        latents = torch.cat([self.sample(take(self.posterior_a, rows)), latent_b], dim=1)
        verdict_a, verdict_b = self.discriminator(latents).squeeze(2).chunk(2, dim=1)
        loss = paired_mean((verdict_a - 1).square(), take(self.data["paired"], rows))
        loss = loss + verdict_b.square().mean(dim=1)
        self.discriminator_optimiser.descend(loss)
        return loss

    def deceive(self, latent_b: Tensor) -> Tensor:
        """Encoder B alone steps against the swapped labels. A's term has no gradient for it."""
        loss = (self.discriminator(latent_b) - 1).square().mean(dim=(1, 2))
        self.encoder_optimiser.descend(loss)
        return loss
