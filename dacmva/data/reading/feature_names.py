"""Which feature a name means, however a platform or a program spelt it."""

import re
from collections.abc import Iterable
from functools import cache

from dacmva.data.reading.ids import Key, loose_key, loosest_key, match_by
from dacmva.util.arrays import Array

VERSIONED = re.compile(r"(?i)\b(ENS[A-Z]*\d{6,}|[NX][MRP]_\d+)\.\d+")
TWO_PARTS = re.compile(r"(.*?)(?:\|| \()([^|()]+)\)?")  # A2M|2 or A2M (2)
FLATTENED = re.compile(r"(.*?)[._]+(\d+|ENS[A-Z]*\d+)\.?")  # A2M.2 or A2M_2


def match_features(names: Iterable[str], known: Iterable[str]) -> Array:
    """Each name's position in `known`, or -1.

    Names match exactly, or else whatever their case, R's mangling (`HLA.A` for `HLA-A`) or version
    (`ENSG00000175899.14`), or else by one part of a name such as `A2M|2`. An inexact match counts
    only if no other name on either side could claim it.
    """
    names, known = list(names), list(known)
    whole = cache(lambda name: _words(_unversioned(name)))
    (symbol, number), (known_symbol, known_number) = _parts(names), _parts(known)
    keys: list[tuple[Key, Key]] = [
        (loose_key, loose_key),
        (loosest_key, loosest_key),
        (whole, whole),
    ]
    # The number comes first, since it outlives a symbol.
    keys += [(number, known_number), (number, whole), (whole, known_number)]
    keys += [(symbol, whole), (whole, known_symbol)]
    return match_by(names, known, keys)


def _unversioned(name: str) -> str:
    return VERSIONED.sub(r"\1", name)


def _words(name: str) -> str:
    return " ".join(filter(None, loosest_key(name).split(".")))


def _parts(names: list[str]) -> tuple[Key, Key]:
    """Keys for the first and second part of these names. A name of one part has neither."""

    @cache
    def pattern() -> re.Pattern[str]:
        # NKX2_1 and hsa.let.7a.1 are whole names. Only a gene's id differs from name to name.
        numbers = {found[2] for name in names if (found := FLATTENED.fullmatch(name))}
        return FLATTENED if len(numbers) > 0.9 * len(names) > 4 else TWO_PARTS

    def part(name: str, place: int) -> str:
        found = pattern().fullmatch(_unversioned(name))
        return _words(found[place]) if found else ""

    def number(name: str) -> str:
        # Numbers after a dot or an underscore may only count the features, as in probe_1.
        return part(name, 2) if pattern() is TWO_PARTS else ""

    return (lambda name: part(name, 1)), number
