"""Promotion: a search's best scores are partly luck, so its best configurations prove themselves
again on fresh seeds.
"""

import math
from statistics import fmean

from dacmva.search.journal import SearchRecord, Trial
from dacmva.search.trial_set import Proposal, TrialSet
from dacmva.util.arrays import derive_seed, digest


def finalists(search: SearchRecord, configurations: int, seeds: int, seed: int) -> list[Proposal]:
    distinct = {digest(trial.config): trial.config for trial in search.usable()}
    return [
        (config, derive_seed(seed, "promotion", repeat))
        for config in list(distinct.values())[:configurations]
        for repeat in range(seeds)
    ]


class Promotion(TrialSet):
    needs_all = False

    def winners(self) -> list[Trial]:
        """The best seed of the configuration with the best mean validation score."""
        usable = self.record.usable()

        def rank(trial: Trial) -> tuple[bool, float, float]:
            peers = (other for other in self.record.trials if other.config == trial.config)
            mean = fmean(peer.loss if peer in usable else math.inf for peer in peers)
            return trial.flaw is not None, mean, trial.loss

        return sorted(usable, key=rank)[:1]

    def needed(self) -> list[Trial]:
        return self.winners()
