"""One patient under two ids, who would otherwise land on both sides of a split."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.errors import examples
from dacmva.util.arrays import Array, passes

SAMPLED_FEATURES = 256
LEAST_LEVELS = 5  # distinct values, which two different patients would not all share
LEAST_GRADED = 20  # features with many levels, to judge rows that are not exactly alike
NEAR = 0.04  # of the squared distance at which a patient's other neighbours lie
NEIGHBOUR = 5
WINDOW = 2048  # patients on either side, in the order of a projection that twins share

Pair = tuple[str, str]


def without_twins(
    matrices: dict[str, Matrix], sources: dict[str, str], outcomes: pd.DataFrame, log: ReadLog
) -> dict[str, pd.Index]:
    """Each modality's patients, less second ids of one patient and rows that two patients claim."""
    if "identical-rows" in log.allowed:
        return {name: matrix.patients for name, matrix in matrices.items()}
    worth = outcomes["time"].notna() * (1 + len(matrices))
    for matrix in matrices.values():
        worth += outcomes.index.isin(matrix.patients)
    second_ids: set[str] = set()
    disputed = {}
    for name, matrix in matrices.items():
        pairs = same_rows(matrix, outcomes)
        conflicts = [pair for pair in pairs if _outcomes_differ(outcomes, pair)]
        others = {min(reversed(p), key=worth.__getitem__) for p in set(pairs) - set(conflicts)}
        log.drop(sources[name], sorted(others - second_ids), "another id of the same patient")
        second_ids |= others
        # A stray mix-up happens in any large study. More than that is a fault of the file.
        if len(conflicts) > max(2, len(matrix.patients) / 100) and log.duplicates == "error":
            log.refuse(
                "identical-rows",
                f"{sources[name]} has the same measurements for patients whose outcomes differ: "
                f"{examples(' and '.join(pair) for pair in conflicts)}. Correct the file, or pass "
                "--duplicates first (keep the first row) or --duplicates drop (keep neither).",
            )
        disputed[name] = sorted(
            {p for pair in conflicts for p in pair[log.duplicates == "first" :]}
        )
        log.drop(sources[name], disputed[name], "the same row as a patient with another outcome")
    return {
        name: matrix.patients.difference([*second_ids, *disputed[name]])
        for name, matrix in matrices.items()
    }


def same_rows(matrix: Matrix, outcomes: pd.DataFrame) -> list[Pair]:
    """Pairs of patients whose rows are one measurement, copied, rounded or repeated."""
    values = matrix.values[:, :: 1 + len(matrix.features) // (8 * SAMPLED_FEATURES)]
    rows = defaultdict(list)
    for row, cells in enumerate(values):
        rows[hash(cells.tobytes())].append(row)
    copies = [
        (group, len(np.unique(values[group[0]])) >= LEAST_LEVELS)
        for group in rows.values()
        if len(group) > 1 and len({matrix.values[row].tobytes() for row in group}) == 1
    ]
    ids = matrix.patients
    graded = any(
        not (values[group[0]] % 1 == 0).all() or np.nanmax(values[group[0]]) > 20
        for group, _ in copies
    )
    places = {(g[0], row) for g, telling in copies if telling and graded for row in g[1:]}
    pairs = [(ids[one], ids[other]) for one, other in sorted(places | _near_rows(values))]
    # Rows of 0 and 1 agree by nature. It is no accident if their follow-up mostly agrees too.
    plain = [
        (ids[g[0]], ids[g[1]]) for g, telling in copies if len(g) == 2 and not (telling and graded)
    ]
    time = outcomes["time"]
    alike = [p for p in plain if time[p[0]] == time[p[1]] and not _outcomes_differ(outcomes, p)]
    distinct_times = len({time[one] for one, _ in alike})
    return pairs + (alike if distinct_times >= 5 and 3 * len(alike) > len(plain) else [])


def _outcomes_differ(outcomes: pd.DataFrame, pair: Pair) -> bool:
    time, event = (outcomes.loc[list(pair), column].to_numpy(float) for column in ("time", "event"))
    return not np.isnan(time).any() and (event[0] != event[1] or abs(time[0] - time[1]) > 0.01)


def _near_rows(values: Array) -> set[tuple[int, int]]:
    """Rows that lie far closer together than either lies to its other neighbours."""
    if len(values) < 4 * NEIGHBOUR:
        return set()
    some = np.sort(values[:: 1 + len(values) // 200], axis=0)
    levels = 1 + (np.diff(some, axis=0) > 0).sum(axis=0)
    graded = np.flatnonzero(levels > len(some) / 4)
    if len(graded) < LEAST_GRADED:
        return set()
    chosen = values[:, graded[:: 1 + len(graded) // SAMPLED_FEATURES]]
    rows = np.flatnonzero(np.isnan(chosen).mean(axis=1) < 0.5)
    if len(rows) < 4 * NEIGHBOUR:
        return set()
    # Ranks, so that neither a feature's scale nor an outlier decides who is close.
    ranks = rankdata(chosen[rows], axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks / np.maximum((~np.isnan(ranks)).sum(axis=0), 1) - 0.5)
    order = np.argsort(ranks.sum(axis=1), kind="stable")
    rows, points = rows[order], ranks[order].astype(np.float32)
    norms, nearest, ratios = (points**2).sum(axis=1), [], []
    for own in passes(len(points)):
        start = max(0, own[0] - WINDOW)
        others = slice(start, own[-1] + WINDOW)
        distances = norms[own, None] + norms[others] - 2 * points[own] @ points[others].T
        distances[np.arange(len(own)), own - start] = np.inf
        usual = np.partition(distances, NEIGHBOUR, axis=1)[:, NEIGHBOUR]
        nearest.append(start + distances.argmin(axis=1))
        ratios.append(np.where(usual > 1e-3, distances.min(axis=1) / np.maximum(usual, 1e-3), 1))
    ratio, other = np.concatenate(ratios), rows[np.concatenate(nearest)]
    near = ratio < NEAR
    # Where features have few degrees of freedom, neighbours come at every distance.
    if ((ratio >= 2 * NEAR) & (ratio < 6 * NEAR)).sum() > max(2, near.sum(), len(ratio) / 50):
        return set()
    return {
        (min(pair), max(pair))
        for pair in zip(rows[near].tolist(), other[near].tolist(), strict=True)
    }
