"""Optuna's sampler and pruner for one search. Their state is rebuilt from the journal."""

import math
import warnings
from collections import defaultdict
from copy import deepcopy
from typing import Any

import optuna
from optuna import pruners, samplers
from optuna.trial import TrialState

from dacmva.search.journal import Trial
from dacmva.search.objective import SearchSettings
from dacmva.search.optuna_study import distribution, from_optuna, new_study, to_optuna
from dacmva.search.space import free_parameters
from dacmva.util.arrays import derive_seed

REDUCTION = 3  # ASHA lets a third of the trials past each rung
FEWEST_RANDOM, MOST_RANDOM = 2, 6  # trials before TPE takes over


class Sampling:
    """Proposes configurations, starting with the space's start, and says which to stop early.

    The values of `stratify_by` take turns, each gets the start, and trials compete only within one.
    `sampler` and `pruner` are Optuna objects to use in place of those that `settings` names.
    """

    def __init__(
        self,
        settings: SearchSettings,
        seed: int,
        stratify_by: str | None = None,
        sampler: Any = None,
        pruner: Any = None,
    ) -> None:
        self.settings, self.seed, self.stratify_by = settings, seed, stratify_by
        self.start = {name: parameter.start for name, parameter in settings.space.items()}
        self.strata = [None]
        if stratify_by:
            choices = settings.space[stratify_by].choices or []
            self.strata = sorted(choices, key=lambda choice: choice != self.start[stratify_by])
        self.distributions = {
            n: distribution(p) for n, p in free_parameters(settings.space).items()
        }
        self.random_trials = min(max(settings.trials // 4, FEWEST_RANDOM), MOST_RANDOM)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            sampler = deepcopy(sampler) or _named_sampler(settings.sampler, seed)
        self.replaying = sampler and _Replaying(sampler)
        pruner = pruner or _named_pruner(settings.scheduler, settings.epochs)
        self.study, self.exhausted = new_study(self.replaying, deepcopy(pruner)), False
        self.study.stop = lambda: setattr(self, "exhausted", True)  # type: ignore[method-assign]
        self.stratum_studies: dict[Any, Any] = defaultdict(
            lambda: new_study(None, deepcopy(pruner))
        )
        # For each running trial: its record in the sampler's study, then in the pruner's.
        self.pending: dict[int, list[optuna.Trial]] = {}

    def proposer(self, number: int) -> str:
        """What proposes this trial: "start", "random", or the sampler's name."""
        if number < len(self.strata):
            return "start"
        warming_up = self.settings.sampler == "tpe" and number < self.random_trials
        return "random" if warming_up else self.settings.sampler

    def ready(self, number: int) -> bool:
        """TPE waits until half of the earlier trials have ended, or it would be guessing."""
        return self.proposer(number) != "tpe" or 2 * len(self.pending) <= number

    def propose(self, number: int) -> dict[str, Any]:
        return self._ask(number, None)

    def recall(self, trial: Trial, rungs: list[int], loss: float) -> None:
        """Learn of a trial that was proposed before a restart."""
        self._ask(trial.number, trial.config)
        for epoch, value in sorted(trial.rungs.items()):
            if math.isfinite(value) and epoch in rungs:
                self.prunes(trial.number, value, epoch, rungs)
        if trial.state != "running":
            self.learn(trial, loss)

    def prunes(self, number: int, loss: float, epoch: int, rungs: list[int]) -> bool:
        # Optuna's ASHA has its rungs at steps 1, 3, 9 and so on; ours lie where a stage wants them.
        step = REDUCTION ** rungs.index(epoch) if self.settings.scheduler == "asha" else epoch
        for asked in self.pending[number]:
            asked.report(loss, step)
        return self.pending[number][-1].should_prune()

    def learn(self, trial: Trial, loss: float) -> None:
        for asked in self.pending.pop(trial.number):
            asked.set_user_attr("state", trial.state)
            if trial.state == "finished" and not trial.flaw:
                asked.study.tell(asked, loss)
                continue
            # TPE ignores a FAIL and would try its region again. It ranks pruned trials below
            # finished ones, so every trial that may not win counts as pruned.
            asked.study.tell(asked, state=TrialState.PRUNED)

    def _ask(self, number: int, recalled: dict[str, Any] | None) -> dict[str, Any]:
        given = dict(self.start) if number < len(self.strata) else {}
        if self.stratify_by:
            given[self.stratify_by] = self.strata[number % len(self.strata)]
        if self.replaying:
            self.replaying.values = self._encoded(recalled or {})
        else:  # a seed for each trial, so that earlier proposals need not be drawn again
            seed, given = derive_seed(self.seed, "sampler", number), recalled or given
            self.study.sampler = (
                samplers.TPESampler(seed=seed, n_startup_trials=0)
                if self.proposer(number) == "tpe"
                else samplers.RandomSampler(seed)
            )
        if given := self._encoded(given):
            self.study.enqueue_trial(given)
        asked = self.study.ask(self.distributions)
        space = self.settings.space
        config = self.start | {n: from_optuna(space[n], v) for n, v in asked.params.items()}
        self.pending[number] = [asked]
        if self.stratify_by:
            self.pending[number].append(self.stratum_studies[config[self.stratify_by]].ask())
        return config

    def _encoded(self, config: dict[str, Any]) -> dict[str, Any]:
        return {n: to_optuna(value) for n, value in config.items() if n in self.distributions}


class _Replaying(samplers.BaseSampler):
    """A sampler that draws as usual, so that its state moves on, but answers with `values`."""

    def __init__(self, sampler: samplers.BaseSampler) -> None:
        self.sampler, self.values = sampler, dict[str, Any]()

    def infer_relative_search_space(self, study: Any, trial: Any) -> Any:
        return self.sampler.infer_relative_search_space(study, trial)

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        drawn = self.sampler.sample_relative(study, trial, search_space)
        return {name: self.values.get(name, value) for name, value in drawn.items()}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        drawn = self.sampler.sample_independent(study, trial, param_name, param_distribution)
        return self.values.get(param_name, drawn)

    def before_trial(self, study: Any, trial: Any) -> None:
        self.sampler.before_trial(study, trial)

    def after_trial(self, study: Any, trial: Any, state: Any, values: Any) -> None:
        self.sampler.after_trial(study, trial, state, values)


def _named_sampler(name: str, seed: int) -> samplers.BaseSampler | None:
    """None for TPE and random sampling, which are made anew for each trial."""
    if name == "qmc":
        return samplers.QMCSampler(seed=seed, scramble=True, warn_independent_sampling=False)
    return samplers.GPSampler(seed=seed, n_startup_trials=MOST_RANDOM) if name == "gp" else None


def _named_pruner(name: str, epochs: int) -> pruners.BasePruner:
    if name == "asha":
        return pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=REDUCTION)
    if name == "hyperband":
        return pruners.HyperbandPruner(max(1, epochs // REDUCTION**2), epochs, REDUCTION)
    return pruners.MedianPruner(3, epochs // 6) if name == "median" else pruners.NopPruner()
