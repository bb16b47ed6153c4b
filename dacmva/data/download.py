"""Fetching a large file over a connection that may break."""

import time
from http import HTTPStatus
from pathlib import Path

import requests
from rich.console import Console
from rich.progress import DownloadColumn, Progress

ATTEMPTS = 6  # in a row that bring nothing new
FIRST_PAUSE = 1.0  # seconds, doubled after each of them
TIMEOUT, CHUNK = 60, 2**16
PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def fetch(url: str, partial: Path) -> None:
    """Complete `partial` from `url`. What has arrived stays there, whatever ends the download."""
    partial.touch()
    failures, most = 0, partial.stat().st_size
    while True:
        try:
            return _fetch_rest(url, partial)
        except requests.RequestException as error:
            size = partial.stat().st_size
            failures, most = 0 if size > most else failures + 1, max(most, size)
            status = error.response.status_code if error.response is not None else 500
            if failures == ATTEMPTS or (status < 500 and status not in PASSING):
                raise
            time.sleep(FIRST_PAUSE * 2**failures)


def _fetch_rest(url: str, partial: Path) -> None:
    have = partial.stat().st_size
    # Offsets count the file's own bytes, so the server must not compress them on the way.
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left to fetch
        response.raise_for_status()
        have *= response.status_code == HTTPStatus.PARTIAL_CONTENT  # or the server starts again
        length = response.headers.get("Content-Length")
        columns = (*Progress.get_default_columns(), DownloadColumn())
        with (
            partial.open("ab" if have else "wb") as file,
            Progress(*columns, console=Console(stderr=True), transient=True) as progress,
        ):
            total = have + int(length) if length else None
            task = progress.add_task(partial.stem, total=total, completed=have)
            for chunk in response.iter_content(CHUNK):
                progress.advance(task, file.write(chunk))
