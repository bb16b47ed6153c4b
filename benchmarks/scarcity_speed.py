"""The scarcity grid against a scikit-learn loop that fits a pipeline for each cell.

Both do two repeats of PCA and Isomap with logistic regression, on every core.

Usage: python benchmarks/scarcity_speed.py TABLE TARGETS [standard|common]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import Isomap
from timing import DACMVA, seconds

from dacmva.scarcity.datasets import from_tables
from dacmva.scarcity.embeddings import DENSE_UP_TO, scaled
from dacmva.scarcity.grid import Grid
from dacmva.util.arrays import derive_seed


def plain(dataset, grid, cell, scaling):
    (x,), y = dataset.tables.values(), dataset.targets[cell.target]
    train, test = grid.draw(dataset.labelled, 0, cell.repeat - 1)
    size, solver = min(50, cell.rows // 2), "arpack" if cell.rows > DENSE_UP_TO else "dense"
    embedding = {
        "pca": PCA(min(50, cell.rows - 1), random_state=derive_seed(0, "cell", cell.repeat - 1)),
        "isomap": Isomap(n_neighbors=5, n_components=size, eigen_solver=solver),
    }[cell.embedding]
    known, new = scaled(x[train[: cell.rows]], x[test], scaling)
    known, new = scaled(embedding.fit_transform(known), embedding.transform(new), "common")
    fit = LogisticRegression(max_iter=3000).fit(known[: cell.labels], y[train[: cell.labels]])
    return fit.score(new, y[test])


if __name__ == "__main__":
    table, targets, scaling = [*sys.argv[1:], "standard"][:3]
    with tempfile.TemporaryDirectory() as folder:
        options = f"--repeats 2 --embeddings pca,isomap --predictors linear --scaling {scaling}"
        ours = seconds(
            *DACMVA,
            "scarcity",
            "--table",
            table,
            "--targets",
            targets,
            "--out",
            folder,
            *options.split(),
        )
        scores = pd.read_parquet(next(Path(folder).glob("results/*/scores.parquet")))
    warnings.simplefilter("ignore")
    started, dataset = time.perf_counter(), from_tables([table], targets.split(","), [], "5")
    grid = Grid.fitting(dataset.labelled, 7000, 4)
    theirs = [plain(dataset, grid, cell, scaling) for cell in scores.itertuples()]
    loop, gaps = time.perf_counter() - started, np.abs(scores["score"] - theirs)
    print(f"dacmva={ours:.1f}s loop={loop:.1f}s ratio={loop / ours:.2f}")
    print(
        f"{(gaps < 1e-9).sum()} of {len(gaps)} scores are equal; the largest gap is "
        f"{gaps.max():.3f}"
    )
