"""A study's options."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from cyclopts import Parameter
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from dacmva.errors import InputError, suggest
from dacmva.util.options import listed_numbers

PRIVATE = ("data", "out", "space", "address", "storage", "tracking_uri", "quiet")
LAST = Parameter(group="Running")  # in --help, below the options that a newcomer needs

BudgetName = Literal["quick", "standard", "paper"]
Count = Annotated[int, Field(ge=1)]


class RunSettings(BaseModel):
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

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    seed: Annotated[int, LAST] = Field(default=0, ge=0)
    cpus_per_trial: Annotated[float | None, LAST] = Field(default=None, ge=0.01)
    gpus_per_trial: Annotated[float | None, LAST] = Field(default=None, ge=0, le=1)
    max_concurrent: Annotated[Count | None, LAST] = None
    address: Annotated[str | None, LAST] = None
    storage: Annotated[str | None, LAST] = None
    tracking_uri: Annotated[str | None, LAST] = None
    quiet: Annotated[bool, LAST] = False

    @classmethod
    def checked(cls, **options: Any) -> Self:
        """The settings, or an `InputError` that names the option at fault."""
        if unknown := sorted(options.keys() - cls.model_fields):
            raise InputError(
                f"There is no option {unknown[0]}. {suggest(unknown[0], cls.model_fields)}"
            )
        if isinstance(options.get("storage"), Path):
            options["storage"] = str(options["storage"])
        try:
            return cls(**options)
        except ValidationError as error:
            raise option_error(error) from None

    def given(self) -> dict[str, Any]:
        """The options that were not left to their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @model_validator(mode="after")
    def _holds_no_password(self) -> Self:
        if self.storage and re.match(r"\w+://[^/]*@", self.storage):
            raise InputError(
                "--storage holds a password, which the study would save. Give credentials through "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
            )
        return self


class Settings(RunSettings):
    """The study options.

    Parameters
    ----------
    data
        A cohort folder from `dacmva prepare`. Without it, a simulated cohort is used.
    out
        The study's folder. The default is runs/COHORT.
    mp
        Hide the scarce modality until this percentage of the training patients lack it.
        Several: 4,90,95.
    method
        A method's name, several with commas, `paper` for its seven, `all` with the baselines, or
        MODULE:NAME for your own. Without it `run` takes auto, `tune` cm-vae-ov, and `evaluate`
        whatever has been tuned.
    budget
        quick, standard, or paper for the paper's own settings and protocol.
    trials
        Trials in each search, in place of the budget's. A higher number extends a search.
    epochs
        Epochs of a trial that is not stopped early, in place of the budget's.
    space
        A YAML file of settings to search or fix, laid over the shipped spaces, or a file from
        `dacmva best`.
    scheduler
        What stops weak trials early: asha (the default), median, hyperband or none.
    sampler
        What proposes trials: tpe (the default), random, qmc or gp.
    test_fraction
        The share of patients kept for testing: 0.1 unless the cohort has a split column. With 0,
        everyone trains.
    folds
        Run the whole pipeline, tuning included, inside each of this many folds.
    repeats
        How often to repeat the folds with another shuffle.
    missing_by
        Hide the scarce modality by patient, or for a whole group or centre at a time.
    scarce
        The modality that --mp hides and test patients are scored from. The default is b, or else
        the one that the fewest patients have.
    source
        The modality that the scarce one is imputed from. The default is the most plentiful.
    scaling
        standard (clipped and standardised), or minmax as in the paper.
    features_a
        The most features to keep, by variance, of modality a, or else of each plentiful modality.
        The default is 5,000, and 1,000 for the scarce modality.
    features_b
        The same for modality b, or else for the scarce modality.
    time_budget
        Such as 90m or 2h. The searches share it, and each starts no trial once its share is spent.
    checkpoint_seconds
        How often a running trial saves its state.
    """

    data: Path | None = None
    out: Path | None = None
    mp: Any = None
    method: Any = None  # names, or `Method` objects
    budget: BudgetName = "standard"
    trials: Count | None = None
    epochs: Count | None = None
    space: Path | dict[str, Any] | None = None
    scheduler: Any = None  # a name, or an Optuna pruner
    sampler: Any = None  # a name, or an Optuna sampler
    test_fraction: float | None = Field(default=None, ge=0, le=0.9)
    folds: int | None = Field(default=None, ge=2)
    repeats: Count = 1
    missing_by: Literal["patient", "group", "centre"] = "patient"
    scarce: str | None = None
    source: str | None = None
    scaling: Literal["standard", "minmax"] | None = None
    features_a: Count | None = None
    features_b: Count | None = None
    time_budget: str | None = None
    checkpoint_seconds: float = Field(default=60, ge=0)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for mp in self.mps:
            if mp is not None and not 0 <= mp < 100:
                rule = "at least 0 and below 100, since some patients must keep both modalities"
                raise refusal("mp", f"{mp:g}", rule)
        if self.folds and self.test_fraction is not None:
            raise InputError("--folds tests every patient in turn. Drop --test-fraction.")
        if self.repeats > 1 and not self.folds:
            raise InputError("--repeats repeats the folds. Add --folds.")
        if self.time_budget is not None and not self.seconds:
            raise refusal("time_budget", self.time_budget, "a time with its unit: 30s, 90m or 2h")
        return self

    def shareable(self) -> dict[str, Any]:
        """As JSON, and without paths and addresses, which may hold names or passwords."""
        return {
            name: value if isinstance(value, str | float | int | None) else type(value).__name__
            for name, value in self
            if name not in PRIVATE
        }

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
        """Whether to choose on one validation set, as the paper does, and not cross-validate."""
        return self.budget == "paper"

    @property
    def scaling_used(self) -> str:
        return self.scaling or ("minmax" if self.paper else "standard")

    def most_features(self, modality: str, scarce: bool) -> int:
        by_role = self.features_b if scarce else self.features_a
        given = {"a": self.features_a, "b": self.features_b}.get(modality, by_role)
        return given or (1000 if scarce else 5000)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def refusal(name: str, value: object, rule: str) -> InputError:
    return InputError(f"{flag(name)} {value} is not possible: it must be {rule}.")


def option_error(error: ValidationError) -> InputError:
    """The first of pydantic's complaints, in the words of the command line."""
    first = error.errors()[0]
    context, option, value = first.get("ctx", {}), flag(str((*first["loc"], "")[0])), first["input"]
    if isinstance(context.get("error"), InputError):
        return InputError(context["error"])
    if first["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", context["expected"])
        return InputError(f"{option} {value} is unknown. {suggest(value, choices)}")
    return InputError(f"{option} {value} is not possible: {first['msg'].replace('Input', 'it')}.")
