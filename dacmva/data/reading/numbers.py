"""Cells of text as numbers."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dacmva.errors import InputError
from dacmva.util.arrays import Array

MISSING = frozenset(
    {"", ".", "-", "--", "'--", "?", "na", "n/a", "#n/a", "n.a.", "na,na", "<na>", "nan", "null"}
    | {"not reported", "not available", "unknown", "missing", "[unknown]", "[not available]"}
    | {"[not applicable]", "[not evaluated]", "[discrepancy]", "not applicable"}
    | {"#null!", "#div/0!", "#value!", "#num!", "#ref!", "\\n", "unk", "nask", "asku", "navu"}
)
NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
GROUPED = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 may be a thousand times 1.234
# What statistics packages and registries write for a missing number.
MISSING_CODES = (
    *(9, 99, 777, 888, 997, 998, 999, 999.9, 7777, 8888, 9997, 9998, 9999, 99999, 999999),
    *(-1, -7, -8, -9, -77, -88, -99, -888, -999, -9999),
)
LEAST_TO_JUDGE = 10  # ordinary values, beside which a code can stand out

Place = Callable[[int], str]  # where a cell is, for a message


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def numeric_share(cells: Iterable[str]) -> float:
    """Of the cells that are not missing; 1 if all are."""
    text = _cleaned(pa.array(list(cells), pa.string())).drop_null()
    return pc.mean(pc.match_substring_regex(text, NUMBER)).as_py() if len(text) else 1.0


def missing_codes(values: Array) -> list[float]:
    """Those of a column's values, such as 999 or -9, that stand out as codes for a gap."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    suspect = np.isin(levels, MISSING_CODES)
    others = levels[~suspect]
    if counts[~suspect].sum() < LEAST_TO_JUDGE:
        return []
    low, high, commonest = others[0], others[-1], counts[~suspect & (levels != 0)].max(initial=1)

    def is_code(value: float, count: int) -> bool:
        if value < 0:  # unless it is the -1 of -1, 0 and 1
            return bool(low >= 0 and (value < -1 or len(others) > 5))
        if value == 9:
            return bool(high <= 4 and low >= 0 and not (others % 1).any())
        beyond = value > 2 * max(high, -low) or (count > 1 and value > 1.5 * high - 0.5 * low)
        return bool(beyond or (count >= 3 * commonest and len(others) > 20))

    pairs = zip(levels[suspect], counts[suspect], strict=True)
    return [float(value) for value, count in pairs if is_code(value, count)]


class NumberReader:
    """Reads the numbers of one matrix or one column, in parts. Call `finish` after the last.

    A comma is a decimal mark only if the values show that it cannot be separating thousands.
    """

    def __init__(self, delimiter: str) -> None:
        self.doubted = "." if delimiter == ";" else ","
        self.first: dict[str, str] = {}  # where each mark was first seen
        self.proven = False

    def read(self, cells: list[str], place: Place) -> Array:
        text = pa.array(cells, pa.string())
        gaps = pc.is_in(text, pa.array(["", "NA"]))
        try:
            values = pc.if_else(gaps, None, text).cast(pa.float64())
        except pa.ArrowInvalid:
            text = _cleaned(text)
            wrong = pc.index(pc.match_substring_regex(text, NUMBER), False).as_py()
            if wrong >= 0:
                raise _not_a_number(place(wrong), cells[wrong]) from None
            values = pc.replace_substring(text, ",", ".").cast(pa.float64())
            self._note(",", text, place)
        self._note(".", text, place)
        numbers = values.to_numpy(zero_copy_only=False)
        if (wild := np.flatnonzero(np.abs(numbers) > np.finfo(np.float32).max)).size:
            raise _not_a_number(place(int(wild[0])), cells[wild[0]])
        return numbers

    def finish(self) -> None:
        if len(self.first) > 1:
            raise InputError(
                f"{self.first[',']} has a comma, and {self.first['.']} has a point. Write all "
                "numbers with one decimal mark and no thousands separator."
            )
        if self.doubted in self.first and not self.proven:
            raise InputError(
                f"{self.first[self.doubted]} is ambiguous: {self.doubted!r} may mark decimals or "
                "thousands. Save the file comma-separated, with decimal points and no thousands "
                "separator."
            )

    def _note(self, mark: str, text: pa.Array, place: Place) -> None:
        if mark in self.first and (self.proven or mark != self.doubted):
            return
        has_mark = pc.match_substring(text, mark)
        if (first := pc.index(has_mark, True).as_py()) < 0:
            return
        self.first.setdefault(mark, f"{place(first)} ({text[first].as_py()!r})")
        if mark == self.doubted:
            self.proven = not pc.all(
                pc.match_substring_regex(text.filter(has_mark), GROUPED)
            ).as_py()


def _cleaned(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)


def _not_a_number(place: str, cell: str) -> InputError:
    return InputError(
        f"{place}: {cell!r} is not a finite number. Write it plainly, with no unit or thousands "
        "separator, or leave the cell empty if it is missing."
    )
