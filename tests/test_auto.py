"""The default method's parts, without Ray."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import dacmva
from dacmva.data.matrix import Matrix
from dacmva.data.split import holdout
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.concordance import antolini
from dacmva.methods.auto import fits
from dacmva.methods.auto.learner import score_covariance
from dacmva.methods.auto.method import fit_auto_here
from dacmva.methods.auto.network_rows import network_rows
from dacmva.methods.auto.settings import StudentSettings
from dacmva.methods.auto.stages import INPUTS, STUDENT, student_data
from dacmva.methods.auto.student import Input
from dacmva.methods.auto.trainers import InputsTrainer, StudentTrainer
from dacmva.methods.auto.views import fit_view
from dacmva.methods.problem import Problem
from dacmva.models.fusion import Fusion
from dacmva.models.model import Profiles
from dacmva.settings import Settings
from tests.support import command


@pytest.fixture(autouse=True)
def one_thread():
    """As in a worker. On a busy machine, threads make these small products far slower."""
    with threadpool_limits(1):
        yield


def problem_of(cohort):
    return Problem(cohort, holdout(cohort, 0, 0), Settings())


def predicted(model, cohort, patients, *inputs):
    matrices = {name: cohort[name] for name in inputs if name != "covariates"}
    known = cohort.covariates if "covariates" in inputs else None
    return model.curves(Profiles(patients, matrices, known))[0]


def trained(cohort, mp=None, seed=0, truth=None):
    """A function that gives the test C_td from the named inputs, as `truth` holds them."""
    truth = truth or cohort
    problem = Problem(cohort, holdout(truth, 0.6, seed), Settings(seed=seed), mp)
    model, test = fit_auto_here(problem), problem.split.test

    def score(*inputs):
        curves = predicted(model, truth, cohort.patients[test], *inputs)
        ones = resample_counts(len(curves), 0)
        return antolini(cohort.time[test], cohort.event[test], curves, ones)[0]

    return score


def noise_like(matrix, seed=0):
    values = np.random.default_rng(seed).standard_normal(matrix.values.shape, np.float32)
    return replace(matrix, values=values)


def gappy_cohort(patients=300):
    """Three modalities and a covariate, each with its own gaps, and a tenth without an outcome."""
    truth, rng = dacmva.simulate(patients, 36, 18), np.random.default_rng(0)
    whole, ids = truth.cohort, truth.cohort.patients
    third = Matrix(ids, whole.a.features[18:], whole.a.values[:, 18:])
    first = Matrix(ids, whole.a.features[:18], whole.a.values[:, :18])
    shares = {"dna": (first, 0.9), "protein": (third, 0.6), "rna": (whole.b, 0.35)}
    hint = truth.log_hazard + rng.normal(0, 1, patients)
    clinical = whole.clinical.copy()
    clinical.loc[ids[::10], ["time", "event"]] = np.nan, False
    return replace(
        whole,
        modalities={n: m.take(ids[rng.random(patients) < p]) for n, (m, p) in shares.items()},
        clinical=clinical,
        covariates=pd.DataFrame({"hint": np.where(rng.random(patients) < 0.8, hint, np.nan)}, ids),
    )


def test_one_interval_is_logistic_regression_and_its_held_out_scores_are_near_refits(monkeypatch):
    for name, value in {
        "BASELINE_PENALTY": 1e-9,
        "SETTLED": 1e-6,
        "VARIANCES": np.array([1 / 3]),
    }.items():
        monkeypatch.setattr(fits, name, value)
    rng = np.random.default_rng(0)
    z = rng.normal(size=(120, 15))
    died = (rng.logistic(size=120) < z[:, 0]).astype(float)
    outcomes = fits.Outcomes.of(np.ones((120, 1)), died[:, None])

    def fit(rows):
        return fits.hazard_ridge(
            z[rows], outcomes[rows], np.zeros(1), np.ones(1), fits.LEVEL, own_baseline=True
        )

    whole = fit(slice(None))
    expected = LogisticRegression(C=1 / 3).fit(z, died).coef_.T
    np.testing.assert_allclose(whole.weights, expected, atol=0.01)
    refits = np.array([fit(np.arange(120) != row)(z[row]) for row in range(120)])
    assert np.abs(whole.held_out - refits).mean() < 0.2 * np.abs(whole(z) - refits).mean()


def test_a_risk_that_fades_with_time_gives_curves_that_cross():
    rng = np.random.default_rng(0)
    z = rng.choice([-1.0, 1.0], (1500, 1))
    fatal = rng.random((1500, 6)) < expit(-2 + z * np.linspace(0.8, -0.8, 6))
    at_risk = fatal.cumsum(axis=1) - fatal == 0
    outcomes = fits.Outcomes.of(at_risk * 1.0, at_risk * fatal * 1.0)
    score = fits.from_outcomes(z, outcomes)
    assert (score.weights @ outcomes.shapes)[0] == pytest.approx(
        np.linspace(0.8, -0.8, 6), abs=0.15
    )


def test_a_matched_baseline_keeps_the_mean_survival():
    rng = np.random.default_rng(0)
    logits, offset = rng.normal(-2, 1.5, (200, 5)), rng.normal(1, 0.5, (200, 5))
    matched = offset + fits.matching_baseline(offset, logits)
    ours, theirs = (expit(-values).cumprod(axis=1).mean(axis=0) for values in (matched, logits))
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("shape", [(3, 40), (60, 4)])
def test_views_are_centred_with_unit_total_variance_and_survive_constants(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x[:, 0] = 0
    view = fit_view(x, StudentSettings(), 0)
    assert np.abs(view(x).mean(axis=0)).max() < 1e-3
    assert view(x).var(axis=0).sum() == pytest.approx(1, abs=1e-3)
    weights, bias = np.random.default_rng(1).normal(size=(view(x).shape[1], 2)), np.array([1, 2])
    np.testing.assert_allclose(view.folded(weights, bias)(x), view(x) @ weights + bias, atol=1e-3)
    assert np.abs(fit_view(0 * x, StudentSettings(), 0)(x)).max() < 1e-6


def test_the_scores_covariance_is_recovered_when_gaps_depend_on_another_score():
    truth = np.array([[1, 0.6, 0.3], [0.6, 1, 0.5], [0.3, 0.5, 2]])
    rng = np.random.default_rng(0)
    levels = rng.multivariate_normal(np.zeros(3), truth, 8000)
    has = [np.ones(8000, bool), levels[:, 0] > 0, rng.random(8000) < 0.4]
    inputs = [Input(rows, None, None, None) for rows in has]
    scores = [fits.Score(None, None, levels[rows, n, None]) for n, rows in enumerate(has)]
    np.testing.assert_allclose(score_covariance(inputs, scores), truth, atol=0.08)


def test_fusion_sums_the_parts_and_predicts_a_missing_one():
    covariance = np.eye(4)
    covariance[0, 3] = covariance[3, 0] = 0.5
    scores, parts = ({name: {f"{kind} {name}": 1.0} for name in "ab"} for kind in ("alone", "part"))
    fusion = Fusion(scores, {}, covariance.tolist(), covariance[:, 2:].sum(axis=1).tolist(), parts)
    assert fusion.route("ab").weights == {"alone a": 0, "alone b": 0, "part a": 1, "part b": 1}
    assert fusion.route("a").weights == {"alone a": 0.5, "part a": 1}
    assert fusion.route("c") is None


def test_the_search_starts_from_the_closed_form_that_every_input_gets():
    start = {name: parameter.start for name, parameter in STUDENT.default_space(False).items()}
    assert StudentSettings.of(start) == StudentSettings()


def test_patients_without_b_help_and_every_input_adds():
    truth = dacmva.simulate(1500, 60, 60)
    cohort = truth.cohort
    hint = truth.log_hazard + np.random.default_rng(0).normal(0, 0.4, 1500)
    test = holdout(cohort, 0.6, 0).test
    b = cohort.b.take(cohort.patients[~test][:40])
    alone = trained(replace(cohort, modalities={"b": b}), truth=cohort)("b")
    assert trained(cohort.with_modalities(b=b), truth=cohort)("b") > alone + 0.02
    covariates = cohort.covariates.assign(hint=hint)
    by_covariates = replace(cohort, modalities={"b": b}, covariates=covariates)
    assert trained(by_covariates, truth=cohort)("b") > alone + 0.01
    auto = trained(replace(cohort, covariates=covariates), 80)
    assert auto("a", "b") > max(auto("a"), auto("b")) > 0.7
    assert auto("b", "covariates") > auto("b") + 0.01


def test_a_modality_of_pure_noise_does_no_harm():
    gaps = []
    for seed in range(3):
        whole = dacmva.simulate(1200, 40, 40, seed).cohort
        whole = whole.with_modalities(a=noise_like(whole.a, seed))
        b = whole.b.take(whole.patients[::4])
        auto, alone = (
            trained(replace(whole, modalities={"b": b} | more), seed=seed, truth=whole)
            for more in ({"a": whole.a}, {})
        )
        gaps.append([auto("b") - alone("b"), auto("a", "b") - alone("b")])
    assert np.mean(gaps, axis=0).min() > -0.01


def test_pairs_without_an_outcome_teach_the_scarce_modality():
    whole = dacmva.simulate(1500, 60, 60).cohort
    train = whole.patients[~holdout(whole, 0.6, 0).test]
    clinical = whole.clinical.assign(split=np.where(whole.patients.isin(train), "train", "test"))
    clinical.loc[train[:200], ["time", "event"]] = np.nan, False
    scores = []
    for with_b in (train[:220], train[200:220]):
        cohort = replace(whole, clinical=clinical).with_modalities(b=whole.b.take(with_b))
        split = replace(holdout(cohort, 0, 0), test=~whole.patients.isin(train))
        model = fit_auto_here(Problem(cohort, split, Settings()))
        curves = predicted(model, whole, whole.patients[split.test], "b")
        ones = resample_counts(len(curves), 0)
        scores.append(antolini(whole.time[split.test], whole.event[split.test], curves, ones)[0])
    assert scores[0] > scores[1] + 0.02


def test_every_subset_is_calibrated_and_a_patient_is_predicted_alone(tmp_path):
    cohort = gappy_cohort(600)
    fit_auto_here(problem_of(cohort)).save(tmp_path / "model")
    model, inputs = dacmva.Model.load(tmp_path / "model"), [*cohort.modalities, "covariates"]
    has = [cohort.has(name) for name in cohort.modalities] + [cohort.covariates["hint"].notna()]
    complete = cohort.patients[np.all(has, axis=0)]
    subsets = [subset for size in (1, 2, 3, 4) for subset in combinations(inputs, size)]
    survival = np.array(
        [predicted(model, cohort, complete, *s).at(np.array([3.0]))[:, 0] for s in subsets]
    )
    assert np.ptp(survival.mean(axis=1)) < 0.08
    assert np.corrcoef(survival)[-1].min() > 0.5
    for subset, together in zip(subsets, survival, strict=True):
        alone = predicted(model, cohort, complete[:1], *subset).at(np.array([3.0]))
        assert alone[0, 0] == pytest.approx(together[0], abs=1e-12)


@pytest.mark.parametrize("case", ["two rows", "constant", "no outcomes", "no pairs"])
def test_a_modality_with_nothing_to_learn_from_is_harmless(case):
    cohort = gappy_cohort()
    ids, dna = cohort.patients, cohort["dna"]
    extra = {
        "two rows": dna.take(dna.patients[:2]),
        "constant": replace(dna, values=0 * dna.values),
        "no outcomes": dna.take(dna.patients.intersection(ids[::10])),
        "no pairs": dna.take(dna.patients.difference(cohort["rna"].patients)),
    }[case]
    cohort = replace(
        cohort, modalities={"b": cohort["rna"], "extra": extra}, covariates=pd.DataFrame(index=ids)
    )
    model = fit_auto_here(problem_of(cohort))
    both, alone = (
        predicted(model, cohort, cohort.b.patients, *s).risk(5) for s in (("b", "extra"), "b")
    )
    assert np.corrcoef(both, alone)[0, 1] > 0.95
    assert np.isfinite(predicted(model, cohort, extra.patients, "extra").survival).all()


def test_nothing_of_a_test_patient_reaches_the_model():
    cohort = gappy_cohort()
    split = holdout(cohort, 0.3, 0)
    tested, clinical = cohort.patients[split.test], cohort.clinical.copy()
    clinical.loc[tested, ["time", "event"]] = 0.1, True
    modalities = {
        name: replace(
            m, values=np.where(m.patients.isin(tested)[:, None], noise_like(m).values, m.values)
        )
        for name, m in cohort.modalities.items()
    }
    covariates = cohort.covariates.add(100 * split.test, axis=0)
    changed = replace(cohort, modalities=modalities, clinical=clinical, covariates=covariates)
    inputs = [*modalities, "covariates"]
    models = (fit_auto_here(Problem(one, split, Settings())) for one in (cohort, changed))
    first, second = (
        predicted(model, cohort, cohort.patients, *inputs).survival for model in models
    )
    np.testing.assert_array_equal(first, second)


def test_a_patient_without_an_outcome_is_never_scored_and_their_event_is_never_read():
    cohort = gappy_cohort()
    flagged = replace(
        cohort, clinical=cohort.clinical.assign(event=cohort.event | ~cohort.has_outcome)
    )
    split = holdout(cohort, 0, 0)
    problems = [Problem(one, split, Settings()) for one in (cohort, flagged)]
    first, second = (INPUTS.data(problem, None, None) for problem in problems)
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert not first["at_risk"][~cohort.has_outcome].any()
    assert (student_data(problems[0], None)["fold"][~cohort.has_outcome] == -1).all()


def test_a_fold_sees_neither_the_outcomes_nor_the_scarce_values_that_it_holds_out():
    problem = problem_of(gappy_cohort())
    held, data = problem.folds().held[0], INPUTS.data(problem, None, None)
    scarce, results = f"x.{data['scarce']}", []
    changed = {
        "at_risk": np.where(held[:, None], 1, data["at_risk"]),
        "died": np.where(held[:, None], np.eye(len(problem.grid))[-1], data["died"]).astype(
            np.float32
        ),
        "x": np.where(held[problem.b.has, None], 3, data[scarce]),
    }
    for changes in ({"x": data[scarce]}, changed):
        exported = InputsTrainer(data | changes | {scarce: changes["x"]}, {}, []).fit(0)[0]
        taught = student_data(problem, exported) | changes
        trainer, rows = StudentTrainer(taught, {}, []), network_rows(taught)
        by_fold = []
        for fold in (0, 1):
            used = np.union1d(rows["train_rows"][fold], rows["pool_rows"][fold])
            by_fold.append(
                [trainer.network(fold, 0)(data[scarce]), rows["x"][used], rows["died"][used]]
            )
        results.append(by_fold)
    for fold, same in enumerate([True, False]):
        pairs = zip(results[0][fold], results[1][fold], strict=True)
        assert [np.array_equal(*pair) for pair in pairs] == [same] * 3


@pytest.mark.slow
def test_the_standard_search_gives_an_ensemble_that_its_recipe_retrains(tmp_path):
    cohort, options = gappy_cohort(), {"test_fraction": 0, "quiet": True}
    study = dacmva.Study(cohort, tmp_path / "searched", trials=3, epochs=6, **options)
    first = dacmva.Model.load(study.run().models["none"])
    assert len(first.networks["searched"].layers[0].networks) > 3
    command("best", tmp_path / "searched", "--out", tmp_path / "best.yaml")
    assert "auto-network" in (tmp_path / "best.yaml").read_text()
    again = dacmva.Study(cohort, tmp_path / "again", space=tmp_path / "best.yaml", **options).run()
    models = first, dacmva.Model.load(again.models["none"]), fit_auto_here(problem_of(cohort))
    searched, retrained, quick = (
        predicted(m, cohort, cohort["rna"].patients, "rna").risk(5) for m in models
    )
    np.testing.assert_allclose(retrained, searched, atol=1e-3)
    assert 0.9 < np.corrcoef(searched, quick)[0, 1] < 1 - 1e-6
