"""The benchmark's options and budgets."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from dacmva.errors import InputError, check_choice
from dacmva.settings import BudgetName, Count, RunSettings, refusal
from dacmva.util.options import listed


@dataclass(frozen=True)
class ScarcityBudget:
    repeats: int
    most_rows: int
    label_counts: int
    vae_steps: int
    predictors: str


BUDGETS = {
    "quick": ScarcityBudget(3, 2000, 2, 400, "linear"),
    "standard": ScarcityBudget(25, 7000, 4, 2000, "linear,forest"),
}
BUDGETS["paper"] = BUDGETS["standard"]


class ScarcitySettings(RunSettings):
    """The options of the label-scarcity benchmark.

    Parameters
    ----------
    targets
        The columns to predict, such as sex,age. A row that lacks one is unlabelled.
    exclude
        Numeric columns that must not serve as features.
    budget
        standard is the paper's grid with 25 repeats; quick is a small one with 3.
    repeats
        In place of the budget's. A higher number extends a run.
    embeddings
        Any of none, pca, isomap and vae.
    predictors
        linear (logistic regression or ridge Cox), forest, or both.
    dimensions
        The size of an embedding.
    bins
        How many equal classes a continuous target is cut into, or mean to split it there.
    scaling
        standard scales each feature; common gives all one scale, as suits pixels.
    penalty
        Logistic regression's L2 penalty, which is scikit-learn's 1/C.
    tune_vae
        Search the VAE's settings with this many trials in each repeat.
    """

    targets: str | list[str] = ""
    exclude: str | list[str] = ""
    budget: BudgetName = "standard"
    repeats: int | None = Field(default=None, ge=2)
    embeddings: str | list[str] = "none,pca,isomap,vae"
    predictors: str | list[str] | None = None
    dimensions: Count = 50
    bins: str | int = 5
    scaling: Literal["standard", "common"] = "standard"
    penalty: float = Field(default=1.0, gt=0)
    tune_vae: Count | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for name in listed(self.embeddings) or [""]:
            check_choice("--embeddings", name, ("none", "pca", "isomap", "vae"))
        for name in listed(self.predictors):
            check_choice("--predictors", name, ("linear", "forest"))
        if not (self.bins == "mean" or (str(self.bins).isdigit() and int(self.bins) > 1)):
            raise refusal("bins", self.bins, "mean, or a whole number from 2 up")
        if self.tune_vae and "vae" not in listed(self.embeddings):
            raise InputError("--tune-vae needs vae among --embeddings.")
        return self
