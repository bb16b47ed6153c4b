"""The label-scarcity benchmark."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import dacmva
from dacmva.scarcity import datasets
from dacmva.scarcity.cell import CellTrainer
from dacmva.scarcity.effect import AVERAGE, WITHIN_NOISE, effects
from dacmva.scarcity.embeddings import EMBEDDINGS
from dacmva.scarcity.grid import Grid
from dacmva.scarcity.predictors import score
from dacmva.search.journal import JOURNAL
from tests.support import command, mlflow_runs

CONFIG = {
    "dimensions": 50,
    "steps": 20,
    "vae": {"layers": 2, "hidden": 200, "latent": 50, "batch_size": 64},
}


def digits(rows=500):
    x, y = load_digits(return_X_y=True)
    ids = pd.Index([f"image{number}" for number in range(rows)], name="id")
    return pd.DataFrame(x[:rows], ids).add_prefix("pixel").assign(digit=y[:rows])


def test_the_grid_is_the_papers_and_shrinks_for_a_small_table():
    paper = Grid.fitting(np.ones(70_000, bool), 7000, 4)
    assert paper == Grid(500, (100, 200, 500, 1000), (100, 200, 500, 1000, 2000, 4000, 7000), 7000)
    assert Grid.fitting(np.arange(3000) < 200, 7000, 4) == Grid(
        50, (10, 20, 50, 100), (10, 20, 50, 100, 200, 500, 1000, 2000, 2950), 150
    )
    with pytest.raises(dacmva.InputError, match="Only 12 rows have every target"):
        Grid.fitting(np.arange(3000) < 12, 7000, 4)


@given(st.integers(0, 1000), st.integers(40, 900))
def test_test_rows_are_labelled_and_never_embedded(seed, count):
    labelled = np.random.default_rng(seed).permutation(900) < count
    grid = Grid.fitting(labelled, 7000, 4)
    train, test = grid.draw(labelled, seed, 0)
    assert labelled[test].all() and labelled[train[: grid.every_label]].all()
    assert len(set(train) | set(test)) == len(train) + grid.test


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_islands_and_more_dimensions_than_rows_embed_and_ignore_test_rows(name):
    rng = np.random.default_rng(0)
    train = rng.normal(size=(20, 60)) + 50 * (np.arange(20) % 2)[:, None]
    test = train[:6] + 0.01
    embedded, mapped = EMBEDDINGS[name](train / 25, test / 25, CONFIG, 0)
    assert score("linear", embedded, np.arange(20) % 2, mapped, np.arange(6) % 2, 1e-3, 0) == 1
    np.testing.assert_array_equal(embedded, EMBEDDINGS[name](train / 25, -test, CONFIG, 0)[0])


def test_a_cell_scores_as_plain_scikit_learn_does():
    x, y = load_digits(return_X_y=True)
    data = {"train": x[:600], "test": x[600:900], "train.0": y[:600], "test.0": y[600:900]}
    config = {"embedding": "pca", "rows": 400, "labels": [50], "dimensions": 9, "scaling": "common"}
    cell = CellTrainer(data, config | {"targets": 1, "predictors": ["linear"], "penalty": 1}, [0])
    pca = PCA(9).fit(x[:400])
    z = pca.transform(x) / np.sqrt(pca.transform(x[:400]).var(axis=0).mean())
    expected = LogisticRegression().fit(z[:50], y[:50]).score(z[600:900], y[600:900])
    assert cell.fit(0)[0]["scores"].item() == pytest.approx(expected)


def test_the_effect_by_hand_and_no_ratio_when_the_gap_is_noise():
    grid, noise = Grid(500, (100,), (100, 7000), 7000), np.array([-0.01, 0, 0.01] * 4)
    cells = {"big gap": (0.5, 0.6 + noise, 0.9), "no gap": (0.5, 0.52, 0.501 + noise)}
    scores = pd.concat(
        pd.DataFrame(
            {"target": target, "repeat": range(12), "labels": labels, "rows": rows, "score": value}
        )
        for target, values in cells.items()
        for (labels, rows), value in zip(
            [(100, 100), (100, 7000), (7000, 7000)], values, strict=True
        )
    ).assign(table="t", embedding="pca", predictor="linear")
    found = effects(scores, grid, 70_000).set_index("target")
    assert found["effect"]["big gap"] == pytest.approx(0.1 / 0.4)
    assert found["standard_error"]["big gap"] == pytest.approx(noise.std(ddof=1) / 0.4 / 12**0.5)
    assert found["effect"][AVERAGE] == pytest.approx(0.12 / 0.401)
    assert np.isnan(found["effect"]["no gap"]) and found["note"]["no gap"] == WITHIN_NOISE


def test_targets_are_binned_joined_by_id_and_never_features():
    table = digits(200)
    labels = pd.DataFrame({"ink": table.sum(axis=1), "rare": ["yes"] + ["no"] * 199})[::-1]
    dataset = datasets.from_tables([table, labels], ["ink", "rare"], ["digit"], "mean")
    assert [values.shape for values in dataset.tables.values()] == [(200, 64)]
    assert (dataset.targets["ink"] == (table.sum(axis=1) > labels["ink"].mean())).all()
    assert any("'yes' has only 1 rows" in note for note in dataset.notes)
    assert (
        score("linear", table.values[1:9], np.zeros(8), table.values[:4], np.arange(4), 1, 0)
        == 0.25
    )
    for target, message in (("id", "cannot be learned"), ("digits", "Did you mean 'digit'")):
        with pytest.raises(dacmva.InputError, match=message):
            datasets.from_tables([table], [target], [], "5")


def test_the_command_runs_on_ray_logs_to_mlflow_and_resumes(tmp_path):
    table = digits().rename(columns={"digit": "=cmd() $x^$"})
    table.iloc[400:, -1] = np.nan
    table.to_csv(tmp_path / "digits.csv")
    words = [
        "scarcity",
        "--table",
        "digits.csv",
        "--targets",
        table.columns[-1],
        "--budget",
        "quick",
    ]
    words += [
        "--repeats",
        2,
        "--dimensions",
        10,
        "--scaling",
        "common",
        "--tune-vae",
        2,
        "--out",
        "run",
    ]
    said = command(*words, cwd=tmp_path).stdout
    assert "with 20 labels, 380 unlabelled rows" in said
    (folder,) = (tmp_path / "run/results").iterdir()
    scores = pd.read_csv(folder / "scores.csv")
    assert set(scores["target"]) == {"'=cmd() $x^$"}
    assert (scores.query("labels == 300").groupby("embedding")["score"].mean() > 0.7).all()
    assert len(list(folder.glob("*.png"))) == len(list(folder.glob("*.svg"))) == 3
    trials = [run for run in mlflow_runs(tmp_path / "run")[1] if run.data.tags["kind"] == "trial"]
    assert len(trials) == 2 * (2 + len(scores.drop_duplicates(["embedding", "rows"])))
    journal = (tmp_path / "run" / JOURNAL).read_bytes()
    command(*words, cwd=tmp_path)
    assert (tmp_path / "run" / JOURNAL).read_bytes() == journal


@pytest.mark.parametrize("predictor", ["linear", "forest"])
def test_survival_is_a_target_too(cohort, predictor):
    dataset = datasets.from_cohort(cohort)
    x, y = dataset.tables["B"], dataset.targets["survival"]
    assert len(x) == len(dataset.tables["A"]) == 480
    assert score(predictor, x[:200], y[:200], x[200:], y[200:], 1, 0) > 0.6
    assert score(predictor, x[:9], y[:9] * [1, 0], x[200:], y[200:], 1, 0) == 0.5
