"""Markdown tables in which users' text stays text."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

UNDEFINED = "n/a"


def escape(text: object) -> str:
    return re.sub(r"([\\`*\[\]|<>&])", r"\\\1", " ".join(str(text).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(escape, line))} |" for line in lines)


def interval(row: Any, signed: bool = False) -> str:
    """A row's `estimate (low to high)`."""
    if math.isnan(row["estimate"]):
        return UNDEFINED
    form = "+.3f" if signed else ".3f"
    bounds = "" if math.isnan(row["low"]) else f" ({row['low']:{form}} to {row['high']:{form}})"
    return f"{row['estimate']:{form}}{bounds}"


def p_value(p: float) -> str:
    return UNDEFINED if math.isnan(p) else f"{p:.1e}" if p < 0.001 else f"{p:.3f}"
