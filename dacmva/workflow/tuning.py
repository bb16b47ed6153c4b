"""`dacmva tune`: searching one stage of each method, and finding that search again."""

from dacmva.errors import InputError
from dacmva.methods.base import Method
from dacmva.methods.ensemble import best_of, merged, recipe_of
from dacmva.methods.problem import Problem
from dacmva.methods.stage import Stage
from dacmva.search.journal import Journal, SearchRecord
from dacmva.search.search import Search
from dacmva.workflow.promotion import record_recipe
from dacmva.workflow.runner import StudyRunner


def tune(runner: StudyRunner, problem: Problem, chosen: list[tuple[Method, Stage]]) -> list[Search]:
    """Search each method's stage, and note the study's best trials for `dacmva best`."""
    jobs = [(stage, problem.with_mp(None) if m.unmasked else problem) for m, stage in chosen]
    searches = runner.together(lambda job: runner.search(*job), jobs)
    rivals = [(method, stage) for method, stage in chosen if not method.baseline]
    if rivals and not problem.settings.folds:
        stages = [own for method, stage in rivals for own in method.stages_up_to(stage)]
        # A trial's recipe names the upstream trial that it built on, which may not be the best.
        last = [stage for stage in stages if not any(own.upstream is stage for own in stages)]
        found = filter(None, (runner.best(stage, problem) for stage in last))
        recipe = merged(*(recipe_of([best_of(search)]) for search in found))
        names = list(dict.fromkeys(method.name for method, _ in rivals))
        record_recipe(runner.journal, problem, names, recipe, {})
    return searches


def best_record(journal: Journal, stage: Stage, problem: Problem) -> SearchRecord:
    """The best of the searches that can be compared with the stage's latest."""
    tags, records = stage.tags(problem).items(), journal.searches.values()
    own = [r for r in records if r.stage == stage.name and tags <= r.tags.items() and r.usable()]
    if not own:
        raise InputError(
            f"{journal.path.parent} has no search of {stage.name} with these options. Run `tune`."
        )
    return next(iter(journal.best_in(own[-1].slot)), own[-1])
