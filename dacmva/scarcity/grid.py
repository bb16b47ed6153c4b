"""How many rows are tested, labelled and embedded, and which."""

from dataclasses import dataclass

import numpy as np

from dacmva.errors import InputError
from dacmva.util.arrays import Array, derive_seed

LABELS = (10, 20, 50, 100, 200, 500, 1000)
ROWS = (*LABELS, 2000, 4000)
MOST_TEST, FEWEST_LABELLED = 500, 40


@dataclass(frozen=True)
class Grid:
    """The last of `rows` is all that there are, and `every_label` all that have a label."""

    test: int
    labels: tuple[int, ...]
    rows: tuple[int, ...]
    every_label: int

    @classmethod
    def fitting(cls, labelled: Array, most_rows: int, sizes: int) -> "Grid":
        """The paper's grid, or its lower rungs for a small table. `sizes` caps the label counts."""
        if labelled.sum() < FEWEST_LABELLED:
            raise InputError(
                f"Only {labelled.sum()} rows have every target, and {FEWEST_LABELLED} are needed. "
                "If the targets are known for different rows, run them one at a time."
            )
        test = min(MOST_TEST, int(labelled.sum()) // 4)
        top = min(most_rows, len(labelled) - test)
        every_label = min(top, int(labelled.sum()) - test)
        labels = tuple(count for count in LABELS if count <= 0.7 * every_label)[-4:][:sizes]
        rows = tuple(count for count in ROWS if labels[0] <= count <= 0.8 * top)
        return cls(test, labels, (*rows, top), every_label)

    def labels_at(self, rows: int) -> list[int]:
        return [n for n in self.labels if n <= rows] + [self.every_label] * (rows == self.rows[-1])

    def draw(self, labelled: Array, seed: int, repeat: int) -> tuple[Array, Array]:
        """Training rows, the labelled first, and test rows. A cell takes the first so many."""
        order = np.random.default_rng(derive_seed(seed, "scarcity", repeat)).permutation(
            len(labelled)
        )
        order = order[np.argsort(~labelled[order], kind="stable")]
        return order[self.test :][: self.rows[-1]], order[: self.test]
