"""The Isomap effect at 100 labels, under each reading of what the paper leaves unsaid.

`few`, `helped` and `full` are the accuracies at [100, 100], [100, 7000] and [7000, 7000].

Usage: python benchmarks/isomap_effect.py TABLE.parquet REPEATS
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from dacmva.scarcity.datasets import from_tables
from dacmva.scarcity.embeddings import isomap, scaled
from dacmva.scarcity.grid import Grid
from dacmva.scarcity.predictors import classifier

SIZE = {"dimensions": 50}


def readings(x, y, test_x, test_y):
    def embedded(scaling):
        pairs = ((x[:rows], test_x) for rows in (100, 7000))
        pairs = (scaled(*pair, scaling) if scaling else pair for pair in pairs)
        return [isomap(*pair, SIZE, 0) for pair in pairs]

    def accuracy(model, pair, labels):
        return model.fit(pair[0][:labels], y[:labels]).score(pair[1], test_y)

    def cells(pairs, scaling="common", penalty=1, model=None):
        small, large = (scaled(*pair, scaling) if scaling else pair for pair in pairs)
        model = model or classifier("linear", penalty, 0)
        cases = {"few": (small, 100), "helped": (large, 100), "full": (large, 7000)}
        return {name: accuracy(model, *case) for name, case in cases.items()}

    pixels = embedded(None)
    ours = cells(pixels)
    yield "ours", ours
    yield "penalty 0.0001", cells(pixels, penalty=1e-4)
    yield "penalty 100", cells(pixels, penalty=100)
    yield "each pixel standardised", cells(embedded("standard"))
    yield "each dimension standardised", cells(pixels, "standard")
    defaults_of_2017 = OneVsRestClassifier(LogisticRegression(solver="liblinear"))
    yield "scikit-learn of 2017, unscaled", cells(pixels, None, model=defaults_of_2017)
    raw = accuracy(classifier("linear", 1, 0), scaled(x, test_x, "common"), 7000)
    yield "pixels as the ceiling", ours | {"full": raw}
    joint = (np.vstack([x[:rows], test_x]) for rows in (100, 7000))
    joint = (isomap(rows, rows[:1], SIZE, 0)[0] for rows in joint)
    yield "test rows in the embedding", cells([np.split(rows, [-len(test_x)]) for rows in joint])
    apart = (isomap(x[100:end], np.vstack([x[:100], test_x]), SIZE, 0)[1] for end in (200, 7000))
    apart = [np.split(rows, [100]) for rows in apart]
    apart = [accuracy(classifier("linear", 1, 0), scaled(*pair, "common"), 100) for pair in apart]
    yield "labelled rows not embedded", ours | {"few": apart[0], "helped": apart[1]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    dataset, rows = from_tables([sys.argv[1]], ["label"], [], "5"), []
    (x,), y = dataset.tables.values(), dataset.targets["label"]
    grid = Grid.fitting(dataset.labelled, 7000, 4)
    for repeat in range(int(sys.argv[2])):
        train, test = grid.draw(dataset.labelled, 0, repeat)
        found = readings(x[train] / 255, y[train], x[test] / 255, y[test])
        rows += [cells | {"reading": name} for name, cells in found]
    for name, table in pd.DataFrame(rows).groupby("reading", sort=False):
        gain, gap = table["helped"] - table["few"], table["full"] - table["few"]
        effect = gain.mean() / gap.mean()
        error = np.std(gain - effect * gap, ddof=1) / gap.mean() / np.sqrt(len(table))
        means = (f"{cell}={table[cell].mean():.3f}" for cell in ("few", "helped", "full"))
        print(f"{name:32}", *means, f"effect={100 * effect:.1f} +/- {100 * error:.1f}%")
