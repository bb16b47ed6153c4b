"""Optuna's view of a search. It is rebuilt from the journal and holds nothing else."""

from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from dacmva.search.journal import BAD_STATES, Trial
from dacmva.search.space import Parameter, Space, free_parameters
from dacmva.util.arrays import derive_seed

RANDOM_TRIALS = 6  # before TPE has enough to model


class Sampler:
    """Proposes configurations: first the space's start, then TPE's or random ones.

    The values of `bracket` take turns and each gets the start, since they do not compete.
    """

    def __init__(self, space: Space, kind: str, seed: int, bracket: str | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.kind, self.seed, self.bracket = kind, seed, bracket
        self.start = {name: parameter.start for name, parameter in space.items()}
        self.turns = [None]
        if bracket:
            choices = space[bracket].choices or []
            self.turns = sorted(choices, key=lambda choice: choice != self.start[bracket])
        free = free_parameters(space)
        self.distributions = {name: distribution(parameter) for name, parameter in free.items()}
        self.study = optuna.create_study(direction="minimize")
        self.pending: dict[int, optuna.Trial] = {}

    def propose(self, number: int) -> dict[str, Any]:
        given = dict(self.start) if number < len(self.turns) else {}
        if self.bracket:
            given[self.bracket] = self.turns[number % len(self.turns)]
        return self.start | self._ask(number, given)

    def recall(self, trial: Trial) -> None:
        """Learn of a trial that was proposed before a restart."""
        self._ask(trial.number, trial.config)
        if trial.state != "running":
            self.learn(trial)

    def learn(self, trial: Trial) -> None:
        asked = self.pending.pop(trial.number)
        asked.set_user_attr("state", trial.state)
        if trial.state == "finished" and not trial.flaw:
            self.study.tell(asked, trial.loss)
            return
        # TPE ignores a FAIL and would try its region again. It ranks pruned trials below finished
        # ones by how far they got, and one that reported nothing last of all.
        if trial.state not in BAD_STATES:
            asked.report(trial.loss, trial.epoch)
        self.study.tell(asked, state=TrialState.PRUNED)

    def _ask(self, number: int, given: dict[str, Any]) -> dict[str, Any]:
        # A seed for each trial, so that a resumed search does not repeat its first proposals.
        seed = derive_seed(self.seed, "sampler", number)
        self.study.sampler = (
            optuna.samplers.RandomSampler(seed)
            if self.kind == "random"
            else optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        )
        self.study.enqueue_trial(
            {n: value for n, value in given.items() if n in self.distributions}
        )
        self.pending[number] = self.study.ask(self.distributions)
        return self.pending[number].params


def distribution(parameter: Parameter) -> BaseDistribution:
    if parameter.choices:
        return CategoricalDistribution(parameter.choices)
    kind = IntDistribution if isinstance(parameter.low, int) else FloatDistribution
    return kind(parameter.low, parameter.high, log=parameter.log)
