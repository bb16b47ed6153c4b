"""What reading decided and what it left out, so that nothing happens in silence."""

from dataclasses import dataclass, field

import pandas as pd

from dacmva.errors import InputError, examples

DUPLICATE_RULES = ("error", "first", "drop")


@dataclass
class ReadLog:
    duplicates: str = "error"  # what to do with repeats that disagree
    notes: list[str] = field(default_factory=list)
    dropped: list[tuple[str, str, str]] = field(default_factory=list)  # file, id, reason

    def drop(self, source: str, ids: pd.Index | list[str], reason: str) -> None:
        self.dropped += [(source, str(id_), reason) for id_ in ids]

    def settle(self, source: str, conflicts: list[str], what: str) -> list[str]:
        """Apply the rule for repeats that disagree, and return those to leave out altogether."""
        if conflicts and self.duplicates == "error":
            raise InputError(
                f"{source} has {examples(conflicts)} repeated with different {what}. "
                "Correct the file, or pass --duplicates first (keep the first) "
                "or --duplicates drop (keep neither)."
            )
        kept = "none" if self.duplicates == "drop" else "the first"
        self.drop(source, conflicts, f"repeated with different {what}; {kept} is kept")
        return conflicts if self.duplicates == "drop" else []

    def dropped_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.dropped, columns=["file", "id", "reason"])

    def lines(self) -> list[str]:
        reasons = self.dropped_table().groupby(["file", "reason"], sort=False)["id"]
        return self.notes + [
            f"{source}: dropped {len(ids):,} ({examples(ids)}): {reason}"
            for (source, reason), ids in reasons
        ]
