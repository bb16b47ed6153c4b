"""The survival stage: a discrete hazard network, with oversampling from a pool."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dacmva.evaluation.time_grid import baseline_logits
from dacmva.evaluation.validation import ValidationScorer
from dacmva.methods.paper.configs import SurvivalConfig
from dacmva.models.architectures import survival_hidden
from dacmva.models.network import Layer, Network
from dacmva.nn.loop import Metrics, NetworkTrainer, take
from dacmva.nn.losses import hazard_loss
from dacmva.nn.mlp import Mlp
from dacmva.nn.optimiser import Adam
from dacmva.nn.trainer import TrialResult
from dacmva.nn.user_network import network
from dacmva.util.arrays import Array, Arrays

T_SCALE = 60  # the paper's t is a patient's loss divided by this


class SurvivalTrainer(NetworkTrainer):
    """Data: `x`, with the targets `at_risk` and `died`. For each fold, `train_rows`, `pool_rows`
    (which may be none) and `held_rows` number its rows. The rest is for `ValidationScorer`.

    It exports each fold's `hazards` network, and the held-out patients' `logits`.
    """

    exported = ("hazards",)

    def build(self, config: dict[str, Any]) -> None:
        self.config = own = SurvivalConfig.of(config)
        self.scorer = ValidationScorer(
            {n: v.cpu().numpy() for n, v in self.data.items() if n != "x"}
        )
        # A handful of deaths cannot tell one epoch from another, and the folds' score stays honest.
        self.picks_epoch = not self.scorer.cross_validates
        self.batch_size, self.patience = own.batch_size, own.patience
        steps = math.ceil(self.train_rows.shape[1] / self.batch_size)
        self.warm_up = min(own.warm_up // steps, self.epochs // 2)
        self.pool_rows = self.by_member("pool_rows")[:, : None if own.gamma else 0]
        self.pool, self.held = (
            self.pool_rows.shape[1],
            take(self.data["x"], self.by_member("held_rows")),
        )
        hidden, normed = survival_hidden(own.network, own.layers, own.width)
        alone = own.batch_size == 1 and not self.pool  # batch norm would erase a lone row
        widths = [
            self.data["x"].shape[1],
            *hidden,
            1 if own.proportional else len(self.scorer.grid),
        ]
        self.network = network(
            own.network,
            own.options,
            widths,
            self.streams,
            dropout=own.dropout,
            normed=() if alone else normed,
        )
        rows = torch.cat([self.train_rows, self.pool_rows], dim=1)
        targets = (take(self.data[name], rows).cpu().numpy() for name in ("at_risk", "died"))
        baselines = np.array([baseline_logits(*member) for member in zip(*targets, strict=True)])
        # The baseline hazard stands outside the network, where weight decay cannot shrink it.
        self.baseline = torch.as_tensor(baselines[:, None], dtype=torch.float32, device=rows.device)
        if isinstance(self.network, Mlp):
            self.network.biases[-1].detach().zero_()
        self.networks = {"hazards": self.network}
        self.optimiser = Adam(self.network.parameters(), own.learning_rate, own.weight_decay)
        self.optimisers = [self.optimiser]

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
        return hazard_loss(self.network(x, present) + self.baseline, at_risk, died)

    @torch.no_grad()
    def oversample(self) -> tuple[Tensor, Tensor, Metrics]:
        """Draw from the pool until `bs_ov` rows have a loss below `t`, or the draws are spent.

        Returns `bs_ov` rows a member, a mask of those that were kept, and counts for the log.
        Candidates are scored in rounds of doubling size. Taking the first that pass is the same
        as drawing one at a time.
        """
        wanted, members = self.config.bs_ov, len(self.streams)
        drawn = torch.empty(members, 0, dtype=torch.long, device=self.streams.device)
        passed = drawn.bool()
        short, size = [True] * members, wanted + wanted // 8
        while any(short) and (count := min(size, self.pool - drawn.shape[1])):
            candidates = self.pool_rows.gather(1, self.streams.integers(self.pool, count, short))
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

    @torch.no_grad()
    def held_out_logits(self) -> Array:
        """Trials x held-out patients x intervals, each from the fold that left the patient out."""
        by_fold = (
            (self.network(self.held) + self.baseline)
            .unflatten(0, (self.trials, self.folds))
            .cpu()
            .numpy()
        )
        fold = self.scorer.fold
        place = (fold == np.arange(self.folds)[:, None]).cumsum(axis=1)[fold, np.arange(len(fold))]
        return np.asarray(by_fold[:, fold, place - 1])

    def validate(self) -> Metrics:
        with np.errstate(all="ignore"):  # a diverged trial is recognised by its NaN
            scores = list(map(self.scorer, self.held_out_logits()))
        return {
            name: torch.tensor([score[name] for score in scores], dtype=torch.float64)
            for name in scores[0]
        }

    def rank(self, metrics: dict[str, float]) -> tuple[float, ...]:
        return self.scorer.loss(metrics), metrics["val_brier"]

    def flaw(self, trial: int) -> str | None:
        return self.scorer.flaw(self.kept[trial])

    def result(self, trial: int) -> TrialResult:
        if not math.isfinite((result := super().result(trial)).loss):
            return result
        return replace(result, block_losses=self.scorer.block_losses(self.held_out_logits()[trial]))

    def exported_network(self, name: str, member: int) -> Network:
        *body, last = super().exported_network(name, member).layers
        bias = last.bias + self.baseline[member, 0].cpu().numpy()
        return Network((*body, Layer(last.weight * np.ones_like(bias), bias)))

    def export(self, trial: int) -> Arrays:
        return super().export(trial) | {"logits": self.held_out_logits()[trial]}
