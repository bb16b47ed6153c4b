"""Which of a patient's samples stands for the patient: the primary tumour, if there is one."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum


class Kind(IntEnum):
    """In order of preference."""

    PRIMARY = 0
    UNKNOWN = 1
    RECURRENCE = 2
    METASTASIS = 3
    NOT_TUMOUR = 4


FURTHER_SAMPLE = "a further sample; the primary tumour, then the first label, is used"
MOST_DESCRIPTIONS = 40  # in a column of kinds; more are free text
# The GDC's sample type codes, which TCGA's and TARGET's barcodes carry. Any other is no tumour.
GDC_CODES = {
    **dict.fromkeys((1, 3, 9), Kind.PRIMARY),
    **dict.fromkeys((0, 8), Kind.UNKNOWN),
    **dict.fromkeys((2, 4, 5, 40, 41, 42), Kind.RECURRENCE),
    **dict.fromkeys((6, 7), Kind.METASTASIS),
}
# The first that fits counts, so that "non-tumour" is no tumour, and "new primary" no primary.
PHRASES = {
    Kind.NOT_TUMOUR: r"\bnormal(?!.?like|ised|ized)|non.?(tumou?r|malig|cancer|neopl)|adjacent"
    r"|healthy|germline|cell.?line|xenograft|organoid|^(control|benign|pdx|nt|nb|nat)$",
    Kind.RECURRENCE: r"(new|prior|subsequent|second).?primary|post.?(treat|therap)"
    r"|^(?!primary|non).*(recur|relaps|progress|refractory)|^(tr|trb|trbm)$",
    Kind.METASTASIS: r"^(?!primary|non).*metasta|^(met|mets|tm|tam)$",
    Kind.PRIMARY: r"primar|diagnos|baseline|pre.?treat|de.?novo|^(tp|tb|tbm|dx)$",
}
SUFFIXES = {
    Kind.NOT_TUMOUR: r"n|nl|norm",
    Kind.RECURRENCE: r"r|rec|rel",
    Kind.METASTASIS: r"m|lm|ln",
    Kind.PRIMARY: r"p|pt|pri|prim|d",
}
KIND_COLUMN = re.compile(
    r"(sample|specimen|tissue)(_(type|class|kind|source))?(_ch1)?|source_name(_ch1)?"
    r"|tumou?r_descriptor|classification_of_tumor|definition|shortlettercode"
)


def described_kind(descriptions: Iterable[str]) -> Kind:
    """The kind that one or more phrases give, such as "Tumor" and "Local Recurrence"."""
    kinds = (
        next((kind for kind, words in PHRASES.items() if re.search(words, text.casefold())), None)
        for text in descriptions
    )
    return max((kind for kind in kinds if kind is not None), default=Kind.UNKNOWN)


def suffix_kind(suffix: str) -> Kind:
    """The kind that a sample's label adds to its patient's id, as in P7-M or P7_normal."""
    words = re.findall(r"[a-z]+", suffix.casefold())
    kinds = (kind for kind, ends in SUFFIXES.items() if words and re.fullmatch(ends, words[0]))
    return next(kinds, described_kind(words))


def column_kinds(
    columns: Iterable[tuple[str, Sequence[str]]], patients: Sequence[str]
) -> list[Kind]:
    """Each row's kind, by the columns that describe samples. Their names come as column keys.

    Such a column has a usual name, or else tells one patient's rows apart by kind.
    """
    telling, repeats = [], len(set(patients)) < len(patients)
    for key, cells in columns:
        named = KIND_COLUMN.fullmatch(key) and key != "sample"
        if not (named or repeats) or len(set(cells)) > MOST_DESCRIPTIONS:
            continue
        by_text = {text: described_kind([text]) for text in set(cells)}
        kinds = [by_text[cell] for cell in cells]
        varies = len(set(zip(patients, kinds, strict=True))) > len(set(patients))
        plain = all(
            kind != Kind.UNKNOWN or re.match(r"(?i)tumou?r|$", x) for x, kind in by_text.items()
        )
        # A study of nothing but normal tissue or blood means to use it.
        if (named or (varies and plain)) and set(kinds) != {Kind.NOT_TUMOUR}:
            telling.append(kinds)
    rows = zip(*telling, strict=True) if telling else ([] for _ in patients)
    return [max(set(row) - {Kind.UNKNOWN}, default=Kind.UNKNOWN) for row in rows]
