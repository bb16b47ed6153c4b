"""The validation scores by which epochs, configurations and methods are chosen."""

import numpy as np

from dacmva.evaluation.brier import brier_errors, brier_times, brier_weights, supported_horizon
from dacmva.evaluation.concordance import antolini_sums
from dacmva.evaluation.curves import Curves, kaplan_meier
from dacmva.util.arrays import Array, Arrays


class ValidationScorer:
    """Scores curves by C_td, or by the Brier score if validation has no comparable pair."""

    INPUTS = ("val_time", "val_event", "brier_times", "km_survival", "guard_calibration")

    def __init__(
        self, time: Array, event: Array, times: Array, km_survival: Array, guard: Array
    ) -> None:
        self.time, self.event, self.times, self.guard = time, event, times, bool(guard)
        self.counts = np.ones((1, len(time)), np.float32)
        self.weights = brier_weights(time, event, times)
        self.km_brier = float(brier_errors(km_survival[None], *self.weights).mean())

    @classmethod
    def inputs(cls, time: Array, event: Array, train: Array, scored: Array, guard: bool) -> Arrays:
        """The arguments by name. Kaplan-Meier and the horizon come from the `train` patients."""
        times = brier_times(supported_horizon(time[train]))
        reference = kaplan_meier(time[train], event[train], times)
        values = time[scored], event[scored], times, reference, np.array(guard)
        return dict(zip(cls.INPUTS, values, strict=True))

    def __call__(self, curves: Curves) -> dict[str, float]:
        brier = float(brier_errors(curves.at(self.times), *self.weights).mean())
        scores = {"val_brier": brier, "val_brier_km": self.km_brier}
        credit, pairs = antolini_sums(self.time, self.event, curves, self.counts)
        return scores | {"val_ctd": float(credit[0] / pairs[0])} if pairs[0] else scores

    @staticmethod
    def loss(scores: dict[str, float]) -> float:
        return 1 - scores["val_ctd"] if "val_ctd" in scores else scores["val_brier"]

    def flaw(self, scores: dict[str, float]) -> str | None:
        return "miscalibrated" if self.guard and scores["val_brier"] > self.km_brier else None
