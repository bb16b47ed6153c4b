"""The validation scores by which epochs, configurations and methods are chosen."""

import numpy as np

from dacmva.evaluation.brier import brier_errors, brier_times, brier_weights, supported_horizon
from dacmva.evaluation.concordance import antolini_sums
from dacmva.evaluation.curves import kaplan_meier
from dacmva.evaluation.time_grid import TimeGrid, hazard_losses
from dacmva.util.arrays import Array, Arrays

BLOCKS = 20  # of patients, whose mean losses give the standard error of a difference


class ValidationScorer:
    """Scores the hazard logits (patients x intervals) that each fold gave its held-out patients.

    Cross-validation goes by likelihood, which uses every patient and is far less noisy than
    concordance. The paper's single validation set goes by C_td, or by the Brier score if no pair
    is comparable. `data` holds the arrays of `inputs`, and may hold others.
    """

    def __init__(self, data: Arrays) -> None:
        self.time, self.event, self.fold = (data[f"val_{n}"] for n in ("time", "event", "fold"))
        self.times, self.grid = data["brier_times"], TimeGrid(data["edges"])
        self.cross_validates = bool(self.fold.any())
        self.targets = self.grid.targets(self.time, self.event)
        self.weights = brier_weights(self.time, self.event, self.times)
        self.km_brier = float(brier_errors(data["km_survival"][None], *self.weights).mean())
        self.block = np.argsort(np.lexsort([self.time, self.event])) % BLOCKS

    @staticmethod
    def inputs(time: Array, event: Array, train: Array, fold: Array, grid: TimeGrid) -> Arrays:
        """`fold` is the fold that holds each patient out, or -1. Kaplan-Meier's curve, which any
        model should beat, and the horizon come from the `train` patients.
        """
        times, scored = brier_times(supported_horizon(time[train])), fold >= 0
        return {
            "val_time": time[scored],
            "val_event": event[scored],
            "val_fold": fold[scored],
            "edges": grid.edges,
            "brier_times": times,
            "km_survival": kaplan_meier(time[train], event[train], times),
        }

    def __call__(self, logits: Array) -> dict[str, float]:
        errors = brier_errors(self.grid.curves(logits).at(self.times), *self.weights)
        scores = {"val_nll": self.losses(logits).mean(), "val_brier": errors.mean()}
        scores["val_brier_km"] = self.km_brier
        credit, pairs = self.concordance_sums(logits, np.ones((1, len(logits)), np.float32))
        scores |= {"val_ctd": credit[0] / pairs[0]} if pairs[0] else {}
        return {name: float(score) for name, score in scores.items()}

    def concordance_sums(self, logits: Array, counts: Array) -> Array:
        """C_td's numerator and denominator, from pairs that one fold's model predicted."""
        curves, folds = self.grid.curves(logits), (self.fold == n for n in np.unique(self.fold))
        sums = [antolini_sums(self.time[f], self.event[f], curves[f], counts[:, f]) for f in folds]
        return np.sum(sums, axis=0)

    def losses(self, logits: Array) -> Array:
        """Each patient's negative log-likelihood."""
        return hazard_losses(logits, *self.targets)

    def block_losses(self, logits: Array) -> list[float]:
        means = np.bincount(self.block, self.losses(logits)) / np.bincount(self.block)
        return means.round(5).tolist() if self.cross_validates else []

    def loss(self, scores: dict[str, float]) -> float:
        if self.cross_validates:
            return scores["val_nll"]
        return 1 - scores["val_ctd"] if "val_ctd" in scores else scores["val_brier"]

    def flaw(self, scores: dict[str, float]) -> str | None:
        worse = self.cross_validates and scores["val_brier"] > self.km_brier
        return "miscalibrated" if worse else None
