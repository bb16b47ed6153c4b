"""What a command says when it starts and when it ends."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dacmva.data.cohort import Cohort, display_name, event_word
from dacmva.data.split import Split
from dacmva.methods.problem import Problem
from dacmva.report.markdown import interval
from dacmva.report.progress import headline
from dacmva.report.tables import how_uncertain
from dacmva.search.journal import SearchRecord
from dacmva.search.search import Search
from dacmva.search.space import describe_config
from dacmva.settings import Settings, flag
from dacmva.util.options import listed
from dacmva.workflow.results import Results

SIMULATED = "These figures come from SIMULATED data. Pass --data to use your own cohort."
FEW_DEATHS = 20
STAGE_OPTIONS = ("trials", "epochs", "scheduler", "sampler", "time_budget", "quiet")


@dataclass(frozen=True)
class Heading:
    """What every summary says of its study."""

    name: str
    folder: Path
    settings: Settings
    cohort: Cohort


def opening(study: Heading, problems: list[Problem]) -> str:
    lines, events = (
        [f"{study.name}: {study.cohort.describe()}"],
        f"{event_word(study.cohort.endpoint)}s",
    )
    for problem in problems:
        has, folds = problem.has(problem.scarce), problem.folds()
        scored = folds.number >= 0
        how = (
            "are kept for validation"
            if len(folds.train) == 1
            else f"validate in {len(folds.train)} folds"
        )
        lines.append(
            f"{'' if problem.mp is None else f'mp {problem.mp:g}: '}"
            f"{problem.missing_percent:.1f}% lack {display_name(problem.scarce)}. Of the "
            f"{len(has):,} patients who are not kept for testing {has.sum():,} have it, and "
            f"{scored.sum():,} of them {how} ({(scored & problem.event).sum():,} {events})."
        )
    if study.settings.folds and study.cohort.labels("split") is not None:
        lines.append("The folds take the place of the cohort's split column.")
    return "\n".join(lines)


def describe_split(cohort: Cohort, settings: Settings, split: Split) -> str:
    if settings.folds:
        return (
            f"{settings.repeats} x {settings.folds} stratified folds, with all tuning inside each"
        )
    rule = (
        "stratified random draw" if cohort.labels("split") is None else "the cohort's split column"
    )
    training = f"{(~split.test).sum():,} for cross-validated training"
    if settings.paper:
        training = f"{split.train.sum():,} for training, {split.validation.sum():,} for validation"
    return f"{rule} into {training} and {split.test.sum():,} for testing"


def of_searches(study: Heading, searches: list[Search], next_stage: str | None) -> str:
    lines = [""]
    for search in searches:
        for trial in search.winners():
            lines.append(
                f"{search.record.title}: trial {trial.number}{headline(search.record, trial)}"
            )
            lines.append(f"  {describe_config(trial.config)}")
            if trial.flaw:
                lines.append("  Every trial's validation Brier score is worse than Kaplan-Meier's.")
    command = f"tune {next_stage}" if next_stage else "evaluate"
    return "\n".join(
        [*lines, *_closing(study), f"Next:    dacmva {command} {_options(study.settings)}"]
    )


def trial_table(records: Iterable[SearchRecord]) -> pd.DataFrame:
    return pd.DataFrame(
        {"search": record.title, "trial": trial.number, "state": trial.state, "seed": trial.seed}
        | {"epochs": trial.epoch, "seconds": trial.seconds, "loss": record.loss_of(trial)}
        | {"proposer": trial.proposer}
        | trial.config
        | {"kept_epoch" if name == "epoch" else name: v for name, v in trial.metrics.items()}
        for record in records
        for trial in record.trials
    )


def of_results(study: Heading, results: Results) -> str:
    lines, folded = [], ", in one fold" if study.settings.folds else ""
    for mp, choices in results.choices.groupby("mp", sort=False):
        lines += ["", *_scores(results, str(mp))]
        baselines = [name for name, own in results.about["methods"].items() if own["baseline"]]
        noted = choices[(choices["note"] != "") & ~choices["method"].isin(baselines)]
        for method, notes in noted.groupby("method", sort=False)["note"]:
            lines += [f"{method}{folded}: {note}." for note in notes.iloc[0].split("; ")]
        if about := results.about["promoted"].get(mp):
            score = about["validation"].get("val_ctd")
            verb = "Not promoted" if about.get("outranked") else "Promoted"
            kind = "validation" if study.settings.paper else "cross-validated"
            lines.append(
                f"{verb}: {about['method']}{f', {kind} C_td {score:.3f}' if score else ''}"
            )
            lines += [f"  {describe_config(about['config'])}"] if about.get("config") else []
            deaths = results.patients.query("mp == @mp")["validation_deaths"].max()
            if deaths < FEW_DEATHS and study.settings.paper:
                lines.append(f"  The paper's protocol chose it on {deaths} validation events.")
            lines += [f"  {about['notice']}"] if about["notice"] else []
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
        model, scarce = (
            shlex.quote(str(next(iter(results.models.values())))),
            results.about["settings"]["scarce"],
        )
        given = f"--{scarce} FILE" if scarce in ("a", "b") else f"--modality {scarce}=FILE"
        lines.append(f"Next:    dacmva predict {model} {given} --out risk.csv")
    elif study.settings.folds:
        lines.append("Next:    folds save no model; for one, run with --test-fraction 0 instead.")
    else:
        lines.append("No model was saved: baselines and outside estimators are only scored.")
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


def _closing(study: Heading) -> list[str]:
    runs = study.settings.tracking_uri and "on the tracking server"
    runs = runs or f"dacmva ui {shlex.quote(str(study.folder))}"
    return [SIMULATED] * study.cohort.simulated + [f"Study:   {study.folder}", f"MLflow:  {runs}"]


def _options(settings: Settings) -> str:
    """The options that the next stage must share with this one."""
    words = []
    for name, value in settings.given().items():
        text = ",".join(listed(value)) if name in ("mp", "method") else str(value)
        if (
            name not in STAGE_OPTIONS
            and value != Settings.model_fields[name].default
            and not isinstance(value, dict)
        ):
            words += [flag(name), "URI" if name == "tracking_uri" else text]
    return shlex.join(words)
