"""One patient under two ids, who would otherwise land on both sides of a split."""

from collections import defaultdict

import numpy as np
import pandas as pd

from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.errors import examples
from dacmva.util.arrays import Array, digest, passes

SAMPLED_FEATURES = 256
LEAST_LEVELS = 5  # distinct values, which two different patients would not all share
LEAST_GRADED = 20  # features with many levels, to judge rows that are not exactly alike
NEAR = 0.04  # of the squared distance at which a patient's other neighbours lie
NEAR_WITH_SAME_TIME = 0.35
NEIGHBOUR = 5
COMPARISONS = 2**23  # of rows; a larger cohort compares those that lie close along one axis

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
    values, ids = (
        matrix.values[:, :: 1 + len(matrix.features) // (8 * SAMPLED_FEATURES)],
        matrix.patients,
    )
    sharing = outcomes["time"].map(outcomes["time"].value_counts())

    def same_follow_up(one: int, other: int) -> bool:
        pair = ids[one], ids[other]
        rare = sharing[pair[0]] <= max(3, len(outcomes) / 200)
        return bool(
            rare
            and outcomes["time"][pair[0]] == outcomes["time"][pair[1]]
            and not _outcomes_differ(outcomes, pair)
        )

    twins, plain = set(), []
    for first, *others in _equal_rows(matrix.values, values):
        levels = np.unique(values[first][~np.isnan(values[first])])
        if len(levels) >= LEAST_LEVELS and (
            len(levels) > 20 or np.ptp(levels) > 20 or (levels % 1).any()
        ):
            twins |= {(first, other) for other in others}
        elif len(others) == 1:
            plain.append((first, others[0]))
    # Rows of a few codes agree by nature. It is no accident if their follow-up often agrees too.
    alike = [pair for pair in plain if same_follow_up(*pair)]
    twins |= set(alike) if len(alike) >= max(3, len(plain) / 3) else set()
    for pair, ratio in _near_rows(values).items():
        if ratio < NEAR or same_follow_up(*pair):
            twins.add(pair)
    return [(ids[one], ids[other]) for one, other in sorted(twins)]


def _equal_rows(values: Array, sampled: Array) -> list[list[int]]:
    groups, equal = defaultdict(list), defaultdict(list)
    for row, cells in enumerate(sampled):
        groups[hash(cells.tobytes())].append(row)
    for row in (row for rows in groups.values() if len(rows) > 1 for row in rows):
        equal[digest(values[row])].append(row)
    return [rows for rows in equal.values() if len(rows) > 1]


def _outcomes_differ(outcomes: pd.DataFrame, pair: Pair) -> bool:
    time, event = (outcomes.loc[list(pair), column].to_numpy(float) for column in ("time", "event"))
    return not np.isnan(time).any() and (event[0] != event[1] or abs(time[0] - time[1]) > 0.01)


def _near_rows(values: Array) -> dict[tuple[int, int], float]:
    """Close rows, with their squared distance as a share of that to other neighbours."""
    if len(values) < 4 * NEIGHBOUR:
        return {}
    some = np.sort(values[:: 1 + len(values) // 200], axis=0)
    levels = 1 + (np.diff(some, axis=0) > 0).sum(axis=0)
    graded = np.flatnonzero(levels > len(some) / 4)
    if len(graded) < LEAST_GRADED:
        return {}
    features = graded[:: 1 + len(graded) // SAMPLED_FEATURES]
    chosen = values[:, features]
    rows = np.flatnonzero(np.isnan(chosen).mean(axis=1) < 0.5)
    if len(rows) < 4 * NEIGHBOUR:
        return {}
    # Ranks, so that neither a feature's scale nor an outlier decides who is close.
    chosen = chosen[rows].T
    places = [np.searchsorted(some[:, f], x) for f, x in zip(features, chosen, strict=True)]
    known = (~np.isnan(some[:, features])).sum(axis=0)
    ranks = np.where(np.isnan(chosen.T), 0, np.transpose(places) / known - 0.5)
    order = np.argsort(ranks.sum(axis=1), kind="stable")
    rows, points = rows[order], ranks[order].astype(np.float32)
    norms, nearest, ratios = (points**2).sum(axis=1), [], []
    window = max(128, COMPARISONS // len(points))
    for own in passes(len(points), 256):
        start = max(0, own[0] - window)
        others = slice(start, own[-1] + window)
        distances = norms[own, None] + norms[others] - 2 * points[own] @ points[others].T
        distances[np.arange(len(own)), own - start] = np.inf
        usual = np.partition(distances, NEIGHBOUR, axis=1)[:, NEIGHBOUR]
        nearest.append(start + distances.argmin(axis=1))
        ratios.append(np.where(usual > 1e-3, distances.min(axis=1) / np.maximum(usual, 1e-3), 1))
    ratio, other = np.concatenate(ratios), rows[np.concatenate(nearest)]
    # Where features have few degrees of freedom, neighbours come at every distance.
    between = ((ratio >= 2 * NEAR) & (ratio < 6 * NEAR)).sum()
    if between > max(2, (ratio < NEAR).sum(), len(ratio) / 50):
        ratio = np.maximum(ratio, NEAR)
    near = np.flatnonzero(ratio < NEAR_WITH_SAME_TIME)
    return {(min(rows[n], other[n]), max(rows[n], other[n])): float(ratio[n]) for n in near}
