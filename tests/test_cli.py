"""The commands as a user runs them."""

import subprocess
import sys
from pathlib import Path

import pytest

from dacmva.cli import app
from tests.support import command, mlflow_runs

RUNNERS = Path(__file__).parents[1] / "runners"


@pytest.fixture
def files(cohort, tmp_path):
    cohort.a.to_frame().to_csv(tmp_path / "a.csv")
    cohort.b.to_frame().to_parquet(tmp_path / "b.parquet")
    cohort.b.to_frame().rename("x{}".format).to_csv(tmp_path / "strangers.csv")
    cohort.b.to_frame()[:10].to_csv(tmp_path / "unpaired.csv")
    cohort.clinical.to_csv(tmp_path / "clinical.tsv", sep="\t")
    (tmp_path / "space.yaml").write_text("vae-b:\n  cm_wieght: 1\n")
    return tmp_path


PREPARE = "prepare --a a.csv --clinical clinical.tsv --time-unit years --out cohort --b"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{PREPARE} strangers.csv", "No patient id in strangers.csv matches"),
        (f"{PREPARE} unpaired.csv", "No patient has both modalities"),
        (f"{PREPARE} absent.csv", "absent.csv does not exist"),
        (f"{PREPARE} b.parquet --group-column grup", "Did you mean 'group'?"),
        ("tune vae-b --space space.yaml", "cm_wieght: unknown setting. Did you mean 'cm_weight'?"),
        ("run --mp 100", "--mp 100 is not possible"),
        ("run --mp 99.9", "--mp 99.9 leaves"),
        ("run --mp 99.8 --method cm-vae-ov", "paired patients for training"),
        ("run --budget quik", "Did you mean 'quick'?"),
        ("run --sampler tpee", "Did you mean 'tpe'?"),
        ("run --scarce c", "--scarce c is unknown"),
        ("run --method nowhere:Method", "Cannot load nowhere:Method"),
        ("tune vae-c", "stage vae-c is unknown"),
        ("tune vae-a --method tdimpute --time-budget 1m", "has no vae-a stage"),
        ("run --mp ninety", "--mp takes numbers"),
        ("run --method cmvae-ov", "Did you mean 'cm-vae-ov'?"),
        ("run --trials 0", "--trials 0 is not possible"),
        ("run --data a.csv", "is not a cohort folder"),
        ("run --out .", "is not a study folder"),
        ("run --missing-by centre --mp 50", "--centre-column"),
        ("run --seeed 1", "--seeed"),
        ("tune vae-b --method multisurv", "has no vae-b stage"),
        ("predict nowhere --b b.parquet --out x.csv", "nowhere is not a model folder"),
    ],
)
def test_a_mistake_is_one_message_before_ray_starts(files, words, message, monkeypatch):
    before = set(files.iterdir())
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    lines = command(*words.split(), cwd=files, status=2).stderr.splitlines()
    (said,) = (line for line in lines if not line.startswith("import time:"))
    assert message in said
    assert not any(line.endswith(" ray") for line in lines)
    assert set(files.iterdir()) == before


def test_from_files_through_the_runners_to_predictions(files):
    assert "480 pairs" in command(*PREPARE.split(), "b.parquet", cwd=files).stdout

    def runner(name, *more):
        options = ["--data", "cohort", "--mp", "60", "--budget", "quick", *more]
        done = subprocess.run(
            [sys.executable, RUNNERS / name, *options], cwd=files, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    said = runner("tune_vae_b.py", "--trials", "2", "--epochs", "3")
    assert "Next:    dacmva tune survival --data cohort --mp 60 --budget quick" in said
    said = runner("evaluate.py")
    assert "vae-b cm-vae mp 60: reused" in said
    assert "Promoted: cm-vae-ov" in said and "SIMULATED" not in said
    stages = {run.data.tags["stage"] for run in mlflow_runs(files / "runs/cohort")[1]}
    assert stages == {"vae-a", "vae-b", "refit", "survival", "evaluation"}
    said = command(
        "predict", "runs/cohort/mp60/model", "--b", "b.parquet", "--out", "risk.csv", cwd=files
    )
    assert "Wrote 490 patients" in said.stdout


@pytest.mark.parametrize("name", [name for name in app if not name.startswith("-")])
def test_every_command_has_an_example_that_parses(name):
    lines = app[name].default_command.__doc__.splitlines()
    (example,) = (line.split()[2:] for line in lines if "Example: dacmva" in line)
    assert app.parse_args(example, exit_on_error=False)[0] is app[name].default_command
