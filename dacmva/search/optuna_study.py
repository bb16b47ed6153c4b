"""A journalled search in Optuna's terms, for its samplers, plots and importances."""

import json
import math
import warnings
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState, create_trial

from dacmva.search.journal import SearchRecord
from dacmva.search.space import Parameter, free_parameters

FEWEST_TRIALS = 6  # for importances
STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def new_study(sampler: Any = None, pruner: Any = None, name: str = "search") -> optuna.Study:
    """In memory. Hyperband deals trials to its brackets by the study's name, so that is fixed."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(sampler=sampler, pruner=pruner, study_name=name)


def distribution(parameter: Parameter) -> BaseDistribution:
    if parameter.choices:
        return CategoricalDistribution(list(map(to_optuna, parameter.choices)))
    kind = IntDistribution if isinstance(parameter.low, int) else FloatDistribution
    return kind(parameter.low, parameter.high, log=parameter.log)


def to_optuna(value: Any) -> Any:
    """Optuna's choices are plain values, so one such as a list of widths becomes text."""
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


def from_optuna(parameter: Parameter, value: Any) -> Any:
    return next((c for c in parameter.choices or () if to_optuna(c) == value), value)


def as_optuna_study(record: SearchRecord, at_first_rung: bool = False) -> optuna.Study:
    """The ended trials. `at_first_rung` scores them all where the pruned ones were still there."""
    free, study = free_parameters(record.space), new_study(name=record.title)
    distributions = {name: distribution(parameter) for name, parameter in free.items()}
    for trial in (trial for trial in record.trials if trial.state != "running"):
        state, loss = STATES.get(trial.state, TrialState.FAIL), record.loss_of(trial)
        if at_first_rung and state != TrialState.FAIL:
            shared = min((epoch for t in record.trials for epoch in t.rungs), default=None)
            state, loss = TrialState.COMPLETE, trial.rungs.get(shared or 0, loss)
        study.add_trial(
            create_trial(
                state=state,
                value=None if state == TrialState.FAIL else loss,
                params={name: to_optuna(trial.config[name]) for name in free},
                distributions=distributions,
                intermediate_values={e: v for e, v in trial.rungs.items() if math.isfinite(v)},
                user_attrs={"trial": trial.id, "seed": trial.seed, "state": trial.state},
            )
        )
    return study


def importances(record: SearchRecord) -> dict[str, float]:
    """Optuna's PED-ANOVA shares, largest first."""
    if len(record.usable()) < FEWEST_TRIALS or not free_parameters(record.space):
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=1 / 3)
        study = as_optuna_study(record, at_first_rung=True)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)
