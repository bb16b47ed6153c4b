"""Starting a private Ray or joining a cluster."""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from dacmva.errors import RESUME, DacmvaError
from dacmva.search.ray.scratch import scratch_folder
from dacmva.search.resources import Allocation, Request, allocate
from dacmva.util.processors import usable_cpus

START_TRIES = 3

QUIET_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the journal is the record
}
PRIVATE_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this means loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",  # Tune cannot use the workers that Ray starts in advance
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process starves the workers
}
SET_BY_RAY = ("PYTHONBREAKPOINT", "RAY_AUTH_MODE")  # as it starts, and never put back


@contextmanager
def connected(request: Request) -> Iterator[Allocation]:
    """Ray is up inside this block. A Ray that the program had started itself is left as it is."""
    address = request.address or os.environ.get("RAY_ADDRESS") if _in_ray_job() else request.address
    with ExitStack() as stack:
        import ray

        stack.enter_context(_environment(QUIET_TUNE))
        if not ray.is_initialized():
            stack.callback((logger := logging.getLogger("ray")).setLevel, logger.level)
            stack.enter_context(_environment({}, also_restoring=SET_BY_RAY))
            stack.enter_context(_joined(address) if address else _embedded())
        yield allocate(request, [node["Resources"] for node in ray.nodes() if node["Alive"]])


@contextmanager
def private_ray() -> Iterator[None]:
    """Inside this block there is a Ray that listens on loopback only and calls nobody.

    Use it round a Tuner of your own, which would otherwise start Ray with Ray's defaults, or round
    several studies, which then share its start-up.
    """
    import ray

    with nullcontext() if ray.is_initialized() else _embedded():
        yield


def _in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def _embedded() -> Iterator[None]:
    import ray

    from dacmva.search.ray.internals import forget_token, starting_privately

    with scratch_folder() as scratch:
        # A token that lives only here keeps other users of this machine out, and leaves no file.
        own = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": scratch}
        try:
            # Only while Ray's processes start, which inherit it: the program's others must not.
            with starting_privately(), _environment(PRIVATE_RAY | own):
                forget_token()
                _start_locally()
            yield
        finally:
            ray.shutdown()
            forget_token()


def _start_locally() -> None:
    """On a busy machine Ray's processes may miss their own deadlines, so it gets several tries."""
    import ray

    for tries_left in reversed(range(START_TRIES)):
        try:
            _init("local", include_dashboard=False, num_cpus=usable_cpus())
            return
        except Exception as error:  # Ray raises nothing more particular
            if not tries_left:
                raise DacmvaError(f"Ray did not start: {error} {RESUME}") from error
            ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        try:
            _init(address)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise DacmvaError(
                f"Cannot join the Ray cluster at {address}: {str(error).strip()} Run this on one "
                "of its nodes, or through `ray job submit`."
            ) from None
        yield
    finally:
        ray.shutdown()


def _init(address: str, **options: Any) -> None:
    import ray

    from dacmva.search.ray.internals import ignoring_uv

    with ignoring_uv():
        ray.init(address=address, log_to_driver=False, logging_level=logging.CRITICAL, **options)


@contextmanager
def _environment(values: Mapping[str, str], also_restoring: tuple[str, ...] = ()) -> Iterator[None]:
    """Ray reads these settings from nowhere else. The program's other threads may be changing the
    environment too, so only our own changes are undone.
    """
    before = {name: os.environ.get(name) for name in (*values, *also_restoring)}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, earlier in before.items():
            if name in also_restoring or os.environ.get(name) == values[name]:
                if earlier is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = earlier
