"""A stage: one thing that a method trains, with the settings to search."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dacmva.methods.problem import Problem
from dacmva.search.search import Search
from dacmva.search.space import Space, StageSettings, overlay
from dacmva.search.trial_set import Proposal, TrialSet
from dacmva.util.arrays import Arrays
from dacmva.util.threads import Item, Result

EPOCH_STEP = 6  # so that KL cycles and rungs end with an epoch


@dataclass(frozen=True)
class Budget:
    """With more than `rows` in an epoch a trial gets fewer epochs, and sees about as many rows.
    A fit without epochs gets fewer trials instead.
    """

    trials: int
    epochs: int = 1
    rows: float = math.inf

    def trials_for(self, rows: int) -> int:
        if rows <= self.rows or self.epochs > 1:
            return self.trials
        return math.ceil(self.trials * self.rows / rows)

    def epochs_for(self, rows: int) -> int:
        if rows <= self.rows or self.epochs == 1:
            return self.epochs
        return EPOCH_STEP * math.ceil(self.epochs * self.rows / rows / EPOCH_STEP)


class Stage(ABC):
    """Subclass it, set `id`, `name` and `trainer`, and write `data`.

    Attributes
    ----------
    id
        Enters the key of every search, so it must never change. Append a version to it when a
        change to training outdates stored trials.
    name
        The stage's section in a space file, and its name in `tune`. `tuned_as` is a second one.
    method
        The method or imputer that it serves, for titles; None if several share its searches.
    trainer
        A `Trainer` class, or "module:Class" to keep its imports out of the driver. It is given
        `trainer_options` as further keyword arguments.
    settings, space
        The settings that a trial takes, and those to search, written as in a space file.
    budgets
        The trials and epochs at each `--budget`.
    resizable
        Whether `--trials`, `--epochs`, `--sampler` and `--scheduler` apply to it.
    metric
        The trainer's metric that stands for the loss in summaries and figures.
    rungs
        The shares of the epochs after which ASHA may stop a trial.
    stratify_by
        A setting whose values do not compete: each keeps a winner of its own.
    keeps
        How many of the best trials' exports are kept: more than 1 for an ensemble.
    upstream
        A stage to search first, whose winners `data` and `narrow` are given.
    helpers
        Further stages that `data` searches by itself.
    uses_torch
        Whether the trainer is given PyTorch's threads, and a GPU if there is one.
    """

    id: str
    name: str
    tuned_as: str | None = None
    method: str | None = None
    trainer: Any
    trainer_options: Mapping[str, Any] = {}
    settings: type[StageSettings] = StageSettings
    space: Mapping[str, Any] = {}
    budgets: Mapping[str, Budget] = {
        "quick": Budget(4),
        "standard": Budget(16),
        "paper": Budget(16),
    }
    resizable: bool = True
    metric: str = "val_nll"
    rungs: tuple[float, ...] = ()
    stratify_by: str | None = None
    keeps: int = 1
    upstream: "Stage | None" = None
    helpers: Sequence["Stage"] = ()
    uses_torch: bool = False

    @abstractmethod
    def data(self, problem: Problem, runner: "Runner", upstream: Search | None) -> Arrays:
        """The arrays that the trainer gets. They go to the workers once for all trials."""

    def key(self, problem: Problem, runner: "Runner") -> str:
        """A key that changes whenever `data` would, `upstream` aside. Searches with one key can be
        compared by their losses.
        """
        return problem.key

    def default_space(self, paper: bool) -> Space:
        return overlay({}, self.space, self.settings, self.name)

    def narrow(
        self, space: Space, problem: Problem, runner: "Runner", upstream: Search | None
    ) -> Space:
        """The space without what makes no sense for this problem."""
        return space

    def check_space(self, space: Space) -> None:  # noqa: B027
        """Raise an `InputError` for a space that cannot be searched, before any work starts."""

    def check(self, problem: Problem) -> None:  # noqa: B027
        """The same, for a problem that cannot be trained."""

    def user_code(self, config: Mapping[str, Any]) -> list[str]:
        """The `module:name` of each of the user's objects that a trial with `config` calls."""
        return []

    def tags(self, problem: Problem) -> dict[str, str]:
        return problem.tags | ({"method": self.method} if self.method else {})

    def rows(self, problem: Problem) -> int:
        """How many rows an epoch has."""
        return int(problem.has(problem.scarce).sum())

    def epoch_seconds(self, problem: Problem, config: Mapping[str, Any]) -> float:
        """Roughly how long an epoch takes on one core, for the estimate that a command prints."""
        return 1.0


class Runner(Protocol):
    """How a method runs its stages. Each call blocks, and whatever the study holds is reused."""

    @property
    def spaces(self) -> Mapping[str, Space]:
        """Each stage's space by its name, with the user's file laid over it."""

    def search(self, stage: Stage, problem: Problem) -> Search:
        """Search the stage, after its upstream."""

    def earlier(self, stage: Stage, problem: Problem) -> Search | None:
        """The search that the command takes as it is, if there is one: the best comparable one."""

    def has_searched(self, stage: Stage, problem: Problem) -> bool:
        """Whether the study holds any search of this stage, method and missing share."""

    def train(
        self,
        stage: Stage,
        problem: Problem,
        title: str,
        key: str,
        data: Any,
        proposals: list[Proposal],
        epochs: int = 1,
    ) -> TrialSet:
        """Train given configurations on `data()`, which `key` must identify."""

    def together(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`work` on each item, in threads, so that their searches share the workers."""
