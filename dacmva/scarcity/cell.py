"""One trial of the benchmark: an embedding, and every predictor, target and label count on it."""

import warnings

import numpy as np

from dacmva.nn.trainer import OneShotTrainer, TrialResult
from dacmva.scarcity.embeddings import EMBEDDINGS, scaled
from dacmva.scarcity.predictors import score
from dacmva.util.arrays import Arrays


class CellTrainer(OneShotTrainer):
    """Data: the `train` and `test` features, and `train.N` and `test.N` for target N.

    It exports `scores`: label counts x targets x predictors.
    """

    def fit(self, seed: int) -> tuple[Arrays, TrialResult]:
        data, config = self.data, self.config
        rows = scaled(data["train"][: config["rows"]], data["test"], config["scaling"])
        # One scale for all dimensions, so that the penalty means the same for every embedding.
        train, test = scaled(*EMBEDDINGS[config["embedding"]](*rows, config, seed), "common")
        scores = np.empty((len(config["labels"]), config["targets"], len(config["predictors"])))
        metrics = {}
        for place in np.ndindex(scores.shape):
            count, target = config["labels"][place[0]], place[1]
            predictor = config["predictors"][place[2]]
            labelled = train[:count], data[f"train.{target}"][:count]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The number of unique classes")
                found = score(
                    predictor, *labelled, test, data[f"test.{target}"], config["penalty"], seed
                )
            scores[place] = metrics[f"score_target{target + 1}_{predictor}_{count}"] = found
        return {"scores": scores}, TrialResult(0.0, None, metrics)
