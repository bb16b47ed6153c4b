"""The report and MLflow's pages, in headless Chromium. Screenshots go to pytest's tmp_path."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import dacmva
from tests.support import DACMVA, answers, command, free_port, mlflow_runs, started, wait_for


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.route(
        lambda url: not url.startswith(("http://127.0.0.1", "file:")), lambda route: route.abort()
    )
    yield page
    page.close()


def test_the_report_opens_offline_and_leads_with_the_answer(grid, page, tmp_path):
    study, results = grid
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(results.report.as_uri())
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    assert all(url.startswith("data:") for url in requests[1:])
    expect(page.locator(".answer").first).to_contain_text("With 80% missing")
    method = results.about["promoted"]["80"]["method"]
    expect(page.locator(".answer").first).to_contain_text(
        f"{results.score(method, mp=80)['estimate']:.3f}"
    )
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 14
    for suffix in ("svg", "png"):
        assert len(list(results.folder.glob(f"figures/*.{suffix}"))) == 14
    assert "sim000" not in (study.folder / "report.html").read_text()


def test_users_text_stays_text_in_the_report_and_tables(cohort, page, tmp_path):
    attack = "<script>document.title='run'</script> $x^$"
    groups = cohort.clinical["group"].replace({"group 1": attack, "group 2": "=cmd()"})
    cohort = cohort.with_modalities(
        b=replace(cohort.b, features=cohort.b.features.str.replace("b00000", "=cmd()"))
    )
    replace(cohort, clinical=cohort.clinical.assign(group=groups)).save(tmp_path / "<img src=x>")
    results = dacmva.Study(
        tmp_path / "<img src=x>", tmp_path / "study 100%?", mp=60, quiet=True
    ).run()
    results.report.unlink()
    command("report", tmp_path / "study 100%?")
    page.goto(results.report.as_uri())
    assert page.title() == "dacmva: <img src=x>"
    assert page.locator("script, h1 img").count() == 0
    assert "&lt;script&gt;" in (results.folder / "figures/gaps.svg").read_text()
    assert "\\<script\\>" in (results.folder / "tables.md").read_text()
    for table in ("metrics", "patients", "features"):
        text = (results.folder / f"{table}.csv").read_text()
        assert text.count("=cmd()") == text.count(",'=cmd()") > 0
    assert (tmp_path / "study 100%?" / "mlflow.db").is_file()


def test_mlflow_filters_and_compares_trials(grid, page, tmp_path):
    study, port = grid[0], free_port()
    wanted = {"kind": "trial", "stage": "survival", "method": "cm-vae-ov", "mp": "80"}
    runs = [run for run in mlflow_runs(study.folder)[1] if wanted.items() <= run.data.tags.items()]
    experiment, site = runs[0].info.experiment_id, f"http://127.0.0.1:{port}"
    with started([*DACMVA, "ui", study.folder, "--port", port], stderr=subprocess.DEVNULL):
        wait_for(lambda: answers(f"{site}/health"))
        query = " and ".join(f"tags.{name} = '{value}'" for name, value in wanted.items())
        page.goto(f"{site}/#/experiments/{experiment}/runs?searchFilter={query}")
        parent = page.get_by_role("gridcell").filter(has_text="mp80 cm-vae-ov survival")
        parent.get_by_role("button").first.click(timeout=60_000)
        expect(page.get_by_text("#2 survival cm-vae-ov mp 80")).to_be_visible()
        expect(page.get_by_text("mp50 cm-vae-ov survival")).to_have_count(0)
        page.screenshot(path=tmp_path / "runs.png")
        ids = json.dumps([run.info.run_id for run in runs])
        page.goto(f'{site}/#/compare-runs?runs={ids}&experiments=["{experiment}"]')
        expect(page.get_by_text("Comparing 3 Runs")).to_be_visible(timeout=60_000)
        expect(page.get_by_text("Parallel Coordinates Plot")).to_be_visible()
        expect(page.get_by_text("best_val_ctd").first).to_be_attached()
        expect(page.locator(".parcoords").first).to_be_attached(timeout=60_000)
        page.screenshot(path=tmp_path / "comparison.png")
