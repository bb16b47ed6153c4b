"""A study's results as tidy tables, put together from its problems' assessments."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.errors import InputError
from dacmva.evaluation import inference
from dacmva.evaluation.calibration import D_BINS, d_calibration_p
from dacmva.evaluation.inference import Estimate
from dacmva.methods.paper.method import IMPUTER_TESTS, METHOD_TESTS
from dacmva.methods.problem import mp_label
from dacmva.util.arrays import Array
from dacmva.util.folders import read_manifest
from dacmva.workflow.assessment import Assessment
from dacmva.workflow.pictures import risk_group_curves

INTERVAL = ["estimate", "low", "high"]
COLUMNS = {
    "metrics": ["mp", "method", "metric", "part", *INTERVAL, "patients", "note"],
    "imputation": ["mp", "imputer", "metric", "part", *INTERVAL, "patients", "note"],
    "differences": ["mp", "family", "metric", "first", "second", *INTERVAL, "p", "p_holm", "note"],
    "tests": ["mp", "test", "first", "second", "p"],
    "features": ["mp", "imputer", "feature", "r2", "correlation"],
    "risk_groups": ["mp", "method", "risk_group", "years", "survival", "at_risk"],
    "latents": ["mp", "modality", "group", "x", "y"],
    "folds": ["mp", "fold", "method", "metric", "estimate"],
}
# A t interval over folds can pass a metric's bounds, which are 0 and 1 unless they stand here.
RANGES = {"l_cm": (0, np.inf), "feature_r2": (-np.inf, 1)} | dict.fromkeys(
    ("rho_means", "rho_prior", "feature_correlation"), (-1, 1)
)
TABLES = ("patients", "choices", *COLUMNS)

Row = dict[str, Any]


@dataclass
class Results:
    """What `Study.run` and `Study.evaluate` return. docs/evaluation.md describes each table."""

    about: dict[str, Any]
    patients: pd.DataFrame
    choices: pd.DataFrame
    metrics: pd.DataFrame
    imputation: pd.DataFrame
    differences: pd.DataFrame
    tests: pd.DataFrame
    features: pd.DataFrame
    folds: pd.DataFrame
    risk_groups: pd.DataFrame
    latents: pd.DataFrame
    models: dict[str, Path] = field(default_factory=dict)  # the promoted model, by mp
    folder: Path | None = None
    report: Path | None = None

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """The tables of a folder under a study's `results`."""
        folder = Path(folder)
        about = read_manifest(folder, "results")
        try:
            tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in TABLES}
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} does not hold a study's whole results ({error}).") from None
        return cls(about, **tables, folder=folder)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: v for name, v in vars(self).items() if isinstance(v, pd.DataFrame)}

    def score(self, method: str, metric: str = "ctd", mp: float | str | None = None) -> pd.Series:
        """One row of `metrics`. `mp` may be left out if only one was run."""
        rows = self.metrics[(self.metrics["method"] == method) & (self.metrics["metric"] == metric)]
        if mp is not None:
            rows = rows[rows["mp"] == (mp if isinstance(mp, str) else mp_label(mp))]
        if len(rows) != 1:
            raise KeyError(
                f"{len(rows)} rows have method {method!r}, metric {metric!r} and mp {mp}"
            )
        return rows.iloc[0]


def collect(assessments: list[Assessment], folds: int | None, about: dict[str, Any]) -> Results:
    rows: dict[str, list[Row]] = {name: [] for name in TABLES}
    for mp in dict.fromkeys(assessment.mp for assessment in assessments):
        cells = [assessment for assessment in assessments if assessment.mp == mp]
        for table, found in _rows(cells, folds).items():
            rows[table] += [{"mp": mp_label(mp), **row} for row in found]
    tables = {
        name: pd.DataFrame(content, columns=COLUMNS.get(name)) for name, content in rows.items()
    }
    families = tables["differences"].groupby(["mp", "family", "metric"])["p"]
    tables["differences"]["p_holm"] = families.transform(lambda p: inference.holm(p.to_numpy()))
    return Results(about, **tables)


def _rows(cells: list[Assessment], folds: int | None) -> dict[str, Iterable[Row]]:
    """Each table's rows for one missing share."""
    once = cells[:folds]  # the first repeat, in which each patient is tested once
    features = [table for cell in cells for table in cell.features]
    return {
        "patients": (
            {"fold": cell.fold, "missing_percent": cell.missing_percent, **counts}
            for cell in cells
            for counts in cell.patients
        ),
        "choices": ({"fold": cell.fold, **choice} for cell in cells for choice in cell.choices),
        "metrics": _estimates(cells, folds, "survival", "method"),
        "imputation": _estimates(cells, folds, "imputation", "imputer"),
        "differences": _differences(cells, folds),
        "tests": (
            dict(zip(COLUMNS["tests"][1:], test, strict=True))
            for test in _tests(cells, once, folds)
        ),
        "features": features
        and pd.concat(features)
        .groupby(["imputer", "feature"], as_index=False)
        .mean()
        .to_dict("records"),
        "risk_groups": risk_group_curves([cell.risks for cell in once]),
        "latents": cells[0].latents.to_dict("records"),
        "folds": (
            {"fold": cell.fold, "method": name, "metric": metric, "estimate": values[0]}
            for cell in cells
            for name, card in cell.survival.items()
            for (metric, part), values in card.items()
            if folds and not part and not isinstance(values, str)
        ),
    }


def _estimates(cells: list[Assessment], folds: int | None, kind: str, column: str) -> Iterator[Row]:
    cards = [getattr(cell, kind) for cell in cells]
    for name, metric, part in dict.fromkeys(
        (n, *k) for card in cards for n in card for k in card[n]
    ):
        samples = [card.get(name, {}).get((metric, part), "no patients") for card in cards]
        patients = sum(cell.scored.get((kind, name), 0) for cell in cells[:folds])
        about = {column: name, "metric": metric, "part": part, "patients": patients}
        found, (least, most) = _combine(samples, folds), RANGES.get(metric, (0, 1))
        yield about | asdict(replace(found, low=max(found.low, least), high=min(found.high, most)))


def _differences(cells: list[Assessment], folds: int | None) -> Iterator[Row]:
    for pair in dict.fromkeys(pair for cell in cells for pair in cell.pairs):
        first, second, metric = pair
        family = f"{first} and baselines" if second in cells[0].baselines else "methods"
        samples = [cell.pairs[pair] for cell in cells if pair in cell.pairs]
        about = {"family": family, "metric": metric, "first": first, "second": second}
        yield about | asdict(_difference(samples, folds))


def _combine(samples: list[Array | str], folds: int | None) -> Estimate:
    defined = [values for values in samples if not isinstance(values, str)]
    if not defined:
        return Estimate(note=str(samples[0]))
    if not folds:
        return inference.bootstrap_interval(defined[0])
    note = f"defined in {len(defined)} of {len(samples)} folds" * (len(defined) < len(samples))
    return inference.fold_interval([values[0] for values in defined], folds, note)


def _difference(pairs: list[tuple[Array | str, Array | str]], folds: int | None) -> Estimate:
    def subtract(first: Array | str, second: Array | str) -> Array | str:
        if isinstance(first, str) or isinstance(second, str):
            return first if isinstance(first, str) else second
        return first - second

    differences = [subtract(*pair) for pair in pairs]
    if folds or isinstance(differences[0], str):
        return _combine(differences, folds)
    return inference.bootstrap_difference(differences[0])


def _tests(
    cells: list[Assessment], once: list[Assessment], folds: int | None
) -> Iterator[tuple[str, str, str, float]]:
    for name in dict.fromkeys(name for cell in once for name in cell.survival):
        scored = [cell for cell in once if name in cell.survival]
        sizes = [cell.scored["survival", name] for cell in scored]
        deciles = [("d_calibration", str(decile + 1)) for decile in range(D_BINS)]
        shares = [[cell.survival[name][decile][0] for decile in deciles] for cell in scored]
        pooled = np.average(np.array(shares, float), axis=0, weights=sizes)
        yield "d_calibration", name, "", d_calibration_p(pooled, sum(sizes))

    errors = pd.DataFrame(
        {name: pd.concat([c.errors[name] for c in once if c.errors]) for name in once[0].errors}
    )
    for name, rival in IMPUTER_TESTS:
        if {name, rival} <= set(errors):
            p = inference.wilcoxon_greater(errors[rival].to_numpy(), errors[name].to_numpy())
            yield "wilcoxon_over_patients", name, rival, p

    for (rival, name, metric), (theirs, ours) in {} if folds else cells[0].pairs.items():
        wanted = (name, rival) in METHOD_TESTS and metric == "ctd"
        if wanted and not (isinstance(ours, str) or isinstance(theirs, str)):
            yield (
                "wilcoxon_over_resamples",
                name,
                rival,
                inference.wilcoxon_greater(ours[1:], theirs[1:]),
            )
