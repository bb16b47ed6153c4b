"""Survival prediction for cohorts in which one modality is missing for most patients."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dacmva.data.cohort import Cohort
    from dacmva.data.prepare import prepare
    from dacmva.data.simulation import simulate
    from dacmva.errors import DacmvaError, InputError
    from dacmva.evaluation.validation import ValidationScorer
    from dacmva.methods.base import Fitted, Method
    from dacmva.methods.ensemble import ensemble_of, recipe_of
    from dacmva.methods.estimator.method import EstimatorMethod
    from dacmva.methods.problem import Problem
    from dacmva.methods.registry import register
    from dacmva.methods.stage import Budget, Stage
    from dacmva.models.model import Model
    from dacmva.models.network import Layer, Network
    from dacmva.nn.trainer import OneShotTrainer, TrialResult, out_of_fold_result
    from dacmva.scarcity.benchmark import label_scarcity
    from dacmva.search.ray.cluster import private_ray
    from dacmva.search.space import StageSettings
    from dacmva.serving.estimator import AutoSurvival
    from dacmva.serving.explanation import explain
    from dacmva.serving.external import validate
    from dacmva.serving.prediction import imputation_quality, impute, predict
    from dacmva.study import Study
    from dacmva.workflow.best import best
    from dacmva.workflow.results import Results

__all__ = [
    "AutoSurvival",
    "Budget",
    "Cohort",
    "DacmvaError",
    "EstimatorMethod",
    "Fitted",
    "InputError",
    "Layer",
    "Method",
    "Model",
    "Network",
    "OneShotTrainer",
    "Problem",
    "Results",
    "Stage",
    "StageSettings",
    "Study",
    "TrialResult",
    "ValidationScorer",
    "best",
    "ensemble_of",
    "explain",
    "imputation_quality",
    "impute",
    "label_scarcity",
    "out_of_fold_result",
    "predict",
    "prepare",
    "private_ray",
    "recipe_of",
    "register",
    "simulate",
    "validate",
]
_HOMES = {
    "search.ray.cluster": ["private_ray"],
    "search.space": ["StageSettings"],
    "methods.base": ["Fitted", "Method"],
    "methods.stage": ["Budget", "Stage"],
    "methods.problem": ["Problem"],
    "methods.estimator.method": ["EstimatorMethod"],
    "methods.registry": ["register"],
    "methods.ensemble": ["ensemble_of", "recipe_of"],
    "nn.trainer": ["OneShotTrainer", "TrialResult", "out_of_fold_result"],
    "models.network": ["Layer", "Network"],
    "evaluation.validation": ["ValidationScorer"],
    "workflow.best": ["best"],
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
