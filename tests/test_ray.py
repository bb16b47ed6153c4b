"""The private Ray, and Tune on it. `make test-rays` runs this file on each supported Ray."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import dacmva
from dacmva.search.ray.cluster import Request, connected
from dacmva.search.task import Task
from dacmva.search.trial_set import TrialSet
from dacmva.settings import Settings
from dacmva.workflow.session import Session


def test_requests_that_can_never_be_met_fail_at_once(cohort, tmp_path):
    with pytest.raises(dacmva.InputError, match="No machine can give a trial 9999 CPUs"):
        dacmva.Study(cohort, tmp_path / "study", cpus_per_trial=9999, quiet=True).tune("vae-a")
    with pytest.raises(dacmva.InputError, match="the Ray job's temporary folder"):
        dacmva.Study(cohort, tmp_path / "working_dir_files" / "package" / "runs").run()


@pytest.mark.parametrize("failures", [1, 3])
def test_a_ray_that_fails_to_start_is_tried_again(monkeypatch, failures):
    from ray._private.node import Node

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
    with session.open({}):
        task = Task("test", "tests.scripted:ScriptedTrainer", "key", dict, {})
        return session.train(TrialSet, task, 1, [({}, 0)]).record.trials[0]


def test_an_error_in_tunes_own_loop_is_one_message_and_can_be_resumed(monkeypatch, tmp_path):
    def refuse(*arguments, **options):
        raise RuntimeError("no worker")

    def session():
        return Session(tmp_path, Settings(quiet=True, cpus_per_trial=allocation.slots), ())

    with connected(Request()) as allocation:  # one Ray for both, whose every CPU a trial needs
        with monkeypatch.context() as broken:
            broken.setattr("ray.actor.ActorClass._remote", refuse)
            with pytest.raises(dacmva.DacmvaError, match=r"Tune failed.*no worker.*resumes"):
                train_one(session())
        assert train_one(session()).state == "finished"


def test_references_left_from_an_earlier_ray_free_nothing_of_ours(monkeypatch, tmp_path):
    import ray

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
    assert train_one(Session(tmp_path, Settings(quiet=True), ())).state == "finished"
    assert not stale
