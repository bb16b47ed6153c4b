"""The report: one HTML file that opens offline, with its figures beside it as SVG and PNG."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from dacmva.errors import InputError
from dacmva.methods import METHODS
from dacmva.report import outcome_figures as draw
from dacmva.report.markdown import interval
from dacmva.report.progress import tally
from dacmva.report.search_figures import search_figure
from dacmva.report.style import save_figures, styled
from dacmva.report.tables import SURVIVAL_NAMES, how_uncertain
from dacmva.report.wording import answer, lead_method, methods_paragraph
from dacmva.search.journal import Journal, SearchRecord
from dacmva.util.folders import read_manifest, replacing_file
from dacmva.workflow.results import Results

REPORT = "report.html"


@dataclass(frozen=True)
class Section:
    name: str
    heading: str
    text: str
    figure: Figure | None


def locate(place: Path) -> tuple[Path, Path]:
    """A study's folder and a folder of its results, given either."""
    if (place / "results.json").is_file():
        return place.resolve().parents[1], place
    read_manifest(place, "study")
    tables = list(place.glob("results/[!.]*/metrics.parquet"))
    if not tables:
        raise InputError(
            f"{place} has no results yet. Run `dacmva run` or `dacmva evaluate` first."
        )
    return place, max(tables, key=lambda file: file.stat().st_mtime).parent


def write_report(study: Path, folder: Path) -> Path:
    """Draw the results in `folder`. Of several missing shares, the highest leads."""
    results, journal = Results.load(folder), Journal(study)
    searches = [journal.searches[key] for key in results.about["searches"]]
    shares = results.patients.groupby("mp", sort=False)["missing_percent"].mean()
    mp = shares.idxmax()
    (figures := folder / "figures").mkdir(exist_ok=True)
    for outdated in (*figures.glob("*.svg"), *figures.glob("*.png")):
        outdated.unlink()
    with styled():
        sections = [*_outcomes(results, mp, shares), *_searches(results, mp, searches)]
        save_figures({s.name: s.figure for s in sections if s.figure}, figures)
    scores = results.metrics.query("mp == @mp and part == ''")
    page = Environment(loader=PackageLoader("dacmva.report", ""), autoescape=True).get_template(
        "report.html.j2"
    )
    text = page.render(
        about=results.about,
        answers=[
            (share, *answer(results, label))
            for label, share in shares.sort_values(ascending=False).items()
        ],
        sections=sections,
        images={f.stem: base64.b64encode(f.read_bytes()).decode() for f in figures.glob("*.svg")},
        columns=[SURVIVAL_NAMES[metric] for metric in scores["metric"].unique()],
        scores={
            name: [interval(row) for _, row in rows.iterrows()]
            for name, rows in scores.groupby("method", sort=False)
        },
        undefined=[
            f"{SURVIVAL_NAMES[m]}: {note}"
            for m, note in scores[scores["estimate"].isna()][["metric", "note"]]
            .drop_duplicates()
            .to_numpy()
        ],
        choices=results.choices.query("mp == @mp and (config != '' or note != '')").to_dict(
            "records"
        ),
        methods=methods_paragraph(results, searches),
    )
    for path in (folder / REPORT, study / REPORT):
        with replacing_file(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return study / REPORT


def _outcomes(results: Results, mp: str, shares: pd.Series) -> Iterator[Section]:
    about, name = results.about, lead_method(results, mp)
    scarce = about["settings"]["scarce"].upper()
    here = {title: table[table["mp"] == mp] for title, table in results.tables().items()}
    text = f"{about['description']} In training and validation, {shares[mp]:.1f}% lack {scarce}."
    yield Section("gaps", "The cohort and its gaps", text, draw.gaps(here["patients"], scarce))
    metrics = here["metrics"]
    if metrics["estimate"][metrics["metric"].isin(["ctd", "ibs"])].notna().any():
        text = f"Blue circles are methods and grey squares baselines. {how_uncertain(results)}"
        yield Section("forest", "Methods and baselines", text, draw.forest(metrics))
        several = len(shares) > 1
        text = "" if several else "Run with several shares, such as --mp 50,90,95, to draw this."
        figure = draw.against_missing(results.metrics, shares) if several else None
        yield Section("missing", "Score against missing share", text, figure)
        text = f"Kaplan-Meier curves of the test patients, in thirds of their risk by {name}."
        curves = here["risk_groups"].query("method == @name")
        yield Section("risk_groups", "Survival by predicted risk", text, draw.risk_groups(curves))
        text = f"For {name}, on test patients. A calibrated model lies on the dotted lines."
        figure = draw.calibration(metrics.query("method == @name"), about["horizon"])
        yield Section("calibration", "Calibration", text, figure)
    if len(here["features"].dropna()):
        text = (
            f"How well each feature of {scarce} is predicted for test patients; 0 is no better "
            "than their mean. Boxes hold half of the features, and whiskers 90%."
        )
        yield Section(
            "imputation", "Imputation quality", text, draw.imputation_quality(here["features"])
        )
    text, figure = "No method here trains the VAEs; --method cm-vae-ov does.", None
    if len(here["latents"]):
        text = (
            "The same patients through each encoder, on shared axes. The two pictures match as far "
            "as the latent spaces are aligned."
        )
        figure = draw.latent_spaces(here["latents"])
    yield Section("latents", "The two latent spaces", text, figure)


def _searches(results: Results, mp: str, searches: list[SearchRecord]) -> Iterator[Section]:
    """One search a stage: the lead method's if it has one, and of the first fold."""
    lead = lead_method(results, mp)
    preferred = (lead, METHODS[lead].imputer, "cm-vae-ov", "cm-vae")
    for stage in ("vae-a", "vae-b", "survival"):
        rivals = [
            r
            for r in searches
            if r.stage == stage and r.tags.get("mp", mp) == mp and len(r.trials) > 1
        ]
        rivals.sort(key=lambda r: ((*preferred, m := r.tags.get("method")).index(m), r.title))
        for record in rivals[:1]:
            text = f"{tally(record).capitalize()}. Each line is a trial, and the best is orange."
            yield Section(f"search_{stage}", f"The search of {stage}", text, search_figure(record))
