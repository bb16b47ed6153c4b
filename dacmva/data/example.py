"""Write a simulated cohort as the files that the manual's examples use."""

from pathlib import Path

import numpy as np

from dacmva.data.simulation import simulate

if __name__ == "__main__":
    cohort, rng = simulate(patients=1000).cohort, np.random.default_rng(0)
    clinical = cohort.clinical.rename(columns={"time": "time_years", "group": "cancer"})
    clinical["age"], clinical["stage"] = rng.integers(40, 80, 1000), rng.choice(["I", "II"], 1000)
    a, b = cohort.a.to_frame(), cohort.b.to_frame()
    files = {
        "methylation.tsv": a[:800].T.to_csv(sep="\t"),
        "mrna.csv": b[:800].to_csv(),
        "clinical.csv": clinical[:800].to_csv(),
        "other_mrna.csv": b[800:].to_csv(),
        "other_clinical.csv": clinical[800:].to_csv(),
    }
    if taken := [name for name in files if Path(name).exists()]:
        raise SystemExit(f"{taken[0]} exists already. Run this in an empty folder.")
    for name, text in files.items():
        Path(name).write_text(text)
    print(f"Wrote SIMULATED patients to {', '.join(files)}")
