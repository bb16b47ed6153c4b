"""The failures that reach a user as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

RESUME = "Finished trials are safe, and the same command resumes from them."


class DacmvaError(Exception):
    """Work that could not be finished. The command exits with `exit_status`."""

    exit_status = 1


class InputError(DacmvaError, ValueError):
    """A mistake in a file or an option. The message names the place and the fix."""

    exit_status = 2


def examples(values: Iterable[object], most: int = 3) -> str:
    """Quote the first few values, for a message."""
    shown = [repr(str(value)) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists the known words."""
    known = list(known)
    if near := get_close_matches(str(word), known, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from {examples(known, 24)}."


def check_choice(option: str, value: object, choices: Iterable[str | None]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f"{option} {value} is unknown. {suggest(value, filter(None, choices))}")
