"""The report: one HTML file that opens offline, with its figures beside it as SVG and PNG."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from dacmva.data.cohort import event_word
from dacmva.errors import InputError
from dacmva.report import outcome_figures as draw
from dacmva.report.markdown import interval
from dacmva.report.progress import differences, tally
from dacmva.report.search_figures import search_figure
from dacmva.report.style import MARK, save_figures, styled
from dacmva.report.tables import SURVIVAL_NAMES, how_uncertain
from dacmva.report.wording import answer, lead_method, methods_paragraph, scarce_name, search_tools
from dacmva.search.journal import Journal, SearchRecord
from dacmva.search.space import describe_config
from dacmva.util.folders import check_ours, has_mark, read_manifest, replacing_file
from dacmva.workflow.results import Results

REPORT = "report.html"


@dataclass(frozen=True)
class Section:
    name: str
    heading: str
    text: str
    figure: Figure | None


def report(place: Path) -> list[Path]:
    """Write the report of a study or of one results folder. Returns it and its figures' folder.

    A study that has only been tuned gets a report of its searches, which holds no test score.
    """
    if (place / "results.json").is_file():
        study = place.resolve().parents[1]
        inside = place.resolve().parent.name == "results" and (study / "study.json").is_file()
        return [write_report(study if inside else None, place), place / "figures"]
    read_manifest(place, "study")
    tables, journal = list(place.glob("results/[!.]*/metrics.parquet")), Journal(place)
    latest = max(tables, key=lambda file: file.stat().st_mtime).parent if tables else None
    if latest and not journal.searched_since_results:
        return [write_report(place, latest), latest / "figures"]
    if not (searches := [r for r in journal.searches.values() if r.space and r.usable()]):
        raise InputError(f"{place} has no search or results yet. Run `dacmva tune` or `run` first.")
    with styled():
        sections = [
            _search_section(record, f"search_{record.key}", searches) for record in searches
        ]
        images = _saved(sections, figures := place / "figures")
    name = searches[-1].tags.get("data.name", place.name)
    about = {"cohort": name, "simulated": searches[-1].tags.get("data.simulated") == "true"}
    _write([place / REPORT], about=about, title="the searches", sections=sections, images=images)
    return [place / REPORT, figures]


def write_report(study: Path | None, folder: Path) -> Path:
    """Draw the results in `folder`. Of several missing shares, the highest leads.

    Without its `study`, a results folder has no searches to show, and nothing outside it changes.
    """
    results, known = Results.load(folder), Journal(study).searches if study else {}
    searches = [record for key, record in known.items() if key in results.about["searches"]]
    shares = results.patients.groupby("mp", sort=False)["missing_percent"].mean()
    mp = shares.idxmax()
    with styled():
        sections = [*_outcomes(results, mp, shares), *_searches(results, mp, searches)]
        images = _saved(sections, folder / "figures")
    scores = results.metrics.query("mp == @mp and part == ''")
    paths = [folder / REPORT, *([study / REPORT] if study else [])]
    _write(
        paths,
        title="did the other data help?",
        about=results.about,
        answers=[
            (share, *answer(results, label))
            for label, share in shares.sort_values(ascending=False).items()
        ],
        sections=sections,
        images=images,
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
    return paths[-1]


def _saved(sections: list[Section], folder: Path) -> dict[str, str]:
    """Save the figures, and return each as base64 SVG. The user's own files there stay."""
    folder.mkdir(exist_ok=True)
    for file in (*folder.glob("*.svg"), *folder.glob("*.png")):
        if has_mark(file, MARK):
            file.unlink()
    figures = {section.name: section.figure for section in sections if section.figure}
    save_figures(figures, folder)
    return {n: base64.b64encode((folder / f"{n}.svg").read_bytes()).decode() for n in figures}


def _write(paths: list[Path], **content: Any) -> None:
    environment = Environment(loader=PackageLoader("dacmva.report", ""), autoescape=True)
    text = environment.get_template("report.html.j2").render(**content)
    for path in paths:
        check_ours(path, f"<title>{MARK}")
        with replacing_file(path) as draft:
            draft.write_text(text, encoding="utf-8")


def _outcomes(results: Results, mp: str, shares: pd.Series) -> Iterator[Section]:
    about, name = results.about, lead_method(results, mp)
    scarce, event = scarce_name(about), event_word(about["endpoint"])
    here = {title: table[table["mp"] == mp] for title, table in results.tables().items()}
    text = f"{about['description']} Of those not kept for testing, {shares[mp]:.1f}% lack {scarce}."
    yield Section("gaps", "The cohort and its gaps", text, draw.gaps(here["patients"], scarce))
    metrics = here["metrics"]
    if metrics["estimate"][metrics["metric"].isin(["ctd", "ibs"])].notna().any():
        text = f"Blue circles are methods and grey squares baselines. {how_uncertain(results)}"
        yield Section(
            "forest", "Methods and baselines", text, draw.forest(metrics, about["methods"])
        )
        if len(shares) > 1:
            figure = draw.against_missing(results.metrics, shares, about["methods"])
            yield Section("missing", "Score against missing share", "", figure)
        text = f"Kaplan-Meier curves of the test patients, in thirds of their risk by {name}."
        curves = here["risk_groups"].query("method == @name")
        yield Section(
            "risk_groups", "Survival by predicted risk", text, draw.risk_groups(curves, event)
        )
        text = f"For {name}, on test patients. A calibrated model lies on the dotted lines."
        figure = draw.calibration(metrics.query("method == @name"), about["horizon"], event)
        yield Section("calibration", "Calibration", text, figure)
    if len(here["features"].dropna()):
        text = (
            f"How well each feature of {scarce} is predicted for test patients; 0 is no better "
            "than their mean. Boxes hold half of the features, and whiskers 90%."
        )
        yield Section(
            "imputation", "Imputation quality", text, draw.imputation_quality(here["features"])
        )
    if len(here["latents"]):
        text = (
            "The same patients through each encoder, on shared axes. The two pictures match as far "
            "as the latent spaces are aligned."
        )
        yield Section("latents", "The two latent spaces", text, draw.latent_spaces(here["latents"]))


def _searches(results: Results, mp: str, searches: list[SearchRecord]) -> Iterator[Section]:
    """One search a stage: the lead method's if it has one, and of the first fold."""
    lead, shown = lead_method(results, mp), dict[str, SearchRecord]()
    for record in sorted(searches, key=lambda r: (r.tags.get("method") != lead, r.title)):
        if record.tags.get("mp", mp) == mp and len(record.trials) > 1 and record.space:
            shown.setdefault(record.stage, record)
    for record in (record for record in searches if shown.get(record.stage) is record):
        yield _search_section(record, f"search_{record.stage}", [])


def _search_section(record: SearchRecord, name: str, others: list[SearchRecord]) -> Section:
    best, apart = record.usable()[0], differences(record, others)
    text = (
        f"{f'This is {apart}. ' * bool(apart)}{tally(record).capitalize()} "
        f"({search_tools([record])}). Each line is a trial, and the best is orange: trial "
        f"{best.number}, with {describe_config(best.config)}."
    )
    return Section(name, f"The search of {record.title}", text, search_figure(record))
