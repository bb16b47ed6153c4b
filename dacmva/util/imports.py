"""Importing a slow library where it is first needed, safely from any thread."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

_one_at_a_time = threading.RLock()


def late_import(name: str) -> ModuleType:
    """Two threads that enter a package with import cycles, such as SciPy, at once can deadlock."""
    with _one_at_a_time:
        return import_module(name)


@contextmanager
def uncollected() -> Iterator[None]:
    """Keep the collector off modules that load here. Only for a process of our own."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
