"""Each patient's follow-up time in years, and whether it ended in the event."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dacmva.data.reading.clinical import Clinical, Table
from dacmva.data.reading.ids import BARCODE, column_key, loose_key
from dacmva.data.reading.numbers import is_missing
from dacmva.errors import InputError, examples

PER_YEAR = {"days": 365.25, "months": 12.0, "years": 1.0}
LONGEST_YEARS = 120
EVENT_WORDS = {"1", "true", "yes", "y", "dead", "deceased", "died", "death", "event"}
CENSORED_WORDS = {"0", "false", "no", "n", "alive", "living", "censored"}
GDC_FOLLOW_UP = ("days_to_last_follow_up", "days_to_last_followup", "days_to_follow_up")
PLAIN_TIMES = ("time", "survival_time", "survival", "overall_survival", "follow_up", "futime")
PLAIN_EVENTS = ("event", "status", "vital_status", "dead", "death", "died")


@dataclass(frozen=True)
class OutcomeOptions:
    endpoint: str | None = None
    time_column: str | None = None
    time_unit: str | None = None
    event_column: str | None = None
    event_value: str | None = None


def read_outcomes(clinical: Clinical, options: OutcomeOptions) -> tuple[pd.DataFrame, list[str]]:
    """`time` and `event` by patient, and the names of the columns that they came from."""
    time_name, event_name = _outcome_columns(clinical, options)
    event_table, event_column = clinical.require(event_name, "--event-column")
    event = _events(event_table, event_column, options.event_value)
    if time_name is None:
        table, unit, time_name = event_table, "days", "days_to_death"
        time, read = _gdc_days(clinical, table, event), "days to death or to last follow-up"
    else:
        table, column = clinical.require(time_name, "--time-column")
        if table is not event_table:
            raise InputError(f"{time_name!r} and {event_name!r} must be in one clinical file.")
        time, read = table.numbers(column), repr(column.name)
        unit = _time_unit(table, column, time, options.time_unit)
    if time.max() / PER_YEAR[unit] > LONGEST_YEARS:
        raise InputError(
            f"{table.name}, {time.idxmax()}: a follow-up of {time.max():g} {unit} is not "
            "possible. Check that value and --time-unit."
        )
    clinical.log.notes.append(f"outcome: {read} in {unit}, event from {event_column.name!r}")

    rows = pd.DataFrame({"time": time.where(time >= 0) / PER_YEAR[unit], "event": event})
    reason = np.select([time < 0, time.isna()], ["negative time", "no time"], "no event status")
    reasons = pd.Series(reason, table.patients)[rows.isna().any(axis=1).to_numpy()]
    outcomes = clinical.per_patient(table, rows, "outcomes").astype({"event": bool})
    for patient, why in reasons[~reasons.index.duplicated()].items():
        if patient not in outcomes.index:
            clinical.log.drop(table.name, [patient], why)
    return outcomes.sort_index(), [time_name, event_name]


def is_multisurv(table: Table) -> bool:
    return {"submitter_id", "project_id", "time", "event", "group"} <= set(table.cells.columns)


def _outcome_columns(clinical: Clinical, options: OutcomeOptions) -> tuple[str | None, str]:
    """The time and event columns. No time column stands for GDC's several."""
    end = options.endpoint or "OS"
    pairs: list[tuple[str | None, str]] = [(f"{end}.time", end), (f"_{end}", f"_{end}_IND")]
    pairs += [(f"{end}_{unit}", f"{end}_{e}") for unit in (*PER_YEAR, "time") for e in PLAIN_EVENTS]
    if end.upper() == "OS":
        if clinical.find("days_to_death") and clinical.find(*GDC_FOLLOW_UP):
            pairs.append((None, "vital_status"))
        times = [f"{stem}_{unit}" for stem in PLAIN_TIMES for unit in PER_YEAR] + [*PLAIN_TIMES]
        times, events = ([n for n in names if clinical.find(n)] for names in (times, PLAIN_EVENTS))
        given_time, given_event = options.time_column, options.event_column
        times, events = (
            [given_time] if given_time else times,
            [given_event] if given_event else events,
        )
        if len(times) == len(events) == 1:  # more would be a guess
            pairs.append((times[0], events[0]))
    if options.time_column and options.event_column:
        return options.time_column, options.event_column

    def fits(name: str | None, given: str | None) -> bool:
        if given:
            clinical.require(given, "--time-column or --event-column")
            return column_key(name or "") == column_key(given)
        return name is None or clinical.find(name) is not None

    for time, event in pairs:
        if fits(time, options.time_column) and fits(event, options.event_column):
            return time, event
    columns = (column for table in clinical.tables for column in table.cells.columns)
    raise InputError(
        f"Cannot tell which columns of {clinical.name} hold the {end} outcome. Name them with "
        f"--time-column and --event-column. Its columns are {examples(columns, 30)}."
    )


def _time_unit(table: Table, column: pd.Series, time: pd.Series, given: str | None) -> str:
    words = set(column_key(column.name).split("_"))
    stated = {unit for unit in PER_YEAR if {unit, unit[:-1]} & words}
    units = table.find(re.sub(r"time$", "", column.name) + ".unit", f"{column.name}_unit")
    if units is not None:
        stated |= set(units.str.casefold()) & PER_YEAR.keys()
    stated |= {given} if given else set()
    if len(stated) > 1:
        raise InputError(
            f"{table.name}: column {column.name!r} is said to be in "
            f"{' and '.join(sorted(stated))}. Correct the file or --time-unit."
        )
    if stated:
        return stated.pop()
    if is_multisurv(table):
        return "years"
    # Xena and LinkedOmics give TCGA's times in whole days; anyone else's could be in anything.
    assert table.patients is not None
    portal = re.fullmatch(r"(?i)\w+\.time|_\w+|overall_survival", column.name)
    tcga = table.find("_PATIENT") is not None or all(map(BARCODE.fullmatch, table.patients))
    if portal and tcga and time.max() > 365 and (time.dropna() % 1 == 0).all():
        return "days"
    raise InputError(
        f"{table.name}: the unit of column {column.name!r} is unknown (its largest value is "
        f"{time.max():g}). Pass --time-unit days, months or years."
    )


def _events(table: Table, column: pd.Series, event_value: str | None) -> pd.Series:
    """1, 0 or NaN. cBioPortal's labels are read by their `0:` or `1:` prefix."""
    codes = column.mask(column.map(is_missing)).map(
        lambda cell: loose_key(re.sub(r"^(\d)(:.*|[.,]0+)$", r"\1", cell)), na_action="ignore"
    )
    seen = sorted(codes.dropna().unique())
    where = f"{table.name}: column {column.name!r} holds {examples(seen, 6)}"
    if event_value is not None:
        wanted = loose_key(event_value.partition(":")[0])
        if wanted not in seen:
            raise InputError(f"{where}, and never {event_value!r}. Check --event-value.")
        return (codes == wanted).astype(float).where(codes.notna())
    inverted = "cens" in column.name.casefold() and not {"censored", "alive"} & set(seen)
    if inverted or set(seen) - EVENT_WORDS - CENSORED_WORDS:
        raise InputError(
            f"{where}, which does not show who had the event. Pass --event-value with the value "
            "that marks the event; any other then counts as censored."
        )
    return codes.isin(EVENT_WORDS).astype(float).where(codes.notna())


def _gdc_days(clinical: Clinical, table: Table, event: pd.Series) -> pd.Series:
    """Days to death for the dead, and the latest follow-up in any table for the living."""
    assert table.patients is not None
    visits = [
        other.numbers(column).set_axis(other.patients)
        for other in clinical.tables
        for column in map(other.find, GDC_FOLLOW_UP)
        if column is not None
    ]
    latest = table.patients.map(pd.concat(visits).groupby(level=0).max())
    death = table.find("days_to_death")
    if death is None:
        raise InputError(f"{table.name} has 'vital_status' but no column 'days_to_death'.")
    return table.numbers(death).where(event == 1, latest)
