"""How the Isomap effect at 100 labels depends on logistic regression's penalty and on scaling.

Each embedding is fitted once. `raw` is the accuracy of 100 labels with no embedding.

Usage: python benchmarks/isomap_effect.py TABLE.parquet standard|common REPEATS
"""

import sys
import warnings

import numpy as np
import pandas as pd

from dacmva.scarcity.datasets import from_tables
from dacmva.scarcity.embeddings import isomap, scaled
from dacmva.scarcity.grid import Grid
from dacmva.scarcity.predictors import score

PENALTIES = (1e-4, 1e-2, 1, 100, 1000)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    dataset, rows = from_tables([sys.argv[1]], ["label"], [], "5"), []
    (x,), y, grid = (
        dataset.tables.values(),
        dataset.targets["label"],
        Grid.fitting(dataset.labelled, 7000, 4),
    )
    for repeat in range(int(sys.argv[3])):
        train, test = grid.draw(dataset.labelled, 0, repeat)
        raw, every = (scaled(x[train[:count]], x[test], sys.argv[2]) for count in (100, 7000))
        small, large = (
            scaled(*isomap(*pair, {"dimensions": 50}, 0), "common") for pair in (raw, every)
        )
        cells = {
            "raw": (raw, 100),
            "few": (small, 100),
            "helped": (large, 100),
            "full": (large, 7000),
        }
        for penalty in PENALTIES:
            rows.append({"penalty": penalty})
            for name, ((known, new), count) in cells.items():
                rows[-1][name] = score(
                    "linear", known[:count], y[train[:count]], new, y[test], penalty, 0
                )
    for penalty, table in pd.DataFrame(rows).groupby("penalty"):
        gain, gap = table["helped"] - table["few"], table["full"] - table["few"]
        effect = gain.mean() / gap.mean()
        error = np.std(gain - effect * gap, ddof=1) / gap.mean() / np.sqrt(len(table))
        means = (f"{name}={table[name].mean():.3f}" for name in cells)
        print(f"penalty={penalty:g}", *means, f"effect={100 * effect:.1f} +/- {100 * error:.1f}%")
