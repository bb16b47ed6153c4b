"""What reading decided and what it left out, so that nothing happens in silence."""

from dataclasses import dataclass, field

import pandas as pd

from dacmva.errors import InputError, examples

DUPLICATE_RULES = ("error", "first", "drop")
# The checks that --allow turns from a stop into a note.
CHECKS = (
    *("conflicting-status", "identical-rows", "lost-outcomes", "outcome-covariates"),
    *("shifted-rows", "unmatched-ids"),
)
NO_OUTCOME = "kept without an outcome: "


@dataclass
class ReadLog:
    duplicates: str = "error"  # what to do with repeats that disagree
    notes: list[str] = field(default_factory=list)
    dropped: list[tuple[str, str, str]] = field(default_factory=list)  # file, id, reason
    allowed: list[str] = field(default_factory=list)

    def drop(self, source: str, ids: pd.Index | list[str], reason: str) -> None:
        self.dropped += [(source, str(id_), reason) for id_ in ids]

    def refuse(self, check: str, message: str) -> None:
        """Stop over a result that is very likely wrong, unless the user vouches for it."""
        if check not in self.allowed:
            raise InputError(f"{message} If the files are right as they are, pass --allow {check}.")
        self.notes.append(f"allowed {check}: {message.partition('. ')[0]}")

    def settle(
        self, source: str, conflicts: list[str], what: str, fix: str = "Correct the file"
    ) -> list[str]:
        """Apply the rule for repeats that disagree, and return those to leave out altogether."""
        if conflicts and self.duplicates == "error":
            raise InputError(
                f"{source} has {examples(conflicts)} repeated with different {what}. "
                f"{fix}, or pass --duplicates first (keep the first) "
                "or --duplicates drop (keep neither)."
            )
        kept = "none" if self.duplicates == "drop" else "the first"
        self.drop(source, conflicts, f"repeated with different {what}; {kept} is kept")
        return conflicts if self.duplicates == "drop" else []

    def dropped_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.dropped, columns=["file", "id", "reason"])

    def lines(self) -> list[str]:
        reasons = self.dropped_table().groupby(["file", "reason"], sort=False)["id"]
        return list(dict.fromkeys(self.notes)) + [
            f"{source}: {len(ids):,} ({examples(ids)}) {reason}"
            if reason.startswith(NO_OUTCOME)
            else f"{source}: dropped {len(ids):,} ({examples(ids)}): {reason}"
            for (source, reason), ids in reasons
        ]
