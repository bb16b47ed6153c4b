"""The table of methods. A row says how B is imputed, how that is used, and by what model."""

from collections.abc import Sequence
from dataclasses import dataclass

from dacmva.errors import check_choice


@dataclass(frozen=True)
class Method:
    """`use` is "none", "add" (to the training set), "oversample", "resample" (real B instead) or
    "teach" (A's risk scores, not imputations).

    A baseline is scored beside the others and never becomes the promoted model.
    """

    name: str
    description: str
    imputer: str | None = None
    use: str = "none"
    model: str = "network"
    reads: str = "b"
    baseline: bool = False
    unmasked: bool = False  # sees the B that --mp hides
    scored_beside: tuple[str, ...] = ("multisurv", "group-only")  # to show what it adds


def _baseline(name: str, description: str, **row: str | bool) -> Method:
    return Method(name, description, baseline=True, scored_beside=(), **row)  # type: ignore[arg-type]


PAPER_METHODS = (
    Method("multisurv", "real B only"),
    Method("ov", "real B, resampled", use="resample"),
    Method("tdimpute", "TDImpute, added", "tdimpute", "add"),
    Method("tdimpute-ov", "TDImpute, oversampled", "tdimpute", "oversample"),
    Method("cm-vae-ov", "cross-modal VAE, oversampled", "cm-vae", "oversample"),
    Method("cm-vae-adv", "adversarial VAE, added", "cm-vae-adv", "add"),
    Method("cm-vae-adv-ov", "adversarial VAE, oversampled", "cm-vae-adv", "oversample"),
)
AUTO = Method(
    "auto",
    "risk learned from A and taught to B",
    "ridge",  # which serves `dacmva impute` alone
    "teach",
    "auto",
    scored_beside=("auto-b-only", "auto-full", "group-only"),
)
BASELINES = (
    _baseline("auto-b-only", "auto's learner on real B alone", model="auto"),
    _baseline(
        "auto-full",
        "auto, given A and covariates too",
        use="teach",
        model="auto",
        reads="everything",
    ),
    _baseline("kaplan-meier", "one curve for everyone", model="kaplan-meier"),
    _baseline("group-only", "one curve a group", model="kaplan-meier", reads="group"),
    _baseline("covariates-only", "ridge Cox on covariates", model="cox", reads="covariates"),
    _baseline("cox", "ridge Cox on real B", model="cox"),
    _baseline("forest", "survival forest on real B", model="forest"),
    _baseline("a-only", "the network on A", reads="a", unmasked=True),
    _baseline("mean-ov", "mean imputation, oversampled", imputer="mean", use="oversample"),
    _baseline("knn-ov", "neighbour imputation, oversampled", imputer="knn", use="oversample"),
    _baseline("ridge-ov", "ridge imputation, oversampled", imputer="ridge", use="oversample"),
    _baseline("ceiling", "the network with no B hidden", unmasked=True),
)
METHODS = {method.name: method for method in (AUTO, *PAPER_METHODS, *BASELINES)}
SETS = {"all": list(METHODS), "paper": [method.name for method in PAPER_METHODS]}


def resolve(names: Sequence[str]) -> list[Method]:
    """The named methods and sets of methods, in the table's order."""
    for name in names:
        check_choice("--method", name, [*METHODS, *SETS])
    chosen = {member for name in names for member in SETS.get(name, [name])}
    return [method for name, method in METHODS.items() if name in chosen]
