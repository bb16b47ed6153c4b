"""Every private name of Ray that we use. `make test-rays` tries them on each supported version."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray._private import node, ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from dacmva.errors import DacmvaError


@contextmanager
def starting_privately() -> Iterator[None]:
    """A Ray that starts in this block listens on loopback only, and calls nobody."""
    # The API server asks cloud metadata addresses who hosts it, whatever the settings.
    steps = getattr(node.Node, "start_head_processes", None)
    if not (
        steps
        and "start_api_server" in steps.__code__.co_names
        and hasattr(node.Node, "start_api_server")
        and hasattr(ray_constants, "ENABLE_RAY_CLUSTER")
    ):
        raise DacmvaError(
            f"dacmva cannot keep Ray {ray.__version__} from calling cloud metadata addresses or "
            "listening to the network, so it will not start it. Install a Ray that dacmva "
            "supports, or join a cluster with --address."
        )
    with ExitStack() as stack:
        stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # The two monitors would only cost a Python process each.
        for step in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(_replaced(node.Node, step, lambda *_, **__: None))
        yield


@contextmanager
def ignoring_uv() -> Iterator[None]:
    """Under `uv run`, Ray would upload the working folder and rebuild the environment from it."""
    with _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        yield


def forget_token() -> None:
    """Make this process read its authentication token afresh."""
    AuthenticationTokenLoader.instance().reset_cache()


def keep_workers(controller: Any, trial: Any, count: int) -> None:
    """Tune ends a worker for which no trial is waiting, as happens between stages."""
    controller._actor_cache.increase_max(trial.placement_group_factory, count)


def forget_ended_trials(controller: Any) -> None:
    """Tune keeps every trial for good, walks them all at each step, and saves them at the end."""
    trials = controller.get_trials()
    trials[:] = [trial for trial in trials if trial.status != trial.TERMINATED]
    controller._trials_to_cache.clear()


def kill_busy_workers(controller: Any) -> None:
    """Tune would wait ten seconds for workers in a long step, whose results nobody wants."""
    for trial in controller.get_live_trials():
        if worker := trial.temporary_state.ray_actor:
            ray.kill(worker)


def release_workers(controller: Any) -> None:
    """After Tune has failed, its workers would keep their CPUs on a Ray that outlives us."""
    controller._actor_manager.cleanup()


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """A name that this version of Ray lacks is left alone."""
    if not hasattr(owner, name):
        yield
        return
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
