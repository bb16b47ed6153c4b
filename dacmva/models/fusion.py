"""One risk score from each input, weighed for whichever of the inputs a patient has."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dacmva.models.routes import Route


@dataclass(frozen=True)
class Fusion:
    """The best linear prediction of the log hazard from any subset of the inputs' scores.

    `scores` gives each input's score as a weighted sum of members, and `baseline` the members that
    count for everyone. `covariance` is between the scores, and `signal` between each score and the
    log hazard. The weights for a subset are solved when a patient needs them, so nothing is stored
    for each subset.
    """

    scores: dict[str, dict[str, float]]
    baseline: dict[str, float]
    covariance: list[list[float]]
    signal: list[float]

    def route(self, available: Collection[str]) -> Route | None:
        """None if the patient has none of the inputs."""
        places = [place for place, name in enumerate(self.scores) if name in available]
        if not places:
            return None
        inputs, weights = [list(self.scores)[place] for place in places], dict(self.baseline)
        covariance = np.array(self.covariance)[np.ix_(places, places)]
        shares = np.linalg.solve(covariance, np.array(self.signal)[places])
        for name, share in zip(inputs, shares.tolist(), strict=True):
            weights |= {m: weights.get(m, 0) + share * w for m, w in self.scores[name].items()}
        return Route(inputs, weights)
