"""Temporary folders for Ray, which may spill patients' data into them."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX, LOCK = "dacmva-", ".lock"
# A Unix socket's path has at most 103 bytes, of which Ray's names take 68 and ours 16.
LONGEST_PARENT = 19


@contextmanager
def scratch_folder() -> Iterator[str]:
    """A folder that only this user can enter, removed after the block or, if killed, next time."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    if os.name == "posix" and len(os.fsencode(parent)) > LONGEST_PARENT:
        parent = "/tmp"
    Path(parent).mkdir(parents=True, exist_ok=True)
    mark = f".on-{socket.gethostname()}"  # another machine's locks may not show here
    for marked in Path(parent).glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            if (marked / mark).exists() and not marked.is_symlink():
                with FileLock(marked / LOCK, timeout=0):
                    shutil.rmtree(marked)
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent, ignore_cleanup_errors=True) as made,
        FileLock(Path(made, LOCK)),
    ):
        Path(made, mark).touch()
        yield made
