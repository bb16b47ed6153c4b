"""Finding a user's function or class by `module:name`, and sending it to the workers."""

import inspect
import os
import site
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dacmva.errors import InputError
from dacmva.util.arrays import digest

# Objects that no import finds again: a notebook's in the driver, and those sent to a worker.
_known: dict[str, Any] = {}
_packing = threading.Lock()  # cloudpickle has one registry for the whole process


def name_of(code: Callable[..., Any]) -> str:
    """The `module:name` by which `load_object` finds `code` from now on."""
    name = f"{code.__module__}:{getattr(code, '__qualname__', type(code).__name__)}"
    _known[name] = code
    return name


def load_object(name: str) -> Any:
    """`module:name`, from the working folder or an installed package."""
    if name in _known:
        return _known[name]
    if (here := str(_working_folder())) not in sys.path:
        sys.path.append(here)
    try:
        return resolve_name(name)
    except Exception as error:  # importing runs the user's module, which may raise anything
        raise InputError(
            f"Cannot load {name} ({type(error).__name__}: {error}). Name it as MODULE:NAME, from a "
            "file in the working folder or an installed package."
        ) from None


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # a second Ray node on this machine unpacks a job's folder anew
        return Path(os.environ.get("PWD", sys.path[0]))


def accepted_options(code: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that `code` takes."""
    taken = inspect.signature(code).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    return {name: value for name, value in options.items() if takes_any or name in taken}


def source_key(code: Any) -> str:
    """A key that changes when the user edits `code`, so that no stale trial is reused."""
    home, names = inspect.getmodule(code), tuple[str, ...]()
    if home and home.__name__ != "__main__":
        code = home
    else:  # a script also holds the options, which may change; take what the code refers to
        names = getattr(getattr(code, "__code__", None), "co_names", ())
    scope = getattr(code, "__globals__", {})
    parts = [code, *(scope[name] for name in names if name in scope)]
    return digest(*map(_source, parts))


def _source(part: Any) -> str:
    if isinstance(part, str | float | int):
        return repr(part)
    with suppress(OSError, TypeError):
        return inspect.getsource(part)
    members = vars(part).values() if inspect.isclass(part) else [part]  # a notebook's class
    compiled = [member.__code__ for member in members if inspect.isfunction(member)]
    return repr(
        [
            (c.co_code, c.co_names, [k for k in c.co_consts if not inspect.iscode(k)])
            for c in compiled
        ]
    )


def pack(trainer: Any, names: Iterable[str]) -> bytes:
    """A trainer and the named objects, with the code of any module in the working folder."""
    import cloudpickle

    objects, here = {name: load_object(name) for name in names}, _working_folder()
    # The working folder may hold a whole Python, such as a home folder does.
    installed = [Path(place) for place in (sys.prefix, sys.base_prefix, site.getusersitepackages())]
    with _packing:
        registered = cloudpickle.list_registry_pickle_by_value()  # by the program, and to stay so
    own = [
        module
        for name, module in list(sys.modules.items())
        if inspect.ismodule(module)
        and (file := vars(module).get("__file__"))
        and file.startswith(str(here))
        and not any(map(Path(file).is_relative_to, installed))
        and name == module.__name__
        and name not in registered
        and name.partition(".")[0] not in ("dacmva", "__main__")
    ]
    with _packing, ExitStack() as stack:
        for module in own:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps((trainer, objects)))


def unpack(packed: bytes) -> Any:
    """In a worker: the trainer, after which `load_object` finds the objects packed with it."""
    import cloudpickle

    trainer, objects = cloudpickle.loads(packed)
    _known.update(objects)
    return trainer
