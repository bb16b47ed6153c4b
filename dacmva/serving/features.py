"""Finding a model's features in a new file, by name or through a mapping table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dacmva.data.counts import looks_like_counts
from dacmva.data.matrix import Matrix
from dacmva.data.reading.feature_names import match_features
from dacmva.data.reading.frames import Source
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.table import read_table
from dacmva.data.scaling import Scaler
from dacmva.errors import InputError

FeatureMap = tuple[list[str], list[str]]


def read_feature_map(source: Source) -> FeatureMap:
    """Two columns of names, in either order. A header is one more pair, which matches nothing."""
    table = read_table(source, "--feature-map")
    if (width := table.cells.shape[1]) != 2:
        raise InputError(
            f"{table.name} has {width} columns. --feature-map takes two: each feature's name in "
            "the new file, and its name in the model."
        )
    rows = [list(table.cells.columns), *table.cells.to_numpy().tolist()]
    pairs = [pair for pair in rows if not any(map(is_missing, pair))]
    return [first for first, _ in pairs], [second for _, second in pairs]


def aliases(feature_map: FeatureMap | None, scaler: Scaler) -> pd.Series:
    """The model's feature for each name under which a file may hold it, its own name included.

    A name that the table gives to several of the model's features counts for none.
    """
    own = pd.Series(scaler.features, scaler.features)
    if not feature_map:
        return own
    sides = []
    for names, targets in (feature_map, feature_map[::-1]):
        distinct = pd.Index(targets).unique()
        places = match_features(distinct, scaler.features)[distinct.get_indexer(targets)]
        pairs = pd.DataFrame({"name": names, "place": places})[places >= 0].drop_duplicates()
        sides.append(pairs.drop_duplicates("name", keep=False))
    pairs = max(sides, key=lambda side: side["place"].nunique())
    mapped = pd.Series(scaler.features[pairs["place"]], pd.Index(pairs["name"]))
    return pd.concat([own[~own.index.isin(mapped.index)], mapped])


def under_model_names(matrix: Matrix, names: pd.Series) -> Matrix:
    """`matrix` has features from the index of `aliases`. Several for one feature are combined."""
    features = pd.Index(names[matrix.features])
    if features.is_unique:
        return replace(matrix, features=features)
    groups = pd.DataFrame(matrix.values.T).groupby(features.to_numpy())
    table = groups.sum(min_count=1) if looks_like_counts(matrix.values) else groups.mean()
    return replace(matrix, features=table.index, values=table.to_numpy(np.float32).T)
