"""A study's options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from dacmva import methods
from dacmva.budgets import BUDGETS
from dacmva.errors import InputError, check_choice
from dacmva.util.options import listed, listed_numbers

PRIVATE = ("data", "out", "space", "address", "storage", "tracking_uri", "quiet")
LAST = Parameter(group="Running")  # in --help, below the options that a newcomer needs


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The options of anything that runs trials.

    Parameters
    ----------
    seed
        Decides every random choice: the split, the mask and each trial's seed.
    cpus_per_trial
        The default is 1.
    gpus_per_trial
        Fractions share a card. The default is 0.25 if Ray sees a GPU, and 0 turns GPUs off.
    max_concurrent
        The most trials at once. With 1, a search repeats exactly.
    address
        A running Ray cluster to join, in place of a private Ray on this machine.
    storage
        A shared folder or s3:// address for the workers' files. The default is inside the study.
    tracking_uri
        An MLflow server or database, in place of STUDY/mlflow.db.
    quiet
        Print nothing but errors.
    """

    seed: Annotated[int, LAST] = 0
    cpus_per_trial: Annotated[float | None, LAST] = None
    gpus_per_trial: Annotated[float | None, LAST] = None
    max_concurrent: Annotated[int | None, LAST] = None
    address: Annotated[str | None, LAST] = None
    storage: Annotated[str | None, LAST] = None
    tracking_uri: Annotated[str | None, LAST] = None
    quiet: Annotated[bool, LAST] = False

    def __post_init__(self) -> None:
        self.check_counts(seed=0, max_concurrent=1)
        if self.cpus_per_trial is not None and not self.cpus_per_trial >= 0.01:
            raise refusal("cpus_per_trial", self.cpus_per_trial, "at least 0.01")
        gpus = self.gpus_per_trial
        if gpus is not None and not (0 <= gpus <= 1):
            raise refusal("gpus_per_trial", gpus, "from 0 to 1, since a trial uses one card")
        if self.storage and re.match(r"\w+://[^/]*@", self.storage):
            raise InputError(
                "--storage holds a password, which the study would save. Give credentials through "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
            )

    def check_counts(self, **least: int) -> None:
        for name, lowest in least.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= lowest):
                raise refusal(name, value, f"a whole number, {lowest} or more")


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """The study options.

    Parameters
    ----------
    data
        A cohort folder from `dacmva prepare`. Without it, a simulated cohort is used.
    out
        The study's folder. The default is runs/COHORT.
    mp
        Hide B until this percentage of the training patients lack it. Several: 4,90,95.
    method
        A method's name, several with commas, `paper` for its seven, or `all` with the baselines.
        Without it `run` takes auto, `tune` cm-vae-ov, and `evaluate` whatever has been tuned.
    budget
        quick, standard, or paper for the paper's own settings.
    trials
        Trials in each search, in place of the budget's. A higher number extends a search.
    epochs
        Epochs of a trial that is not stopped early, in place of the budget's.
    space
        A YAML file of settings to search or fix, laid over the shipped spaces.
    scheduler
        asha stops weak trials early, and none does not. The paper's budget uses none.
    sampler
        tpe or random.
    test_fraction
        The share of patients kept for testing: 0.1 unless the cohort has a split column. With 0,
        everyone trains or validates.
    folds
        Run the whole pipeline, tuning included, inside each of this many folds.
    repeats
        How often to repeat the folds with another shuffle.
    missing_by
        Hide B by patient, or for a whole group or centre at a time.
    scarce
        Which modality is the scarce one, a or b.
    scaling
        standard (clipped and standardised), or minmax as in the paper.
    features_a
        The most features of A to keep, by variance: 5,000, or 1,000 if A is the scarce one.
    features_b
        The most features of B to keep, by variance: 1,000, or 5,000 if A is the scarce one.
    time_budget
        Such as 90m or 2h. The searches share it, and each starts no trial once its share is spent.
    checkpoint_seconds
        How often a running trial saves its state.
    """

    data: Path | None = None
    out: Path | None = None
    mp: str | float | Sequence[float] | None = None
    method: str | Sequence[str] | None = None
    budget: str = "standard"
    trials: int | None = None
    epochs: int | None = None
    space: Path | None = None
    scheduler: str | None = None
    sampler: str | None = None
    test_fraction: float | None = None
    folds: int | None = None
    repeats: int = 1
    missing_by: str = "patient"
    scarce: str = "b"
    scaling: str | None = None
    features_a: int | None = None
    features_b: int | None = None
    time_budget: str | None = None
    checkpoint_seconds: float = 60

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--budget", self.budget, BUDGETS)
        check_choice("--scheduler", self.scheduler, (None, "asha", "none"))
        check_choice("--sampler", self.sampler, (None, "tpe", "random"))
        check_choice("--missing-by", self.missing_by, ("patient", "group", "centre"))
        check_choice("--scarce", self.scarce, ("a", "b"))
        check_choice("--scaling", self.scaling, (None, "standard", "minmax"))
        self.check_counts(trials=1, epochs=1, folds=2, repeats=1, features_a=1, features_b=1)
        for mp in self.mps:
            if mp is not None and not 0 <= mp < 100:
                rule = "at least 0 and below 100, since some patients must keep both modalities"
                raise refusal("mp", f"{mp:g}", rule)
        if self.test_fraction is not None and not 0 <= self.test_fraction <= 0.9:
            raise refusal("test_fraction", self.test_fraction, "from 0 to 0.9")
        if self.folds and self.test_fraction is not None:
            raise InputError("--folds tests every patient in turn. Drop --test-fraction.")
        if self.repeats > 1 and not self.folds:
            raise InputError("--repeats repeats the folds. Add --folds.")
        if self.time_budget is not None and not self.seconds:
            raise refusal("time_budget", self.time_budget, "a time with its unit: 30s, 90m or 2h")
        methods.resolve(listed(self.method))

    def shareable(self) -> dict[str, Any]:
        """Without paths and addresses, which may hold names or passwords."""
        return {name: value for name, value in vars(self).items() if name not in PRIVATE}

    @property
    def mps(self) -> list[float | None]:
        return [*listed_numbers("--mp", self.mp)] or [None]

    @property
    def seconds(self) -> float | None:
        found = re.fullmatch(r"(\d+\.?\d*) ?([smhd])", str(self.time_budget))
        return (
            float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]] if found else None
        )

    @property
    def paper(self) -> bool:
        return self.budget == "paper"

    @property
    def scaling_used(self) -> str:
        return self.scaling or ("minmax" if self.paper else "standard")

    @property
    def most_features(self) -> dict[str, int]:
        """By role: "b" is the scarce modality here, whichever the cohort calls so."""
        plentiful, scarce = (self.features_a, self.features_b)[:: 1 if self.scarce == "b" else -1]
        return {"a": plentiful or 5000, "b": scarce or 1000}


def refusal(name: str, value: object, rule: str) -> InputError:
    return InputError(f"--{name.replace('_', '-')} {value} is not possible: it must be {rule}.")
