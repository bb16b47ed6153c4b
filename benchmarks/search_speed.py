"""dacmva's stage B search against the same search in plain Ray Tune, timed as whole processes.

Usage: python benchmarks/search_speed.py [PLAIN_TUNE_SCRIPT]

The yardstick starts Ray with its defaults, so run this where there is no network.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DACMVA, seconds

import dacmva

EPOCHS = 40
JOBS = {
    "wide": {
        "features-a": 5000,
        "features-b": 1000,
        "train-pairs": 440,
        "val-pairs": 55,
        "trials": 16,
    },
    "narrow": {
        "features-a": 97,
        "features-b": 116,
        "train-pairs": 156,
        "val-pairs": 17,
        "trials": 64,
    },
}
SPACE = """
vae-a: {layers: 3, latent: 32, kl_weight: 0, batch_size: 32, learning_rate: 1.0e-4}
vae-b:
  layers: 3
  batch_size: 32
  learning_rate: 1.0e-4
  kl_cycles: 2
  kl_weight: {low: 1.0e-5, high: 1, log: true}
  cm_weight: {low: 0.1, high: 1}
"""


def ours(job, folder):
    rng, count = np.random.default_rng(0), job["train-pairs"] + job["val-pairs"]
    ids = pd.Index([f"p{number}" for number in range(count)], name="patient")
    a, b = (
        pd.DataFrame(rng.random((count, job[f"features-{m}"])), ids).add_prefix(m) for m in "ab"
    )
    split = np.repeat(["train", "validation"], [job["train-pairs"], job["val-pairs"]])
    clinical = pd.DataFrame({"time_years": rng.random(count), "event": 1, "split": split}, ids)
    dacmva.prepare(a, b, clinical, folder / "cohort", split_column="split")
    (folder / "space.yaml").write_text(SPACE)
    options = [
        "--data",
        folder / "cohort",
        "--out",
        folder / "study",
        "--space",
        folder / "space.yaml",
    ]
    seconds(*DACMVA, "tune", "vae-a", *options, "--trials", 1, "--epochs", 1)
    effort = ["--scheduler", "none", "--trials", job["trials"], "--epochs", EPOCHS]
    return seconds(*DACMVA, "tune", "vae-b", *options, *effort)


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[2] / "shared/bench/plain_tune.py"
    yardstick, ratios = Path(sys.argv[1]) if sys.argv[1:] else default, []
    if not yardstick.is_file():
        raise SystemExit(f"{yardstick} does not exist. Name the plain Ray Tune script.")
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            own = ours(job, Path(folder))
        plain = [
            sys.executable,
            yardstick,
            *(f"--{option}={value}" for option, value in job.items()),
        ]
        theirs = {"plain": seconds(*plain), "lean": seconds(*plain, "--lean")}
        print(name, f"dacmva={own:.1f}s", *(f"{k}={v:.1f}s" for k, v in theirs.items()), flush=True)
        ratios += [f"{name}_{kind}={taken / own:.2f}" for kind, taken in theirs.items()]
    print(*ratios)
