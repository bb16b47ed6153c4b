"""Survival prediction for cohorts in which one modality is missing for most patients."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dacmva.data.cohort import Cohort
    from dacmva.data.prepare import prepare
    from dacmva.data.simulation import simulate
    from dacmva.errors import DacmvaError, InputError
    from dacmva.models.model import Model
    from dacmva.scarcity.benchmark import label_scarcity
    from dacmva.serving.estimator import AutoSurvival
    from dacmva.serving.explanation import explain
    from dacmva.serving.external import validate
    from dacmva.serving.prediction import imputation_quality, impute, predict
    from dacmva.study import Study
    from dacmva.workflow.results import Results

__all__ = [
    "AutoSurvival",
    "Cohort",
    "DacmvaError",
    "InputError",
    "Model",
    "Results",
    "Study",
    "explain",
    "imputation_quality",
    "impute",
    "label_scarcity",
    "predict",
    "prepare",
    "simulate",
    "validate",
]
_HOMES = {
    "data.cohort": ["Cohort"],
    "data.prepare": ["prepare"],
    "data.simulation": ["simulate"],
    "errors": ["DacmvaError", "InputError"],
    "serving.estimator": ["AutoSurvival"],
    "serving.explanation": ["explain"],
    "serving.external": ["validate"],
    "models.model": ["Model"],
    "serving.prediction": ["imputation_quality", "impute", "predict"],
    "workflow.results": ["Results"],
    "scarcity.benchmark": ["label_scarcity"],
    "study": ["Study"],
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that each command loads only what it needs."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"dacmva.{module}"), name)
    raise AttributeError(f"module 'dacmva' has no attribute {name!r}")
