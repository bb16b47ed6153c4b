"""Running the benchmark, through the sessions, workers and journal that the searches use."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.reading.frames import Source
from dacmva.errors import DacmvaError, InputError
from dacmva.report.style import save_figures, styled
from dacmva.scarcity.datasets import Dataset, from_cohort, from_tables
from dacmva.scarcity.effect import effects, verdicts
from dacmva.scarcity.figures import figures
from dacmva.scarcity.grid import Grid
from dacmva.scarcity.options import BUDGETS, ScarcitySettings
from dacmva.search.space import Parameter
from dacmva.search.task import Task
from dacmva.search.trial_set import TrialSet
from dacmva.settings import RunSettings, Settings
from dacmva.util.arrays import Array, Arrays, derive_seed, digest
from dacmva.util.folders import replacing_folder, write_manifest
from dacmva.util.imports import late_import
from dacmva.util.options import listed
from dacmva.util.spreadsheets import write_table
from dacmva.workflow.session import Session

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
    settings = ScarcitySettings(**options)
    dataset, budget = _dataset(table, data, settings), BUDGETS[settings.budget]
    grid = Grid.fitting(dataset.labelled, budget.most_rows, budget.label_counts)
    repeats = settings.repeats or budget.repeats
    shared = {field.name: getattr(settings, field.name) for field in fields(RunSettings)}
    session = Session(Path(out), Settings(**shared, trials=settings.tune_vae), named=["vae-a"])
    with session.open({"data.fingerprint": dataset.fingerprint}):
        plan = (
            f"{repeats} repeats, each with {grid.test} test rows; labels {list(grid.labels)} and "
            f"{grid.every_label:,}; rows {list(grid.rows)}"
        )
        session.progress.say("\n".join([*dataset.notes, plan]))
        runs = [(name, repeat) for repeat in range(repeats) for name in dataset.tables]
        parts = session.together(
            lambda run: _repeat(session, settings, dataset, grid, *run), runs, session.width
        )
        scores = pd.DataFrame([row for part in parts for row in part])
        found = effects(scores, grid, int(dataset.labelled.sum()))
        sentences = verdicts(scores, found, grid) + ["The data are SIMULATED."] * dataset.simulated
        about = {name: value for name, value in vars(settings).items() if name not in shared}
        about |= {"seed": settings.seed, "repeats": repeats}
        key = digest(dataset.fingerprint, about)
        results = ScarcityResults(
            scores, found, sentences, session.folder / "results" / f"scarcity-{key[:6]}"
        )
        _publish(results, grid, about)
        session.record_results(key, results.folder, about, [])
    session.progress.say("\n".join(["", *sentences, f"Tables and figures: {results.folder}"]))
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
    session: Session,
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
    if "vae" in listed(settings.embeddings):
        vae = {
            "vae": _vae_config(session, settings, data["train"], tags),
            "steps": budget.vae_steps,
        }
        configs = [config | vae if config["embedding"] == "vae" else config for config in configs]

    task = Task(
        "scarcity", "dacmva.scarcity.cell:CellTrainer", digest(*data.values()), lambda: data, tags
    )
    seed = derive_seed(settings.seed, "cell", repeat)
    cells = session.train(TrialSet, task, 1, [(config, seed) for config in configs])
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


def _vae_config(
    session: Session, settings: ScarcitySettings, train: Array, tags: dict[str, str]
) -> dict[str, Any]:
    shape = PAPER_VAE | {"latent": settings.dimensions}
    if not settings.tune_vae:
        return shape | UNTUNED_VAE
    embeddings = late_import("dacmva.scarcity.embeddings")
    fixed = {name: Parameter.fixed(value) for name, value in shape.items()}
    task = Task(
        "vae-a",
        "dacmva.training.vae:VaeTrainer",
        digest(train, settings.scaling),
        lambda: embeddings.vae_data(embeddings.scaled(train, train[:0], settings.scaling)[0]),
        tags,
        len(train),
        exports=False,
        narrow=lambda space: space | fixed,
    )
    return session.search(task).winners()[0].config


def _publish(results: ScarcityResults, grid: Grid, about: dict[str, Any]) -> None:
    with replacing_folder(results.folder, "results") as draft, styled():
        for name, table in {"scores": results.scores, "effects": results.effects}.items():
            write_table(table, draft / f"{name}.csv")
            write_table(table, draft / f"{name}.parquet")
        (draft / "summary.txt").write_text("\n".join(results.verdicts) + "\n", encoding="utf-8")
        save_figures(figures(results.scores, grid), draft)
        write_manifest(draft, "results", {"settings": about, "grid": asdict(grid)})
