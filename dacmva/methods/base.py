"""A method: stages, and how their trials become a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from dacmva.evaluation.curves import Curves
from dacmva.methods.imputer import Imputer
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Runner, Stage
from dacmva.models.model import Model
from dacmva.util.arrays import Array

Recipe = dict[str, list[dict[str, Any]]]  # by stage: the trials to train again, as `FixedTrial`s


@dataclass(frozen=True)
class Fitted:
    """A method once it is trained, before any test outcome has been looked at.

    Give a `model`, which can be saved and promoted, or else `predict`, which maps test patients'
    ids to their curves. `logits` are out-of-fold hazard logits for the patients whom
    `problem.folds()` holds out; with them a method gets validation scores and can join an
    ensemble. `config` and `trials` say what was chosen, and from how many.
    """

    model: Model | None = None
    predict: Callable[[pd.Index], Curves] | None = None
    logits: Array | None = None
    imputer: Imputer | None = None
    config: dict[str, Any] = field(default_factory=dict)
    trials: int = 0
    notes: list[str] = field(default_factory=list)
    recipe: Recipe = field(default_factory=dict)


class Method(ABC):
    """Subclass it, set `name` and `description`, and write `fit`.

    Attributes
    ----------
    stages
        What `tune` can search, in order, and `joint` the stage that `tune all` searches.
    reads
        What test patients are predicted from: the "scarce" modality, the "source" one,
        "everything" that they have, their "covariates" or their "group".
    baseline
        A baseline is scored beside the others and never promoted.
    unmasked
        Whether it trains on what `--mp` hides, as a ceiling does.
    compared_with
        The names of the baselines to score beside it.
    control
        The one of those that learns from the scarce modality alone; None if this method does.
    prior
        Its weight in an ensemble of methods before any outcome is seen, against 1 for the others.
    """

    name: str
    description: str = "a method of the user's own"
    stages: Sequence[Stage] = ()
    joint: Stage | None = None
    reads: Literal["scarce", "source", "everything", "covariates", "group"] = "scarce"
    baseline: bool = False
    unmasked: bool = False
    compared_with: Sequence[str] = ("group-only",)
    control: str | None = None
    prior: float = 1.0

    @abstractmethod
    def fit(self, problem: Problem, runner: Runner) -> Fitted:
        """Search the stages with `runner`, and make a model of the trials."""

    def lacks(self, problem: Problem) -> str | None:
        """What the cohort would need for this method to run, if anything."""
        if self.reads == "group" and problem.groups is None:
            return "a cohort that was prepared with --group-column"
        if self.reads == "covariates" and not problem.encoder:
            return "a cohort that was prepared with --covariates"
        return "a second modality" if self.reads == "source" and not problem.source else None

    def has_input(self, problem: Problem) -> Array | None:
        """Whose folds `Fitted.logits` follow; None for the patients with the scarce modality."""
        return problem.has(str(problem.source)) if self.reads == "source" else None

    def about(self) -> dict[str, Any]:
        """What results keep of the method, so that a report needs none of its code."""
        return {
            name: getattr(self, name)
            for name in ("description", "baseline", "control", "reads", "unmasked")
        }

    def final_stages(self) -> Sequence[Stage]:
        """The stages whose trials become the model."""
        return self.stages[-1:]

    def stages_up_to(self, stage: Stage) -> list[Stage]:
        """What must be searched for `stage`, which comes last."""
        if stage is self.joint:
            return [*filter(None, [stage.upstream]), stage]
        return list(self.stages[: self.stages.index(stage) + 1])

    def all_stages(self) -> list[Stage]:
        helpers = (helper for stage in self.stages for helper in stage.helpers)
        return [*helpers, *self.stages, *filter(None, [self.joint])]
