"""From searches to the trials that make up a method's model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dacmva.evaluation.stacking import stack
from dacmva.evaluation.validation import ValidationScorer
from dacmva.methods.base import Recipe
from dacmva.models.network import Network
from dacmva.search.journal import Trial
from dacmva.search.search import Search
from dacmva.search.space_file import FixedTrial
from dacmva.search.trial_set import TrialSet
from dacmva.util.arrays import Array, unnest

CANDIDATES = 16  # trials whose exports a search keeps, for `Stage.keeps`
MOST_TRIALS = 5  # in an ensemble, beside the starting configuration


@dataclass(frozen=True)
class Chosen:
    """A trial, and its share of the ensemble's logits."""

    source: TrialSet
    trial: Trial
    share: float = 1.0

    def networks(self, name: str) -> list[Network]:
        """The network that each fold exported under `name`."""
        arrays = unnest(name, self.source.weights(self.trial))
        folds = {label.partition(".")[0] for label in arrays}
        return [Network.from_arrays(unnest(str(fold), arrays)) for fold in range(len(folds))]

    def partner(self) -> "Chosen | None":
        """The upstream winner that this trial built on."""
        if not (upstream := getattr(self.source, "upstream", None)):
            return None
        stratum = upstream.stratum_of(self.trial)
        return Chosen(
            upstream, next(t for t in upstream.winners() if upstream.stratum_of(t) == stratum)
        )


def best_of(trials: TrialSet) -> Chosen:
    return Chosen(trials, trials.winners()[0])


def ensemble_of(
    searches: Sequence[Search],
    scorer: ValidationScorer,
    start_share: float = 0.2,
    most: int | None = MOST_TRIALS,
) -> tuple[list[Chosen], Array]:
    """The trials to average, by falling share, and that average's honest out-of-fold logits.

    Every trial must export its out-of-fold `logits`. The first trial of the first search is the
    starting configuration, which has `start_share` before any outcome is seen. Trials that a file
    from `dacmva best` fixed keep the shares that it gives them. With `most=None` a single trial is
    chosen.
    """
    found = [Chosen(s, t) for s in searches for t in sorted(s.needed(), key=lambda t: t.number)]
    fixed = [trial["share"] for search in searches for trial in search.settings.fixed or ()]
    if len(fixed) != len(found):
        start, *others = found
        fixed, found = [], [start, *([one for one in others if not one.trial.flaw] or others)]
    logits = np.array([one.source.weights(one.trial)["logits"] for one in found], float)
    if fixed:
        shares = np.array(fixed) / sum(fixed)
        honest = np.tensordot(shares, logits, 1)
    elif scorer.cross_validates:
        prior = np.full(len(found), (1 - start_share) / max(1, min(most or 1, len(found) - 1)))
        shares, honest = stack(logits, scorer, np.append(start_share, prior[1:]), most)
    else:
        best = min(range(len(found)), key=lambda n: found[n].source.record.rank(found[n].trial))
        shares, honest = np.eye(len(found))[best], logits[best]
    chosen = [
        Chosen(c.source, c.trial, s) for c, s in zip(found, shares.tolist(), strict=True) if s
    ]
    return sorted(chosen, key=lambda one: -one.share), honest


def recipe_of(chosen: Sequence[Chosen], stage: str | None = None) -> Recipe:
    """What `run --space` needs to train these trials again, and those that they built on."""
    recipe: Recipe = {}
    for one in chosen:
        trial, objective = one.trial, one.source.objective
        fixed = FixedTrial(
            method=objective.tags.get("method"),
            seed=trial.seed,
            epochs=one.source.epochs,
            share=one.share,
            settings=trial.config,
        )
        own = {stage or objective.stage: [fixed.model_dump(exclude_defaults=True)]}
        recipe = merged(recipe, recipe_of([partner]) if (partner := one.partner()) else {}, own)
    return recipe


def merged(*recipes: Recipe) -> Recipe:
    whole: Recipe = {}
    for recipe in recipes:
        for stage, trials in recipe.items():
            whole.setdefault(stage, []).extend([t for t in trials if t not in whole.get(stage, ())])
    return whole


def describe_ensemble(chosen: Sequence[Chosen]) -> str:
    shares: dict[str, float] = defaultdict(float)
    for one in chosen:
        shares[one.source.objective.stage] += one.share
    stages = ", ".join(f"{share:.0%} {stage}" for stage, share in shares.items())
    return f"the model averages {len(chosen)} trials{f' ({stages})' * (len(shares) > 1)}"
