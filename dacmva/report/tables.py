"""The results as a Markdown page: the paper's tables, and those that conclusions rest on."""

from collections.abc import Iterator

import pandas as pd

from dacmva.report.markdown import UNDEFINED, escape, interval, p_value, table
from dacmva.workflow.results import Results

SURVIVAL_NAMES = {
    "ctd": "C_td",
    "ctd_within": "C_td within groups",
    "harrell_c": "Harrell's C",
    "uno_c": "Uno's C",
    "auc": "AUC",
    "ibs": "integrated Brier",
}


def page(results: Results) -> str:
    return "\n\n".join(_sections(results)) + "\n"


def how_uncertain(results: Results) -> str:
    settings = results.about["settings"]
    if not settings["folds"]:
        return "Brackets are 95% intervals from 1,000 resamples of the test patients."
    return (
        f"Figures are means over {settings['repeats']} x {settings['folds']} folds. Brackets are "
        "95% intervals, corrected for the overlap between training sets."
    )


def _sections(results: Results) -> Iterator[str]:
    about, metrics, imputation = results.about, results.metrics, results.imputation
    yield f"# Results for {escape(about['cohort'])}"
    yield about["description"]
    counts = results.patients.groupby(["group", "mp"], sort=False)["train_scarce"].mean()
    shares = results.patients.groupby("mp", sort=False)["missing_percent"].mean()
    yield "## Training patients with the scarce modality (the paper's Table 1)"
    yield table(
        ["group", *(f"mp {mp} ({share:.1f}% missing)" for mp, share in shares.items())],
        (
            [group, *(f"{counts[group, mp]:.0f}" for mp in shares.index)]
            for group in results.patients["group"].unique()
        ),
    )
    if metrics.empty:
        yield "There are no test patients, and so no test figures."
    else:
        yield f"{how_uncertain(results)} The horizon is {about['horizon']:g} years."
        yield "## C_td (Table 7)"
        yield _by_mp(metrics, "method", "ctd")
    if not imputation.empty:
        for metric, heading in {
            "l_cm": "Cross-modal loss, on scaled values (Table 3)",
            "rho_means": "Correlation of measured and imputed feature means (Table 5)",
            "rho_prior": "Correlation of feature means with those decoded from N(0, 1) (Table 6)",
            "feature_r2": "R² of the median feature",
            "feature_correlation": "Correlation of the median feature",
        }.items():
            yield f"## {heading}"
            if metric == "rho_means":
                yield "Predicting the training mean scores near 1 here; read the R² below."
            yield _by_mp(imputation, "imputer", metric)
    yield from _wilcoxon(results)
    for mp, rows in metrics.groupby("mp", sort=False):
        yield from _details(results, str(mp), rows)
    yield "## Chosen on validation"
    chosen = results.choices[results.choices["val_brier"].notna()]
    columns = ["mp", "fold", "method", "val_ctd", "val_brier", "trials", "config", "note"]
    yield table(columns, chosen[columns].round(3).fillna(UNDEFINED).to_numpy())
    yield from _notes(results)


def _by_mp(rows: pd.DataFrame, name: str, metric: str) -> str:
    rows = rows[rows["metric"] == metric]
    return _crosstab(rows.assign(mp="mp " + rows["mp"]), name, "mp")


def _crosstab(rows: pd.DataFrame, down: str, across: str) -> str:
    cells = {(row[down], row[across]): interval(row) for _, row in rows.iterrows()}
    columns = list(rows[across].unique())
    body = ([n, *(cells.get((n, c), UNDEFINED) for c in columns)] for n in rows[down].unique())
    return table([down, *columns], body)


def _wilcoxon(results: Results) -> Iterator[str]:
    for test, heading, caution in (
        (
            "wilcoxon_over_patients",
            "Is the first imputer's loss lower? Wilcoxon over patients (Table 4)",
            "One-sided and not adjusted.",
        ),
        (
            "wilcoxon_over_resamples",
            "The paper's Wilcoxon statistic over bootstrap resamples (Table 8)",
            "This is not a test of the methods: it treats resamples as independent cohorts, and is "
            "often tiny for equally good models. Draw conclusions from the paired differences.",
        ),
    ):
        rows = results.tests[results.tests["test"] == test]
        if not rows.empty:
            yield from (f"## {heading}", caution)
            body = ([r["mp"], r["first"], r["second"], p_value(r["p"])] for _, r in rows.iterrows())
            yield table(["mp", "first", "second", "p"], body)


def _details(results: Results, mp: str, rows: pd.DataFrame) -> Iterator[str]:
    yield f"## At mp {mp}"
    main = rows[rows["metric"].isin(SURVIVAL_NAMES)]
    yield _crosstab(main.assign(metric=main["metric"].map(SURVIVAL_NAMES)), "method", "metric")
    differences = results.differences[results.differences["mp"] == mp].dropna(subset="estimate")
    for metric, pairs in differences.groupby("metric", sort=False):
        yield f"### Paired differences in {SURVIVAL_NAMES[metric]}"
        yield table(
            ["first", "second", "first minus second", "p", "Holm p", "family"],
            (
                [
                    r["first"],
                    r["second"],
                    interval(r, True),
                    *map(p_value, r[["p", "p_holm"]]),
                    r["family"],
                ]
                for _, r in pairs.sort_values(
                    "family", key=lambda f: f != "methods", kind="stable"
                ).iterrows()
            ),
        )
    for metric, heading in {
        "ctd_group": "C_td in each group",
        "predicted_risk": "Calibration: predicted events by the horizon, in fifths of risk",
        "observed_risk": "Calibration: observed events by the horizon, in the same fifths",
    }.items():
        if not (part := rows[rows["metric"] == metric]).empty:
            yield f"### {heading}"
            yield _crosstab(part.sort_values("part", kind="stable"), "method", "part")
    tests = results.tests[(results.tests["test"] == "d_calibration") & (results.tests["mp"] == mp)]
    yield "### D-calibration (a small p means miscalibrated)"
    yield table(["method", "p"], zip(tests["first"], map(p_value, tests["p"]), strict=True))


def _notes(results: Results) -> Iterator[str]:
    scores = results.metrics, results.imputation.rename(columns={"imputer": "method"})
    rows = pd.concat([part[["method", "metric", "part", "note"]] for part in scores])
    noted = rows[rows["note"] != ""].groupby(["metric", "part", "note"], sort=False)["method"]
    lines = [
        f"- {escape(f'{metric} {part}')}: {note} ({', '.join(methods.unique())})"
        for (metric, part, note), methods in noted
    ]
    sizes = results.metrics.groupby("method", sort=False)["patients"].max()
    lines += [
        f"- {method} is scored and compared on the {count:,} test patients who have its input."
        for method, count in sizes[sizes < sizes.max()].items()
    ]
    if lines:
        yield from ("## Notes", "\n".join(lines))
