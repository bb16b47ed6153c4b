"""Time and peak memory of the commands on simulated cohorts of any size.

Usage: python benchmarks/large_inputs.py cohort PATIENTS FEATURES_A FEATURES_B
       python benchmarks/large_inputs.py text      (a 5 GB methylation matrix, as GDC serves it)
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import pandas as pd
import psutil
from timing import DACMVA

import dacmva

API = """
import dacmva, pandas as pd
a, b, clinical = pd.read_parquet("a.parquet"), pd.read_parquet("b.parquet"), "clinical.csv"
cohort = dacmva.prepare(a, b, clinical, time_unit="years")
del a
model = dacmva.Study(cohort, "api", mp=90, quiet=True).run().models["90"]
dacmva.predict(model, b=b)
"""


def measure(folder, line, words=None):
    """Memory is the largest sum over the command's processes, with shared pages counted once."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(words or [*DACMVA, *line.split()], cwd=folder, stdout=DEVNULL)
    while True:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(p.memory_full_info().pss for p in [process, *process.children(True)])
            )
        with suppress(psutil.TimeoutExpired):
            status = process.wait(0.5)
            break
    print(
        f"{time.perf_counter() - started:6.1f} s {peak / 2**30:5.2f} GB exit {status}: {line}",
        flush=True,
    )


def cohort(folder, patients, features_a, features_b):
    simulated = dacmva.simulate(patients, features_a, features_b, seed=1).cohort
    simulated.a.save(folder / "a.parquet")
    simulated.b.save(folder / "b.parquet")
    simulated.b.to_frame()[:500].to_csv(folder / "500.csv")
    simulated.clinical.to_csv(folder / "clinical.csv")
    del simulated
    measure(
        folder,
        "prepare --a a.parquet --b b.parquet --clinical clinical.csv --time-unit years --out "
        "cohort",
    )
    measure(folder, "run --data cohort --mp 90 --out study")
    model = "study/mp90/model"
    measure(folder, f"predict {model} --b 500.csv --out out.csv")
    measure(folder, f"predict {model} --a a.parquet --b b.parquet --out out.csv")
    measure(folder, f"impute {model} --a a.parquet --out out.parquet")
    measure(folder, f"explain {model} --b 500.csv")
    measure(folder, "report study")
    measure(folder, "run --data cohort --mp 90 --method cm-vae-ov --budget quick --out study")
    measure(folder, "prepare, run and predict in Python", [sys.executable, "-c", API])


def text(folder, probes=22_601, samples=12_039):
    rng = np.random.default_rng(0)
    ids = [f"TCGA-{n // 1000:02d}-{n % 1000:04d}" for n in range(samples)]
    rows = ["\t".join(f"{value:.15f}" for value in rng.random(samples)) for _ in range(100)]
    with (folder / "a.tsv").open("w") as file:
        print("Composite Element REF", *(f"{p}-01A-11D-A123-05" for p in ids), sep="\t", file=file)
        for probe in range(probes):
            print(f"cg{probe:08d}", rows[probe % 100], sep="\t", file=file)
    index = pd.Index(ids, name="patient")
    pd.DataFrame({"time_days": 100, "event": 1}, index).to_csv(folder / "clinical.csv")
    pd.DataFrame({"gene": 0.5}, index).to_csv(folder / "b.csv")
    print(f"{(folder / 'a.tsv').stat().st_size / 1e9:.1f} GB of text")
    measure(folder, "prepare --a a.tsv --b b.csv --clinical clinical.csv --out cohort")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"cohort": cohort, "text": text}[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
