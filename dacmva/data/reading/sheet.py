"""Delimited text and Excel sheets as a header and rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from lzma import LZMAError
from pathlib import Path
from tarfile import TarError
from typing import Any, TypeVar
from zipfile import BadZipFile, ZipFile, is_zipfile
from zlib import error as ZlibError

import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineError

from dacmva.data.reading.annotated import Row, annotated_layout
from dacmva.data.reading.limits import LONGEST_LINE, check_size, check_text_size, unpacked
from dacmva.errors import InputError, examples

PREVIEW_ROWS = 60
DELIMITERS = "\t;,|"  # a tie goes to the earlier, since commas also mark decimals
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
FRACTION = re.compile(r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*")
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # what Excel, R and Windows write
SNIFFED_BYTES = 2**22
BYTES_AN_EXCEL_CELL = 30

Item = TypeVar("Item")


@dataclass(frozen=True)
class Sheet:
    """`rows` can be read once. `preview` holds its first rows, which it yields too."""

    header: list[str]
    preview: list[Row]
    rows: Iterator[Row]
    delimiter: str
    label_columns: int = 0  # at the left, if the format says how many describe the rows


def split_part(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx/Sheet` and `data.h5mu/rna` name one part of a file."""
    if path.parent.is_file():
        return path.parent, path.name
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return path, None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises for an unreadable file into one message."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not text in a known encoding. Save it as UTF-8 (in Excel, as 'CSV UTF-8' "
            "or .xlsx)."
        ) from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory here. Keep fewer features.") from None
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs the package {error.name or error}. Install dacmva's "
            "`formats` extra, or save the file as CSV."
        ) from None
    except (
        OSError,
        EOFError,
        ValueError,
        csv.Error,
        BadZipFile,
        ZlibError,
        LZMAError,
        TarError,
        CalamineError,
    ) as error:
        raise InputError(f"Cannot read {path}: {error}. Is it complete and well named?") from None


@contextmanager
def open_sheet(path: Path, clinical: bool = False) -> Iterator[Sheet]:
    """A file's table. Of one that also describes its samples, `clinical` takes that part."""
    file, part = split_part(path)
    if file.suffix.lower() in EXCEL:
        yield _sheet(path, _excel_rows(file, part), "", clinical)
        return
    with unpacked(path) as (content, _):
        start = content.read(SNIFFED_BYTES)
    # The clinical part of a series matrix or a GCT file is a small part of it.
    check_text_size(path, as_text=clinical and not start.startswith((b"!S", b"#1.")))
    with unpacked(path) as (content, _):
        text = io.TextIOWrapper(content, _encoding(start), newline="")
        lines = iter(lambda: text.readline(LONGEST_LINE).lstrip("\ufeff"), "")
        first = _preview(lines, len)
        delimiter = _delimiter(first)
        reader = _reader(chain(first, lines), delimiter)
        yield _sheet(path, ((reader.line_num, cells) for cells in reader), delimiter, clinical)


def _encoding(start: bytes) -> str:
    if len(start) == SNIFFED_BYTES:  # which may end inside a character
        start = start.rstrip(bytes(range(128, 256)))
    if (found := from_bytes(start, cp_isolation=ENCODINGS, threshold=1).best()) is None:
        raise UnicodeError
    return found.encoding


def _preview(items: Iterator[Item], size: Callable[[Item], int]) -> list[Item]:
    """The first lines or rows, and fewer of them if they are very long."""
    first, total = [], 0
    for item in islice(items, PREVIEW_ROWS):
        first.append(item)
        if (total := total + size(item)) > LONGEST_LINE / 4 and len(first) > 2:
            break
    return first


def _reader(lines: Iterator[str] | list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _delimiter(lines: list[str]) -> str:
    """The character that splits most lines into equally many cells."""
    lines = [line for line in lines if line.strip()]

    def agreement(delimiter: str) -> int:
        try:
            widths = Counter(len(cells) for cells in _reader(lines, delimiter) if len(cells) > 1)
        except csv.Error:
            return 0
        return max(widths.values(), default=0)

    best = max(DELIMITERS, key=agreement)
    return " " if agreement(best) <= 1 < agreement(" ") else best


def _excel_rows(file: Path, name: str | None) -> Iterator[Row]:
    if is_zipfile(file):
        with ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_size(file, size / BYTES_AN_EXCEL_CELL, as_text=True)
    sheets = pd.read_excel(
        file,
        [name] if name else None,
        header=None,
        dtype=object,
        na_filter=False,
        engine="calamine",
    )
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1}
    if len(tables) > 1:
        raise InputError(
            f"{file} has several sheets ({examples(tables)}). "
            f"Name one, as in {file / next(iter(tables))}."
        )
    for table in tables.values():
        yield from enumerate(([str(cell) for cell in row] for row in table.to_numpy()), 1)


def _sheet(path: Path, rows: Iterator[Row], delimiter: str, clinical: bool) -> Sheet:
    rows = (row for row in rows if any(map(str.strip, row[1])))
    start = list(islice(rows, 1))
    layout = annotated_layout(path, start[0], rows, clinical) if start else None
    names, rows, label_columns = layout or (*_find_header(path, chain(start, rows)), 0)
    preview = _preview(rows, lambda row: len(row[1]))
    header = [name.strip() for name in names]
    header[0] = header[0].lstrip("# ")
    # R leaves out the header's first cell.
    if preview and all(len(cells) == len(header) + 1 for _, cells in preview):
        header = ["", *header] if any(cells[-1].strip() for _, cells in preview) else header

    def body(rows: Iterator[Row] | list[Row]) -> Iterator[Row]:
        for line, cells in rows:
            if cells == names or cells[0].startswith("# "):  # a pasted header, or a remark
                continue
            if any(map(str.strip, cells[len(header) :])):
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells, and the header has "
                    f"{len(header)}. Put quotes round any value that holds the separator."
                )
            yield line, cells[: len(header)] if len(cells) > len(header) else cells

    return Sheet(header, list(body(preview)), body(chain(preview, rows)), delimiter, label_columns)


def _find_header(path: Path, rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]]:
    """The header and the rows under it, past any titles and comments."""
    first = _preview(rows, lambda row: len(row[1]))
    filled = [sum(map(bool, map(str.strip, cells))) for _, cells in first]
    commented = [cells[0].lstrip().startswith("#") for _, cells in first]
    wide = [n for n, count in enumerate(filled) if 2 * count >= max(filled) > 1]
    wide = [n for n in wide if filled[n] > 1 or (len(first[n][1]) > 1 and not first[n][1][0])]
    if not wide or wide[0] == len(first) - 1:
        raise InputError(f"{path} holds no table. It needs a header and a row of values.")
    place = next((n for n in wide if not commented[n]), wide[0])
    if 2 * sum(bool(FRACTION.fullmatch(cell)) for cell in first[place][1]) >= filled[place]:
        if not (place - 1 in wide and commented[place - 1]):
            raise InputError(
                f"{path}, line {first[place][0]}: the table starts with numbers. Add a header row."
            )
        place -= 1
    return first[place][1], chain(first[place + 1 :], rows)
