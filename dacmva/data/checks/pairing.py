"""Whether two modalities' rows are the same patients', in which case one predicts the other."""

import numpy as np
import pandas as pd

from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.util.arrays import Array

LEAST_PAIRS, LEAST_TO_NOTE, MOST_PAIRS = 20, 50, 400
SAMPLED_FEATURES, COMPONENTS, SHUFFLES = 200, 5, 100
UNRELATED, RELATED = 2.5, 7  # standard deviations above shuffled pairs


def check_pairing(one: Matrix, other: Matrix, sources: tuple[str, str], log: ReadLog) -> None:
    """Stop if the rows, which are in their files' order, fit better one off or by position.

    Modalities that are merely unrelated get a note, since a weak one is legitimate.
    """
    partners = one.patients.get_indexer(other.patients)
    rows = np.flatnonzero(partners >= 0)[:MOST_PAIRS]
    if len(rows) < LEAST_PAIRS:
        return
    ours, theirs = _components(one, partners[rows]), _components(other, rows)
    if (by_id := _relation(ours, theirs)) > UNRELATED:
        return
    unrelated = f"{sources[0]} predicts {sources[1]} no better than with shuffled pairs"
    rivals = {
        "each id is moved on by one row": np.roll(ours, 1, axis=0),
        "each id is moved back by one row": np.roll(ours, -1, axis=0),
    }
    if len(one.patients) >= len(other.patients):
        rivals["the ids are ignored and the rows paired in order"] = _components(one, rows)
    for change, moved in rivals.items():
        if _relation(moved, theirs) > max(RELATED, by_id + RELATED):
            log.refuse(
                "shifted-rows",
                f"{unrelated}, and far better if {change}. Check that each row has its own "
                "patient's id, and name the column of ids with --id-column.",
            )
            return
    if len(rows) >= LEAST_TO_NOTE:
        log.notes.append(f"{unrelated}: if they should be related, check that the ids are right")


def _components(matrix: Matrix, rows: Array) -> Array:
    values = matrix.values[:, :: 1 + len(matrix.features) // SAMPLED_FEATURES][rows]
    ranks = pd.DataFrame(values).rank(pct=True)
    ranks = (ranks - ranks.mean()).fillna(0).to_numpy()
    scores, sizes, _ = np.linalg.svd(ranks, full_matrices=False)
    return scores[:, :COMPONENTS] * (sizes[:COMPONENTS] > 1e-6)


def _relation(one: Array, other: Array) -> float:
    """How far the components' correlations stand above those of shuffled pairs."""
    rng = np.random.default_rng(0)
    shuffled = [((rng.permutation(one).T @ other) ** 2).sum() for _ in range(SHUFFLES)]
    return float((((one.T @ other) ** 2).sum() - np.mean(shuffled)) / (np.std(shuffled) + 1e-9))
