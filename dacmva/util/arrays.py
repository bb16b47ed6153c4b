"""Plain arrays, which are all that one stage hands the next, and the keys that name them."""

import hashlib
import json
from typing import Any, TypeVar

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Arrays = dict[str, Array]
Rows = TypeVar("Rows", bound=Any)  # an array or an index


def digest(*parts: object) -> str:
    """A short key that changes whenever any part does. Parts are arrays or JSON values."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).ravel().data)
        else:
            value = part.tolist() if isinstance(part, np.ndarray) else part
            state.update(json.dumps([value], sort_keys=True).encode())
    return state.hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """A seed for one purpose, independent of the seed for any other."""
    return int(digest(*parts), 16) % 2**31


def passes(rows: int, most: int = 1024) -> list[Array]:
    """Row numbers in runs short enough that a run's temporaries stay small."""
    return np.split(np.arange(rows), range(most, rows, most))


def spaced(rows: Rows, most: int) -> Rows:
    """At most `most` of the rows, spread evenly through them."""
    return rows[:: max(1, -(-len(rows) // most))]


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": value for name, value in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in arrays.items() if name.startswith(start)}


def nan_median(values: Array, axis: int) -> Array:
    """The median of what is not NaN. Where nothing is, it is NaN, without NumPy's warning."""
    ordered = np.sort(values, axis=axis)  # gaps sort last
    count = np.count_nonzero(~np.isnan(values), axis=axis, keepdims=True)
    below, above = (np.take_along_axis(ordered, n // 2, axis) for n in (count - 1, count))
    return ((below + above) / 2).squeeze(axis)
