"""Which of a covariate's known categories a value means, however it was spelt."""

import re
import unicodedata
from collections.abc import Collection

ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
FILLER_WORDS = {"stage", "grade", "ajcc", "figo", "who", "pathologic", "pathological", "clinical"}
SYNONYMS = {
    **dict.fromkeys(("true", "y"), "yes"),
    **dict.fromkeys(("false", "n"), "no"),
    **dict.fromkeys(("+", "pos"), "positive"),
    **dict.fromkeys(("-", "neg"), "negative"),
    **{"man": "male", "woman": "female"},
}
NOT_ASSESSED = {"x", "gx", "tx", "nx", "mx", "unknown", "not known", "not assessed"}
STAGE = re.compile(r"(p?[a-z]?\d)([a-d]\d?)?")  # 3, 3a, 1b2, t2a


def meanings(value: str, known: Collection[str], column: str, kin: bool) -> list[str] | None:
    """The known levels that `value` stands for: [] if it is a gap, and None if it is unknown.

    `III`, `3` and `Stage III` are all `stage iii`, and `M` is `male`. An unknown substage stands
    for its stage, if no substage is known. With `kin` it always does, and a stage that is itself
    unknown stands for its substages, or else for the nearest stage.
    """
    if value in known:
        return [value]
    key, keys = _key(value, column), {level: _key(level, column) for level in known}
    if same := [level for level in known if keys[level] == key]:
        return same
    if not key or key in NOT_ASSESSED:
        return []
    if set(keys.values()) <= {"yes", "no"} and key in ("0", "1"):
        return meanings("yes" if key == "1" else "no", known, column, kin)
    initials = [
        level
        for level, other in keys.items()
        if (key + other).isalpha() and (key == other[:1] or other == key[:1])
    ]
    if len(initials) == 1:
        return initials
    if not (stage := _stage(key)):
        return None
    stages = {level: found for level in known if (found := _stage(keys[level]))}
    if not kin and any(stages[level] != keys[level] for level in stages):
        return None
    if kin and re.search("stage|grade", f"{column.casefold()} {value}"):
        series = sorted({other for other in stages.values() if other[:-1] == stage[:-1]})
        number = int(stage[-1])
        stage = min(series, key=lambda other: abs(int(other[-1]) - number), default=stage)
    parents = [level for level in stages if keys[level] == stage]
    return parents or [level for level in stages if stages[level] == stage] or None


def _key(level: str, column: str) -> str:
    """A level without its punctuation, Roman numerals and words that only name the column."""
    level = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", level))
    words = re.findall(
        r"[^\W_]+(?:\.\d+)?|[+<>=≤≥]|-$|^-", re.sub(r"^(stage|grade)", r"\1 ", level)
    )
    naming = FILLER_WORDS | set(re.findall(r"[^\W_]+", column.casefold()))
    words = [word for word in words if word not in naming] or words
    key = " ".join(SYNONYMS.get(word, word) for word in words)
    if found := re.fullmatch(r"(iv|v|i{1,3}|g?\d) ?([a-d]\d?)?", key):
        return ROMAN.get(found[1], found[1].lstrip("g")) + (found[2] or "")
    return key


def _stage(key: str) -> str | None:
    found = STAGE.fullmatch(key)
    return found[1] if found else None
