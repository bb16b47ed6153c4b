"""One time and status for each patient, from any number of visits in any number of tables."""

import numpy as np
import pandas as pd

from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.dates import as_days, holds_dates
from dacmva.data.reading.events import read_events
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.outcome_columns import PER_YEAR, OutcomeColumns, OutcomeOptions, time_unit
from dacmva.data.reading.table import Table
from dacmva.errors import InputError

LONGEST_YEARS = 120
LEEWAY = 1 / 24  # years, by which records of one death may differ, since dates get rounded
LEAST_HISTORIES = 3  # patients with several rows, to take the rows for visits


def duration_records(
    clinical: Clinical, columns: OutcomeColumns, options: OutcomeOptions
) -> pd.DataFrame:
    """`time` in years and `event`, by patient, from each table that has both columns."""
    assert columns.time and columns.event
    records: list[pd.DataFrame] = []
    for table in clinical.tables:
        times, events = table.find(columns.time), table.find(columns.event)
        if times is None or events is None:
            continue
        time = clinical.numbers(table, times)
        unit = time_unit(table, times, time, options.time_unit)
        if columns.start:
            start = clinical.covariate(columns.start, "--start-column", numeric=True)
            time -= table.patients.map(start)
        event = _events(table, events, options, first=not records)
        rows = pd.DataFrame({"time": _years(table, time, unit), "event": event})
        records.append(_settled(clinical, table, rows))
        clinical.log.notes.append(f"outcome: {times.name!r} in {unit}, event from {events.name!r}")
    if not records:
        raise InputError(f"{columns.time!r} and {columns.event!r} must be in one clinical file.")
    return pd.concat(records)


def contact_records(
    clinical: Clinical, columns: OutcomeColumns, options: OutcomeOptions
) -> pd.DataFrame:
    """The same from a time of the event for some, and of the last contact for the rest.

    A time of the event for a patient who is said not to have had it gets no status.
    """
    start = None
    if columns.start:
        table, column = clinical.require(columns.start, "--start-column")
        days = as_days(table, column).to_frame()
        start = clinical.per_patient(table, days, f"values of {column.name!r}").iloc[:, 0]

    def years(*names: str | None) -> pd.Series:
        found = [pd.Series([], dtype=float)]
        for table, column in clinical.find_all(*names):
            if start is None:
                days = clinical.numbers(table, column)
            elif holds_dates(column):
                days = as_days(table, column) - table.patients.map(start)
            elif column.map(is_missing).all():
                continue
            else:
                raise InputError(
                    f"{table.name}: {columns.start!r} holds dates, and {column.name!r} does not."
                )
            found.append(_years(table, days, "days").set_axis(table.patients))
        return pd.concat(found[1:] or found).dropna()

    ended, seen = years(columns.event_time), years(*columns.last_seen)
    if columns.event:
        tables = enumerate(clinical.find_all(columns.event))
        statuses = [_events(t, c, options, not n).set_axis(t.patients) for n, (t, c) in tables]
        had = pd.concat(statuses).groupby(level=0).max()
    else:
        had = pd.Series(0.0, clinical.patients)
        for table, column in clinical.find_all(columns.event_time):
            had[table.patients[~column.map(is_missing)]] = 1.0
    had = had.mask(had.isna() & had.index.isin(ended.index), 1.0)
    for table, column in clinical.find_all(columns.event_time):
        if columns.event and table.find(columns.event) is None and not options.event_value:
            # A table of deaths, which is newer than the one of statuses.
            listed = table.patients[~column.map(is_missing)]
            had = had.mask(had.index.isin(listed) & had.index.isin(ended.index[ended > 0]), 1.0)
    doubtful = ended[ended.index.map(had) == 0]
    if not columns.event_time:
        ended = seen.groupby(level=0).max()
    elif options.event_value:  # which may count some deaths as censored
        seen, doubtful = pd.concat([seen, doubtful]), doubtful[:0]
    records = pd.concat(
        [
            pd.DataFrame({"time": np.nan, "event": had}),
            pd.DataFrame({"time": ended[ended.index.map(had) == 1], "event": 1.0}),
            pd.DataFrame({"time": doubtful, "event": np.nan}),
            pd.DataFrame({"time": seen[seen.index.map(had).notna()], "event": 0.0}),
        ]
    )
    ends = " or ".join(repr(name) for name in (columns.event_time, *columns.last_seen) if name)
    clinical.log.notes.append(
        f"outcome: days {f'from {columns.start!r} ' if columns.start else ''}to {ends}, "
        f"event from {columns.event or columns.event_time!r}"
    )
    return records


def combined(records: pd.DataFrame, fatal: bool) -> pd.DataFrame:
    """Each patient's first event, or else last contact. `fault` says why there is no time.

    After a `fatal` event nothing can follow, so a record that does puts the outcome in doubt.
    """
    event = records["event"].groupby(level=0).max()
    ends, contacts = (records["time"].where(records["event"] == n).groupby(level=0) for n in (1, 0))
    first, last_seen = ends.min(), contacts.max()
    timed = records["time"].where(records["event"].isna()).groupby(level=0).max()
    time = first.where(event == 1, last_seen)
    faults = {
        "censored, yet with a time of the event": (event == 0) & (timed > 0),
        "no event status": event.isna(),
        "no time": time.isna(),
        "negative time": time < 0,
        "seen alive after death": fatal & (last_seen > first + LEEWAY),
        "several times of death": fatal & (ends.max() > first + LEEWAY),
    }
    fault = np.select(list(faults.values()), list(faults), "")
    return pd.DataFrame({"time": time.where(fault == ""), "event": event, "fault": fault})


def _events(table: Table, column: pd.Series, options: OutcomeOptions, first: bool) -> pd.Series:
    return read_events(table, column, options.event_value, must_occur=first).had


def _years(table: Table, time: pd.Series, unit: str) -> pd.Series:
    if time.max() / PER_YEAR[unit] > LONGEST_YEARS:
        raise InputError(
            f"{table.name}, {time.idxmax()}: a follow-up of {time.max():g} {unit} is not "
            "possible. Check that value and --time-unit."
        )
    return time / PER_YEAR[unit]


def _settled(clinical: Clinical, table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """A table's rows by patient. Repeats are visits if they tell one story, and else conflicts."""
    by_patient = rows.set_axis(pd.Index(table.patients, name="patient"))
    complete = (rows["time"] >= 0) & rows["event"].notna()

    def distinct_rows(chosen: pd.Series) -> pd.DataFrame:
        return by_patient[chosen.to_numpy()].reset_index().drop_duplicates().set_index("patient")

    distinct = distinct_rows(complete)
    repeated = combined(distinct[distinct.index.duplicated(keep=False)], fatal=True)
    if len(repeated) >= LEAST_HISTORIES and (repeated["fault"] == "").mean() >= 0.8:
        clinical.log.notes.append(f"{table.name}: a patient's rows are visits, and the last counts")
    else:
        distinct = clinical.settle(table, distinct_rows(table.preferred(complete)), "outcomes")
    lacking = ~table.patients.isin(table.patients[complete]) & rows["event"].notna()
    return pd.concat([distinct, by_patient[lacking.to_numpy()]])
