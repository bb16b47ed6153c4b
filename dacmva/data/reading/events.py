"""Who had the event, from a column of codes or words."""

import re
from dataclasses import dataclass

import pandas as pd

from dacmva.data.reading.endpoints import DEATH, named_endpoint
from dacmva.data.reading.ids import column_key, loose_key
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.table import Table
from dacmva.errors import InputError, examples
from dacmva.util.options import listed

YES, NO = {"1", "true", "yes", "y"}, {"0", "false", "no", "n"}
DEAD, ALIVE = {"dead", "deceased", "died", "death"}, {"alive", "living"}
EVENT_WORDS, CENSORED_WORDS = DEAD | {"event"}, ALIVE | {"censored", "lost to follow-up"}
UNKNOWN_CODES = {"9", "99", "999", "9999", "-1", "-9", "-99", "-999"}
# Names under which a yes or a 1 may well mean that there was no event.
CENSORING_NAME = re.compile(r"cens|cnsr|zens|surviv(ed|or)|(^|_)(lost|free|no|not)(_|$)")
LIVING_NAME = re.compile(r"((is|still|patient)_)?(alive|living)(_(flag|status|at_\w+))?")


@dataclass(frozen=True)
class Events:
    """`had` is 1, 0 or NaN for each row. `endpoint` is set if the values show what the event is."""

    had: pd.Series
    endpoint: str | None = None


def read_events(
    table: Table, column: pd.Series, event_value: str | None, must_occur: bool = True
) -> Events:
    """cBioPortal's labels are read by their `0:` or `1:` prefix."""
    codes = _codes(column)
    seen = set(codes.dropna())
    where = f"{table.name}: column {column.name!r} holds {examples(sorted(seen), 6)}"
    if event_value is None:
        wanted = _event_codes(column_key(column.name), seen)
        if wanted is None:
            raise InputError(
                f"{where}, which does not show who had the event. Pass --event-value with the "
                "value that marks it, or several with commas between; any other counts as censored."
            )
    else:
        whole = _code(event_value)
        wanted = {whole} if whole in seen else set(map(_code, listed(event_value)))
        if must_occur and (not wanted or wanted - seen):
            raise InputError(f"{where}, and never {event_value!r}. Check --event-value.")
        if wanted & CENSORED_WORDS:
            raise InputError(f"{where}. Give --event-value the event, not {event_value!r}.")
    had = codes.isin(wanted).astype(float).where(codes.notna())
    if column_key(column.name).endswith("cnsr") and wanted == {"0"}:
        return Events(had)  # whose further codes are reasons for censoring
    return Events(had, _endpoint(set(column[had == 1]), set(column[had == 0]), seen - wanted))


def vital_status(column: pd.Series) -> pd.Series | None:
    """1, 0 or NaN for each row, if the column's words or its name say who is dead."""
    words = column.str.casefold().str.replace(r"^\d:\s*", "", regex=True)
    dead, alive = (words.str.match("|".join(these)) for these in (DEAD, ALIVE))
    if re.fullmatch(DEATH, column_key(column.name)) and set(_codes(column).dropna()) <= YES | NO:
        dead, alive = (_codes(column).isin(these) for these in (YES, NO))
    return dead.astype(float).where(dead | alive) if (dead | alive).any() else None


def is_taken_on_trust(column: pd.Series) -> bool:
    """Whether neither a column's words nor its name say that 1 is the event."""
    key = column_key(column.name)
    named = named_endpoint(key) or re.search(rf"event|cnsr|alive|living|^status$|{DEATH}", key)
    return not named and set(_codes(column).dropna()) <= YES | NO


def _code(cell: str) -> str:
    return loose_key(re.sub(r"^(\d)(\s*[:=].*|[.,]0+)$", r"\1", cell.strip())).rstrip(".")


def _codes(column: pd.Series) -> pd.Series:
    codes = column.mask(column.map(is_missing)).map(_code, na_action="ignore")
    ordinary = set(codes.dropna()) - UNKNOWN_CODES
    return codes.mask(codes.isin(UNKNOWN_CODES)) if len(ordinary) > 1 else codes


def _event_codes(name: str, seen: set[str]) -> set[str] | None:
    """The values that mark the event, or None if neither they nor the column's name say."""
    if name.split("_")[-1] == "cnsr" and all(map(str.isdigit, seen)) and "0" in seen:
        return {"0"}  # CDISC's rule
    if seen - YES - NO - EVENT_WORDS - CENSORED_WORDS:
        return None
    if LIVING_NAME.fullmatch(name):
        return NO | EVENT_WORDS
    doubtful = CENSORING_NAME.search(name) or re.search(r"alive|living", name)
    return None if doubtful and seen & (YES | NO) else YES | EVENT_WORDS


def _endpoint(events: set[str], others: set[str], other_codes: set[str]) -> str | None:
    if any(re.search(rf"(?i)^(?!no).*({DEATH})|^do[doc]$", label) for label in others):
        deaths = all(re.search(rf"(?i){DEATH}|^dod$", label) for label in events)
        return next(
            filter(None, map(named_endpoint, sorted(events))), "DSS" if deaths else "cause-specific"
        )
    if not any(re.search(rf"(?i){DEATH}|^dod$", label) for label in events):
        # A third number beside those for the event and for censoring is a competing event.
        competing = sum(code.isdigit() for code in other_codes) > 1
        named = next(filter(None, map(named_endpoint, sorted(events))), None)
        return named or ("cause-specific" if competing else None)
    return None
