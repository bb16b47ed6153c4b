"""The private Ray, and Tune on it. `make test-rays` runs this file on each supported Ray."""

import logging
import os
import shutil
import stat
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zipfile import ZipFile

import psutil
import pytest
import ray
from ray._private import ray_constants
from ray._private.node import Node

import dacmva
from dacmva.search.ray.cluster import connected
from dacmva.search.ray.scratch import scratch_folder
from dacmva.search.resources import Request
from dacmva.util.processors import usable_cpus
from tests.scripted import scripted_session, train
from tests.support import ROOT, alive, listening


def test_requests_that_can_never_be_met_fail_at_once(cohort, tmp_path):
    with pytest.raises(dacmva.InputError, match="No machine can give a trial 9999 CPUs"):
        dacmva.Study(cohort, tmp_path / "study", cpus_per_trial=9999, quiet=True).tune("vae-a")
    with pytest.raises(dacmva.InputError, match="the Ray job's temporary folder"):
        dacmva.Study(cohort, tmp_path / "working_dir_files" / "package" / "runs").run()


@pytest.mark.slow
@pytest.mark.parametrize("failures", [1, 3])
def test_a_ray_that_fails_to_start_is_tried_again(monkeypatch, failures):
    start, attempts = Node.start_raylet, []

    def faltering(*arguments, **options):
        attempts.append(None)
        if len(attempts) <= failures:
            raise TimeoutError("too busy.")
        start(*arguments, **options)

    monkeypatch.setattr(Node, "start_raylet", faltering)

    def slots():
        try:
            with connected(Request(max_concurrent=1)) as allocation:
                return allocation.slots
        except dacmva.DacmvaError as error:
            return str(error)

    with ThreadPoolExecutor(1) as thread:  # whose end takes a failed start's processes with it
        found = thread.submit(slots).result()
    assert found == 1 if failures == 1 else found.startswith("Ray did not start: too busy.")


def train_one(session):
    with session as runner:
        return train(runner, "key").record.trials[0]


def test_an_error_in_tunes_own_loop_is_one_message_and_can_be_resumed(monkeypatch, tmp_path):
    def refuse(*arguments, **options):
        raise RuntimeError("no worker")

    def session():
        return scripted_session(tmp_path, cpus_per_trial=allocation.slots)

    with connected(Request()) as allocation:  # one Ray for both, whose every CPU a trial needs
        with monkeypatch.context() as broken:
            broken.setattr("ray.actor.ActorClass._remote", refuse)
            with pytest.raises(dacmva.DacmvaError, match=r"Tune failed.*no worker.*resumes"):
                train_one(session())
        assert train_one(session()).state == "finished"


@pytest.mark.slow
def test_references_left_from_an_earlier_ray_free_nothing_of_ours(monkeypatch, tmp_path):
    def leave_references():
        with connected(Request()):
            return [ray.put(number) for number in range(20)]

    with ThreadPoolExecutor(1) as thread:
        stale, put = thread.submit(leave_references).result(), ray.put

    def put_then_collect(value):
        reference = put(value)
        stale.clear()
        return reference

    monkeypatch.setattr(ray, "put", put_then_collect)
    assert train_one(scripted_session(tmp_path)).state == "finished"
    assert not stale


@pytest.fixture
def short_tmp(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="t", dir="/tmp") as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        yield Path(folder)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this needs Linux")
def test_the_private_ray_is_a_good_neighbour(monkeypatch, tmp_path):
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    earlier = psutil.Process().children(recursive=True)

    def look():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # of this thread alone
        with connected(Request()) as allocation:
            assert allocation.slots == 1
            assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)
            processes = set(psutil.Process().children(recursive=True)) - set(earlier)
            assert listening([psutil.Process(), *processes]) == {"127.0.0.1"}
            lines = {" ".join(process.cmdline()): process for process in alive(processes)}
            assert not any("dashboard/dashboard.py" in line for line in lines)  # it asks the clouds
            (raylet,) = (one.environ() for line, one in lines.items() if "raylet/raylet" in line)
            assert raylet["RAY_AUTH_TOKEN"] != os.environ.get("RAY_AUTH_TOKEN")
            assert ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN
            folder = Path(raylet["RAY_TMPDIR"])
            assert list(folder.glob("ray/session_*/sockets/raylet"))
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        return folder

    with ThreadPoolExecutor(1) as thread:
        assert not thread.submit(look).result().exists()
    assert not list(long.iterdir())


def test_a_search_leaves_the_program_as_it_was_but_for_its_own_changes(
    monkeypatch, tmp_path, short_tmp, recwarn
):
    import ray.tune  # whose own warning filters are no concern of ours

    for name in ("MINE", "TUNE_GLOBAL_CHECKPOINT_S", "RAY_AUTH_MODE", "PYTHONBREAKPOINT"):
        monkeypatch.setenv(name, "")  # so that it is put back afterwards
        monkeypatch.delenv(name)
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    mine = {"MINE": "1", "TUNE_GLOBAL_CHECKPOINT_S": "2e9"}
    before = os.environ | mine, list(warnings.filters), logging.getLogger("ray").level
    with scripted_session(tmp_path, max_concurrent=1) as runner:
        workers = {train(runner, key).record.trials[0].metrics["pid"] for key in "abc"}
        os.environ.update(mine)
    assert len(workers) == 1  # it stays warm from one stage to the next
    assert (dict(os.environ), warnings.filters, logging.getLogger("ray").level) == before
    assert ray_constants.ENABLE_RAY_CLUSTER and not ray.is_initialized()
    assert not list(short_tmp.iterdir())
    assert not [
        str(warning.message) for warning in recwarn if warning.category is not ResourceWarning
    ]


def test_only_a_killed_commands_temporary_folder_is_swept(short_tmp):
    (short_tmp / "dacmva-of-a-user").mkdir()
    with scratch_folder() as live:
        shutil.copytree(live, killed := short_tmp / "dacmva-killed")  # as it is, but not locked
        with scratch_folder():
            assert Path(live).exists() and not killed.exists()
    assert [folder.name for folder in short_tmp.iterdir()] == ["dacmva-of-a-user"]


def test_a_slurm_job_uses_the_cpus_that_it_was_given(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "16")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert usable_cpus() == 8


@pytest.fixture
def never_started(monkeypatch):
    """Stands in for `ray.init`, and notes whether each call would have wrapped workers in uv."""
    calls = []

    def init(**options):
        calls.append(ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV)
        raise RuntimeError("No node here.")

    monkeypatch.setattr(ray, "init", init)
    return calls


@pytest.mark.parametrize(
    "owner, switch",
    [
        (Node, "start_api_server"),
        (Node, "start_head_processes"),
        (ray_constants, "ENABLE_RAY_CLUSTER"),
    ],
)
def test_a_ray_without_a_switch_is_not_started(monkeypatch, never_started, owner, switch):
    monkeypatch.delattr(owner, switch)
    with pytest.raises(dacmva.DacmvaError, match="will not start it"), connected(Request()):
        pass
    assert not never_started


@pytest.mark.parametrize("address", [None, "127.0.0.1:6379"])
def test_uv_is_ignored_whenever_ray_was_imported(monkeypatch, never_started, address):
    monkeypatch.setattr(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
    with pytest.raises(dacmva.DacmvaError, match="No node here"), connected(Request(address)):
        pass
    assert set(never_started) == {False} and ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV


def test_a_job_uploads_code_and_settings_and_nothing_else(tmp_path):
    from ray._private.runtime_env.packaging import create_package

    package = [file for file in ROOT.glob("dacmva/**/*.*") if file.suffix not in (".pyc", ".typed")]
    code = {file.relative_to(ROOT).as_posix() for file in package}
    code |= {"My-net.py", "space.yaml", "runners/run_all.py", "src/my_nets/Gated.py"}
    data = {"x.zip", "x.cct", "x.tsi", "x.csv", "x.json", "x.ipynb", "HiSeqV2", "mutations", ".env"}
    data |= {f"{folder}/{name}" for name in data - {"mutations"} for folder in ("data", "src/a")}
    data |= {"env/lib/site-packages/library.py", ".venv/x.py", "runs/x/MLmodel.yaml"}
    for name in code | data:
        (file := tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    shutil.copy(ROOT / ".rayignore", tmp_path / "checkout")
    create_package(str(tmp_path / "checkout"), tmp_path / "upload.zip", include_gitignore=True)
    with ZipFile(tmp_path / "upload.zip") as upload:
        assert set(upload.namelist()) == code
