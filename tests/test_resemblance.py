"""New patients on another scale are refused or harmonised, and unusual ones are not refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv.metrics import concordance_index_censored

import dacmva
from dacmva.data.matrix import Matrix
from dacmva.data.scaling import Scaler
from dacmva.models.reference import Reference
from dacmva.serving.units import check_coding
from tests.quick_models import linear_model


@pytest.fixture(scope="module")
def tables():
    """Log2 expression, counts and mutations, and the outcomes. The first 200 patients train."""
    cohort, rng = dacmva.simulate(320, 60, 60).cohort, np.random.default_rng(0)
    logs = 0.7 * cohort.a.to_frame() + rng.uniform(3, 13, 60)
    means = np.exp2(logs) * rng.lognormal(0, 0.3, (320, 1))
    counts = pd.DataFrame(rng.poisson(means), logs.index, logs.columns)
    mutations = (cohort.b.to_frame() > 3.2).astype(int)
    clinical = cohort.clinical.rename(columns={"time": "time_years"})
    return {"logs": logs, "counts": counts, "mutations": mutations}, clinical


@pytest.fixture(scope="module")
def model(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    linear_model(dacmva.prepare(tables[0], clinical=tables[1][:200])).save(folder)
    return dacmva.Model.load(folder)


@pytest.fixture
def new(tables):
    return {name: table[200:] for name, table in tables[0].items()}


@pytest.mark.parametrize("size", [1, 10, 120])
@pytest.mark.parametrize("remembers", [True, False])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("logs", lambda x: x * np.log10(2)),
        ("logs", np.exp2),
        ("logs", lambda x: (x - x.mean()) / x.std()),
        ("counts", lambda x: np.log2(1 + x)),
        ("counts", lambda x: np.log2(1 + x).round()),
        ("counts", lambda x: x - x.mean()),
        ("mutations", lambda x: x + 1),
        ("mutations", lambda x: 1 - x),
    ],
)
def test_another_scale_is_refused(model, new, name, change, size, remembers):
    model = model if remembers else replace(model, reference=Reference())
    with pytest.raises(dacmva.InputError, match="is on another scale"):
        dacmva.predict(model, {name: change(new[name])[:size]})


@pytest.mark.parametrize(("remembers", "size"), [(True, 1), (True, 10), (False, 10)])
def test_natural_logarithms_are_told_from_log2(model, new, remembers, size):
    model = model if remembers else replace(model, reference=Reference())
    with pytest.raises(dacmva.InputError, match="is on another scale"):
        dacmva.predict(model, {"logs": new["logs"][:size] * np.log(2)})


@pytest.mark.parametrize("name", ["logs", "counts", "mutations"])
def test_the_sickest_and_the_healthiest_are_predicted_as_among_the_rest(model, new, name):
    everyone = dacmva.predict(model, {name: new[name]}).sort_values("risk")
    assert len(everyone) == 120
    for size in (1, 10, 20):
        for expected in (everyone[:size], everyone[-size:]):
            found = dacmva.predict(model, {name: new[name].loc[expected.index]})
            pd.testing.assert_frame_equal(found, expected, atol=2e-10, rtol=0)


@given(st.integers(0, 10_000), st.floats(0.02, 0.6), st.integers(3, 40))
def test_valid_binary_patients_are_never_refused(tables, seed, share, features):
    index = tables[1].index
    table = pd.DataFrame(np.random.default_rng(seed).random((320, features)) < share, index)
    matrix = Matrix(index, table.columns.astype(str), table.to_numpy(np.float32))
    scaler = Scaler.fit(matrix, index[:200], 40, "standard")
    for patient in index[200:240]:
        check_coding("new", matrix.take(pd.Index([patient])), scaler)
    with pytest.raises(dacmva.InputError, match="were 0 or 1"):
        check_coding("new", replace(matrix, values=2 - matrix.values * (share < 0.5)), scaler)


def test_collapsed_risks_are_refused_though_each_value_is_plausible(model, new):
    scaler, weight = model.scalers["logs"], model.networks["logs"].layers[0].weight[:, 0]
    scaled = (new["logs"] - scaler.offset) / scaler.scale
    scaled -= np.outer(scaled @ weight, weight) / (weight @ weight)
    with pytest.raises(dacmva.InputError, match="risks vary only"):
        dacmva.predict(model, {"logs": scaled * scaler.scale + scaler.offset})


@pytest.mark.parametrize("size", [1, 120])
def test_tpm_and_counts_do_not_stand_for_each_other(model, tables, new, size):
    rates = tables[0]["counts"] / np.random.default_rng(0).lognormal(1, 0.8, 60)
    tpm = 1e6 * rates.div(rates.sum(axis=1), axis=0)
    for table in (tpm, rates / 30):
        with pytest.raises(dacmva.InputError, match="as TPM"):
            dacmva.predict(model, {"counts": table[-size:]})
    model = linear_model(dacmva.prepare({"counts": tpm}, clinical=tables[1][:200]))
    assert len(dacmva.predict(model, {"counts": tpm[-size:]})) == size
    with pytest.raises(dacmva.InputError, match="trained on TPM"):
        dacmva.predict(model, {"counts": new["counts"][:size]})


@pytest.mark.parametrize("factor", [4, 0.25])
def test_a_model_that_cannot_correct_depth_refuses_another(tables, new, factor):
    logged = dacmva.prepare({"counts": np.log2(1 + tables[0]["counts"])}, tables[1][:200])
    model = linear_model(logged)
    scalers = {"counts": replace(model.scalers["counts"], log_counts=True)}
    model = replace(model, scalers=scalers, reference=Reference())
    assert len(dacmva.predict(model, {"counts": new["counts"]})) == 120
    with pytest.raises(dacmva.InputError, match="times the training patients'"):
        dacmva.predict(model, {"counts": (factor * new["counts"][:10]).round()})


def test_depth_and_other_genes_do_not_move_survival(model, new):
    expected = dacmva.predict(model, {"counts": new["counts"]})
    deeper = (4 * new["counts"]).assign(globin=np.arange(120) * 10**6)
    for counts in (deeper, new["counts"] / 3.7):
        pd.testing.assert_frame_equal(
            dacmva.predict(model, {"counts": counts}), expected, atol=1e-5
        )


@pytest.mark.parametrize("remembers", [True, False])
@pytest.mark.parametrize("name", ["logs", "counts"])
def test_harmonising_undoes_another_platform(model, new, name, remembers):
    model, rng = (
        model if remembers else replace(model, reference=Reference()),
        np.random.default_rng(1),
    )
    other = np.tanh((new["logs"] - new["logs"].mean()) / 2) * rng.uniform(1, 3, 60) - 7
    expected = dacmva.predict(model, {name: new[name]})["survival_5"]
    found = dacmva.predict(model, {name: other}, harmonise=True)
    assert (found["survival_5"] - expected).abs().mean() < expected.std() / 3
    assert any("assumes" in note for note in found.attrs["notes"])
    with pytest.raises(dacmva.InputError, match="needs 30 or more patients"):
        dacmva.predict(model, {name: other[:20]}, harmonise=True)


def test_validation_takes_counts_whichever_way_the_model_stored_them(tables, new):
    cohort = dacmva.prepare({"counts": tables[0]["counts"]}, clinical=tables[1][:200])
    raw = replace(cohort["counts"], values=np.exp2(cohort["counts"].values) - 1, log_counts=False)
    other = dacmva.prepare({"counts": new["counts"]}, clinical=tables[1][200:])
    for model in (linear_model(cohort), linear_model(cohort.with_modalities(counts=raw))):
        risk = dacmva.predict(model, {"counts": new["counts"]})["risk"]
        found = dacmva.validate(model, other).set_index("metric")["estimate"]["harrell_c"]
        assert found == pytest.approx(concordance_index_censored(other.event, other.time, risk)[0])


def real(folder, names):
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in names}
    return tables, pd.read_csv(folder / "clinical.tsv", sep="\t", index_col=0, low_memory=False)


@pytest.mark.parametrize(
    ("name", "modalities", "covariates"),
    [
        ("aml", ["cytogenetics", "mutations"], "age_years,wbc,eln_risk"),
        ("kirc4", ["methylation", "mirna", "mrna_raw", "rppa"], "age_years,sex,stage"),
        ("metabric", ["mutations", "mrna"], "age_years,stage,tumor_size"),
        ("pancan10", ["mirna", "rppa"], "age_years,sex,stage"),
    ],
)
def test_real_held_out_patients_are_all_predicted(real_data, name, modalities, covariates):
    tables, clinical = real(real_data / name, modalities)
    clinical = clinical[clinical.index.isin(tables[modalities[-1]].dropna().index)]
    clinical = clinical.sample(min(len(clinical), 600), random_state=0)
    training, held = clinical[:200], clinical[200:]

    def of(patients):
        return {name: table[table.index.isin(patients.index)] for name, table in tables.items()}

    model = linear_model(dacmva.prepare(of(training), clinical=training, covariates=covariates))
    one_cancer = held[held["cancer"] == held["cancer"].iloc[0]]
    for patients in (held[:1], held[:10], held[10:30], one_cancer, held):
        files = {name: table for name, table in of(patients).items() if len(table)}
        found = dacmva.predict(model, files, clinical=patients[covariates.split(",")])
        assert found.loc[patients.index, "inputs"].str.contains(modalities[-1]).all()


def test_a_model_carries_over_to_another_real_array_platform(real_data):
    training, other = (
        dacmva.prepare(*real(real_data / "gastric" / study, ["mrna"]))
        for study in ("acrg", "gse26901")
    )
    model = linear_model(training)
    with pytest.raises(dacmva.InputError, match="pass --harmonise"):
        dacmva.validate(model, other)
    scores = dacmva.validate(model, other, harmonise=True).set_index("metric")
    assert scores["estimate"]["harrell_c"] > 0.58
