"""Each patient's group, centre and split, from the clinical tables."""

import pandas as pd

from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.outcome_columns import is_multisurv
from dacmva.errors import InputError, suggest

GROUP_COLUMNS = ("project_id", "cancer type abbreviation", "cancer_type", "cancer")
UNKNOWN = "unknown"
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_labels(
    tables: Clinical, group: str | None, centre: str | None, split: str | None
) -> pd.DataFrame:
    """A column for each of the three that is named or that the tables have under a usual name."""
    if not group and (found := tables.find(*GROUP_COLUMNS)):
        group = str(found[1].name)
    if not split and any(map(is_multisurv, tables.tables)):
        split = "group"
    labels = pd.DataFrame(index=tables.patients)
    for role, name in {"group": group, "centre": centre, "split": split}.items():
        if name:
            labels[role] = tables.labels(*tables.require(name, f"--{role}-column"))
            tables.log.notes.append(f"{role}: column {name!r}")
    return labels


def in_groups(source: str, labels: pd.DataFrame, groups: list[str]) -> pd.Index:
    """The patients of these groups."""
    if "group" not in labels:
        raise InputError(f"--groups needs a column of groups in {source}: pass --group-column.")

    def short(name: str) -> str:
        return name.casefold().removeprefix("tcga-")

    known = labels["group"].fillna(UNKNOWN)
    for name in groups:
        if short(name) not in set(known.map(short)):
            choices = suggest(name, sorted(set(known)))
            raise InputError(f"{source} has no group {name!r} (--groups). {choices}")
    return labels.index[known.map(short).isin([short(name) for name in groups])]


def with_labels(source: str, outcomes: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """The outcomes beside their labels. A patient with neither an outcome nor a split trains."""
    labels = labels.reindex(outcomes.index).astype(object).fillna(UNKNOWN).astype(str)
    if "split" in labels:
        given = labels["split"]
        roles = given.str.casefold().map(SPLIT_WORDS)
        labels["split"] = roles.where(roles.notna() | outcomes["time"].notna(), "train")
        if len(wrong := given[labels["split"].isna()]):
            raise InputError(
                f"{source}: the split column has {wrong.iloc[0]!r} for patient "
                f"{wrong.index[0]!r}. Give every patient train, validation or test."
            )
    return outcomes.join(labels)
