"""Saved models on new patients."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dacmva
from tests.quick_models import linear_model
from tests.support import ROOT, command


@pytest.fixture(scope="module")
def model(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "model"
    linear_model(cohort).save(folder)
    return folder


@pytest.fixture(scope="module")
def named(cohort):
    """A model of three modalities and covariates, and its patients' tables."""
    rppa = replace(cohort.a, features="p" + cohort.a.features, values=-cohort.a.values)
    cohort = replace(cohort, modalities={"mirna": cohort.a, "RPPA": rppa, "mrna": cohort.b})
    return linear_model(cohort), {name: m.to_frame()[:40] for name, m in cohort.modalities.items()}


@pytest.fixture
def tables(cohort):
    return cohort.a.to_frame()[:40], cohort.b.to_frame()[:40]


def test_a_saved_model_predicts_the_same_after_loading(model, tables, tmp_path):
    loaded = dacmva.Model.load(model)
    loaded.save(tmp_path / "copy")
    pd.testing.assert_frame_equal(
        dacmva.predict(tmp_path / "copy", *tables), dacmva.predict(loaded, *tables)
    )
    assert {file.suffix for file in model.glob("[!.]*")} == {".json", ".safetensors"}


def test_each_patient_is_predicted_from_whatever_they_have(model, tables):
    table = dacmva.predict(model, *tables, times=[0, 1, 3, 40])
    assert table["inputs"].sort_index().tolist() == ["b"] * 10 + ["a+b"] * 30 + ["a"] * 10
    survival = table.filter(like="survival_").to_numpy()
    assert (survival[:, 0] == 1).all() and (np.diff(survival) <= 0).all() and (survival >= 0).all()
    assert table["risk"].corr(table["survival_3"]) < -0.9
    assert "at 40 is extrapolated" in table.attrs["notes"][-1]


def test_order_extra_columns_and_other_patients_change_nothing(model, tables):
    b = tables[1]
    expected = dacmva.predict(model, b=b)
    untidy = b.iloc[::-1, ::-1].assign(site="Leeds", other=1.5).rename(columns=str.upper)
    for variant in (untidy, b.T, b[3:4], b[3:4].T, b.reset_index()):
        found = dacmva.predict(model, b=variant)
        pd.testing.assert_frame_equal(found, expected.loc[found.index], atol=2e-10, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b.iloc[:, :10], "has 10 of the model's 27 features"),
        (lambda b: b * 1000, "on another scale"),
        (lambda b: b / 1000 + b.median(), "on another scale"),
        (lambda b: b[:1] + 30, "on another scale"),
        (lambda b: b.reset_index(drop=True), "has no patient ids"),
        (lambda b: b * np.nan, "no tumour sample with values"),
    ],
)
def test_data_that_the_model_cannot_read_are_refused(model, tables, change, message):
    with pytest.raises(dacmva.InputError, match=message):
        dacmva.predict(model, b=change(tables[1]))


def test_a_row_of_totals_is_no_patient(model, tables):
    table = dacmva.predict(model, b=pd.concat([tables[1], tables[1].sum().to_frame("sim_all1").T]))
    assert list(table.index) == list(tables[1].index)
    assert any("'sim_all1'" in note and "another scale" in note for note in table.attrs["notes"])


def test_covariates_are_used_when_given(model, cohort, tables):
    known = cohort.covariates[:30]
    table = dacmva.predict(model, b=tables[1], clinical=known)
    assert table["inputs"].tolist() == ["b+covariates"] * 30 + ["b"] * 10
    with pytest.raises(dacmva.InputError, match="Use the same unit"):
        dacmva.predict(model, b=tables[1], clinical=known.assign(age=known["age"] * 365))


def test_modalities_go_by_their_names(named):
    model, tables = named
    table = dacmva.predict(model, {"mrna": tables["mrna"], "rppa": tables["RPPA"], "cnv": 0})
    assert set(table["inputs"]) == {"mrna", "RPPA", "RPPA+mrna"}
    assert "does not read 'cnv'" in table.attrs["notes"][0]
    assert set(dacmva.explain(model, modalities=tables)["input"]) == set(tables)
    assert list(dacmva.impute(model, {"mirna": tables["mirna"]})) == list(tables["mrna"])
    with pytest.raises(dacmva.InputError, match="needs --modality mirna=FILE or"):
        dacmva.predict(model, b=tables["mrna"])
    with pytest.raises(dacmva.InputError, match="Pass --modality mirna=FILE alone"):
        dacmva.impute(model, tables)


def test_covariates_alone_serve_those_who_have_nothing_else(model, cohort, tables):
    known, b = cohort.covariates[:6], tables[1][:3].copy()
    alone = dacmva.predict(model, clinical=known)
    assert alone["inputs"].tolist() == ["covariates"] * 6 and alone["risk"].nunique() == 6
    b.iloc[1] = np.nan
    some = dacmva.predict(model, b=b, clinical=known).sort_index()
    assert some["inputs"].tolist() == ["b+covariates", "covariates", "b+covariates"]
    everyone = dacmva.predict(model, b=b, clinical=known, everyone=True)
    pd.testing.assert_frame_equal(everyone[3:], alone[3:])


def test_a_model_with_fixed_routes_prefers_real_b_and_needs_omics():
    stored = ROOT / "tests/fixtures/format-1"
    model, cohort = stored / "study/mp50/methods/cm-vae-ov", dacmva.Cohort.load(stored / "cohort")
    a, b = cohort.a.to_frame()[:4], cohort.b.to_frame()
    table = dacmva.predict(model, a, b.loc[a.index[:2]])
    assert table["inputs"].tolist() == ["b", "b", "a", "a"]
    with pytest.raises(dacmva.InputError, match=r"needs --[ab] or --[ab]\."):
        dacmva.predict(model, clinical=cohort.covariates)


def test_the_id_column_can_be_named(model, tables):
    table = tables[1][:5].reset_index().assign(code=list("vwxyz"))
    assert list(dacmva.predict(model, b=table, id_column="code").index) == list("vwxyz")
    with pytest.raises(dacmva.InputError, match="No file has a column 'cod'"):
        dacmva.predict(model, b=table, id_column="cod")


def test_another_endpoint_is_named(model, tables):
    notes = dacmva.predict(replace(dacmva.Model.load(model), endpoint="PFI"), *tables).attrs[
        "notes"
    ]
    assert any("no PFI event" in note for note in notes) and "alive" not in str(notes)


def test_a_feature_map_renames_and_averages_probes(model, tables, tmp_path):
    b, expected = tables[1], dacmva.predict(model, b=tables[1])
    probes = pd.concat([(b + 1).add_prefix("x_"), (b - 1).add_prefix("y_")], axis=1)
    probes.columns = [f"{1000 + 7 * number}_at" for number in range(probes.shape[1])]
    with pytest.raises(dacmva.InputError, match=r"'1000_at'.*--feature-map.*--features-from b="):
        dacmva.predict(model, b=probes)
    names = pd.DataFrame({"probe": probes.columns, "gene": [*b.columns, *b.columns]})
    names.iloc[:, ::-1].to_csv(tmp_path / "map.csv", index=False, header=False)
    for table in (names, names.set_index("probe"), tmp_path / "map.csv"):
        found = dacmva.predict(model, b=probes, feature_map=table)
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)


def test_the_commands_take_named_modalities_and_spare_their_inputs(named, tmp_path):
    model, tables = named
    model.save(tmp_path / "model")
    tables["mrna"].to_excel(tmp_path / "book.xlsx", sheet_name="mrna")
    tables["mirna"].to_csv(tmp_path / "mirna.csv")
    files = ("--modality", "mrna=book.xlsx/mrna", "--modality", "mirna=mirna.csv")
    words = ("predict", "model", *files, "--out")
    assert "input files" in command(*words, "book.xlsx", cwd=tmp_path, status=2).stderr
    command(*words, "risk.xlsx", "--harmonise", cwd=tmp_path)
    assert set(pd.read_excel(tmp_path / "risk.xlsx")["inputs"]) == {"mirna", "mrna", "mirna+mrna"}


def test_imputations_are_on_the_input_scale(model, cohort):
    imputed = dacmva.impute(model, a=cohort.a.to_frame())
    actual = cohort.b.to_frame()
    assert (imputed.mean() - actual.mean()).abs().max() < 0.3
    quality = dacmva.imputation_quality(model)
    assert quality.corr(imputed.corrwith(actual) ** 2) > 0.7


def test_the_commands_keep_users_text_as_text_and_load_no_heavy_library(
    model, tables, tmp_path, monkeypatch
):
    a = tables[0].rename({tables[0].index[0]: "=cmd()"})
    a.to_csv(tmp_path / "a.csv")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = command(
        "predict", model, "--a", "a.csv", "--out", "risk.csv", "--times", "0.25,5", cwd=tmp_path
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported and not imported & {"ray", "mlflow", "torch"}
    table = pd.read_csv(tmp_path / "risk.csv")
    assert list(table)[:4] == ["patient", "risk", "survival_0.25", "survival_5"]
    assert table["patient"][0] == "'=cmd()"
    command("impute", model, "--a", "a.csv", "--out", "b.csv", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "b.csv").shape == (40, 28)
    assert list(pd.read_csv(tmp_path / "b.r2.csv")) == ["feature", "validation_r2"]
    assert (
        "input files"
        in command(
            "predict", model, "--a", "a.csv", "--out", "a.csv", cwd=tmp_path, status=2
        ).stderr
    )


def test_a_damaged_or_newer_model_gets_a_message(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(dacmva.InputError, match="is damaged"):
        dacmva.Model.load(copy)
    (copy / "model.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(dacmva.InputError, match="Upgrade dacmva"):
        dacmva.Model.load(copy)
