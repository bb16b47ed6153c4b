"""Survival prediction for cohorts in which one modality is missing for most patients."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dacmva.data.cohort import Cohort
    from dacmva.data.prepare import prepare
    from dacmva.data.simulation import simulate
    from dacmva.errors import DacmvaError, InputError
    from dacmva.explanation import explain
    from dacmva.external import validate
    from dacmva.models.model import Model
    from dacmva.prediction import imputation_quality, impute, predict
    from dacmva.study import Study

__all__ = [
    "Cohort",
    "DacmvaError",
    "InputError",
    "Model",
    "Study",
    "explain",
    "imputation_quality",
    "impute",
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
    "explanation": ["explain"],
    "external": ["validate"],
    "models.model": ["Model"],
    "prediction": ["imputation_quality", "impute", "predict"],
    "study": ["Study"],
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that each command loads only what it needs."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"dacmva.{module}"), name)
    raise AttributeError(f"module 'dacmva' has no attribute {name!r}")
