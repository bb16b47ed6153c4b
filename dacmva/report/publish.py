"""Writing results into the study, and into the journal for MLflow."""

import re

from dacmva.report.tables import page
from dacmva.settings import Settings
from dacmva.util.arrays import digest
from dacmva.util.folders import replacing_folder, write_manifest
from dacmva.util.spreadsheets import write_table
from dacmva.workflow.problem import mp_label
from dacmva.workflow.results import Results
from dacmva.workflow.session import Session

NAMED_IN_FOLDER = ("budget", "seed", "folds", "repeats", "missing_by", "scarce", "test_fraction")


def publish(results: Results, session: Session) -> None:
    results.folder = session.folder / "results" / _folder_name(session.settings, results)
    text = page(results)
    with replacing_folder(results.folder, "results") as draft:
        for name, table in results.tables().items():
            write_table(table, draft / f"{name}.csv")
            write_table(table, draft / f"{name}.parquet")
        (draft / "tables.md").write_text(text, encoding="utf-8")
        write_manifest(draft, "results", results.about)

    key = digest(text, results.about["fingerprint"], results.about["promoted"])
    runs = []
    for (mp, method), choices in results.choices.groupby(["mp", "method"], sort=False):
        metrics = choices[["val_ctd", "val_brier"]].mean().dropna().to_dict()
        rows = results.metrics.query("mp == @mp and method == @method and part == ''")
        for _, row in rows.iterrows():
            for column, suffix in (("estimate", ""), ("low", "_low"), ("high", "_high")):
                metrics |= {f"test_{row['metric']}{suffix}": v for v in row[[column]].dropna()}
        tags = {"mp": mp, "method": method}
        if (about := results.about["promoted"].get(mp)) and about["method"] == method:
            tags |= {"promoted": "true"} | {
                k: about[k] for k in ("trial", "search_trial") if k in about
            }
        model = (
            results.models[mp].relative_to(session.folder).as_posix() if "trial" in tags else None
        )
        runs.append({"tags": tags, "metrics": metrics, "model": model})
    params = results.about["settings"] | {"horizon": results.about["horizon"]}
    session.record_results(key, results.folder, params, runs)

    from dacmva.report.page import write_report  # last, so that MLflow catches up meanwhile

    results.report = write_report(session.folder, results.folder)


def _folder_name(settings: Settings, results: Results) -> str:
    """Such as `mp90_cm-vae-ov_folds-5`, so that different analyses do not replace each other."""
    parts = [f"mp{'-'.join(map(mp_label, settings.mps))}"] if settings.mps != [None] else []
    parts.append(results.about["settings"]["method"].replace(",", "+"))
    for name in NAMED_IN_FOLDER:
        if (value := getattr(settings, name)) != getattr(Settings, name):
            parts.append(f"{name.replace('_', '-')}-{value}")
    return re.sub(r"[^\w.+-]", "", "_".join(parts))[:200]
