"""Each patient must get their own primary tumour's features, and nothing else."""

import gzip

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dacmva
from dacmva.cli import app
from dacmva.data.reading import block, limits
from dacmva.data.reading.clinical import Clinical
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.omics import read_block
from dacmva.data.reading.orientation import orient_by_features
from tests.clinic import PATIENTS, assert_matrix, assert_outcomes, saved, study

A, B, CLINICAL = study()


def as_r_saves(table, name):
    numbered = table.rename(lambda patient: int(patient[1:])).rename_axis(name).reset_index()
    return numbered.set_axis(range(1, len(table) + 1))


@pytest.mark.parametrize("name", ["record_id", "MRN", "Nummer"])
@pytest.mark.parametrize("asked", [False, True])
def test_row_numbers_never_beat_numeric_ids(tmp_path, name, asked):
    tables = (A, B[1::2], CLINICAL[::-1])
    files = [saved(tmp_path / f"{n}.csv", as_r_saves(t, name)) for n, t in enumerate(tables)]
    cohort = dacmva.prepare(*files, id_column=name if asked else None)
    for matrix, frame in ((cohort.a, A), (cohort.b, B[1::2])):
        assert_matrix(matrix, frame.rename(lambda patient: str(int(patient[1:]))))


def test_two_columns_that_join_differently_stop_until_one_is_named():
    clinical = as_r_saves(CLINICAL, "number").set_index("number")
    b = as_r_saves(B[::-1], "subject_no").assign(sample_no=range(1, PATIENTS + 1))
    with pytest.raises(dacmva.InputError, match="could each hold the patients' ids"):
        dacmva.prepare(None, b, clinical)
    assert dacmva.prepare(None, b, clinical, id_column="subject_no").b.to_frame().loc[
        "2", "GENE00"
    ] == pytest.approx(B.iloc[1, 0])
    with pytest.raises(dacmva.InputError, match="Did you mean 'subject_no'"):
        dacmva.prepare(None, b, clinical, id_column="subjct_no,subject_no")


def test_a_clinical_number_does_not_pass_for_one_patients_id():
    clinical = as_r_saves(CLINICAL, "number").assign(stage=np.resize([3, 1, 2], PATIENTS))
    tables = Clinical(clinical.drop(columns="number"), ["3"], ReadLog())
    assert tables.covariate("stage", "--covariates")["3"] == 2
    with pytest.raises(dacmva.InputError, match="could each hold"):
        Clinical(clinical.assign(number=range(PATIENTS, 0, -1)), ["3"], ReadLog())


def test_row_numbers_do_not_join_tables_whose_ids_differ(tmp_path):
    tables = (B.rename(lambda patient: f"S{patient}")[::-1], CLINICAL)
    files = [saved(tmp_path / f"{n}.csv", t.reset_index()) for n, t in enumerate(tables)]
    with pytest.raises(dacmva.InputError, match="No patient id"):
        dacmva.prepare(None, *files)


@pytest.mark.parametrize("spelling", ["P-{:03d}", "PT{}", "P{:03d}_T", "lab7{}"])
def test_ids_spelt_otherwise_do_not_pass_for_other_patients(spelling):
    b = B.rename({f"P{n:03d}": spelling.format(n) for n in range(50, 60)})
    with pytest.raises(dacmva.InputError, match="10 ids that the clinical table seems to spell"):
        dacmva.prepare(A, b, CLINICAL)


def test_shifted_rows_stop_and_a_weak_modality_gets_a_note():
    with pytest.raises(dacmva.InputError, match="far better if each id is moved"):
        dacmva.prepare(A, B[1:].set_axis(B.index[:-1]), CLINICAL)
    assert any("shuffled pairs" in note for note in dacmva.prepare(A, study(1)[1], CLINICAL).notes)


@settings(max_examples=8)
@given(st.integers(0, 10_000))
def test_a_sound_study_passes_every_check_untouched(seed):
    cohort = dacmva.prepare(*study(seed))
    assert cohort.dropped.empty and len(cohort.notes) == 1


def with_twins(table, noise=0.0, count=6):
    again = table[:count].rename(lambda patient: f"again {patient[::-1]}")
    if noise:
        again = again + np.random.default_rng(1).normal(0, noise, again.shape)
    return pd.concat([table, again])


@pytest.mark.parametrize("noise", [0, 0.05, 0.3])
def test_one_patient_under_two_ids_is_kept_once(noise):
    cohort = dacmva.prepare(with_twins(A, noise), with_twins(B, noise), with_twins(CLINICAL))
    assert_outcomes(cohort, CLINICAL)
    assert_matrix(cohort.b, B)


def test_the_same_row_for_patients_with_different_outcomes():
    clinical = with_twins(CLINICAL).assign(time_days=np.arange(PATIENTS + 6) * 30)
    with pytest.raises(dacmva.InputError, match="same measurements for patients whose outcomes"):
        dacmva.prepare(None, with_twins(B), clinical)
    assert_matrix(dacmva.prepare(None, with_twins(B), clinical, duplicates="first").b, B)
    assert_matrix(dacmva.prepare(None, with_twins(B, count=1), clinical).b, B[1:])


def test_rare_mutations_agree_by_nature():
    mutations = (B > 2.5).astype(int)
    assert mutations.duplicated().sum() > 5
    assert_matrix(dacmva.prepare(A, mutations, CLINICAL).b, mutations)


def sampled(primary, other):
    """B with a second sample of each patient, which sorts first, and the patient of each sample."""
    b = pd.concat([(B + 1).rename(other), B.rename(primary)]).rename_axis("sample")
    return b, pd.DataFrame({"SAMPLE_ID": b.index, "PATIENT_ID": [*B.index] * 2})


@pytest.mark.parametrize(
    ("column", "primary", "other"),
    [
        ("SAMPLE_TYPE", "Primary", "Metastasis"),
        ("Tumor Descriptor", "Primary", "Recurrence"),
        ("tissue", "tumour", "adjacent non-tumour"),
        ("when", "diagnosis", "relapse"),
    ],
)
def test_the_primary_tumour_stands_for_the_patient(column, primary, other):
    b, samples = sampled("z{}".format, "a{}".format)
    kinds = {column: [other] * PATIENTS + [primary] * PATIENTS}
    assert_matrix(dacmva.prepare(A, b, [CLINICAL, samples.assign(**kinds)]).b, B)
    assert_matrix(
        dacmva.prepare(A, b.set_axis(samples["PATIENT_ID"]).assign(**kinds), CLINICAL).b, B
    )


def test_samples_of_unknown_kind_go_by_their_labels_or_stop():
    b, samples = sampled("{}-T".format, "{}-M".format)
    assert_matrix(dacmva.prepare(A, b, [CLINICAL, samples]).b, B)
    b, samples = sampled("z{}".format, "a{}".format)
    with pytest.raises(dacmva.InputError, match="Add a SAMPLE_TYPE column"):
        dacmva.prepare(A, b, [CLINICAL, samples])


def test_two_arrays_of_one_patient_are_one_patient():
    b, samples = sampled("{}.1".format, "{}.2".format)
    clinical = samples.rename(columns={"SAMPLE_ID": "array"}).join(CLINICAL, on="PATIENT_ID")
    assert_matrix(dacmva.prepare(None, b, clinical).b, B)


def test_target_barcodes_and_a_relapse_that_would_be_paired_with_a_primary():
    target = "TARGET-20-PA{}".format
    a = A.rename(lambda p: f"{target(p)}-09A-01D")
    b, _ = sampled(lambda p: f"{target(p)}-09A-01R", lambda p: f"{target(p)}-04A-01R")
    cohort = dacmva.prepare(a, b[:-1], CLINICAL.rename(target))
    assert_matrix(cohort.b, B[:-1].rename(target))
    alone = dacmva.prepare(None, b[:-1], CLINICAL.rename(target))
    assert len(alone.patients) == PATIENTS
    assert any(f"which is used ('{target('P060')}')" in note for note in alone.notes)


def test_a_gdc_sample_sheet_without_barcodes(tmp_path):
    b, samples = sampled("z{}".format, "a{}".format)
    for sample, values in b.iterrows():
        values.to_csv(tmp_path / sample, sep="\t", header=False)
    sheet = samples.set_axis(["Sample ID", "Case ID"], axis=1).assign(
        **{"File ID": "x", "File Name": b.index, "Tissue Type": "Tumor"},
        **{"Tumor Descriptor": ["Metastatic"] * PATIENTS + ["Primary"] * PATIENTS},
    )
    assert_matrix(dacmva.prepare(A, saved(tmp_path / "sheet.csv", sheet), CLINICAL).b, B)


def tabbed(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def gct(b):
    fields = [[name, "na", *CLINICAL[name]] for name in CLINICAL] + [["batch", "na", *"b" * len(b)]]
    genes = ([gene, 7, *b[gene]] for gene in b)
    return tabbed(["#1.3"], [b.shape[1], len(b), 1, 3], ["id", "gc3", *b.index], *fields, *genes)


def series_matrix(b):
    traits = [
        [f'"{name}: {value}"' for name, value in row.items()] for _, row in CLINICAL.iterrows()
    ]
    traits[0].reverse()
    head = [["!Series_title", '"A, B"'], *[["!Series_summary", '"x"']] * 70, []]
    head += [["!Sample_geo_accession", *b.index]]
    head += [["!Sample_characteristics_ch1", *row] for row in zip(*traits, strict=True)]
    body = b.T.to_csv(sep="\t", index_label="ID_REF")
    return tabbed(*head, ["!series_matrix_table_begin"]) + body + "!series_matrix_table_end\n"


def feature_counts(b):
    genes = pd.DataFrame({"Chr": 1, "Start": 5, "End": 90, "Strand": "+", "Length": 86}, b.columns)
    return "# Program:featureCounts\n" + genes.join(b.T).to_csv(sep="\t", index_label="Geneid")


def long_table(b):
    return b.stack().rename_axis(["sample", "gene"]).rename("value").reset_index().to_csv()


LAYOUTS = {
    "gct": gct,
    "series matrix": series_matrix,
    "featureCounts": feature_counts,
    "long": long_table,
    "annotations": lambda b: b.T.assign(baseMean=3.5, tx_length=9).to_csv(),
    "a row of text": lambda b: b.to_csv().replace("\n", "\nunit" + ",log" * 22 + "\n", 1),
    "late remarks": lambda b: b.assign(remark=[""] * (len(b) - 1) + ["redo"]).to_csv(),
    "plate before barcode": lambda b: (
        b.rename_axis("barcode")
        .reset_index()
        .set_axis(pd.Index([f"well{n}" for n in range(len(b))], name="plate"))
        .to_csv()
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_only_patients_and_features(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("dacmva.data.reading.sheet.PREVIEW_ROWS", 20)
    monkeypatch.setattr(block, "CELLS_PER_PASS", 500)
    (path := tmp_path / "b.txt").write_text(LAYOUTS[layout](B))
    cohort = dacmva.prepare(A, path, path if layout in ("gct", "series matrix") else CLINICAL)
    assert_matrix(cohort.b, B)
    assert_outcomes(cohort, CLINICAL)


def new_patients(path, **options):
    log = ReadLog()
    ids, features, values = orient_by_features(
        read_block(path, "B", log, **options), B.columns, log
    )
    return pd.DataFrame(values, ids, features)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize(
    "layout", sorted(LAYOUTS.keys() - {"gct", "series matrix", "a row of text"})
)
def test_new_patients_keep_their_ids(tmp_path, layout, count):
    (path := tmp_path / "b.txt").write_text(LAYOUTS[layout](B[:count]))
    pd.testing.assert_frame_equal(
        new_patients(path), B[:count].astype(np.float32), check_names=False
    )


def test_new_patients_with_no_plain_ids_stop(tmp_path):
    b = saved(tmp_path / "b.csv", as_r_saves(B[10:15], "Nummer"))
    with pytest.raises(dacmva.InputError, match=r"'row.names'.*'Nummer'.*--id-column"):
        new_patients(b)
    assert list(new_patients(b, id_column="Nummer").index) == ["11", "12", "13", "14", "15"]
    assert list(new_patients(b, id_column="row.names").index) == ["1", "2", "3", "4", "5"]
    salmon = pd.DataFrame({"Length": 9, "TPM": B.iloc[0], "NumReads": B.iloc[1]})
    with pytest.raises(dacmva.InputError, match="one sample in several ways"):
        new_patients(saved(tmp_path / "quant.sf", salmon))


def test_samples_named_after_their_files_and_through_r(tmp_path):
    assert_matrix(dacmva.prepare(A, B.rename("aligned/{}.sorted.bam".format).T, CLINICAL).b, B)
    dashed = "7-{}".format
    cohort = dacmva.prepare(A.rename(dashed), B.rename("X7.{}".format).T, CLINICAL.rename(dashed))
    assert_matrix(cohort.b, B.rename(dashed))


def test_features_that_are_the_outcome_or_a_total_are_dropped():
    days, event = CLINICAL["time_days"], CLINICAL["event"]
    extras = {
        "v1": np.log(days),
        "v2": 2 - event,
        "v3": days[event == 1],
        "pfs_months": B["GENE00"],
    }
    b = B.assign(**extras, Total=B.sum(axis=1), EFS=B["GENE01"] ** 2)
    assert list(dacmva.prepare(A, b, CLINICAL).b.features) == ["EFS", *B.columns]


def test_a_code_for_missing_in_a_matrix():
    gaps = np.eye(*B.shape, dtype=bool)
    assert_matrix(dacmva.prepare(A, B.mask(gaps, -999), CLINICAL).b, B.mask(gaps))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_any_number_of_modalities_from_files_a_mapping_or_a_mudata(tmp_path):
    tables = {"meth": A, "rna": B[:30], "protein": B[20:].add_prefix("p") ** 2}
    words = [f"--modality={n}={saved(tmp_path / f'{n}.csv', t)}" for n, t in tables.items()]
    words += [
        "--clinical",
        str(saved(tmp_path / "c.csv", CLINICAL)),
        "--out",
        str(tmp_path / "out"),
    ]
    command, arguments, _ = app.parse_args(["prepare", *words])
    command(*arguments.args, **arguments.kwargs)
    data = mudata.MuData({name: anndata.AnnData(table) for name, table in tables.items()})
    data.obs = CLINICAL.reindex(data.obs.index)
    data.write_h5mu(file := tmp_path / "all.h5mu")
    cohorts = [dacmva.Cohort.load(tmp_path / "out"), dacmva.prepare(tables, CLINICAL)]
    for cohort in [*cohorts, dacmva.prepare(data), dacmva.prepare(modalities=file, clinical=file)]:
        assert cohort.modalities.keys() == tables.keys()
        assert_outcomes(cohort, CLINICAL)
        for name, table in tables.items():
            assert_matrix(cohort[name], table)


def test_patients_without_an_outcome_stay_unless_left_out(tmp_path):
    public_a, public_b = (table.rename("GSM9{}".format) for table in study(1)[:2])
    a, clinical = (
        pd.concat([A, public_a]),
        CLINICAL.assign(cancer=["X", "X", "Y"] * 20, part="test"),
    )
    clinical.loc["P001", "time_days"] = np.nan
    dacmva.prepare(a, public_b, clinical, tmp_path / "out", split_column="part")
    cohort = dacmva.Cohort.load(tmp_path / "out")
    assert_outcomes(cohort, CLINICAL[1:])
    assert_matrix(cohort.b, public_b)
    lacking = cohort.clinical[~cohort.has_outcome].drop(columns="time").value_counts()
    assert lacking.to_dict() == {(False, "unknown", "train"): PATIENTS, (False, "X", "test"): 1}
    assert len(dacmva.prepare(a, B, clinical, groups="X").patients) == 40
    assert len(dacmva.prepare(a, B, clinical, drop_without_outcome=True).patients) == PATIENTS - 1


def test_features_from_another_file():
    other = B.iloc[:, 5:].rename(columns=lambda gene: f"{gene}|{gene[4:]}").T
    cohort = dacmva.prepare(A, B, CLINICAL, features_from={"b": other})
    assert_matrix(cohort.b, B.iloc[:, 5:])
    with pytest.raises(dacmva.InputError, match="no feature in common"):
        dacmva.prepare(A, B, CLINICAL, features_from={"a": other})


@pytest.mark.parametrize(
    ("piece", "message"),
    [(b"P1" + b",0" * 5000 + b"\n", "the limit is"), (b"0," * 5000, "a line beyond")],
)
def test_a_small_archive_past_the_limit_is_refused_unread(tmp_path, monkeypatch, piece, message):
    monkeypatch.setattr("dacmva.data.reading.omics.block_from_sheet", pytest.fail)
    (path := tmp_path / "b.csv.gz").write_bytes(gzip.compress(piece * 1000) * 600)
    assert limits.MOST_VALUES < 5000 * 1000 * 600
    with pytest.raises(dacmva.InputError, match=message):
        dacmva.prepare(A, path, CLINICAL)
