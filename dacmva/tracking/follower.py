"""The process that keeps MLflow level with a study's journal. It is the store's only writer."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dacmva.tracking.tracker import HAS_MESSAGE, LOG, URI_VARIABLE, behind
from dacmva.util.imports import uncollected

PAUSE_SECONDS, LONGEST_PAUSE = 2, 60
REFUSED = (
    "MLflow refused this study's record: {}. No result is lost, but MLflow will lack it until you "
    "mend that (the address, your credentials or your rights there) and run the command again."
)


def follow(study: Path, uri: str) -> str | None:
    """Copy until standard input closes. Returns what to tell the user, unless MLflow is level."""
    ended, here = threading.Event(), Path.cwd()

    def await_end() -> None:
        os.read(sys.stdin.fileno(), 1)
        ended.set()

    threading.Thread(target=await_end, daemon=True).start()
    with uncollected():
        from dacmva.tracking.faults import is_outage, one_line
        from dacmva.tracking.mirror import Mirror

    mirror, pause = None, PAUSE_SECONDS
    left_out: dict[str, str] = {}
    while True:
        last = ended.is_set()
        with suppress(OSError):
            os.chdir(here)  # a second Ray node on this machine unpacks a job's folder anew
        try:
            mirror = mirror or Mirror(study, uri, left_out)
            mirror.catch_up(last)
            if last:
                return _tell_of(left_out)
            pause = PAUSE_SECONDS
        except Exception as error:
            # A request may have half succeeded, so start again from what the store says.
            mirror, pause = None, min(2 * pause, LONGEST_PAUSE)
            print(one_line(error), file=sys.stderr, flush=True)
            if ended.is_set():  # the driver is waiting, so this is no time to try again
                return behind(study) if is_outage(error) else REFUSED.format(one_line(error))
        ended.wait(pause)


def _tell_of(left_out: dict[str, str]) -> str | None:
    lines = [f"{what}: {why}" for what, why in left_out.items()]
    print(*lines, sep="\n", file=sys.stderr)
    more = f" ({LOG} lists {len(lines) - 1} more)" * (len(lines) > 1)
    return f"MLflow has all but {lines[0]}{more}. The study itself is whole." if lines else None


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with FileLock(folder / ".tracking.lock"):  # a killed driver's follower may still be finishing
        message = follow(folder, os.environ[URI_VARIABLE])
    sys.stdout.flush()
    print(message or "", file=sys.stderr, flush=True)
    os._exit(HAS_MESSAGE if message else 0)  # MLflow's libraries take a second to unload
