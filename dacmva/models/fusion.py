"""One risk score from each input, weighed for whichever of the inputs a patient has."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from dacmva.models.routes import Route


@dataclass(frozen=True)
class Fusion:
    """The best linear prediction of the log hazard from any subset of the inputs' scores.

    `scores` gives each input's score as a weighted sum of members, and `baseline` the members that
    count for everyone. `parts` may give every input a second score, made for use beside the other
    inputs. `covariance` is between the scores and then the parts, and `signal` between each of
    those and the log hazard. The weights for a subset are solved when a patient needs them, so
    nothing is stored for each subset.
    """

    scores: dict[str, dict[str, float]]
    baseline: dict[str, float]
    covariance: list[list[float]]
    signal: list[float]
    parts: dict[str, dict[str, float]] = field(default_factory=dict)

    def route(self, available: Collection[str]) -> Route | None:
        """None if the patient has none of the inputs."""
        inputs = [name for name in self.scores if name in available]
        if not inputs:
            return None
        scores, weights = [*self.scores.items(), *self.parts.items()], dict(self.baseline)
        places = [place for place, (name, _) in enumerate(scores) if name in inputs]
        covariance = np.array(self.covariance)[np.ix_(places, places)]
        shares = np.linalg.solve(covariance, np.array(self.signal)[places])
        # Rounding leaves out the scores that are not needed, so that they are not computed.
        for place, share in zip(places, shares.round(9).tolist(), strict=True):
            weights |= {m: weights.get(m, 0) + share * w for m, w in scores[place][1].items()}
        return Route(inputs, weights)
