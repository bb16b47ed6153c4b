"""Running the benchmark, through the sessions, workers and journal that the searches use."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.reading.frames import Source
from dacmva.errors import DacmvaError, InputError
from dacmva.report.progress import Progress
from dacmva.report.style import save_figures, styled
from dacmva.scarcity.datasets import Dataset, from_cohort, from_tables
from dacmva.scarcity.effect import effects, verdicts
from dacmva.scarcity.figures import figures
from dacmva.scarcity.grid import Grid
from dacmva.scarcity.options import BUDGETS, ScarcitySettings
from dacmva.scarcity.stages import CELLS, VAE, Repeat
from dacmva.search.trial_set import Proposal
from dacmva.settings import RunSettings, Settings
from dacmva.util.arrays import Arrays, derive_seed, digest
from dacmva.util.options import listed
from dacmva.workflow.publish import record_results, results_folder
from dacmva.workflow.runner import SearchOptions, StudyRunner
from dacmva.workflow.session import open_session

PAPER_VAE = {"layers": 2, "hidden": 200}
UNTUNED_VAE = {"batch_size": 64, "learning_rate": 1e-3, "kl_weight": 1e-3}


@dataclass(frozen=True)
class ScarcityResults:
    """`scores` has a row for every repeat of every cell, and `effects` one for each label count."""

    scores: pd.DataFrame
    effects: pd.DataFrame
    verdicts: list[str]
    folder: Path


def label_scarcity(
    table: Source | Sequence[Source] | None = None,
    data: Cohort | str | Path | None = None,
    out: str | Path = "runs/scarcity",
    **options: Any,
) -> ScarcityResults:
    """Run the benchmark on feature tables, or on a cohort. Options are `ScarcitySettings`."""
    settings = ScarcitySettings.checked(**options)
    dataset, budget = _dataset(table, data, settings), BUDGETS[settings.budget]
    grid = Grid.fitting(dataset.labelled, budget.most_rows, budget.label_counts)
    repeats = settings.repeats or budget.repeats
    shared, progress = (
        {name: getattr(settings, name) for name in RunSettings.model_fields},
        Progress(settings.quiet),
    )
    asked = SearchOptions(Settings(**shared, trials=settings.tune_vae), [VAE], [VAE.name])
    with open_session(
        Path(out), asked, progress, {"data.fingerprint": dataset.fingerprint}
    ) as runner:
        plan = (
            f"{repeats} repeats, each with {grid.test} test rows; labels {list(grid.labels)} and "
            f"{grid.every_label:,}; rows {list(grid.rows)}"
        )
        progress.say("\n".join([*dataset.notes, plan]))
        runs = [(name, repeat) for repeat in range(repeats) for name in dataset.tables]
        parts = runner.together(
            lambda run: _repeat(runner, settings, dataset, grid, *run), runs, runner.width
        )
        scores = pd.DataFrame([row for part in parts for row in part])
        found = effects(scores, grid, int(dataset.labelled.sum()))
        sentences = verdicts(scores, found, grid) + ["The data are SIMULATED."] * dataset.simulated
        about = {name: value for name, value in settings if name not in shared}
        about |= {"seed": settings.seed, "repeats": repeats}
        key = digest(dataset.fingerprint, about)
        results = ScarcityResults(
            scores, found, sentences, Path(out) / "results" / f"scarcity-{key[:6]}"
        )
        _publish(results, grid, about)
        record_results(runner, key, results.folder, about, [])
    progress.say("\n".join(["", *sentences, f"Tables and figures: {results.folder}"]))
    return results


def _dataset(
    table: Source | Sequence[Source] | None,
    data: Cohort | str | Path | None,
    settings: ScarcitySettings,
) -> Dataset:
    targets = listed(settings.targets)
    if data is not None and table is None and not targets:
        return from_cohort(data if isinstance(data, Cohort) else Cohort.load(data))
    if data is not None or table is None or not targets:
        raise InputError("Give --table with --targets, or else --data for survival in a cohort.")
    sources = table if isinstance(table, list | tuple) else [table]
    return from_tables(sources, targets, listed(settings.exclude), str(settings.bins))


def _repeat(
    runner: StudyRunner,
    settings: ScarcitySettings,
    dataset: Dataset,
    grid: Grid,
    table: str,
    repeat: int,
) -> list[dict[str, Any]]:
    budget = BUDGETS[settings.budget]
    tags = {"table": table, "fold": f"{table} repeat {repeat + 1}"}
    data: Arrays = {}
    for role, rows in zip(
        ("train", "test"), grid.draw(dataset.labelled, settings.seed, repeat), strict=True
    ):
        data[role] = dataset.tables[table][rows]
        data |= {f"{role}.{n}": y[rows] for n, y in enumerate(dataset.targets.values())}
    predictors = listed(settings.predictors or budget.predictors)
    common = {
        "predictors": predictors,
        "targets": len(dataset.targets),
        "scaling": settings.scaling,
    }
    common |= {"dimensions": settings.dimensions, "penalty": settings.penalty}
    configs = [common | cell for cell in _cells(settings, grid)]
    problem = Repeat(data, tags, settings.scaling, PAPER_VAE | {"latent": settings.dimensions})
    if "vae" in listed(settings.embeddings):
        tuned = settings.tune_vae and runner.search(VAE, problem).winners()[0].config
        vae = {"vae": tuned or problem.vae_shape | UNTUNED_VAE, "steps": budget.vae_steps}
        configs = [config | vae if config["embedding"] == "vae" else config for config in configs]

    seed = derive_seed(settings.seed, "cell", repeat)
    proposals = [Proposal(config, seed) for config in configs]
    cells = runner.train(CELLS, problem, CELLS.name, "", lambda: data, proposals)
    found = []
    for trial in cells.record.trials:
        config = trial.config
        if trial.state != "finished":
            raise DacmvaError(
                f"{config['embedding']} on {config['rows']} rows of {table} failed: {trial.error}"
            )
        for (count, target, predictor), score in np.ndenumerate(cells.weights(trial)["scores"]):
            cell = {
                "table": table,
                "target": list(dataset.targets)[target],
                "embedding": config["embedding"],
            }
            cell |= {"predictor": predictors[predictor], "labels": config["labels"][count]}
            found.append(cell | {"rows": config["rows"], "repeat": repeat + 1, "score": score})
    return found


def _cells(settings: ScarcitySettings, grid: Grid) -> Iterator[dict[str, Any]]:
    """The largest first, so that no worker is left with a long one at the end."""
    for rows in reversed(grid.rows):
        for name in listed(settings.embeddings):
            if name != "none":
                yield {"embedding": name, "rows": rows, "labels": grid.labels_at(rows)}
    if "none" in listed(settings.embeddings):  # which gains nothing from unlabelled rows
        for count in (grid.every_label, *reversed(grid.labels)):
            yield {"embedding": "none", "rows": count, "labels": [count]}


def _publish(results: ScarcityResults, grid: Grid, about: dict[str, Any]) -> None:
    tables = {"scores": results.scores, "effects": results.effects}
    with (
        results_folder(results.folder, tables, {"settings": about, "grid": asdict(grid)}) as draft,
        styled(),
    ):
        (draft / "summary.txt").write_text("\n".join(results.verdicts) + "\n", encoding="utf-8")
        save_figures(figures(results.scores, grid), draft)
