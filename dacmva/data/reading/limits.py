"""Refusing what is too large to read, before memory or patience runs out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from pandas.io.common import get_handle, infer_compression

from dacmva.errors import InputError

MOST_VALUES = 2_000_000_000  # in one matrix: 8 GB as float32
TEXT_COST = 20  # a cell that is kept as text takes this many times the memory of a number
LONGEST_LINE = 2**25  # bytes; a patient's 900,000 CpG probes take half of that
CHUNK, SAMPLED_BYTES = 2**20, 2**23
SEPARATORS = b"\t,;| "


def check_size(name: str | Path, values: float, as_text: bool = False) -> None:
    """Refuse more values than the limit, or than this process could hold."""
    limit = _limit(as_text)
    about = f"{name} holds about {values:.2g} values"
    advice = "Keep fewer features: a study uses only the few thousand that vary most."
    if values > limit:
        raise InputError(f"{about}, and the limit is {limit:.0e}. {advice}")
    try:
        np.empty((2, int(values)), np.float32)  # reserves the memory without touching it
    except MemoryError:
        raise InputError(f"{about}, which is more than fits in memory here. {advice}") from None


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A file's bytes, decompressed as its name asks, and the file as it is stored."""
    compression = infer_compression(path, "infer")
    with (
        path.open("rb") as stored,
        get_handle(stored, "rb", compression=compression, is_text=False) as opened,
    ):
        yield opened.handle, stored


def check_text_size(path: Path, as_text: bool = False) -> None:
    """Count a text file's cells without parsing them, and judge the rest by the part counted."""
    cells = line = skipped_cells = skipped_bytes = 0
    with unpacked(path) as (content, stored):
        chunk, size = content.read(CHUNK), path.stat().st_size
        separator = max(SEPARATORS, key=chunk.count)
        while chunk:
            codes = np.frombuffer(chunk, np.uint8)
            cells += int(np.count_nonzero(codes == separator) + np.count_nonzero(codes == 10))
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
            line = len(chunk) - end + (line if end < 0 else 0)
            check_size(path, cells, as_text)
            if line > LONGEST_LINE:
                raise InputError(
                    f"{path} has a line beyond the limit of {LONGEST_LINE >> 20} MB. If it is a "
                    "table, keep fewer features or save it as Parquet."
                )
            done = stored.tell()
            rate = (cells - skipped_cells) / max(1, done - skipped_bytes)
            # The rest may compress worse than the start, so only plenty of cells can tell.
            if done > SAMPLED_BYTES or (20 * cells > _limit(as_text) and done > skipped_bytes):
                check_size(path, cells + rate * (size - done), as_text)
            if done > SAMPLED_BYTES:
                return
            if 100 * cells < _limit(as_text) and done < SAMPLED_BYTES / 4:
                skipped_cells, skipped_bytes = cells, done  # a header compresses like nothing else
            chunk = content.read(CHUNK)


def _limit(as_text: bool) -> float:
    return MOST_VALUES / TEXT_COST if as_text else MOST_VALUES
