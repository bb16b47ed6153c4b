"""How much training each stage gets when the options do not say."""

import math
from dataclasses import dataclass

EPOCH_STEP = 6  # so that KL cycles and rungs end with an epoch


@dataclass(frozen=True)
class Effort:
    """With more than `rows` in an epoch a trial gets fewer epochs, and sees about as many rows."""

    trials: int
    epochs: int
    rows: float = math.inf

    def epochs_for(self, rows: int) -> int:
        if rows <= self.rows:
            return self.epochs
        return EPOCH_STEP * math.ceil(self.epochs * self.rows / rows / EPOCH_STEP)


@dataclass(frozen=True)
class Budget:
    vae_a: Effort
    imputer: Effort
    survival: Effort
    finalists: int
    seeds: int  # for each finalist

    @property
    def effort(self) -> dict[str, Effort]:
        imputers = dict.fromkeys(("vae-b", "tdimpute"), self.imputer)
        return {"vae-a": self.vae_a, **imputers, "survival": self.survival}


BUDGETS = {
    "quick": Budget(Effort(3, 12, 2000), Effort(4, 48, 300), Effort(4, 30, 300), 2, 2),
    "standard": Budget(Effort(6, 24, 5000), Effort(16, 96, 500), Effort(16, 48, 500), 3, 3),
    "paper": Budget(Effort(1, 400), Effort(3, 400), Effort(1, 400), 1, 1),
}
