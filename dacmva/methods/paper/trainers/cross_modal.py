"""Stage B: a VAE whose decoder also turns modality A's latents into B."""

from typing import Any

import torch
from torch import Tensor

from dacmva.methods.paper.configs import VaeBConfig
from dacmva.methods.paper.trainers.vae import VaeTrainer
from dacmva.nn.loop import Metrics, take
from dacmva.nn.losses import kl_divergence


class CrossModalTrainer(VaeTrainer):
    """VAE A is frozen by construction: only its posteriors come here.

    Data: `x` (B of every patient who has it) and `paired` (1 if that patient has A too). For each
    latent size L, `posterior_a.L` holds A's posteriors of the same rows, zero without A.
    """

    config: VaeBConfig
    config_type = VaeBConfig
    exported = ("encoder", "decoder")

    def build(self, config: dict[str, Any]) -> None:
        super().build(config)
        latent = self.config.latent
        self.posterior_a = self.data[f"posterior_a.{latent}"]
        self.held_mean_a = take(self.posterior_a[:, :latent], self.held_rows)

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        b, paired = take(self.data["x"], rows), take(self.data["paired"], rows)
        posterior = self.encoder(b)
        # Both latents go through the decoder as one batch.
        latents = self.sample(torch.cat([posterior, take(self.posterior_a, rows)], dim=1))
        decoded = self.decoder(latents).unflatten(1, (2, -1))
        own_error, cross_error = self.error(decoded, b.unsqueeze(1)).unbind(dim=1)
        reconstruction = own_error.mean(dim=1)
        cross_modal = paired_mean(cross_error, paired)
        kl = kl_divergence(posterior).mean(dim=1)
        self.optimiser.descend(
            reconstruction + self.kl_weight(progress) * kl + self.config.cm_weight * cross_modal
        )
        return {"train_reconstruction": reconstruction, "train_cm": cross_modal, "train_kl": kl}

    def validate(self) -> Metrics:
        imputed = self.decoder(self.held_mean_a)
        cross_modal = self.error(imputed, self.held).mean(dim=1)
        return super().validate() | {"val_cm": cross_modal}

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return (metrics["val_cm"],)


def paired_mean(values: Tensor, paired: Tensor) -> Tensor:
    """Each member's mean over the paired patients of its batch, or 0 if there are none."""
    return (values * (paired / paired.sum(dim=1, keepdim=True).clamp(min=1))).sum(dim=1)
