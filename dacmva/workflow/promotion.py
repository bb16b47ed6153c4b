"""Saving a problem's models, and settling which one the study's `model` folder holds."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from dacmva.data.cohort import Cohort
from dacmva.errors import InputError
from dacmva.methods.base import Recipe
from dacmva.methods.problem import Problem, mp_label
from dacmva.models.model import Model
from dacmva.models.remembering import with_reference
from dacmva.search.journal import Journal
from dacmva.util.arrays import digest
from dacmva.util.folders import read_manifest
from dacmva.workflow.candidates import Candidate

# The options that decide a study's patients, and so belong to a recipe.
RECIPE_OPTIONS = (
    "seed",
    "budget",
    "test_fraction",
    "missing_by",
    "scarce",
    "source",
    "scaling",
    "features_a",
    "features_b",
)


def model_folder(study: Path, mp: float | None) -> Path:
    return study / ("" if mp is None else f"mp{mp_label(mp)}") / "model"


def promote(
    study: Path,
    cohort: Cohort,
    journal: Journal,
    problem: Problem,
    candidates: list[Candidate],
    best: Candidate,
    facts: dict[str, Any],
) -> dict[str, Any]:
    """Save each method's model, and `best` as the study's unless the one there is better.

    Returns its `about`, with the `folder` that holds it and a `notice` about the earlier model.
    """
    folder = model_folder(study, problem.mp)
    saved = [c for c in candidates if c.fitted.model and not c.method.baseline]
    models = {
        candidate.method.name: _described(study, cohort, candidate, facts) for candidate in saved
    }
    for name, model in models.items():
        model.save(folder.with_name("methods") / name)
    new = models[best.method.name]
    about = dict(new.about)
    old, notice = _about(folder), ""
    differs = old and old.get("id") != about["id"]
    if (
        differs
        and about["validation"]
        and old.get("validated_on") == about["validated_on"]
        and old["loss"] < about["loss"]
    ):
        notice = (
            f"{folder} keeps the earlier {old['method']} model, which is better on validation "
            f"(loss {old['loss']:.4f} against {about['loss']:.4f})."
        )
        own = folder.with_name("methods") / best.method.name
        if content := journal.model_recipes.get(old["id"]):  # a later `tune` may have displaced it
            _record(journal, content, old["mp"], old["id"])
        place = own.relative_to(study).as_posix()
        return about | {"folder": place, "notice": notice, "outranked": True}
    if differs:
        kept = folder.with_name("replaced") / f"{old['method']}-{old.get('id') or digest(old)}"
        shutil.copytree(folder, kept, dirs_exist_ok=True)
        notice = f"It replaces an earlier {old['method']} model, which is now in {kept}."
    new.save(folder)
    place, mp = folder.relative_to(study).as_posix(), mp_label(problem.mp)
    if journal.promoted.get(mp) != about["id"]:
        journal.write("promoted", key=about["id"], mp=mp, folder=place)
    shares = getattr(best.method, "shares", {})
    record_recipe(
        journal,
        problem,
        list(shares) or [best.method.name],
        best.fitted.recipe,
        shares,
        about["id"],
    )
    return about | {"folder": place, "notice": notice}


def record_recipe(
    journal: Journal,
    problem: Problem,
    methods: list[str],
    recipe: Recipe,
    shares: dict[str, float],
    model: str | None = None,
) -> None:
    """Enter in the journal what `dacmva best` will write for this missing share."""
    settings = problem.settings
    options = {
        name: value for name in RECIPE_OPTIONS if (value := getattr(settings, name)) is not None
    }
    study = {
        "method": ",".join(methods),
        **({} if problem.mp is None else {"mp": problem.mp}),
        **options,
    }
    content = {"study": study, **({"shares": shares} if shares else {}), **recipe}
    _record(journal, content, mp_label(problem.mp), model)


def _record(journal: Journal, content: dict[str, Any], mp: str, model: str | None) -> None:
    if journal.recipes.get(mp, {}).get("key") != (key := digest(content, model)):
        journal.write("recipe", key=key, mp=mp, model=model, content=content)


def _described(study: Path, cohort: Cohort, candidate: Candidate, facts: dict[str, Any]) -> Model:
    model, problem = candidate.fitted.model, candidate.problem
    assert model
    weights = [a for network in model.networks.values() for a in network.arrays().values()]
    about = {
        "method": candidate.method.name,
        "mp": mp_label(problem.mp),
        "validation": candidate.validation,
        "loss": candidate.loss if candidate.validation else None,
        "validated_on": candidate.validation
        and digest(problem.outcome_key, problem.folds().number),
        "id": digest(
            candidate.method.name, problem.mp, repr(model.routes), repr(model.fusion), *weights
        ),
    }
    model = with_reference(model, problem.training_cohort(), problem.patients, study, cohort)
    return replace(model, about=about | facts | model.about)


def _about(folder: Path) -> dict[str, Any]:
    try:
        return dict(read_manifest(folder, "model")["about"])
    except InputError:  # there is none, or a killed command left half of one
        return {}
