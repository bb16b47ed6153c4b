"""A hyperparameter search: Optuna proposes the trials, and stops the weak ones."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dacmva.search.journal import Trial
from dacmva.search.objective import Objective, SearchSettings
from dacmva.search.trial_set import Proposal, TrialSet, TrialStore
from dacmva.util.arrays import derive_seed

if TYPE_CHECKING:
    from dacmva.search.sampling import Sampling


class Search(TrialSet):
    """`upstream` is the search whose winners this one builds on. `sampler` and `pruner` are Optuna
    objects, if the user gave any.
    """

    needs_all = False

    def __init__(
        self,
        store: TrialStore,
        objective: Objective,
        key: str,
        settings: SearchSettings,
        seed: int,
        upstream: "Search | None" = None,
        sampler: Any = None,
        pruner: Any = None,
    ) -> None:
        fixed = [Proposal(trial["settings"], trial["seed"]) for trial in settings.fixed or ()]
        super().__init__(store, objective, key, settings.epochs, fixed)
        self.settings, self.seed, self.target = settings, seed, settings.trials
        self.upstream, self.optuna_objects = upstream, (sampler, pruner)
        if settings.scheduler == "asha":
            self.rungs = rung_epochs(settings.epochs, objective.rungs)
        elif settings.scheduler != "none":
            self.rungs = list(range(1, settings.epochs))

    @cached_property
    def sampling(self) -> "Sampling":
        from dacmva.search.sampling import Sampling

        sampling = Sampling(
            self.settings, self.seed, self.objective.stratify_by, *self.optuna_objects
        )
        for trial in self.record.trials:
            sampling.recall(trial, self.rungs, self.record.loss_of(trial))
        return sampling

    def about(self) -> dict[str, Any]:
        return {"plan": self.settings.to_json(), "upstream": self.upstream and self.upstream.key}

    def propose(self, number: int) -> list[Proposal]:
        if self.settings.fixed:
            return super().propose(number)
        if not (sampling := self.sampling).ready(number):
            return []
        seed = derive_seed(self.seed, "trial", number)
        return [Proposal(sampling.propose(number), seed, sampling.proposer(number))]

    def prunes(self, trial: Trial, loss: float, epoch: int) -> bool:
        # The start runs to its end: gains are measured against it, and its rivals may yet collapse.
        weak = self.sampling.prunes(trial.number, loss, epoch, self.rungs)
        return weak and trial.proposer != "start"

    def ended(self, trial: Trial) -> None:
        trials, allowed = self.record.trials, self.settings.seconds
        if trial.state == "finished" and trials[0].state != "running":
            self.discard_losers()
        if self.settings.fixed:
            return
        if trial.number in self.sampling.pending:
            self.sampling.learn(trial, self.record.loss_of(trial))
        spent = allowed and sum(t.seconds for t in trials) > allowed * self.slots
        if (spent or self.sampling.exhausted) and self.winners():
            self.target = len(trials)

    def needed(self) -> list[Trial]:
        finished = [trial for trial in self.record.usable() if trial.state == "finished"]
        keeps = len(finished) if self.settings.fixed else self.objective.keeps
        if keeps <= 1:
            return self.winners()
        return [t for place, t in enumerate(finished) if place < keeps or t.number == 0]


def rung_epochs(epochs: int, fractions: tuple[float, ...]) -> list[int]:
    return sorted({math.ceil(epochs * fraction - 1e-9) for fraction in fractions} - {epochs})
