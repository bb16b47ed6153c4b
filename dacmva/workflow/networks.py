"""The survival stage of every method that trains the network: its search, then its promotion."""

import math
from dataclasses import replace

import numpy as np

from dacmva.methods import Method
from dacmva.models.architectures import survival_hidden, weight_count
from dacmva.models.model import Model
from dacmva.models.network import Network
from dacmva.models.routes import Member, Route
from dacmva.search.promotion import Promotion, finalists
from dacmva.search.space import Parameter, Space, load_spaces
from dacmva.search.task import Task
from dacmva.training.configs import SurvivalConfig
from dacmva.util.arrays import Arrays, digest, unnest
from dacmva.workflow.fitted import Fitted, predictor
from dacmva.workflow.imputers import Imputer
from dacmva.workflow.problem import Problem
from dacmva.workflow.session import Session

RUNGS = (1 / 3, 2 / 3)  # a small cohort is still warming up before that
FULL_POOL_RATIO = 8  # pool rows to a real one, below which the shipped bs_ov shrinks
NO_THRESHOLD = 1e8
SMALL_NETWORK = 300_000  # weights; up to here a CPU trains several seeds faster as one batch


def survival_task(problem: Problem, method: Method, imputer: Imputer | None) -> Task:
    part = problem.partition
    inputs = problem.a if method.reads == "a" else problem.b

    def data() -> Arrays:
        real = np.flatnonzero(inputs.has & part.train)
        extra = real if method.use == "resample" else real[:0]
        values = inputs.values[extra]
        if imputer:
            wanted = ~problem.has_b if method.use == "add" else True
            extra = np.flatnonzero(part.has_a & part.train & wanted)
            values = imputer.impute(problem.a.values[extra]).reshape(len(extra), values.shape[1])
        rows = np.concatenate([real, extra])
        at_risk, died = part.grid.targets(part.time[rows], part.event[rows])
        return {
            "x": np.concatenate([inputs.values[real], values], dtype=np.float32),
            "at_risk": at_risk,
            "died": died,
            "real": np.array(len(rows) if method.use == "add" else len(real)),
            "validation": inputs.values[inputs.has & part.validation],
            "edges": part.grid.edges,
            **part.scorer_inputs(inputs.has),
        }

    def narrow(space: Space) -> Space:
        if space.get("bs_ov") == load_spaces(None, paper=False)["survival"]["bs_ov"]:
            pool = part.has_a if imputer else inputs.has
            ratio = (pool & part.train).sum() / (inputs.has & part.train).sum()
            space = space | {"bs_ov": _shrunk(space["bs_ov"], ratio / FULL_POOL_RATIO)}
        if method.use == "resample":
            return space | {"t": Parameter.fixed(NO_THRESHOLD)}
        unused = () if method.use == "oversample" else ("bs_ov", "gamma", "t")
        return {name: parameter for name, parameter in space.items() if name not in unused}

    key = digest(part.key, inputs.key, method.use, imputer and imputer.key)
    trainer = "dacmva.training.survival:SurvivalTrainer"
    tags = problem.tags | {"method": method.name}
    rows = int(((inputs.has | (method.use == "add")) & part.train).sum())
    return Task("survival", trainer, key, data, tags, rows, RUNGS, exports=False, narrow=narrow)


def fit_network(
    session: Session, problem: Problem, method: Method, imputer: Imputer | None
) -> Fitted:
    part, budget, task = problem.partition, session.budget, survival_task(problem, method, imputer)
    inputs = problem.a if method.reads == "a" else problem.b
    search = session.search(task)
    proposals = finalists(search.record, budget.finalists, budget.seeds, session.settings.seed)
    largest = max(_weights(inputs.values.shape[1], SurvivalConfig(**c)) for c, _ in proposals)
    promotion = session.train(
        Promotion,
        replace(task, stage="promotion", exports=True),
        search.plan.epochs,
        proposals,
        together=largest <= SMALL_NETWORK,
    )
    winner = promotion.winners()[0]
    source = next(trial for trial in search.record.usable() if trial.config == winner.config)

    model = Model(
        {method.reads: inputs.scaler},
        part.grid,
        part.follow_up,
        {"hazards": Network.from_arrays(unnest("hazards", promotion.weights(winner)))},
        [Member("network", [method.reads], ["hazards"])],
        [Route([method.reads], {"network": 1.0})],
        about={"config": winner.config, "trial": winner.id, "search_trial": source.id},
    )
    if imputer and isinstance(imputer.impute, Network):
        model = replace(
            model,
            scalers=model.scalers | {"a": problem.a.scaler},
            networks=model.networks | {"imputer": imputer.impute},
            members=[*model.members, Member("imputed", ["a"], ["imputer", "hazards"])],
            routes=[*model.routes, Route(["a"], {"imputed": 1.0})],
            imputation_r2=imputer.validation_r2(problem),
        )
    notes = []
    if winner.flaw:
        notes.append(
            "every finalist's validation Brier score is worse than Kaplan-Meier's, so trust its "
            "ranking more than its probabilities"
        )
    if "val_ctd" not in winner.metrics:
        notes.append("validation has no comparable pair of patients, so the Brier score chose")
    return Fitted(
        method,
        predictor(model, problem, method.reads),
        winner.metrics,
        (winner.flaw is not None, winner.loss),
        model,
        imputer,
        winner.config,
        len(search.record.trials),
        notes,
    )


def _shrunk(size: Parameter, factor: float) -> Parameter:
    bounds = {name: getattr(size, name) for name in ("low", "high", "start")}
    return Parameter(**{name: math.ceil(value * min(1, factor)) for name, value in bounds.items()})


def _weights(features: int, config: SurvivalConfig) -> int:
    hidden, _ = survival_hidden(config.network, config.layers, config.width)
    return weight_count([features, *hidden])
