"""The default method inside scikit-learn."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import as_integrated_brier_score_scorer
from sksurv.util import Surv
from threadpoolctl import threadpool_limits

import dacmva
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def one_thread():
    with threadpool_limits(1):
        yield


def table_and_outcomes():
    cohort = dacmva.simulate(240, 18, 12).cohort
    a, b = cohort.a.to_frame().add_prefix("a:"), cohort.b.to_frame().add_prefix("b:")
    return a.join(b[::3]), Surv.from_arrays(cohort.event, 365 * cohort.time)


def test_it_cross_validates_as_a_frame_and_as_arrays_in_a_pipeline():
    x, y = table_and_outcomes()
    cox = cross_val_score(CoxPHSurvivalAnalysis(alpha=10), x.filter(like="a:"), y, cv=KFold(3))
    assert cross_val_score(dacmva.AutoSurvival(), x, y, cv=KFold(3)).mean() > cox.mean() > 0.6
    by_position = dacmva.AutoSurvival(a=slice(0, 18), b=slice(18, None))
    scorer = as_integrated_brier_score_scorer(by_position, np.linspace(200, 1500, 9))
    briers = -cross_val_score(make_pipeline(StandardScaler(), scorer), x.to_numpy(), y, cv=2)
    assert 0.1 < briers.mean() < 0.2


def test_it_predicts_as_a_study_without_a_test_set_does(cohort, tmp_path):
    parts = {"a": cohort.a.to_frame(), "b": cohort.b.to_frame(), "covariates": cohort.covariates}
    x = pd.concat([part.add_prefix(f"{name}:") for name, part in parts.items()], axis=1)
    x, y = x.loc[cohort.patients], Surv.from_arrays(cohort.event, cohort.time)
    fitted = dacmva.AutoSurvival(seed=3).fit(x, y)

    plain = dacmva.Cohort(cohort.modalities, cohort.clinical[["time", "event"]], cohort.covariates)
    results = dacmva.Study(
        plain, tmp_path, test_fraction=0, seed=3, budget="quick", quiet=True
    ).run()
    time = fitted.unique_times_[100]
    theirs = dacmva.predict(results.models["none"], *parts.values(), times=[time]).loc[x.index]
    assert fitted.predict(x) == pytest.approx(theirs["risk"], abs=1e-4)
    curves = fitted.predict_survival_function(x)
    assert [curve(time) for curve in curves] == pytest.approx(theirs.iloc[:, 1], abs=1e-4)
    assert curves[0](0) == 1
    assert fitted.predict_survival_function(x, return_array=True)[7, 100] == curves[7](time)


def test_it_loads_neither_ray_nor_mlflow_nor_pytorch():
    program = (
        "import sys, dacmva; from tests.test_estimator import table_and_outcomes;"
        "dacmva.AutoSurvival().fit(*table_and_outcomes());"
        "print({'ray', 'mlflow', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"set()\n"


def test_a_table_that_it_cannot_read_is_refused():
    x, y = table_and_outcomes()
    with pytest.raises(dacmva.InputError, match="Name its columns MODALITY:FEATURE"):
        dacmva.AutoSurvival().fit(x.to_numpy(), y)
    fitted = dacmva.AutoSurvival().fit(x, y)
    with pytest.raises(dacmva.InputError, match=r"Rows '1', .* nothing to predict from"):
        fitted.predict(x.filter(like="b:").reindex(columns=x.columns))
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(x.iloc[:, ::-1])


def test_it_takes_any_modalities_counts_and_patients_without_an_outcome():
    x, y = table_and_outcomes()
    x = x.rename(columns=lambda name: name.replace("a:", "protein:").replace("b:", "rna:"))
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(1, 1e4, 60) * rng.lognormal(size=(240, 60)))
    x = x.join(pd.DataFrame(counts, x.index).add_prefix("reads:"))
    x["covariates:age"] = 60 - np.log(y["time"]) + rng.normal(size=240)
    partial = y.copy()
    partial["time"][:30] = np.nan
    fitted = dacmva.AutoSurvival().fit(x, partial)
    logged = {name: scaler.log_counts for name, scaler in fitted.model_.scalers.items()}
    assert logged == {"protein": False, "reads": True, "rna": False}
    assert fitted.score(x[:30], y[:30]) > 0.7
    assert fitted.score(x[["covariates:age"]].reindex(columns=x.columns), y) > 0.6
    one = dacmva.AutoSurvival(modalities={"protein": slice(0, 18)}).fit(x.to_numpy(), y)
    assert list(one.model_.scalers) == ["protein"] and one.score(x.to_numpy(), y) > 0.7
