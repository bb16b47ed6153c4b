"""Real downloads from Xena, cBioPortal, LinkedOmics, GDC and GEO.

The expected counts and values were read from the files with awk, not with this package.
"""

import shutil

import numpy as np
import pandas as pd
import pytest

import dacmva


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def outcomes(clinical, ids, **options):
    """The outcomes of clinical files that have no omics file beside them."""
    ids = pd.Index(ids, name="patient").unique()
    profiles = pd.DataFrame({"x": 0.5}, ids)
    return dacmva.prepare(None, profiles, clinical, drop_without_outcome=True, **options)


def outcome(cohort, patient):
    time, event = cohort.clinical.loc[patient, ["time", "event"]]
    return round(time * 365.25, 3), event


def column(path, name, **options):
    return pd.read_csv(path, sep="\t", usecols=[name], **options)[name]


def test_xena_outcomes(formats):
    kidney, lung = formats / "xena/KIRC_clinicalMatrix.gz", formats / "xena/TCGA-LUAD.survival.tsv"
    cohort = outcomes(kidney, column(kidney, "sampleID").str[:12])
    assert (len(cohort.patients), cohort.event.sum()) == (535, 177)
    assert outcome(cohort, "TCGA-3Z-A93Z") == (385, False)
    cohort = outcomes(lung, column(lung, "_PATIENT"))
    assert (len(cohort.patients), cohort.event.sum()) == (509, 183)
    assert outcome(cohort, "TCGA-NJ-A4YI") == (4, True)


def test_xena_kidney_from_download_to_prediction(formats, real_data, tmp_path):
    mirna, mrna = formats / "xena/miRNA_HiSeq_gene.gz", real_data / "pancan10/mrna.parquet"
    cohort = dacmva.prepare(
        mirna, mrna, formats / "xena/KIRC_clinicalMatrix.gz", drop_without_outcome=True
    )
    assert cohort.a.values.shape == (238, 2048)
    assert cohort.a.to_frame().loc["TCGA-CZ-4863", "MIMAT0019868"] == pytest.approx(1.0552)
    model = (
        dacmva.Study(cohort, tmp_path, test_fraction=0, budget="quick", quiet=True)
        .run()
        .models["none"]
    )
    risk = dacmva.predict(model, a=mirna)["risk"]
    by_outcome = risk.groupby(cohort.clinical["event"]).mean()
    assert len(risk) == 240 and by_outcome[True] > by_outcome[False]


def test_cbioportal(formats):
    study = formats / "cbioportal/study_es_0"
    files = [study / f"data_{name}.txt" for name in ("methylation_hm27", "expression_median")]
    cohort = dacmva.prepare(
        *files, [study / f"data_clinical_{n}.txt" for n in ("patients", "samples")]
    )
    assert (cohort.has_outcome.sum(), cohort.event.sum()) == (524, 63)
    assert (len(cohort.a.features), len(cohort.b.features)) == (8, 6)
    assert cohort.b.to_frame().loc["TCGA-A1-A0SD", "CREB3L1"] == pytest.approx(1.4345)
    assert cohort.clinical.loc["TCGA-A1-A0SD", "time"] == pytest.approx(14.36 / 12)

    metabric = formats / "cbioportal/metabric/data_clinical_patient.txt"
    cohort = outcomes(metabric, column(metabric, "PATIENT_ID", skiprows=4))
    assert (len(cohort.patients), cohort.event.sum()) == (1980, 1143)
    assert cohort.clinical.loc["MB-0000", "time"] == pytest.approx(140.5 / 12)


def test_linkedomics(formats):
    cohort = dacmva.prepare(
        formats / "linkedomics/CNV.cct.gz", None, formats / "linkedomics/Clinical.tsi"
    )
    assert (cohort.has_outcome.sum(), cohort.event.sum()) == (548, 457)
    assert cohort.a.values.shape == (577, 24776)
    assert cohort.a.to_frame().loc["TCGA-02-0001", "ACAP3"] == pytest.approx(0.242)
    assert outcome(cohort, "TCGA-02-0001") == (358, True)


def test_gdc_outcomes(formats):
    old, new = formats / "gdc/clinical_old_layout.tsv", formats / "gdc/clinical_2025_layout.tsv.gz"
    cohort = outcomes(old, column(old, "submitter_id"))
    assert (len(cohort.patients), cohort.event.sum()) == (1092, 151)
    assert outcome(cohort, "TCGA-UL-AAZ6") == (518, False)
    both = [new, formats / "gdc/follow_up_2025_layout.tsv.gz"]
    cohort = outcomes(both, column(new, "case_submitter_id"))
    assert (len(cohort.patients), cohort.event.sum()) == (185, 100)
    assert cohort.time.sum() * 365.25 == pytest.approx(104780)


def test_gdc_counts_and_a_sample_sheet_of_other_files(formats, tmp_path):
    clinical = pd.DataFrame({"patient": ["one", "two"], "time_days": [5, 9], "event": 1})
    files = [shutil.copy(file, tmp_path) for file in sorted(formats.glob("gdc/*.counts.gz"))]
    sheet = {"File ID": "x", "File Name": files, "Case ID": ["one", "two"], "Sample ID": ["1", "2"]}
    pd.DataFrame(sheet).to_csv(tmp_path / "sheet.tsv", sep="\t", index=False)
    counts = dacmva.prepare(None, tmp_path / "sheet.tsv", clinical).b
    assert counts.values.shape == (2, 60483)
    np.testing.assert_allclose(
        counts.to_frame()["ENSG00000000003.13"], np.log2([16109, 830]), rtol=1e-6
    )
    with pytest.raises(dacmva.InputError, match="lists no gene expression or methylation file"):
        dacmva.prepare(None, formats / "gdc/gdc_sample_sheet.tsv", clinical)


def test_gdc_2025_needs_its_follow_up_and_gives_the_primary_diagnosis(formats):
    cases, visits = (formats / f"gdc/{n}_2025_layout.tsv.gz" for n in ("clinical", "follow_up"))
    ids = column(cases, "case_submitter_id")
    with pytest.raises(dacmva.InputError, match=r"all 85 living.*follow_up.tsv"):
        outcomes(cases, ids)
    primary = column(cases, "diagnosis_is_primary_disease")
    ages = column(cases, "age_at_diagnosis", na_values="'--")[primary].groupby(ids).first()
    cohort = outcomes([cases, visits], ids, covariates="age_at_diagnosis")
    np.testing.assert_array_equal(cohort.covariates["age_at_diagnosis"], ages)


def test_geo_series_matrix_with_its_own_outcomes(formats):
    series = formats / "geo/GSE19161_series_matrix.txt.gz"
    cohort = dacmva.prepare(None, series, series)
    assert (cohort.b.values.shape, cohort.event.sum()) == ((61, 658), 32)
    assert cohort.b.to_frame().loc["GSM475066", "121_at"] == pytest.approx(10.46644783)
    assert cohort.clinical.loc["GSM475067"].tolist() == [55 / 12, True]
