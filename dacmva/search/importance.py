"""Which settings mattered in a search."""

import warnings

import optuna

from dacmva.search.journal import SearchRecord
from dacmva.search.sampler import distribution
from dacmva.search.space import Space

FEWEST_TRIALS = 6


def importances(record: SearchRecord, free: Space) -> dict[str, float]:
    """Optuna's PED-ANOVA shares, largest first. Trials are compared at the first rung, which the
    pruned ones reached too.
    """
    trials = record.usable()
    if len(trials) < FEWEST_TRIALS or not free:
        return {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, distributions = optuna.create_study(), {n: distribution(p) for n, p in free.items()}
    for trial in trials:
        loss = trial.rungs[min(trial.rungs)] if trial.rungs else trial.loss
        values = {name: trial.config[name] for name in free}
        study.add_trial(
            optuna.trial.create_trial(params=values, distributions=distributions, value=loss)
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=1 / 3)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)
