"""Outcomes as clinics, trials and portals record them must give the same times and events."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import dacmva
from tests.clinic import PATIENTS, assert_outcomes, saved, study

A, _, TRUTH = study()
DAYS, DEAD = TRUTH["time_days"], TRUTH["event"] == 1
VITAL = DEAD.map({True: "Dead", False: "Alive"})
START = pd.Series(pd.date_range("2011-01-03", periods=PATIENTS, freq="11D"), TRUTH.index)
END = START + pd.to_timedelta(DAYS, "D")


def table(**columns):
    return pd.DataFrame(columns, TRUTH.index)


def read(*tables, **options):
    return dacmva.prepare(A, None, list(tables), **options)


def dated(form):
    start, end = START.dt.strftime(form), END.dt.strftime(form)
    return [table(birth_date=start, diagnosis_date=start, last_contact=end, vital_status=VITAL)]


GDC = table(vital_status=VITAL, days_to_death=DAYS[DEAD], days_to_last_followup=DAYS[~DEAD])
EARLY = table(time_days=20, event=0)
TRIAL = table(
    PARAMCD="OS", AVAL=DAYS, AVALU="DAYS", CNSR=np.where(DEAD, 0, np.resize([1, 1, 2], 60))
)
RECORDS = {
    "CDISC": [pd.concat([TRIAL.assign(PARAMCD="PFS", AVAL=DAYS // 2, CNSR=0), TRIAL])],
    "alive flag": [table(time_days=DAYS, alive=1 - TRUTH["event"])],
    "names in words": [
        pd.DataFrame({"Overall Survival Time in Days": DAYS, "Vital Status": VITAL})
    ],
    "a later table": [EARLY, TRUTH],
    "an earlier table": [TRUTH, EARLY],
    "visits": [pd.concat([EARLY, TRUTH])],
    "deaths in GDC's follow-up": [table(vital_status="Alive", days_to_last_followup=20), GDC],
    "a table of deaths": [
        table(vital_status="Alive", days_to_last_followup=DAYS.mask(DEAD, 20)),
        table(days_to_death=DAYS)[DEAD],
    ],
    "a total": [pd.concat([TRUTH, TRUTH.sum().to_frame("Total").T])],
    **{
        f"dates as {form}": dated(form)
        for form in (
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d%b%Y",
            "%b %d, %Y",
            "%Y%m%d",
        )
    },
    "date of death": [
        table(surgery=START, date_of_death=END[DEAD], last_seen=END - DEAD * pd.Timedelta(days=9))
    ],
    "spreadsheet dates": [table(dx_date=40_000, last_fu_date=40_000 + DAYS, status=VITAL)],
}


@pytest.mark.parametrize("record", RECORDS)
def test_every_way_to_record_an_outcome_gives_the_same(record):
    cohort = read(*RECORDS[record])
    assert_outcomes(cohort, TRUTH)
    assert cohort.endpoint == "OS"


@pytest.mark.parametrize("column", ["days_to_death", "days_to_last_followup"])
def test_naming_one_of_two_time_columns_loses_nobody(column):
    assert_outcomes(read(GDC, time_column=column), TRUTH)


LOST = TRUTH.index[:40]
STOPS = {
    "the living lack times": (
        [GDC.assign(days_to_last_followup=np.nan)],
        "all 30 living.*follow_up.tsv",
    ),
    "only days to death": ([GDC.drop(columns="days_to_last_followup")], "all 30 living"),
    "the dead lack times": (
        [TRUTH.assign(time_days=DAYS.mask(DEAD & DAYS.index.isin(LOST)))],
        "20 of the 30",
    ),
    "blank for censored": ([TRUTH.assign(event=TRUTH["event"][DEAD])], "everyone with an outcome"),
    "only the dead are listed": ([TRUTH[DEAD]], "everyone with an outcome"),
    "deaths under other names": (
        [table(os_days=DAYS, os_event=0), table(death_date=END[DEAD])],
        "30 patients have died",
    ),
    "reversed": (
        [table(time_days=DAYS, event=~DEAD, days_to_death=DAYS[DEAD])],
        "30 patients have died",
    ),
    "reversed at the horizon": (
        [table(time_days=DAYS.clip(0, 1825), event=DAYS > 1825)],
        "mark the censored",
    ),
    "two starts": ([dated("%F")[0].assign(surgery_date=START)], "--start-column"),
    "day or month": ([table(start="01/02/2011", end="03/04/2012", event=DEAD)], "days or months"),
    "thousands": (
        [TRUTH.assign(time_days=DAYS.map("{:,}".format).str.replace(",", "."))],
        "or thousands",
    ),
}


@pytest.mark.parametrize("case", STOPS)
def test_outcomes_that_would_be_wrong_stop(case):
    tables, message = STOPS[case]
    with pytest.raises(dacmva.InputError, match=message):
        read(*tables)


def test_a_flag_of_unknown_name_that_marks_the_longest_lived_stops():
    records = table(time_days=DAYS, vivant=(DAYS > 1000).astype(int))
    with pytest.raises(dacmva.InputError, match="seems to mark the censored"):
        read(records, event_column="vivant")
    cohort = read(records, event_column="vivant", event_value="0")
    assert cohort.event.tolist() == (DAYS <= 1000).tolist()


def test_a_time_and_a_status_of_different_endpoints_stop():
    with pytest.raises(dacmva.InputError, match="of one endpoint"):
        read(table(pfs_days=DAYS, vital=VITAL), time_column="pfs_days", event_column="vital")


def test_the_options_that_a_stop_names_settle_it():
    assert_outcomes(read(*STOPS["two starts"][0], start_column="diagnosis_date"), TRUTH)
    assert_outcomes(read(TRUTH[DEAD], allow="lost-outcomes"), TRUTH[DEAD])


def test_patients_whose_records_disagree_lose_their_outcome():
    records = GDC.copy()
    records.loc["P002", "days_to_death"] = 3000  # and yet alive
    records.loc["P003", "days_to_last_followup"] = DAYS["P003"] + 400
    assert_outcomes(read(records), TRUTH.drop(["P002", "P003"]))
    records = TRUTH.assign(date_of_death=END.where(DEAD | (END.index == "P004")))
    assert_outcomes(read(records), TRUTH.drop("P004"))


def test_codes_for_missing_are_gaps_and_the_same_numbers_elsewhere_are_not():
    age, stage = np.resize(np.arange(40, 90), PATIENTS), np.resize([1, 2, 3, 4], PATIENTS)
    records = table(os_months=DAYS / 365.25 * 12, os_status=TRUTH["event"], age=age, stage=stage)
    records = records.assign(change=np.resize([-1, 0, 1], PATIENTS), nodes=np.arange(PATIENTS) % 12)
    records.loc["P001", "os_months"], records.loc["P002", "os_status"] = 999, 9
    records.loc["P003":"P005", "age"], records.loc["P006", "stage"] = [999, -9, 99], 9
    cohort = read(records, covariates="age,stage,change,nodes")
    assert_outcomes(cohort, TRUTH[2:])
    gaps = cohort.covariates.isna().stack()
    assert list(gaps.index[gaps]) == [("P003", "age"), ("P004", "age"), ("P006", "stage")]
    real = TRUTH.assign(time_days=DAYS.mask(DAYS.index == "P001", 999))
    assert_outcomes(read(real), real)


CAUSE = VITAL.mask(
    DEAD, pd.Series(np.resize(["Died of Disease"] * 2 + ["Died of Other Causes"], 60), DEAD.index)
)
OF_DISEASE = CAUSE == "Died of Disease"
ENDPOINTS = [
    ("DSS", OF_DISEASE, {"status": CAUSE}, {"event_value": "Died of Disease"}),
    ("DSS", OF_DISEASE, {"status": CAUSE}, {"event_value": "Died of Disease", "endpoint": "os"}),
    ("OS", DEAD, {"status": CAUSE}, {"event_value": "Died of Disease,Died of Other Causes"}),
    ("DSS", OF_DISEASE, {"y": OF_DISEASE, "vital_status": VITAL}, {"event_column": "y"}),
    ("cause-specific", OF_DISEASE, {"status": 2 * DEAD - OF_DISEASE}, {"event_value": "1"}),
    ("OS", DEAD, {"status": 1 + DEAD}, {"event_value": "2"}),
    ("RFS", DEAD, {"relapse": DEAD}, {"event_column": "relapse"}),
    ("PFS", DEAD, {"pfs_event": DEAD}, {"event_column": "pfs_event"}),
    ("PFI", DEAD, {"event": DEAD}, {"endpoint": "pfi"}),
]


@pytest.mark.parametrize(("name", "had", "columns", "options"), ENDPOINTS)
def test_only_death_from_any_cause_is_called_os(name, had, columns, options):
    cohort = read(table(time_days=DAYS, **columns), **options)
    assert (cohort.endpoint, cohort.event.tolist()) == (name, had.tolist())


def test_covariates_come_from_the_primary_diagnosis():
    primary = TRUTH.assign(age=np.arange(PATIENTS), diagnosis_is_primary_disease="true")
    later = primary.assign(age=70, diagnosis_is_primary_disease="false")
    cohort = read(pd.concat([later, primary]), covariates="age")
    assert cohort.covariates["age"].tolist() == list(range(PATIENTS))


@pytest.mark.parametrize("column", [DAYS[DEAD] / 7, VITAL.replace("Dead", "cancer")])
def test_a_covariate_that_gives_the_outcome_away_stops(column):
    with pytest.raises(dacmva.InputError, match="'extra', which gives the outcome away"):
        read(TRUTH.assign(extra=column), covariates="extra")


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_files_of_statistics_packages(tmp_path, suffix):
    records, path = (
        table(start=START.dt.date, lastdate=END.dt.date, status=TRUTH["event"]),
        tmp_path / f"c.{suffix}",
    )
    if suffix == "xpt":
        pyreadstat.write_xport(records.reset_index(), path)
    else:
        labels = {"status": {1: "Alive", 2: "Dead"}}
        write = getattr(pyreadstat, f"write_{suffix}")
        write(records.assign(status=1 + DEAD).reset_index(), path, variable_value_labels=labels)
    assert_outcomes(read(path), TRUTH)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
def test_text_as_excel_saves_it(tmp_path, encoding):
    sites = ["Zürich", "Genève \N{EN DASH} HUG", "Bern"] * (PATIENTS // 3)
    path = saved(tmp_path / "c.txt", TRUTH.assign(site=sites), sep="\t", encoding=encoding)
    cohort = read(path, covariates="site")
    assert_outcomes(cohort, TRUTH)
    assert cohort.covariates["site"].tolist() == sites
