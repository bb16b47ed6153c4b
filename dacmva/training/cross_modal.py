"""Stage B: a VAE whose decoder also turns modality A's latents into B."""

from typing import Any

import torch
from torch import Tensor

from dacmva.nn.losses import absolute_error, kl_divergence
from dacmva.training.base import Metrics, take
from dacmva.training.configs import VaeBConfig
from dacmva.training.vae import VaeTrainer


class CrossModalTrainer(VaeTrainer):
    """VAE A is frozen by construction: only its posteriors come here.

    Data: `train` (B of every training patient who has it), `paired` (1 if that patient has A too)
    and `validation` (B of the paired validation patients). For each latent size L, `train_a.L`
    and `validation_a.L` hold A's posteriors of the same rows, zero for a patient without A.
    """

    config: VaeBConfig
    config_type = VaeBConfig
    exported = ("encoder", "decoder")

    def build(self, config: dict[str, Any]) -> None:
        super().build(config)
        latent = self.config.latent
        self.posterior_a = self.data[f"train_a.{latent}"]
        self.validation_mean_a = self.data[f"validation_a.{latent}"][:, :latent]

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        b, paired = take(self.data["train"], rows), take(self.data["paired"], rows)
        posterior = self.encoder(b)
        # Both latents go through the decoder as one batch.
        latents = self.sample(torch.cat([posterior, take(self.posterior_a, rows)], dim=1))
        decoded = self.decoder(latents).unflatten(1, (2, -1))
        own_error, cross_error = absolute_error(decoded, b.unsqueeze(1)).unbind(dim=1)
        reconstruction = own_error.mean(dim=1)
        cross_modal = paired_mean(cross_error, paired)
        kl = kl_divergence(posterior).mean(dim=1)
        self.optimiser.descend(
            reconstruction + self.kl_weight(progress) * kl + self.config.cm_weight * cross_modal
        )
        return {"train_reconstruction": reconstruction, "train_cm": cross_modal, "train_kl": kl}

    def validate(self) -> Metrics:
        imputed = self.decoder(self.for_each_seed(self.validation_mean_a))
        cross_modal = absolute_error(imputed, self.data["validation"]).mean(dim=1)
        return super().validate() | {"val_cm": cross_modal}

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return (metrics["val_cm"],)


def paired_mean(values: Tensor, paired: Tensor) -> Tensor:
    """Each seed's mean over the paired patients of its batch, or 0 if there are none."""
    return (values * (paired / paired.sum(dim=1, keepdim=True).clamp(min=1))).sum(dim=1)
