"""The driver's processor time and memory over 1,000 trials that do no work.

Usage: python benchmarks/driver_cost.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from dacmva.search.journal import JOURNAL

TRIALS = 1000

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        words = [
            sys.executable,
            "-m",
            "tests.drive",
            folder,
            '{"scheduler": "asha", "sampler": "tpe"}',
            "{}",
            str(TRIALS),
            "6",
        ]
        driver, journal = (
            psutil.Popen(words, cwd=Path(__file__).parents[1], stdout=subprocess.DEVNULL),
            Path(folder, JOURNAL),
        )
        marks = []
        for count in (100, 500, TRIALS):
            while not journal.exists() or journal.read_bytes().count(b'"event": "start"') < count:
                time.sleep(0.1)
            marks.append((count, sum(driver.cpu_times()[:2]), time.perf_counter()))
            print(f"trial {count}: driver holds {driver.memory_info().rss / 2**20:.0f} MB")
        trials, processor, wall = (
            last - first for first, last in zip(marks[0], marks[-1], strict=True)
        )
        print(
            f"a trial costs the driver {1000 * processor / trials:.1f} ms, and takes "
            f"{1000 * wall / trials:.1f} ms"
        )
        driver.wait()
        print("files kept:", sum(1 for _ in Path(folder, "storage").rglob("*.safetensors")))
