"""Writing results into the study, and into the journal for MLflow."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from dacmva.errors import InputError
from dacmva.settings import Settings
from dacmva.util.arrays import digest
from dacmva.util.folders import read_manifest, replacing_folder, write_manifest
from dacmva.util.spreadsheets import write_table
from dacmva.workflow.results import Results
from dacmva.workflow.runner import StudyRunner

NAMED_IN_FOLDER = (
    "budget",
    "seed",
    "folds",
    "repeats",
    "missing_by",
    "scarce",
    "source",
    "test_fraction",
)


@contextmanager
def results_folder(
    folder: Path, tables: Mapping[str, pd.DataFrame], about: dict[str, Any]
) -> Iterator[Path]:
    """Write each table as CSV and Parquet. Yields the draft, for whatever else belongs there."""
    with replacing_folder(folder, "results") as draft:
        for name, table in tables.items():
            write_table(table, draft / f"{name}.csv")
            write_table(table, draft / f"{name}.parquet")
        yield draft
        write_manifest(draft, "results", about)


def record_results(
    runner: StudyRunner, key: str, folder: Path, params: dict[str, Any], runs: list[dict[str, Any]]
) -> None:
    """Enter a results folder in the journal, once, from where it reaches MLflow."""
    if key not in runner.journal.results:
        place = folder.relative_to(runner.journal.path.parent).as_posix()
        runner.journal.write(
            "results", key=key, folder=place, tags=runner.executor.tags, params=params, runs=runs
        )


def publish(results: Results, runner: StudyRunner, page: Callable[[Results], str]) -> Path:
    """Different results never share a folder: a second set under one name gets a number."""
    about, text = results.about, page(results)
    models = [model["id"] for model in about["promoted"].values()]
    key = about["id"] = digest(text, about["fingerprint"], models)
    stem = runner.journal.path.parent / "results" / _folder_name(runner.settings, about)
    names = (stem.with_name(stem.name + f"_{number}" * (number > 1)) for number in count(1))
    results.folder = next(name for name in names if _free_for(name, key))
    with results_folder(results.folder, results.tables(), about) as draft:
        (draft / "tables.md").write_text(text, encoding="utf-8")

    runs = []
    for (mp, method), choices in results.choices.groupby(["mp", "method"], sort=False):
        metrics = choices[["val_ctd", "val_brier", "val_nll"]].mean().dropna().to_dict()
        rows = results.metrics.query("mp == @mp and method == @method and part == ''")
        for _, row in rows.iterrows():
            for column, suffix in (("estimate", ""), ("low", "_low"), ("high", "_high")):
                metrics |= {f"test_{row['metric']}{suffix}": v for v in row[[column]].dropna()}
        tags = {
            "mp": mp,
            "method": method,
            "baseline": str(about["methods"][method]["baseline"]).lower(),
        }
        if (
            (model := about["promoted"].get(mp))
            and model["method"] == method
            and not model.get("outranked")
        ):
            tags |= {"promoted": "true"} | {
                k: model[k] for k in ("trial", "search_trial") if k in model
            }
        runs.append({"tags": tags, "metrics": metrics})
    record_results(
        runner, key, results.folder, about["settings"] | {"horizon": about["horizon"]}, runs
    )
    return results.folder


def _free_for(folder: Path, key: str) -> bool:
    try:
        return not folder.exists() or read_manifest(folder, "results").get("id") == key
    except InputError:
        return False


def _folder_name(settings: Settings, about: dict[str, Any]) -> str:
    """Such as `mp90_cm-vae-ov_folds-5`."""
    parts = [f"mp{about['settings']['mp'].replace(',', '-')}"] if settings.mps != [None] else []
    parts.append(about["settings"]["method"].replace(",", "+"))
    for name in NAMED_IN_FOLDER:
        if (value := getattr(settings, name)) != Settings.model_fields[name].default:
            parts.append(f"{name.replace('_', '-')}-{value}")
    return re.sub(r"[^\w.+-]", "", "_".join(parts))[:200]
