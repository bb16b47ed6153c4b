"""Embeddings. Each is fitted on training rows alone, and maps them and the test rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import SparseEfficiencyWarning
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap

from dacmva.models.network import Network
from dacmva.util.arrays import Array, unnest

NEIGHBOURS = 5
DENSE_UP_TO = 500  # rows; past that, finding only the leading eigenvectors is quicker

Pair = tuple[Array, Array]  # training rows and test rows


def scaled(train: Array, test: Array, scaling: str) -> Pair:
    """Gaps filled, centred, and with variance 1: for each feature, or on average if "common"."""
    seen = ~np.isnan(train)
    mean = np.nansum(train, axis=0, dtype=np.float64) / np.maximum(seen.sum(axis=0), 1)
    train, test = (np.nan_to_num(rows - mean) for rows in (train, test))
    spread = train.std(axis=0)
    spread = np.full_like(spread, np.sqrt((spread**2).mean())) if scaling == "common" else spread
    spread[spread <= 1e-9 * np.abs(mean)] = np.inf  # a constant says nothing
    return train / spread, test / spread


def pca(train: Array, test: Array, config: dict[str, Any], seed: int) -> Pair:
    fit = PCA(min(config["dimensions"], len(train) - 1, train.shape[1]), random_state=seed)
    return fit.fit_transform(train), fit.transform(test)


def isomap(train: Array, test: Array, config: dict[str, Any], seed: int) -> Pair:
    """A disconnected neighbour graph is joined at its nearest points."""
    dimensions = min(config["dimensions"], len(train) // 2)
    solver = "arpack" if len(train) > DENSE_UP_TO else "dense"
    while True:
        fit = Isomap(n_neighbors=NEIGHBOURS, n_components=dimensions, eigen_solver=solver)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The number of connected components")
                warnings.simplefilter("ignore", SparseEfficiencyWarning)
                return fit.fit_transform(train), fit.transform(test)
        except ValueError as error:
            # Paths through a graph need not fit into that many Euclidean dimensions.
            if "negative eigenvalues" not in str(error) or dimensions == 1:
                raise
            dimensions //= 2


def vae(train: Array, test: Array, config: dict[str, Any], seed: int) -> Pair:
    """Stage A's VAE, for as many steps whatever the number of rows. It gives the latent means."""
    from dacmva.methods.paper.trainers.vae import VaeTrainer
    from dacmva.nn.process import prepare_process

    prepare_process(threads=1)
    data = vae_data(train)
    batches = -(-data["train_rows"].size // config["vae"]["batch_size"])
    trainer = VaeTrainer(data, config["vae"], [seed], max(6, config["steps"] // batches))
    while not trainer.finished:
        trainer.step()
    if trainer.result(0).flaw == "diverged":
        raise FloatingPointError("the VAE diverged")
    encoder = Network.from_arrays(unnest("encoder.0", trainer.export(0)))
    means = encoder.first_outputs(config["vae"]["latent"])
    return means(train), means(test)


def vae_data(rows: Array) -> dict[str, Array]:
    held = np.arange(len(rows)) % 10 == 0
    numbers = {"train_rows": np.flatnonzero(~held)[None], "held_rows": np.flatnonzero(held)[None]}
    return {"x": rows.astype(np.float32), "binary": np.array(False), **numbers}


EMBEDDINGS: dict[str, Callable[[Array, Array, dict[str, Any], int], Pair]] = {
    "none": lambda train, test, config, seed: (train, test),
    "pca": pca,
    "isomap": isomap,
    "vae": vae,
}
