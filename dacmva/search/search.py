"""A hyperparameter search: Optuna proposes, and ASHA stops the weak."""

from functools import cached_property
from typing import TYPE_CHECKING

from dacmva.search.asha import rung_epochs, survives
from dacmva.search.journal import Trial
from dacmva.search.task import Plan, Task
from dacmva.search.trial_set import Ledger, Proposal, TrialSet
from dacmva.util.arrays import derive_seed

if TYPE_CHECKING:
    from dacmva.search.sampler import Sampler


class Search(TrialSet):
    needs_all = False

    def __init__(self, ledger: Ledger, task: Task, key: str, plan: Plan, seed: int) -> None:
        super().__init__(ledger, task, key, plan.epochs, [])
        self.plan, self.seed, self.target = plan, seed, plan.trials
        if plan.scheduler == "asha":
            self.rungs = rung_epochs(plan.epochs, task.rungs)

    @cached_property
    def sampler(self) -> "Sampler":
        from dacmva.search.sampler import Sampler

        sampler = Sampler(self.plan.space, self.plan.sampler, self.seed, self.task.bracket)
        for trial in self.record.trials:
            sampler.recall(trial)
        return sampler

    def propose(self, number: int) -> list[Proposal]:
        return [(self.sampler.propose(number), derive_seed(self.seed, "trial", number))]

    def prunes(self, trial: Trial, loss: float, epoch: int) -> bool:
        bracket = self.bracket_of(trial)
        rivals = (other for other in self.record.trials if self.bracket_of(other) == bracket)
        return not survives(loss, epoch, rivals)

    def ended(self, trial: Trial) -> None:
        if trial.number in self.sampler.pending:
            self.sampler.learn(trial)
        if self.task.exports and trial.state == "finished":
            self.discard_losers()
        trials, allowed = self.record.trials, self.plan.seconds
        if allowed and self.winners() and sum(t.seconds for t in trials) > allowed * self.slots:
            self.target = len(trials)

    def needed(self) -> list[Trial]:
        return self.winners()
