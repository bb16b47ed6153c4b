"""From a row of the method table to its searches, its fit and its saved model."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dacmva.methods import Method
from dacmva.search.search import Search
from dacmva.workflow import imputers
from dacmva.workflow.auto import fit_auto
from dacmva.workflow.baselines import fit_classical, fit_kaplan_meier
from dacmva.workflow.fitted import Fitted
from dacmva.workflow.networks import fit_network, survival_task
from dacmva.workflow.problem import Problem, mp_label
from dacmva.workflow.session import Session

MODELS: dict[str, Callable[[Session, Problem, Method, imputers.Imputer | None], Fitted]] = {
    "auto": fit_auto,
    "network": fit_network,
    "kaplan-meier": fit_kaplan_meier,
    "cox": fit_classical,
    "forest": fit_classical,
}


def search_stage(session: Session, stage: str, problem: Problem, method: Method) -> Search:
    if stage == "survival":
        problem = Problem(problem.partition, None) if method.unmasked else problem
        imputer = imputers.IMPUTERS[method.imputer](session, problem) if method.imputer else None
        return session.search(survival_task(problem, method, imputer))
    if method.imputer == "tdimpute":
        return imputers.search_tdimpute(session, problem)
    return imputers.search_vae_b(session, problem, method.imputer == "cm-vae-adv")[1]


def fit_all(session: Session, problem: Problem, methods: list[Method]) -> list[Fitted]:
    """Methods that share an imputer follow it together, so that it is made once."""
    whole = Problem(problem.partition, None)

    def fit_family(name: str | None) -> list[Fitted]:
        imputer = imputers.IMPUTERS[name](session, problem) if name else None
        return session.together(
            lambda m: MODELS[m.model](session, whole if m.unmasked else problem, m, imputer),
            [method for method in methods if method.imputer == name],
        )

    families = session.together(fit_family, list(dict.fromkeys(m.imputer for m in methods)))
    return sorted((fit for some in families for fit in some), key=lambda f: methods.index(f.method))


def save_models(
    folder: Path, problem: Problem, fits: list[Fitted], facts: dict[str, Any]
) -> dict[str, Any] | None:
    """Save each method's model, and in `folder` the best on validation. Returns its `about`."""
    rivals = [fit for fit in fits if fit.model and not fit.method.baseline]
    best, about = min(rivals, key=lambda fit: fit.rank or (), default=None), None
    for fit in rivals:
        assert fit.model
        model = fit.model.swapped() if problem.partition.settings.scarce == "a" else fit.model
        own = {"method": fit.method.name, "mp": mp_label(problem.mp), "validation": fit.validation}
        model = replace(model, about=own | facts | model.about)
        model.save(folder.with_name("methods") / fit.method.name)
        if fit is best:
            model.save(folder)
            about = model.about | {"rivals": len(rivals) - 1}
    return about
