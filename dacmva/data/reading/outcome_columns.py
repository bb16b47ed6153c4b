"""Which clinical columns hold the outcome, and in what unit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.dates import holds_dates
from dacmva.data.reading.endpoints import ABBREVIATIONS, DEATH, OF_DEATH, named_endpoint
from dacmva.data.reading.ids import BARCODE, column_key
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.table import Table
from dacmva.errors import InputError, examples

PER_YEAR = {"days": 365.25, "months": 12.0, "years": 1.0}
DAYS_TO_DEATH = ("days_to_death", "death_days_to")
DAYS_TO_CONTACT = (
    *("days_to_last_follow_up", "days_to_last_followup", "days_to_follow_up"),
    *("days_to_last_known_alive", "last_contact_days_to"),
)
PLAIN_TIMES = ("time", "survival_time", "survival", "overall_survival", "follow_up", "futime")
PLAIN_EVENTS = ("event", "status", "vital_status", "dead", "death", "died")
# The words that a name may have beside its subject, as in "survival in months".
TIME_WORDS = {"time", "day", "days", "month", "months", "mo", "year", "years", "in", "duration"}
EVENT_WORDS = {"event", "status", "indicator", "ind", "flag"}
TIME_SUBJECTS = {
    "",
    "surv",
    "survival",
    "survtime",
    "follow_up",
    "followup",
    "fu",
    "futime",
    "aval",
}
EVENT_SUBJECTS = {"", "surv", "survival", "vital", "fustat", "cnsr", "alive", *DEATH.split("|")}
BARE = re.compile(r"(?i)(days?|months?|years?|flag)?")  # too little of a name to go by
# Dates, by what their names say.
DEATH_DATE = re.compile(rf"{DEATH}|dth|(^|_)dod($|_)")
CONTACT_DATE = re.compile(
    r"^(?!.*(updat|modif|export|treat|therap|dose|first))"
    r".*(last|follow|contact|seen|alive|censor|(?<![^_])(fu|lfu|end|exit|adt)(?![^_]))"
)
START_DATE = re.compile(
    r"diagnos|surg|operat|resect|enrol|random|baseline|start|entry|index|inclusion|(^|_)(dx|op)($|_)"
)


@dataclass(frozen=True)
class OutcomeOptions:
    endpoint: str | None = None
    time_column: str | None = None
    time_unit: str | None = None
    event_column: str | None = None
    event_value: str | None = None
    start_column: str | None = None


@dataclass(frozen=True)
class OutcomeColumns:
    """Either one `time` for everyone, or an `event_time` for some and `last_seen` for the rest."""

    event: str | None
    time: str | None = None
    event_time: str | None = None
    last_seen: tuple[str, ...] = ()
    start: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.event, self.time, self.event_time, *self.last_seen) if name]


def outcome_columns(clinical: Clinical, options: OutcomeOptions) -> OutcomeColumns:
    """The columns that the options name, and for the rest the only ones that fit."""
    given = {
        "time": options.time_column,
        "event": options.event_column,
        "start": options.start_column,
    }
    named = {role: clinical.require(n, f"--{role}-column")[1] for role, n in given.items() if n}
    if options.start_column and holds_dates(named["start"]):
        return _dated(clinical, options)
    if any(holds_dates(column) for column in named.values()):
        return _dated(clinical, options)
    time, event = options.time_column, options.event_column
    for own_time, own_event in [(time, event)] if time and event else _pairs(clinical, options):
        fit = ((own_time, time), (own_event, event))
        if all(_fits(clinical, own, asked) for own, asked in fit):
            return _in_days(clinical, own_time, own_event) or OutcomeColumns(
                own_event, own_time, start=options.start_column
            )
    if (
        not time
        and options.endpoint in (None, *OF_DEATH)
        and _dates(clinical, DEATH_DATE, CONTACT_DATE)
    ):
        return _dated(clinical, options)
    raise _cannot_tell(clinical, options)


def is_outcome_name(name: str) -> bool:
    """Whether a name such as `pfs_months` or `vital_status` is an outcome's, and no gene's."""
    key = column_key(name)
    if key in (*DAYS_TO_DEATH, *DAYS_TO_CONTACT, *PLAIN_TIMES[1:], *PLAIN_EVENTS[2:], "deceased"):
        return True
    words = key.split("_")
    subject = "_".join(word for word in words if word not in TIME_WORDS | EVENT_WORDS)
    return subject != key and (subject.upper() in ABBREVIATIONS or subject.endswith("survival"))


def is_multisurv(table: Table) -> bool:
    return {"submitter_id", "project_id", "time", "event", "group"} <= set(table.cells.columns)


def time_unit(table: Table, column: pd.Series, time: pd.Series, given: str | None) -> str:
    words = set(column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column.name)).split("_"))
    stated = {unit for unit in PER_YEAR if {unit, unit[:-1]} & words}
    stem = re.sub(r"time$", "", column.name)
    units = table.find(f"{stem}.unit", f"{column.name}_unit", f"{column.name}U")
    if units is not None:
        stated |= set(units.str.casefold().str.rstrip("s") + "s") & PER_YEAR.keys()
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
    portal = re.fullmatch(r"(?i)\w+\.time|_\w+|overall_survival", column.name)
    tcga = table.find("_PATIENT") is not None or all(map(BARCODE.fullmatch, table.patients))
    if portal and tcga and time.max() > 365 and (time.dropna() % 1 == 0).all():
        return "days"
    raise InputError(
        f"{table.name}: the unit of column {column.name!r} is unknown (its largest value is "
        f"{time.max():g}). Pass --time-unit days, months or years."
    )


def _fits(clinical: Clinical, name: str | None, asked: str | None) -> bool:
    if asked:
        return column_key(name or "") == column_key(asked)
    return name is not None and clinical.find(name) is not None


def _pairs(clinical: Clinical, options: OutcomeOptions) -> Iterator[tuple[str | None, str | None]]:
    """Time and event columns that belong together, the surest first."""
    end = options.endpoint or "OS"
    yield from [(f"{end}.time", end), (f"_{end}", f"_{end}_IND"), ("AVAL", "CNSR")]
    yield from [
        (f"{end}_{unit}", f"{end}_{e}") for unit in (*PER_YEAR, "time") for e in PLAIN_EVENTS
    ]
    names = [*dict.fromkeys(name for table in clinical.tables for name in table.cells.columns)]
    times = {name: _subject(name, TIME_WORDS) for name in names}
    events = {name: _subject(name, EVENT_WORDS) for name in names}
    gdc = [(name, "vital_status") for name in DAYS_TO_DEATH if end == "OS"]
    if clinical.find(*DAYS_TO_CONTACT):
        yield from gdc

    def lone(times: list[str], events: list[str]) -> list[tuple[str, str]]:
        times = [options.time_column] if options.time_column else times
        events = [options.event_column] if options.event_column else events
        distinct = len(set(map(column_key, times))) == len(set(map(column_key, events))) == 1
        return [(times[0], events[0])] if distinct and times != events else []  # more is a guess

    def about_endpoint(subjects: dict[str, str], needs_unit: bool) -> list[str]:
        own = {end.casefold(), *(["overall_survival"] if end == "OS" else [])}
        return [
            n for n, s in subjects.items() if s in own and not (needs_unit and s == column_key(n))
        ]

    yield from lone(about_endpoint(times, True), about_endpoint(events, False))
    if end == "OS" or options.event_column or options.event_value:
        plain = [f"{stem}_{unit}" for stem in PLAIN_TIMES for unit in PER_YEAR] + [*PLAIN_TIMES]
        yield from lone(*([n for n in ns if clinical.find(n)] for ns in (plain, PLAIN_EVENTS)))
        usual = [n for n, s in times.items() if s in TIME_SUBJECTS and not BARE.fullmatch(n)]
        usual += about_endpoint(times, True)
        statuses = [n for n, s in events.items() if s in EVENT_SUBJECTS and not BARE.fullmatch(n)]
        yield from lone(usual, statuses + about_endpoint(events, False))
        if not usual:
            yield from gdc
    elif not any(map(named_endpoint, names)):  # so --endpoint only names what the table holds
        yield from lone(*([n for n in names if n and not s[n]] for s in (times, events)))


def _subject(name: str, fillers: set[str]) -> str:
    words = column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).split("_")
    return "_".join(word for word in words if word not in fillers)


def _in_days(clinical: Clinical, time: str | None, event: str | None) -> OutcomeColumns | None:
    """GDC's days to death and days to follow-up each hold the times of only some patients."""
    death = clinical.find(*DAYS_TO_DEATH)
    if not time or not death or column_key(time) not in (*DAYS_TO_DEATH, *DAYS_TO_CONTACT):
        return None
    if named_endpoint(event or "") not in (None, *OF_DEATH):
        return None
    seen = tuple(name for name in DAYS_TO_CONTACT if clinical.find(name))
    if not seen and not death[1].map(is_missing).any():
        return None
    return OutcomeColumns(event, event_time=death[1].name, last_seen=seen)


def _dates(clinical: Clinical, *patterns: re.Pattern[str]) -> list[str]:
    """The columns of dates whose names fit one of the patterns."""
    columns = (column for table in clinical.tables for _, column in table.cells.items())
    named = (c for c in columns if any(p.search(column_key(c.name)) for p in patterns))
    return [*dict.fromkeys(column.name for column in named if holds_dates(column))]


def _dated(clinical: Clinical, options: OutcomeOptions) -> OutcomeColumns:
    """Follow-up that runs from one date to the event's, or to the last contact."""
    time, event = options.time_column, options.event_column
    if event and holds_dates(clinical.require(event, "--event-column")[1]):
        ends, event = [event], None
    else:
        statuses = [name for name in PLAIN_EVENTS if clinical.find(name)] or [
            name
            for table in clinical.tables
            for name in table.cells.columns
            if name and _subject(name, EVENT_WORDS) in {*EVENT_SUBJECTS, "os"}
        ]
        if not event and len(statuses) > 1:
            raise _cannot_tell(clinical, options)
        event = event or next(iter(statuses), None)
        of_death = (options.endpoint or named_endpoint(event or "")) in (None, *OF_DEATH)
        deaths = _dates(clinical, DEATH_DATE) if of_death else []
        ends = [name for name in deaths if not CONTACT_DATE.search(column_key(name))]
    seen = [name for name in _dates(clinical, CONTACT_DATE) if name not in ends]
    if time:
        column = clinical.require(time, "--time-column")[1]
        has_gaps = column.map(is_missing).mean() > 0.05
        if column.name in seen or (ends and column.name not in ends):
            seen = [column.name]
        elif has_gaps:  # such as the date of a relapse
            ends = [column.name]
        else:
            ends, seen = [], [column.name]
    elif len(seen) > 1:  # of which the latest counts, if each is plainly a contact
        seen = [name for name in seen if re.search(r"(?i)follow|contact|seen|alive|visit", name)]
        if not seen:
            raise _cannot_tell(clinical, options)
    if len(ends) > 1 or not (event or ends):
        raise _cannot_tell(clinical, options)
    start = options.start_column or _start(clinical, {*ends, *seen})
    return OutcomeColumns(event, None, next(iter(ends), None), tuple(seen), start)


def _start(clinical: Clinical, ends: set[str]) -> str:
    dates = [name for name in _dates(clinical, re.compile("")) if name not in ends]
    starts = [name for name in dates if START_DATE.search(column_key(name))]
    if len(starts) == 1 and not named_endpoint(starts[0]):
        return starts[0]
    known = f"Its other dates are {examples(dates, 9)}." if dates else "It has no other dates."
    raise InputError(
        f"{clinical.name} gives the end of follow-up as a date ({examples(sorted(ends))}). Name "
        f"the date on which follow-up starts with --start-column, or give durations. {known}"
    )


def _cannot_tell(clinical: Clinical, options: OutcomeOptions) -> InputError:
    columns = (column for table in clinical.tables for column in table.cells.columns)
    return InputError(
        f"Cannot tell which columns of {clinical.name} hold the {options.endpoint or 'OS'} "
        "outcome. Name them with --time-column and --event-column. Its columns are "
        f"{examples(columns, 30)}."
    )
