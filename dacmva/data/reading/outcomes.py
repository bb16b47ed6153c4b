"""Each patient's follow-up time in years, whether it ended in the event, and what the event is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.dates import holds_dates
from dacmva.data.reading.endpoints import ABBREVIATIONS, DEATH, OF_DEATH, named_endpoint, spelt
from dacmva.data.reading.events import is_taken_on_trust, read_events, vital_status
from dacmva.data.reading.follow_up import combined, contact_records, duration_records
from dacmva.data.reading.ids import column_key
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.outcome_columns import (
    CONTACT_DATE,
    DAYS_TO_DEATH,
    DEATH_DATE,
    OutcomeColumns,
    OutcomeOptions,
    outcome_columns,
)
from dacmva.data.reading.table import Table
from dacmva.errors import InputError, examples

PARAMETER_COLUMNS = ("paramcd", "endpoint")
VITAL_NAME = re.compile(
    r"(\w+_)?vital(_status)?|(os|survival|life|patient)_status|status|death\w*|dead|died|deceased"
)


@dataclass(frozen=True)
class Outcomes:
    """`table` has `time`, `event` (1, 0 or NaN) and `fault`, which says why a time is NaN."""

    table: pd.DataFrame
    columns: list[str]
    endpoint: str


def read_outcomes(clinical: Clinical, options: OutcomeOptions) -> Outcomes:
    """Every clinical patient's outcome, checked against whatever else the tables say of deaths."""
    asked = options.endpoint and spelt(options.endpoint)
    options = replace(options, endpoint=_keep_one_endpoint(clinical, asked))
    columns = outcome_columns(clinical, options)
    records = (duration_records if columns.time else contact_records)(clinical, columns, options)
    endpoint = _endpoint(clinical, columns, options)
    table = combined(records, fatal=(endpoint or "OS") in OF_DEATH)
    table = table.reindex(clinical.patients).fillna({"fault": "no event status"})
    if endpoint in (None, "OS"):
        endpoint = _against_deaths(clinical, table, columns, named=bool(endpoint))
    if endpoint != "OS":
        clinical.log.notes.append(
            f"endpoint: {endpoint}, not overall survival (--endpoint names it)"
        )
    if columns.event and options.event_value is None:
        _check_direction(clinical, table.dropna(subset="time"), columns.event)
    return Outcomes(table.sort_index(), columns.names, endpoint)


def _keep_one_endpoint(clinical: Clinical, asked: str | None) -> str | None:
    """In a table with a row for each patient and endpoint, as CDISC's, keep one endpoint's rows."""
    for table in clinical.tables:
        column = table.find(*PARAMETER_COLUMNS)
        if column is None and table.patients.duplicated().any():
            columns = (column for _, column in table.cells.items())
            column = next((c for c in columns if set(c.str.upper()) <= set(ABBREVIATIONS)), None)
        if column is None or not any(
            named_endpoint(text) or column_key(column.name) == "paramcd" for text in set(column)
        ):
            continue
        names = column.map(spelt)
        wanted = asked or (names.iloc[0] if names.nunique() == 1 else "OS")
        if not (rows := names.str.casefold() == wanted.casefold()).any():
            raise InputError(
                f"{table.name}: column {column.name!r} holds {examples(column.unique(), 9)}, and "
                f"never {wanted!r}. Choose one with --endpoint."
            )
        table.keep(rows)
        asked = wanted
    return asked


def _endpoint(clinical: Clinical, columns: OutcomeColumns, options: OutcomeOptions) -> str | None:
    """As the user names it; else as the event's values, its column or the time's column do."""
    event, time = columns.event or "", columns.time or columns.event_time or ""
    own, of_time, shown = named_endpoint(event), named_endpoint(time), None
    if event:
        table, column = clinical.require(event, "--event-column")
        shown = read_events(table, column, options.event_value).endpoint
        says_death = (
            re.search(rf"{DEATH}|vital", column_key(event)) or vital_status(column) is not None
        )
        own = own or ("OS" if says_death else None)
    if (
        own
        and of_time
        and of_time.casefold() in time.casefold()
        and (own in OF_DEATH) != (of_time in OF_DEATH)
    ):
        clinical.log.refuse(
            "conflicting-status",
            f"{clinical.name}: {time!r} is a time of {of_time}, and {event!r} a status of {own}. "
            "Give --time-column and --event-column of one endpoint.",
        )
    own = own or of_time
    own = own if own not in (None, "OS") else shown or own
    # Whatever it is called, an outcome that leaves out some deaths is not overall survival.
    if options.endpoint == "OS" and own and own != "cause-specific":
        return own
    return options.endpoint or own


def _against_deaths(
    clinical: Clinical, outcomes: pd.DataFrame, columns: OutcomeColumns, named: bool
) -> str:
    """The endpoint, once the outcomes are held against other records of who died.

    A few patients who disagree lose their outcome. Many show that the event is another one.
    """
    home, own = clinical.require(columns.names[0], "")
    of_death = named or not columns.event
    for table, column, dead in _death_records(clinical, columns):
        dead, event, time = dead.reindex(outcomes.index), outcomes["event"], outcomes["time"]
        # A study that stops at five years censors those who died later.
        at_horizon = (time == time.max()) & ((time == time.max()).sum() > 1)
        missed = (dead == 1) & (event == 0) & time.notna() & ~at_horizon
        extra = (dead == 0) & (event == 1)
        many_missed = missed.sum() > max(2, (dead == 1).sum() / 10)
        many_extra = extra.sum() > max(2, (event == 1).sum() / 10) and table is home
        mostly_undead = 2 * ((event == 1) & (dead != 1)).sum() > (event == 1).sum()
        if many_missed and (many_extra or mostly_undead or of_death or table is not home):
            clinical.log.refuse(
                "conflicting-status",
                f"{table.name}: by column {column.name!r}, {missed.sum():,} patients have died "
                f"({examples(outcomes.index[missed])}) whom {own.name!r} counts as censored. Check "
                "--event-column and --event-value, give every table the same names for the time "
                "and status columns, or name an endpoint other than death with --endpoint.",
            )
        elif (many_missed or many_extra) and not of_death:
            return "DSS" if many_missed else "EFS"
        elif missed.any():
            fault = f"censored, yet dead by {column.name!r}"
            outcomes.loc[missed, ["time", "fault"]] = float("nan"), fault
    return "OS"


def _death_records(
    clinical: Clinical, columns: OutcomeColumns
) -> Iterator[tuple[Table, pd.Series, pd.Series]]:
    """The columns that were not read and say who died, each with 1, 0 or NaN by patient."""
    used = set(map(column_key, columns.names))
    for table in clinical.tables:
        # A status without its time, as in a second table, was not read.
        read = not columns.time or table.find(columns.time) is not None
        for name, column in table.cells.items():
            key, dead = column_key(name), None
            if key in used and read:
                continue
            is_date = DEATH_DATE.search(key) and not CONTACT_DATE.search(key)
            if key in DAYS_TO_DEATH or (is_date and holds_dates(column)):
                given = ~column.map(is_missing) & ~column.str.fullmatch(r"-.*|0|9{3,}")
                dead = None if given.all() else given.astype(float).where(given)
            elif VITAL_NAME.fullmatch(key):
                dead = vital_status(column)
            if dead is not None:
                yield table, column, dead.groupby(table.patients).max()


def _check_direction(clinical: Clinical, outcomes: pd.DataFrame, name: str) -> None:
    """Stop if those with the event look like the survivors, who are followed for longest."""
    had, time = outcomes["event"] == 1, outcomes["time"]
    events, censored, last = had.sum(), (~had).sum(), time == time.max()
    if not events or not censored:
        return
    together = last.sum() >= max(8, len(time) / 10) and had[last].all()
    # Mann and Whitney's chance that an event comes later than a censoring, and its standard error.
    later = (time.rank()[had].mean() - (events + 1) / 2) / censored
    error = ((len(time) + 1) / (12 * events * censored)) ** 0.5
    doubtful = later > 0.5 + max(0.15, 2.5 * error)
    table, column = clinical.require(name, "--event-column")
    if together or (doubtful and is_taken_on_trust(column)):
        raise InputError(
            f"{table.name}: by column {column.name!r}, the patients with the longest follow-up had "
            "the event, so it seems to mark the censored. Pass --event-value with the value that "
            "marks the event."
        )
