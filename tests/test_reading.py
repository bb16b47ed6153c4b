"""One cohort, written in every layout and as people save files, must read back the same."""

import gzip
import re
import tempfile
from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import dacmva
from dacmva.data.reading import limits

PATIENTS = 14


def truth(seed=0):
    rng = np.random.default_rng(seed)
    ids = pd.Index(
        [f"TCGA-AB-{n:04d}" for n in sorted(rng.permutation(9999)[:PATIENTS])], name="patient"
    )
    a = pd.DataFrame(rng.random((PATIENTS, 5)).round(4), ids, [f"cg{n}" for n in range(5)])
    b = pd.DataFrame(rng.normal(0, 3, (6, 4)).round(2), ids[:6], [f"G{n}" for n in range(4)])
    a.iloc[rng.integers(PATIENTS), 2] = np.nan
    days, event = rng.integers(0, 4000, PATIENTS), rng.integers(0, 2, PATIENTS)
    days[:2], event[:2] = [0, 2000], [0, 1]
    return a, b, pd.DataFrame({"time_days": days, "event": event}, ids)


def assert_reads_as(cohort, a, b, clinical, names=True):
    for matrix, frame in ((cohort.a, a), (cohort.b, b)):
        assert list(matrix.patients) == list(frame.index)
        assert not names or list(matrix.features) == list(frame.columns)
        np.testing.assert_array_equal(matrix.values, frame.to_numpy(np.float32))
    np.testing.assert_allclose(cohort.time, clinical["time_days"] / 365.25)
    np.testing.assert_array_equal(cohort.event, clinical["event"] == 1)


def save(folder, suffix, write, *tables):
    paths = [folder / f"table{number}{suffix}" for number in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        write(table, path)
    return paths


def retyped(change):
    def layout(folder, *tables):
        return save(
            folder, ".csv", lambda t, path: path.write_bytes(change(t.to_csv()).encode()), *tables
        )

    return layout


def written(suffix, write):
    return lambda folder, *tables: save(folder, suffix, write, *tables)


def xena(folder, a, b, clinical):
    def omics(table, path):
        normals = (table + 1).rename(lambda patient: f"{patient}-11")
        metastases = (table + 2).rename(lambda patient: f"{patient}-06")
        tumours = table.rename(lambda patient: f"{patient}-01")
        pd.concat([normals, metastases, tumours]).T.to_csv(
            path, sep="\t", na_rep="NA", index_label="sample"
        )

    outcomes = clinical.set_axis(["OS.time", "OS"], axis=1).assign(_PATIENT=clinical.index, PFI=0)
    samples = pd.concat(
        [outcomes.rename(lambda p, kind=kind: f"{p}-{kind}") for kind in ("11", "01")]
    )
    samples.to_csv(folder / "survival.txt", sep="\t", index_label="sample")
    return [*save(folder, ".gz", omics, a, b), folder / "survival.txt"]


def cbioportal(folder, a, b, clinical):
    sample = {patient: f"S-{number}" for number, patient in enumerate(clinical.index)}

    def omics(table, path):
        genes = table.rename(sample).T
        genes.insert(0, "Entrez_Gene_Id", range(100, 100 + len(genes)))
        genes.to_csv(path, sep="\t", index_label="Hugo_Symbol", na_rep="NA")

    def described(table, path):
        remarks = "".join(
            "#" + "\t".join([word] * table.shape[1]) + "\n" for word in ("a", "b", "STRING", "1")
        )
        path.write_text(remarks + table.to_csv(sep="\t", index=False))

    status = clinical["event"].map({0: "0:ALIVE OR DEAD TUMOR FREE", 1: "1:DECEASED"})
    patients = pd.DataFrame(
        {
            "PATIENT_ID": clinical.index,
            "OS_STATUS": status,
            "OS_MONTHS": clinical["time_days"] / 365.25 * 12,
        }
    )
    samples = pd.DataFrame({"PATIENT_ID": list(sample), "SAMPLE_ID": list(sample.values())})
    return [
        *save(folder, ".txt", omics, a, b),
        save(folder, ".clinical", described, patients, samples),
    ]


def linkedomics(folder, *tables):
    def write(table, path):
        table = table.rename(lambda patient: patient.replace("-", "."))
        table = table.rename(columns={"time_days": "overall_survival", "event": "status"})
        table.T.to_csv(path, sep="\t", index_label="attrib_name", na_rep="NA")

    return save(folder, ".cct", write, *tables)


def gdc(folder, a, b, clinical):
    sheets = []
    for table, kind in ((a, "Methylation Beta Value"), (b, "Gene Expression Quantification")):
        rows = []
        for patient, values in table.iterrows():
            (place := folder / f"{kind[0]}{patient}").mkdir()
            text = values.to_csv(sep="\t", header=False, na_rep="NA")
            if table is b:
                lines = (
                    line.replace("\t", "\tname\tcoding\t") + "\t9\n" for line in text.splitlines()
                )
                header = (
                    "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\ttpm\n"
                )
                text = header + "N_unmapped\t\t\t77\t\n" + "".join(lines)
            (place / "values.tsv").write_text(text)
            rows.append(
                [place.name, "values.tsv", kind, patient, f"{patient}-01A", "Primary Tumor"]
            )
        sheets.append(
            pd.DataFrame(
                rows,
                columns=[
                    "File ID",
                    "File Name",
                    "Data Type",
                    "Case ID",
                    "Sample ID",
                    "Sample Type",
                ],
            )
        )
    dead, days = clinical["event"] == 1, clinical["time_days"].astype(str)
    cases = pd.DataFrame(
        {
            "cases.submitter_id": clinical.index,
            "demographic.vital_status": np.where(dead, "Dead", "Alive"),
            "demographic.days_to_death": days.where(dead, "'--"),
            "diagnoses.days_to_last_follow_up": "'--",
        }
    )
    visits = pd.DataFrame(
        {"cases.submitter_id": clinical.index, "follow_ups.days_to_follow_up": days}
    )
    visits = pd.concat([visits.assign(**{"follow_ups.days_to_follow_up": "0"}), visits])
    paths = save(
        folder,
        ".tsv",
        lambda t, p: t.to_csv(p, sep="\t", index=False),
        *sheets,
        pd.concat([cases, cases]),
        visits,
    )
    return [*paths[:2], paths[2:]]


def multisurv(folder, a, b, clinical):
    for name, table in (("DNAm", a), ("mRNA", b)):
        (folder / name).mkdir()
        for patient, values in table.iterrows():
            values.to_csv(folder / name / f"{patient}.tsv", header=False, index=False, na_rep="nan")
    labels = pd.DataFrame(
        {
            "project_id": "BRCA",
            "time": clinical["time_days"] / 365.25,
            "event": clinical["event"],
            "group": "train",
        }
    )
    labels.to_csv(folder / "labels.tsv", sep="\t", index_label="submitter_id")
    return [folder / "DNAm", folder / "mRNA", folder / "labels.tsv"]


def annotated(folder, a, b, clinical):
    anndata.AnnData(a, obs=clinical).write_h5ad(folder / "a.h5ad")
    rna = anndata.AnnData(sparse.csr_matrix(b), obs=b[[]], var=b.T[[]])
    mudata.MuData({"rna": rna}).write_h5mu(folder / "both.h5mu")
    return [folder / "a.h5ad", folder / "both.h5mu" / "rna", folder / "a.h5ad"]


def in_memory(folder, a, b, clinical):
    data = mudata.MuData({"meth": anndata.AnnData(a), "rna": anndata.AnnData(b)})
    data.obs = clinical.reindex(data.obs.index)
    with pytest.raises(dacmva.InputError, match=r"Pass one, as in data\['meth'\]"):
        dacmva.prepare(a, data, data)
    return [data["meth"], data["rna"], data]


def lower_case_in_b(folder, a, b, clinical):
    return [a, b.rename(str.lower), clinical.rename(columns=str.upper)]


LAYOUTS = {
    "frames": lambda folder, *tables: tables,
    "frames with an id column": lambda folder, *tables: [table.reset_index() for table in tables],
    "mudata in memory": in_memory,
    "shuffled": lambda folder, *tables: [table.iloc[::-1, ::-1] for table in tables],
    "csv": retyped(str),
    "tsv": written(".tsv", lambda table, path: table.to_csv(path, sep="\t")),
    "parquet": written(".parquet", pd.DataFrame.to_parquet),
    "gzip": written(".csv.gz", pd.DataFrame.to_csv),
    "excel": written(".xlsx", lambda table, path: table.to_excel(path, startrow=2, startcol=1)),
    "transposed": written(".csv", lambda table, path: table.T.to_csv(path)),
    "numbered rows": written(".csv", lambda table, path: table.reset_index().to_csv(path)),
    "r": written(
        ".txt", lambda table, path: table.to_csv(path, sep=" ", index_label=False, na_rep="NA")
    ),
    "decimal commas": written(".csv", lambda table, path: table.to_csv(path, sep=";", decimal=",")),
    "byte-order mark and crlf": retyped(lambda text: "\ufeff" + text.replace("\n", "\r\n")),
    "old mac lines": retyped(lambda text: text.replace("\n", "\r")),
    "spaces": retyped(lambda text: text.replace(",", " , ")),
    "blank rows": retyped(lambda text: "\n" + text.replace("\n", "\n,,\n\n")),
    "title": retyped(lambda text: "Our cohort,,\nExported on Monday\n\n" + text + "End of table\n"),
    "trailing separators": retyped(lambda text: text.replace("\n", ",\n")),
    "words": retyped(lambda text: re.sub(r",0\n", ",Alive\n", re.sub(r",1\n", ",DEAD\n", text))),
    "letter case": lower_case_in_b,
    **{
        layout.__name__: layout
        for layout in (xena, cbioportal, linkedomics, gdc, multisurv, annotated)
    },
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=4)
@given(st.integers(0, 10_000))
def test_every_layout_gives_the_same_cohort(layout, seed):
    tables = truth(seed)
    with tempfile.TemporaryDirectory() as folder:
        cohort = dacmva.prepare(*LAYOUTS[layout](Path(folder), *tables))
    assert_reads_as(cohort, *tables, names=layout != "multisurv")


def test_leading_zeros_stay_and_match_a_file_that_lost_them(tmp_path):
    a, b, clinical = (table.rename(lambda patient: f"00{patient[-4:]}") for table in truth())
    cohort = dacmva.prepare(*retyped(str)(tmp_path, a, b.rename(int), clinical))
    assert_reads_as(cohort, a, b, clinical)


def test_every_dropped_row_has_its_reason(tmp_path):
    a, b, clinical = truth()
    ids, clinical = clinical.index, clinical.astype(float)
    clinical.loc[ids[7], "time_days"], clinical.loc[ids[8], "event"] = -3, np.nan
    padded = b.reindex(ids[:7])
    a = a.rename({ids[9]: "stranger"}).assign(event=1.0)
    cohort = dacmva.prepare(a, padded, clinical, tmp_path / "cohort")
    dropped = pd.read_csv(tmp_path / "cohort" / "dropped.csv").groupby("id")["reason"].first()
    assert dropped.to_dict() == {
        ids[6]: "no measurements",
        ids[7]: "kept without an outcome: negative time",
        ids[8]: "kept without an outcome: no event status",
        ids[9]: "in no omics file",
        "stranger": "kept without an outcome: not in the clinical table",
        "event": "a feature that is the outcome itself",
    }
    assert (len(cohort.patients), cohort.has_b.sum()) == (PATIENTS, 6)
    assert cohort.has_outcome.sum() == PATIENTS - 3


def test_raw_counts_are_logged_and_it_says_so():
    a, b, clinical = truth()
    cohort = dacmva.prepare(a, (100 * b).abs().round(), clinical)
    np.testing.assert_allclose(cohort.b.values, np.log2(1 + (100 * b).abs().round()), rtol=1e-6)
    assert (cohort.a.log_counts, cohort.b.log_counts) == (False, True)
    assert any("raw counts" in note for note in cohort.notes)


def test_endpoint_groups_and_covariates():
    a, b, clinical = truth()
    clinical = clinical.assign(
        PFI_days=5,
        PFI_event=1,
        project_id=["TCGA-BRCA", "TCGA-OV"] * 7,
        age=[*range(13), "NA"],
        sex=["F", "f", "M", "F"] * 3 + ["", "F"],
    )
    cohort = dacmva.prepare(a, b, clinical, endpoint="PFI", groups="ov", covariates="AGE,sex")
    assert list(cohort.patients) == list(clinical.index[1::2])
    assert (cohort.time == 5 / 365.25).all()
    assert cohort.covariates["AGE"].fillna(-1).tolist() == [1, 3, 5, 7, 9, 11, -1]
    assert set(cohort.covariates["sex"]) == {"F"}


def repeated(table):
    return pd.concat([table, table[:1] + 1])


AMBIGUOUS = {
    "time unit": (
        lambda a, b, c: (a, b, c.rename(columns={"time_days": "time"})),
        "--time-unit",
        {"time_unit": "days"},
    ),
    "1/2 code": (
        lambda a, b, c: (a, b, c.assign(event=c["event"] + 1)),
        "--event-value",
        {"event_value": "2"},
    ),
    "two times": (
        lambda a, b, c: (a, b, c.assign(follow_up_months=1)),
        "--time-column",
        {"time_column": "time_days"},
    ),
    "repeated sample": (
        lambda a, b, c: (repeated(a), b, c),
        "--duplicates first",
        {"duplicates": "first"},
    ),
    "repeated feature": (
        lambda a, b, c: (a, repeated(b.T).T, c),
        "--duplicates first",
        {"duplicates": "first"},
    ),
    "repeated outcome": (
        lambda a, b, c: (a, b, repeated(c)),
        "--duplicates first",
        {"duplicates": "first"},
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_that_settles_it(case):
    change, option, settled = AMBIGUOUS[case]
    with pytest.raises(dacmva.InputError, match=option):
        dacmva.prepare(*change(*truth()))
    assert_reads_as(dacmva.prepare(*change(*truth()), **settled), *truth())


@pytest.mark.parametrize(
    ("which", "change", "message"),
    [
        (0, lambda text: text.replace("TCGA-AB", "X"), "No patient id in .*table0.csv matches"),
        (0, lambda text: text[: text.rindex(",")], r"line 15 has 5 cells.*cut short"),
        (
            0,
            lambda text: text[: text.rindex(",")] + ",high\n",
            "line 15, column 'cg4': 'high' is not",
        ),
        (0, lambda text: text[: text.rindex(",")] + ",-inf\n", "'-inf' is not a finite number"),
        (0, lambda text: text[: text.rindex(",")] + ',"0,5"\n', "one decimal mark"),
        (0, lambda text: text.split("\n", 1)[1], "Add a header row"),
        (1, lambda text: "", "holds no table"),
        (
            2,
            lambda text: re.sub(r",(\d)(\d{3}),", r',"\1,\2",', text),
            "may mark decimals or thousands",
        ),
        (2, lambda text: text.replace("time_days", "time_years"), "is not possible.*--time-unit"),
        (2, lambda text: text.replace(",1\n", ",0\n"), "no patient had the event"),
    ],
)
def test_a_bad_file_gets_a_message_and_writes_nothing(tmp_path, which, change, message):
    paths = retyped(str)(tmp_path, *truth())
    paths[which].write_text(change(paths[which].read_text()))
    with pytest.raises(dacmva.InputError, match=message):
        dacmva.prepare(*paths, tmp_path / "cohort")
    assert not (tmp_path / "cohort").exists()


def test_unreadable_files_get_a_message(tmp_path, monkeypatch):
    a, b, clinical = truth()
    files = {
        "binary.csv": (bytes(range(256)), "Save it as UTF-8"),
        "text.sav": (b"patient,x\n", "Cannot read"),
        "cut.csv.gz": (gzip.compress(a.to_csv().encode())[:-20], "Is it complete"),
        "text.parquet": (b"patient,x\n", "Cannot read"),
        "text.xlsx": (b"patient,x\n", "Cannot read"),
    }
    for name, (content, message) in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(dacmva.InputError, match=message):
            dacmva.prepare(tmp_path / name, b, clinical)
    monkeypatch.setattr(limits, "MOST_VALUES", 10)
    with pytest.raises(dacmva.InputError, match="the limit is"):
        dacmva.prepare(*retyped(str)(tmp_path, a, b, clinical))
