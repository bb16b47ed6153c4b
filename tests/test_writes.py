"""No write destroys an input, a part of a stored folder, or a file of the user's."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import dacmva
from dacmva.util.folders import check_ours, check_output, check_writable
from dacmva.util.spreadsheets import ENDINGS, check_table_output, write_table
from tests.support import ROOT

TABLE = pd.DataFrame({"patient": ["p1", "p2"], "risk": [0.25, np.nan]})


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_an_input_is_protected_under_every_name(tmp_path):
    (book := tmp_path / "book.xlsx").write_text("data")
    (link := tmp_path / "link.csv").symlink_to(book)
    os.link(book, twin := tmp_path / "twin.csv")
    for out in (book, link, twin):
        for given in (book, book / "mrna", str(link), twin, tmp_path):
            with pytest.raises(dacmva.InputError, match="one of the input files"):
                check_output(out, [None, TABLE, given])
    check_output(tmp_path / "new" / "risk.csv", [book, tmp_path])
    with pytest.raises(dacmva.InputError, match=r"book\.xlsx is a file"):
        check_output(book / "risk.csv")
    with pytest.raises(dacmva.InputError, match="is a folder"):
        check_output(tmp_path)


def test_the_parts_of_stored_folders_are_protected_and_other_files_there_are_not(tmp_path):
    stored = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "stored")
    (results,) = stored.glob("study/results/*")
    parts = [*stored.glob("cohort/[!.]*"), *stored.glob("study/mp50/methods/auto/*")]
    parts += stored.glob("study/storage/weights/*")
    (link := tmp_path / "link.parquet").symlink_to(stored / "cohort/b.parquet")
    for part in [*parts, stored / "study/journal.jsonl", results / "metrics.parquet", link]:
        with pytest.raises(dacmva.InputError, match="is part of the"):
            write_table(TABLE, part)
    for folder in ("cohort", "study", "study/mp50/methods/auto") * 2:
        write_table(TABLE, stored / folder / "risk.parquet")
    with pytest.raises(dacmva.InputError, match="is an input, and would be replaced"):
        check_writable(stored / "cohort", "cohort", [link])
    check_writable(stored / "cohort", "cohort", [stored / "cohort/risk.parquet"])


@pytest.mark.parametrize("entry", [".gitignore", ".git"])
def test_a_repository_does_not_become_a_cohort(cohort, tmp_path, entry):
    (tmp_path / entry).write_text("*.log\n")
    before = contents(tmp_path)
    with pytest.raises(dacmva.InputError, match="is not a cohort folder"):
        cohort.save(tmp_path)
    assert contents(tmp_path) == before


def test_a_cohort_saved_again_drops_its_old_matrices_and_keeps_the_users_files(cohort, tmp_path):
    cohort.save(tmp_path)
    assert (tmp_path / ".gitignore").read_text() == "*\n"
    for name in (".gitignore", "mrna.parquet"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(dacmva.InputError, match=r"mrna\.parquet is not part of the cohort"):
        replace(cohort, modalities={"mrna": cohort.b}).save(tmp_path)
    assert contents(tmp_path) == before
    replace(cohort, modalities={"rna": cohort.b}).save(tmp_path)
    assert list(dacmva.Cohort.load(tmp_path).modalities) == ["rna"]
    assert not (tmp_path / "a.parquet").exists()
    assert {(tmp_path / name).read_text() for name in (".gitignore", "mrna.parquet")} == {"mine"}


@pytest.mark.skipif(not shutil.which("git"), reason="this needs git")
@pytest.mark.parametrize("existing", [False, True])
def test_a_killed_save_leaves_nothing_that_git_sees(cohort, tmp_path, existing):
    killed = (
        "import os, pathlib, sys; from dacmva.util.folders import replacing_folder\n"
        "with replacing_folder(pathlib.Path(sys.argv[1]), 'cohort') as draft:\n"
        "    (draft / 'a.parquet').write_text('patients'); os._exit(9)"
    )
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    if existing:
        (tmp_path / "cohort").mkdir()
    subprocess.run([sys.executable, "-c", killed, tmp_path / "cohort"], cwd=ROOT)
    assert len(list(tmp_path.rglob("a.parquet"))) == 1
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path)
    cohort.save(tmp_path / "cohort")
    assert list(tmp_path.rglob("a.parquet")) == [tmp_path / "cohort/a.parquet"]


def test_a_file_that_we_name_replaces_only_our_own(tmp_path):
    check_ours(page := tmp_path / "report.html", "by dacmva")
    page.write_text("<title>Made by dacmva</title>")
    check_ours(page, "by dacmva")
    page.write_text("<title>My thesis</title>")
    with pytest.raises(dacmva.InputError, match="was not written by dacmva"):
        check_ours(page, "by dacmva")


@pytest.mark.parametrize("ending", [*ENDINGS, ".TSV", ".tsv.csv"])
def test_a_table_has_the_format_that_its_name_says(tmp_path, ending):
    for _ in range(2):
        write_table(TABLE, path := tmp_path / f"risk{ending}")
    read = {".parquet": pd.read_parquet, ".xlsx": pd.read_excel}.get(ending)
    read = read or (pd.read_csv if "csv" in ending else pd.read_table)
    pd.testing.assert_frame_equal(read(path), TABLE)


@pytest.mark.parametrize("name", ["risk", "risk.xls", "risk.json", "risk.parquet.gz"])
def test_other_endings_are_refused(tmp_path, name):
    with pytest.raises(dacmva.InputError, match="must end in"):
        check_table_output(tmp_path / name)


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "#N/A", "007", "1-MAR", "-5", "é\a"]
    write_table(pd.DataFrame({"=id": texts, "n": range(6)}), path := tmp_path / "risk.xlsx")
    ids, numbers = openpyxl.load_workbook(path).active.columns
    assert {cell.data_type for cell in ids} == {"s"}
    assert [cell.value for cell in ids] == ["=id", *texts[:-1], "é_x0007_"]  # Excel's own escape
    assert [cell.value for cell in numbers] == ["n", *range(6)]


def test_a_users_workbook_and_a_table_too_wide_for_one_are_refused(tmp_path):
    TABLE.to_excel(book := tmp_path / "book.xlsx")
    with pytest.raises(dacmva.InputError, match="all its sheets would be lost"):
        write_table(TABLE, book)
    with pytest.raises(dacmva.InputError, match="do not fit"):
        write_table(pd.DataFrame(np.zeros((1, 20_000))), tmp_path / "genes.xlsx")
