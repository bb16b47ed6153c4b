"""What a command says when it starts and when it ends."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dacmva.report.markdown import interval
from dacmva.report.progress import headline
from dacmva.report.tables import how_uncertain
from dacmva.search.search import Search
from dacmva.settings import Settings
from dacmva.training.configs import describe_config
from dacmva.util.options import listed
from dacmva.workflow.problem import Problem
from dacmva.workflow.results import Results

if TYPE_CHECKING:
    from dacmva.study import Study

SIMULATED = "These figures come from SIMULATED data. Pass --data to use your own cohort."
NOTHING_TO_SEARCH = (
    "No method here trains a network, so --trials, --epochs, --space and --scheduler have no "
    "effect. For a search, add --method cm-vae-ov."
)
FEW_DEATHS = 20
STAGE_OPTIONS = ("trials", "epochs", "space", "scheduler", "sampler", "time_budget", "quiet")
NEXT_COMMAND = {"vae-a": "tune vae-b", "vae-b": "tune survival", "survival": "evaluate"}


def opening(study: "Study", problems: list[Problem]) -> str:
    lines = [f"{study.name}: {study.cohort.describe()}"]
    for problem in problems:
        part, name = problem.partition, study.settings.scarce.upper()
        lines.append(
            f"{'' if problem.mp is None else f'mp {problem.mp:g}: '}"
            f"{problem.missing_percent:.1f}% lack {name}. Of {part.train.sum():,} training "
            f"patients {(problem.has_b & part.train).sum():,} have it, and of "
            f"{part.validation.sum():,} validation patients "
            f"{(problem.has_b & part.validation).sum():,} "
            f"({(problem.has_b & part.validation & part.event).sum():,} deaths)."
        )
    if study.settings.folds and study.cohort.labels("split") is not None:
        lines.append("The folds take the place of the cohort's split column.")
    return "\n".join(lines)


def of_searches(study: "Study", stage: str, searches: list[Search]) -> str:
    lines = [""]
    for search in searches:
        for trial in search.winners():
            lines.append(f"{search.record.title}: trial {trial.number}{headline(trial)}")
            lines.append(f"  {describe_config(trial.config)}")
            if trial.flaw:
                lines.append("  Every trial's validation Brier score is worse than Kaplan-Meier's.")
    options = _options(study.settings)
    return "\n".join([*lines, *_closing(study), f"Next:    dacmva {NEXT_COMMAND[stage]} {options}"])


def of_results(study: "Study", results: Results) -> str:
    lines, folded = [], ", in one fold" if study.settings.folds else ""
    for mp, choices in results.choices.groupby("mp", sort=False):
        lines += ["", *_scores(results, str(mp))]
        for method, notes in choices[choices["note"] != ""].groupby("method", sort=False)["note"]:
            lines += [f"{method}{folded}: {note}." for note in notes.iloc[0].split("; ")]
        if about := results.about["promoted"].get(mp):
            score = about["validation"].get("val_ctd")
            lines.append(
                f"Promoted: {about['method']}{f', validation C_td {score:.3f}' if score else ''}"
            )
            lines += [f"  {describe_config(about['config'])}"] if about.get("config") else []
            deaths = results.patients.query("mp == @mp")["validation_deaths"].max()
            if deaths < FEW_DEATHS and about["rivals"]:
                lines.append(
                    f"  With {deaths} validation deaths, the choice of method is largely luck."
                )
            lines.append(f"Model:   {results.models[str(mp)]}")
    if results.metrics.empty:
        lines.append("There is no test set, so there are no test figures.")
    else:
        lines.append(f"{how_uncertain(results)} The horizon is {results.about['horizon']:g} years.")
    lines += [
        f"Report:  {results.report}",
        f"Tables:  {results.folder}/tables.md",
        *_closing(study),
    ]
    if results.models:
        model = shlex.quote(str(next(iter(results.models.values()))))
        lines.append(
            f"Next:    dacmva predict {model} --{study.settings.scarce} FILE --out risk.csv"
        )
    elif study.settings.folds:
        lines.append("Next:    folds save no model; for one, run with --test-fraction 0 instead.")
    return "\n".join(lines)


def _scores(results: Results, mp: str) -> Iterator[str]:
    rows = results.metrics[results.metrics["mp"] == mp]
    if rows.empty:
        return
    heading = f"Test{'' if mp == 'none' else f', mp {mp}'} (n={rows['patients'].max():,})"
    width = max(len(heading), *map(len, rows["method"])) + 2
    yield f"{heading:{width}}{'C_td':25}{'within groups':25}integrated Brier"
    for method in rows["method"].unique():
        scores = (results.score(method, metric, mp) for metric in ("ctd", "ctd_within", "ibs"))
        yield (f"{method:{width}}" + "".join(f"{interval(score):25}" for score in scores)).rstrip()
    undefined = rows[rows["metric"].isin(["ctd", "ctd_within", "ibs"]) & rows["estimate"].isna()]
    yield from (f"n/a: {note}." for note in undefined["note"].unique())


def _closing(study: "Study") -> list[str]:
    runs = study.settings.tracking_uri and "on the tracking server"
    runs = runs or f"dacmva ui {shlex.quote(str(study.folder))}"
    return [SIMULATED] * study.cohort.simulated + [f"Study:   {study.folder}", f"MLflow:  {runs}"]


def _options(settings: Settings) -> str:
    """The options that the next stage must share with this one."""
    words = []
    for name, value in vars(settings).items():
        if name not in STAGE_OPTIONS and value != getattr(Settings, name):
            text = ",".join(listed(value)) if name in ("mp", "method") else str(value)
            words += [f"--{name.replace('_', '-')}", "URI" if name == "tracking_uri" else text]
    return shlex.join(words)
