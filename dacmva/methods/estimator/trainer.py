"""Fitting an estimator in a worker."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.base import clone
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from dacmva.evaluation.curves import Curves, step_values
from dacmva.evaluation.validation import ValidationScorer
from dacmva.nn.trainer import OneShotTrainer, TrialResult, out_of_fold_result
from dacmva.search.space import OPTIONS, within
from dacmva.util.arrays import Array, Arrays


class EstimatorTrainer(OneShotTrainer):
    """Data: `x`, `time` and `event`; `train` and `held`, each folds x patients; and what
    `ValidationScorer` reads. It exports the held-out `logits`, or, given `query` rows instead,
    their `survival` at the grid's edges.
    """

    def __init__(
        self,
        data: Arrays,
        config: dict[str, Any],
        seeds: Sequence[int],
        epochs: int,
        device: str,
        estimator: Any,
    ) -> None:
        super().__init__(data, config, seeds)
        self.estimator = resolve_name(estimator)() if isinstance(estimator, str) else estimator
        self.scorer = ValidationScorer(data)

    def fit(self, seed: int) -> tuple[Arrays, TrialResult]:
        data, scorer = self.data, self.scorer
        if "query" in data:
            return {
                "survival": self._curves(data["train"][0], data["query"], seed).survival
            }, TrialResult(0.0)
        logits = np.empty(scorer.targets[0].shape)
        for fold, (train, held) in enumerate(zip(data["train"], data["held"], strict=True)):
            logits[scorer.fold == fold] = scorer.grid.logits(
                self._curves(train, data["x"][held], seed)
            )
        return {"logits": logits}, out_of_fold_result(scorer, logits)

    def _curves(self, train: Array, query: Array, seed: int) -> Curves:
        estimator = clone(self.estimator).set_params(**within(OPTIONS, self.config))
        x, time, event = (self.data[name][train] for name in ("x", "time", "event"))
        return fitted_curves(estimator, x, time, event, query, self.scorer.grid.edges, seed)


def fitted_curves(
    estimator: Any, x: Array, time: Array, event: Array, query: Array, edges: Array, seed: int
) -> Curves:
    """Fit `estimator`, and give the `query` rows their survival at `edges`."""
    if not event.any():
        return Curves(edges, np.ones((len(query), len(edges))))
    y = Surv.from_arrays(event, time)
    unset = {name for name, value in estimator.get_params().items() if value is None}
    estimator.set_params(**{name: seed for name in unset if name.endswith("random_state")})
    estimator.set_params(**dict.fromkeys(unset & {"curve_times"}, edges)).fit(x, y)
    try:
        functions = estimator.predict_survival_function(query)
    except (AttributeError, ValueError):  # it only ranks, so a Cox model of its score gives curves
        own, asked = (estimator.predict(rows)[:, None] for rows in (x, query))
        centre, spread = own.mean(), own.std() or 1
        cox = CoxPHSurvivalAnalysis(alpha=1).fit((own - centre) / spread, y)
        functions = cox.predict_survival_function((asked - centre) / spread)
    survival = np.vstack([step_values(f.x, (f.a * f.y + f.b)[None], edges, 1) for f in functions])
    survival[:, 0] = 1
    return Curves(edges, survival)
