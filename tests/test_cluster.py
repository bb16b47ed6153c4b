"""A head and two worker nodes on loopback, with token authentication on."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from dacmva.cli import app
from dacmva.search.journal import Journal
from dacmva.search.trial_batch import NO_CUDA
from tests.support import (
    DACMVA,
    ROOT,
    answers,
    finish,
    free_port,
    scripted,
    started,
    trials_of,
    wait_for,
)


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        # With this file in its home, the head asks no cloud who hosts it.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            **dict.fromkeys(["HOME", "RAY_TMPDIR"], home),
            **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "testing"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        }
        port = free_port()
        words, quiet = [sys.executable, "-m", "tests.local_cluster", port], subprocess.DEVNULL
        with started(words, env=environment, stdin=subprocess.PIPE, stderr=quiet) as process:
            address = json.loads(process.stdout.readline())
            yield SimpleNamespace(
                address=address, jobs=f"http://127.0.0.1:{port}", env=environment, process=process
            )


@pytest.mark.slow
def test_a_submitted_job_finishes_and_uploads_no_data(cluster, cohort, tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ("runners", "search_spaces"):
        shutil.copytree(ROOT / folder, checkout / folder)
    shutil.copy(ROOT / ".rayignore", checkout)
    cohort.save(checkout / "cohort")
    cohort.clinical.to_csv(checkout / "clinical.csv")
    (checkout / "env/lib/site-packages").mkdir(parents=True)
    (checkout / "env/lib/site-packages/library.py").write_text("pass")
    submit = ["ray", "job", "submit", "--address", cluster.jobs, "--working-dir", ".", "--"]
    job = f"python runners/tune_vae_b.py --mp 50 --data {checkout}/cohort --trials 4 --epochs 6"
    job = [*submit, *job.split(), "--max-concurrent", "2"]
    with started(job, cwd=checkout, env=cluster.env) as refused:
        said = "".join(refused.communicate())
    assert "the Ray job's temporary folder" in said, said
    said = finish([*job, "--out", tmp_path / "study"], cwd=checkout, env=cluster.env)
    assert "MLflow is behind" not in said
    searches = Journal(tmp_path / "study").searches.values()
    assert [len(record.trials) for record in searches if record.stage == "vae-b"] == [4]
    assert {trial.device for trial in trials_of(tmp_path / "study")} <= {"cuda", NO_CUDA}

    assert not answers(f"{cluster.jobs}/api/jobs/")  # not without the token
    uploaded = Path(cluster.env["HOME"]).glob("**/working_dir_files/*/**/[!.]*.*")
    assert {file.parent.name for file in uploaded} == {"runners", "search_spaces"}


@pytest.mark.slow
def test_a_jobs_eight_trials_share_four_cards_on_both_nodes_with_weights_in_s3(cluster, tmp_path):
    port, quiet = free_port(), subprocess.DEVNULL
    with started(
        [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], stderr=quiet
    ):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/"))
        storage = f"s3://bucket/x?scheme=http&endpoint_override=127.0.0.1:{port}&region=us-east-1"
        settings = {"address": cluster.address, "gpus_per_trial": 0.5, "storage": storage}
        meeting = {"meet": 8, "folder": str(tmp_path / "meeting")}
        words = scripted(tmp_path, settings, meeting, trials=8)
        with started(words, env=cluster.env) as no_bucket:
            assert "The check of s3://bucket" in no_bucket.communicate()[1]
        assert not trials_of(tmp_path)
        urllib.request.urlopen(
            urllib.request.Request(f"http://127.0.0.1:{port}/bucket", method="PUT")
        )
        del settings["address"]  # a submitted job finds its cluster by itself
        words = scripted(tmp_path, settings, meeting, trials=8)
        finish(["ray", "job", "submit", "--address", cluster.jobs, "--", *words], env=cluster.env)
        listing = urllib.request.urlopen(f"http://127.0.0.1:{port}/bucket").read().decode()
    assert listing.count(".safetensors") == 1
    places = Counter((trial.metrics["node"], trial.metrics["gpu"]) for trial in trials_of(tmp_path))
    assert list(places.values()) == [2] * 4
    assert {gpu for _, gpu in places} == {0, 1}


@pytest.mark.slow
def test_an_impossible_request_fails_at_once(cluster, tmp_path):
    words = [*DACMVA, "tune", "vae-a", "--address", cluster.address, "--cpus-per-trial", "5"]
    with started([*words, "--out", tmp_path], env=cluster.env) as driver:
        assert "the most on one machine is 4 CPUs and 2 GPUs" in driver.communicate()[1]


@pytest.mark.slow
def test_a_search_outlives_a_node(cluster, tmp_path):
    settings = {"address": cluster.address, "cpus_per_trial": 4, "checkpoint_seconds": 0}
    words = scripted(tmp_path, settings, {"sleep": 0.6}, trials=2, epochs=14)
    with started(words, env=cluster.env) as driver:
        wait_for(lambda: len(list(tmp_path.glob("storage/checkpoints/*/*.safetensors"))) == 2)
        print(file=cluster.process.stdin, flush=True)
        assert driver.wait(200) == 0
    trials = trials_of(tmp_path)
    assert [trial.state for trial in trials] == ["finished"] * 2
    assert sorted(trial.metrics["resumed_at"] > 0 for trial in trials) == [False, True]


def test_the_ready_files_are_well_formed():
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepare_config(yaml.safe_load((ROOT / "deploy/ray-cluster.yaml").read_text())))
    assert subprocess.run(["bash", "-n", ROOT / "deploy/slurm.sbatch"]).returncode == 0
    job = yaml.safe_load((ROOT / "deploy/rayjob.yaml").read_text())
    assert app.parse_args(job["spec"]["entrypoint"].split()[1:], exit_on_error=False)
