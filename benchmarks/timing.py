"""What the benchmarks share: running a whole process against the clock."""

import subprocess
import sys
import time

DACMVA = [sys.executable, "-m", "dacmva"]


def seconds(*words):
    """The wall time of a command, which must succeed."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - started
