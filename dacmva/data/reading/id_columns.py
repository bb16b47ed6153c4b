"""Which of a table's columns holds the ids."""

import re
from collections.abc import Collection, Sequence

from dacmva.data.reading.ids import (
    PATIENT_COLUMNS,
    SAMPLE_COLUMNS,
    Samples,
    column_key,
    loosest_key,
)
from dacmva.errors import InputError, examples

Column = tuple[str, list[str]]  # a name, and cells of text

ROW_NAMES = "row.names"  # what --id-column calls a column that has no name
UNNAMED = {
    "",
    "unnamed_0",
    "x",
    "1",
    "v1",
    "index",
    "level_0",
    "row",
    "row_names",
    "rownames",
    "obs",
}
PERSON = r"patient|pat|pt|subject|subj|usubj|participant|person|case|donor|record|sample|specimen"
PERSON_ID = re.compile(
    rf"([a-z_]+_)?({PERSON})_?(id|ids|identifier|no|nr|num|number|name|code|barcode)"
    rf"|(?!pt$)({PERSON})|barcode|mrn|pid|(target_)?usi|geo_accession"
)
ANY_ID = re.compile(r"([a-z_]+_)?(id|identifier|barcode)|studyid")
LABORATORY = re.compile(r"(^|_)(plate|well|batch|run|lane|chip|slide|site|centre|center|date)(_|$)")
FEW = 10  # matches, which a column of ages or days can have by chance


def names_ids(name: str) -> bool:
    """Whether a column's name says that it identifies something, and so measures nothing."""
    return _name_rank(name, ()) < 2


def asked_column(columns: Sequence[Column], asked: Sequence[str]) -> Column | None:
    """The column that --id-column names, if this table has it."""
    keys = ["" if name == ROW_NAMES else column_key(name) for name in asked]
    exact = (column for name in asked for column in columns if column[0] == name)
    loose = (column for key in keys for column in columns if column_key(column[0]) == key)
    return next(exact, None) or next(loose, None)


def counts_rows(cells: list[str]) -> bool:
    return cells[:1] in (["0"], ["1"]) and all(
        cell == str(number) for number, cell in enumerate(cells, int(cells[0]))
    )


def without_row_numbers(columns: Sequence[Column]) -> list[Column]:
    """R and pandas number the rows of what they save. Beside real ids, those numbers are none."""
    others = [c for c in columns if not (column_key(c[0]) in UNNAMED and counts_rows(c[1]))]
    has_ids = any(
        _name_rank(name, ()) < 1 or _looks_like_ids(cells)
        for name, cells in others
        if not LABORATORY.search(column_key(name))
    )
    return others if has_ids else list(columns)


def joining_column(
    source: str,
    columns: Sequence[Column],
    samples: Samples,
    known: set[str],
    their_names: Collection[str],
    preferred: Sequence[str],
) -> Column | None:
    """The column that joins a table to the `known` ids, which columns of `their_names` hold.

    It stops if another column could do so too, and would join the rows differently.
    """
    columns = without_row_numbers(columns)
    columns = [c for c in columns if _name_rank(c[0], preferred) < 2 or not _has_fractions(c[1])]
    matches = [samples.count_known(cells, known) for _, cells in columns]
    ranks = [_name_rank(name, preferred) for name, _ in columns]
    found = [place for place, count in enumerate(matches) if count]
    # Days, ages and site numbers can pass for numeric ids, so numbers need a name to compete.
    credible = [
        place
        for place in found
        if ranks[place] < 1
        or not _has_numbers(columns[place][1])
        or (ranks[place] == 1 and _distinct(columns[place][1]))
    ]
    theirs = set(map(column_key, their_names)) - UNNAMED - {"id"}
    keys = [column_key(name) for name, _ in columns]
    distinct = [place for place in found if keys[place] in theirs or _distinct(columns[place][1])]
    if not (pool := credible or distinct or found):
        return None
    best = max(matches[place] for place in pool)
    pool = [place for place in pool if 2 * matches[place] > best]
    alike = [place for place in pool if keys[place] in theirs]
    chosen = min(alike or pool, key=lambda place: (ranks[place], -matches[place]))
    rivals = alike or pool
    if not alike and counts_rows(columns[chosen][1]) and matches[chosen] >= FEW:
        rivals = [*pool, *(place for place in distinct if keys[place] not in UNNAMED)]

    def joined(place: int) -> list[str]:
        return [loosest_key(samples.patient(cell)) for cell in columns[place][1]]

    own = joined(chosen) if len(rivals) > 1 else []
    taken = known.intersection(own)
    for rival in rivals:
        if rival != chosen and matches[rival] >= 0.9 * matches[chosen]:
            pairs = zip(own, joined(rival), strict=True)
            if any(one and one != other and other in taken for one, other in pairs):
                raise _ambiguous(source, [columns[chosen], columns[rival]])
    return columns[chosen]


def likeliest_column(source: str, columns: Sequence[Column], spare: Sequence[Column]) -> Column:
    """The ids of a table that is joined to nothing. `spare` holds numbers that might be ids."""
    columns = without_row_numbers([c for c in columns if any(c[1])] or columns[:1])
    preferred = (*SAMPLE_COLUMNS, *PATIENT_COLUMNS)

    def rank(column: Column) -> float:
        name, cells = column
        rank, key = _name_rank(name, preferred), column_key(name)
        if key in UNNAMED:
            return 1 if _has_numbers(cells) else -0.5
        if rank > 0:
            plausible = _looks_like_ids(cells) or (rank == 1 and _distinct(cells))
            return 1 if plausible and not LABORATORY.search(key) else 3 - _distinct(cells)
        return 0.5 if key == "id" and counts_rows(cells) else rank

    best = min(map(rank, columns))
    rivals = [column for column in columns if rank(column) == best]
    if best >= 1:
        rivals += [column for column in spare if _distinct(column[1])]
    if len({tuple(cells) for _, cells in rivals}) > 1:
        raise _ambiguous(source, rivals)
    return rivals[0]


def _name_rank(name: str, preferred: Sequence[str]) -> int:
    """Negative for a preferred name, 0 for a person's or sample's id, 1 for any id, else 2."""
    key = column_key(name)
    if key in preferred:
        return preferred.index(key) - len(preferred) - 1
    return 0 if PERSON_ID.fullmatch(key) else 1 if ANY_ID.fullmatch(key) else 2


def _distinct(cells: list[str]) -> bool:
    return len(set(cells) - {""}) > 0.9 * len(cells)


def _looks_like_ids(cells: list[str]) -> bool:
    """Distinct text. A few plain words are distinct by chance."""
    worded = len(cells) < FEW and not any(re.search(r"\d", cell) for cell in cells)
    return _distinct(cells) and not _has_numbers(cells) and not worded


def _has_numbers(cells: list[str]) -> bool:
    return _mostly(r"[-\d.]*|NA", cells)


def _has_fractions(cells: list[str]) -> bool:
    return _mostly(r"-?\d+\.\d{4,}", cells)


def _mostly(pattern: str, cells: list[str]) -> bool:
    some = cells[:: 1 + len(cells) // 200]
    return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in some) > len(some)


def _ambiguous(source: str, columns: Sequence[Column]) -> InputError:
    named = [f"{name or ROW_NAMES!r} ({examples(cells, 2)})" for name, cells in columns]
    return InputError(
        f"{source}: the columns {' and '.join(named)} could each hold the patients' ids. "
        "Name the right one with --id-column."
    )
