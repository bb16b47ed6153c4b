"""The survival stage: a discrete hazard network, with oversampling from a pool."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dacmva.evaluation.validation import ValidationScorer
from dacmva.models.architectures import survival_hidden
from dacmva.models.time_grid import TimeGrid, baseline_logits
from dacmva.nn.losses import hazard_loss
from dacmva.nn.mlp import Mlp
from dacmva.nn.optimiser import Adam
from dacmva.training.base import Metrics, NetworkTrainer, take
from dacmva.training.configs import SurvivalConfig

T_SCALE = 60  # the paper's t is a patient's loss divided by this


class SurvivalTrainer(NetworkTrainer):
    """Data: `x`, `at_risk` and `died` hold the `real` training rows, then the pool, which may be
    empty. `validation` holds the validation patients' inputs, `edges` is the time grid, and the
    rest is what `ValidationScorer` reads.
    """

    exported = ("hazards",)

    def build(self, config: dict[str, Any]) -> None:
        self.config = settings = SurvivalConfig(**config)
        self.rows, self.batch_size = int(self.data["real"]), settings.batch_size
        self.patience = settings.patience
        # A handful of validation deaths often favours a barely trained network by chance.
        steps = math.ceil(self.rows / self.batch_size)
        self.warm_up = min(settings.warm_up // steps, self.epochs // 2)
        self.pool = len(self.data["x"]) - self.rows if settings.gamma > 0 else 0
        self.grid = TimeGrid(self.data["edges"].cpu().numpy())
        hidden, normed = survival_hidden(settings.network, settings.layers, settings.width)
        alone = settings.batch_size == 1 and not self.pool  # batch norm would erase a lone row
        self.network = Mlp(
            [self.data["x"].shape[1], *hidden, len(self.grid)],
            self.streams,
            dropout=settings.dropout,
            normed=() if alone else normed,
        )
        targets = (self.data[name][: self.rows + self.pool] for name in ("at_risk", "died"))
        baseline = baseline_logits(*(target.cpu().numpy() for target in targets))
        self.network.biases[-1].detach().copy_(torch.as_tensor(baseline))
        self.networks = {"hazards": self.network}
        self.optimiser = Adam(
            self.network.parameters(), settings.learning_rate, settings.weight_decay
        )
        self.optimisers = [self.optimiser]
        self.scorer = ValidationScorer(
            *(self.data[name].cpu().numpy() for name in ValidationScorer.INPUTS)
        )

    def train_batch(self, rows: Tensor, progress: float) -> Metrics:
        present = weights = torch.ones(rows.shape, device=rows.device)
        metrics: Metrics = {}
        if self.pool:
            drawn, kept, metrics = self.oversample()
            rows = torch.cat([rows, drawn], dim=1)
            weights = torch.cat([present, self.config.gamma * kept], dim=1)
            present = torch.cat([present, kept], dim=1)
        loss = (self.losses(rows, present) * (weights / weights.sum(1, keepdim=True))).sum(dim=1)
        self.optimiser.descend(loss)
        return metrics | {"train_loss": loss}

    def losses(self, rows: Tensor, present: Tensor | None = None) -> Tensor:
        x, at_risk, died = (take(self.data[name], rows) for name in ("x", "at_risk", "died"))
        return hazard_loss(self.network(x, present), at_risk, died)

    @torch.no_grad()
    def oversample(self) -> tuple[Tensor, Tensor, Metrics]:
        """Draw from the pool until `bs_ov` rows have a loss below `t`, or the draws are spent.

        Returns `bs_ov` rows a seed, a mask of those that were kept, and counts for the log.
        Candidates are scored in rounds of doubling size. Taking the first that pass is the same
        as drawing one at a time.
        """
        wanted, seeds = self.config.bs_ov, len(self.streams)
        drawn = torch.empty(seeds, 0, dtype=torch.long, device=self.streams.device)
        passed = drawn.bool()
        short, size = [True] * seeds, wanted + wanted // 8
        while any(short) and (count := min(size, self.pool - drawn.shape[1])):
            candidates = self.rows + self.streams.integers(self.pool, count, short)
            drawn = torch.cat([drawn, candidates], dim=1)
            passed = torch.cat([passed, self.losses(candidates) < T_SCALE * self.config.t], dim=1)
            short, size = (passed.sum(dim=1) < wanted).tolist(), drawn.shape[1]
        spent = (passed.cumsum(dim=1) - passed.long() < wanted).sum(dim=1)
        first = passed.byte().argsort(dim=1, descending=True, stable=True)[:, :wanted]
        rows, kept = drawn.gather(1, first), passed.gather(1, first).float()
        deaths = (take(self.data["died"], rows).sum(dim=2) * kept).sum(dim=1)
        return rows, kept, {"drawn": spent.float(), "kept": kept.sum(dim=1), "deaths": deaths}

    def summarise(self, means: Metrics) -> Metrics:
        if not self.pool:
            return means
        return {
            "train_loss": means["train_loss"],
            "kept_share": means["kept"] / means["drawn"],
            "kept_death_rate": means["deaths"] / means["kept"].clamp(min=1e-9),
        }

    def validate(self) -> Metrics:
        logits = self.network(self.for_each_seed(self.data["validation"])).cpu().numpy()
        with np.errstate(all="ignore"):  # a diverged seed is recognised by its NaN
            scores = [self.scorer(self.grid.curves(member)) for member in logits]
        return {
            name: torch.tensor([score[name] for score in scores], dtype=torch.float64)
            for name in scores[0]
        }

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return self.scorer.loss(metrics), metrics["val_brier"]

    def flaw(self, member: int) -> str | None:
        return self.scorer.flaw(self.kept[member])
