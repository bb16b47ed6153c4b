"""Importing a slow library where it is first needed, safely from any thread."""

import threading
from importlib import import_module
from types import ModuleType

_one_at_a_time = threading.RLock()


def late_import(name: str) -> ModuleType:
    """Two threads that enter a package with import cycles, such as SciPy, at once can deadlock."""
    with _one_at_a_time:
        return import_module(name)
