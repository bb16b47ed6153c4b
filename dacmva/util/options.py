"""Option values that may be given as `a,b` text or as a sequence."""

import math
from collections.abc import Iterable

from dacmva.errors import InputError


def listed(value: object) -> list[str]:
    if isinstance(value, str):
        value = value.split(",")
    items = value if isinstance(value, Iterable) else [] if value is None else [value]
    return list(dict.fromkeys(text for item in items if (text := str(item).strip())))


def listed_numbers(option: str, value: object) -> list[float]:
    numbers = []
    for item in listed(value):
        try:
            numbers.append(float(item))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise InputError(f"{option} takes numbers with commas between, not {item!r}.")
    return list(dict.fromkeys(numbers))
