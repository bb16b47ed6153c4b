"""Sequencing counts: telling them from other measurements, and their logarithm."""

from dataclasses import replace

import numpy as np

from dacmva.data.matrix import Matrix
from dacmva.util.arrays import Array

LEAST_COUNT_MAXIMUM = 256  # smaller whole numbers are codes, percentages or pixels


def looks_like_counts(values: Array) -> bool:
    if not values.size or np.nanmax(values) < LEAST_COUNT_MAXIMUM or np.nanmin(values) < 0:
        return False
    return not any((feature % 1 > 0).any() for feature in values.T)


def log_counts(matrix: Matrix) -> Matrix:
    return replace(matrix, values=np.log2(1 + np.maximum(matrix.values, 0)), log_counts=True)
