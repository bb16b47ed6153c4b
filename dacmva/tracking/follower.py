"""The process that keeps MLflow level with a study's journal. It is the store's only writer."""

import os
import sys
import threading
import traceback
from pathlib import Path

from filelock import FileLock

from dacmva.tracking.tracker import URI_VARIABLE
from dacmva.util.imports import uncollected

PAUSE_SECONDS, LONGEST_PAUSE = 2, 60


def follow(study: Path, uri: str) -> bool:
    """Copy until standard input closes. Returns whether MLflow is level at the end."""
    ended = threading.Event()

    def await_end() -> None:
        os.read(sys.stdin.fileno(), 1)
        ended.set()

    threading.Thread(target=await_end, daemon=True).start()
    mirror, pause = None, PAUSE_SECONDS
    while True:
        last = ended.is_set()
        try:
            if not mirror:
                with uncollected():
                    from dacmva.tracking.mirror import Mirror

                    mirror = Mirror(study, uri)
            mirror.catch_up()
            if last:
                mirror.close()
            pause = PAUSE_SECONDS
        except Exception as error:
            # A request may have half succeeded, so start again from what the store says.
            mirror, pause = None, min(2 * pause, LONGEST_PAUSE)
            last = ended.is_set()  # the driver is waiting, so this is no time to try again
            print(*traceback.format_exception_only(error), file=sys.stderr, flush=True)
        if last:
            return mirror is not None
        ended.wait(pause)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with FileLock(folder / ".tracking.lock"):  # a killed driver's follower may still be finishing
        level = follow(folder, os.environ[URI_VARIABLE])
    os._exit(0 if level else 1)  # MLflow's libraries take a second to unload
