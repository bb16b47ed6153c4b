"""Users' networks, methods and Ray objects, and the contract that every stage and method keeps."""

import ast
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import dacmva
from dacmva.methods.paper.trainers.cross_modal import CrossModalTrainer
from dacmva.methods.paper.trainers.survival import SurvivalTrainer
from dacmva.methods.registry import METHODS
from dacmva.search.ray.trainable import make_trainer
from dacmva.util.arrays import unnest
from dacmva.util.user_code import name_of, pack
from examples.own_network import Gated
from tests.support import EXAMPLE_METHODS, ROOT, command, trainer_data

EVERY_METHOD = [*METHODS.values(), *EXAMPLE_METHODS]
EXAMPLES = sorted(ROOT.glob("examples/[!_]*.py"))
GATED = {"network": name_of(Gated), "options.hidden": 8, "options.gate": 0.2, "learning_rate": 1e-2}


def normed(inputs, outputs):
    return nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, outputs))


def finish(trainer):
    while not trainer.finished:
        trainer.step()
    return trainer


@pytest.fixture(scope="module")
def opened(grid):
    """The grid's study as a command has it, and one of its problems."""
    study = grid[0]
    problem = study._problems()[0][1]
    with study._session([[problem]], [(m, []) for m in EVERY_METHOD], ()) as runner:
        yield runner, problem


@pytest.mark.parametrize("method", EVERY_METHOD, ids=lambda method: method.name)
def test_every_method_and_stage_keeps_the_contract(method, grid, opened, cohort):
    (study, results), (runner, problem) = grid, opened
    assert results.score(method.name, mp=80)[["estimate", "low", "high"]].notna().all()
    if (folder := study.folder / "mp80/methods" / method.name).exists():
        curves = dacmva.predict(folder, b=cohort.b.to_frame()).filter(like="survival").to_numpy()
        assert ((curves > 0) & (curves < 1)).all() and (np.diff(curves) <= 0).all()
        assert curves[:, -1].std() > 0
    else:
        assert method.baseline or isinstance(method, dacmva.EstimatorMethod)

    problem = problem.with_mp(None) if method.unmasked else problem
    for stage in method.all_stages():
        assert set(stage.budgets) == {"quick", "standard", "paper"}
        upstream = stage.upstream and runner.search(stage.upstream, problem)
        space = runner.search_settings(stage, problem, upstream).space
        config = {name: parameter.start for name, parameter in space.items()}
        config |= {name: 2 for name in config if name.endswith("_epochs")}
        assert 0 <= stage.epoch_seconds(problem, config) < 60
        packed = pack((stage.trainer, dict(stage.trainer_options)), ())
        data = stage.data(problem, runner, upstream)
        first, second = (make_trainer(packed, data, config, [1], 2, False, 1)[0] for _ in "ab")
        first.step()
        if not first.finished:  # a fit without epochs has no checkpoint, and simply repeats
            second.load(first.save())
        exports = [finish(trainer).export(0) for trainer in (first, second)]
        np.testing.assert_equal(*exports)
        assert first.result(0) == second.result(0)
        assert np.isfinite(first.result(0).loss) and stage.metric in first.result(0).metrics


@pytest.mark.parametrize("config", [GATED, {"network": name_of(normed), "t": 0.03}])
def test_an_own_network_resumes_and_exports_what_it_learned(config):
    data, state = trainer_data(folds=3)["survival"], torch.get_rng_state()
    first, second = (SurvivalTrainer(data, config, seeds, 4) for seeds in ([1, 2], [1, 2]))
    first.step()
    second.load(first.save())
    exported, alone = finish(second).export(1), finish(SurvivalTrainer(data, config, [2], 4))
    np.testing.assert_array_equal(finish(first).export(1)["logits"], exported["logits"])
    np.testing.assert_allclose(alone.export(0)["logits"], exported["logits"], atol=1e-4)
    assert torch.equal(state, torch.get_rng_state())
    network, held = (
        dacmva.Network.from_arrays(unnest("hazards.2", exported)),
        alone.scorer.fold == 2,
    )
    x = data["x"][-30:][held]
    np.testing.assert_allclose(network(x), exported["logits"][held], atol=1e-4)
    outputs, nudge = np.ones(network.outputs), np.eye(12, dtype=np.float32)[3] / 50
    slope = (network(x + nudge) - network(x - nudge)) @ outputs * 25
    np.testing.assert_allclose(network.gradient(x, outputs)[:, 3], slope, atol=0.05)


def test_an_own_encoder_and_decoder_share_the_options():
    config = {"encoder": name_of(normed), "decoder": name_of(Gated), "latent": 4} | {
        name: value for name, value in GATED.items() if name != "network"
    }
    trainer = finish(CrossModalTrainer(trainer_data()["cross_modal"], config, [0], 3))
    decoder = dacmva.Network.from_arrays(unnest("decoder.0", trainer.export(0)))
    error = np.abs(decoder(trainer.held_mean_a[0].numpy()) - trainer.held[0].numpy()).mean()
    assert error == pytest.approx(trainer.result(0).loss, abs=1e-5)


def test_a_network_that_mixes_patients_is_refused():
    class Mixing(nn.Linear):
        def forward(self, x):
            return super().forward(x - x.mean(dim=0))

    trainer = finish(
        SurvivalTrainer(trainer_data()["survival"], {"network": name_of(Mixing)}, [0], 1)
    )
    with pytest.raises(ValueError, match="mixes patients"):
        trainer.export(0)


@pytest.mark.parametrize(
    ("survival", "message"),
    [
        ({"network": Gated, "options": {"hidden": 4}}, "missing a required argument: 'gate'"),
        ({"network": normed, "options": {"hiden": 4}}, "no network takes the option 'hiden'"),
        ({"network": "absent:net"}, "Cannot load absent:net"),
    ],
)
def test_a_mistaken_network_is_refused_before_any_work(cohort, tmp_path, survival, message):
    with pytest.raises(dacmva.InputError, match=message):
        dacmva.Study(cohort, tmp_path / "study", space={"survival": survival}).tune("survival")
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_uses_only_public_names(example):
    nodes = list(ast.walk(ast.parse(example.read_text())))
    used = {
        n.attr
        for n in nodes
        if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == "dacmva"
    }
    assert used and used <= set(dacmva.__all__)
    assert not [n for n in nodes if isinstance(n, ast.ImportFrom) and "dacmva" in n.module]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("own_network", "options.hidden="),
        ("own_method", "\nboosting "),
        ("stock_tuner", "best loss 0."),
    ],
)
def test_an_example_runs(name, expected, tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / f"examples/{name}.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and expected in done.stdout, done.stdout + done.stderr


def test_a_network_from_the_working_folder_predicts_without_its_code(cohort, tmp_path):
    code = shutil.copy(ROOT / "examples/own_network.py", tmp_path / "mine.py")
    space = "survival:\n  network: mine:Gated\n  options: {hidden: [4, 8], gate: 1e-1}\n"
    (tmp_path / "space.yaml").write_text(space)
    cohort.save(tmp_path / "cohort")
    cohort.b.to_frame().to_csv(tmp_path / "b.csv")
    run = "run --data cohort --method multisurv --space space.yaml --trials 2 --epochs 2"
    assert "options.gate=0.1" in command(*run.split(), cwd=tmp_path).stdout
    assert "survival multisurv: reused" in command(*run.split(), cwd=tmp_path).stdout
    os.remove(code)  # noqa: PTH107
    program = (
        "import sys, dacmva; risk = dacmva.predict('runs/cohort/model', b='b.csv')['risk'];"
        "dacmva.explain('runs/cohort/model', b='b.csv', patient=risk.index[0]);"
        "print(risk.std() > 0, {'torch', 'mine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"True set()\n"


@pytest.mark.slow
def test_population_based_training_exploits_checkpoints(cohort, tmp_path):
    from ray import tune
    from ray.tune.schedulers import PopulationBasedTraining

    fixed = {"vae-a": {"latent": 8, "layers": 2, "kl_weight": 1e-3, "batch_size": 32}}
    study = dacmva.Study(cohort, tmp_path / "study", epochs=6, space=fixed, quiet=True)
    rates = {"learning_rate": [1e-2, 2e-2]}
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=2,
        hyperparam_mutations=rates,
        synch=True,
        quantile_fraction=0.5,
    )
    with dacmva.private_ray():
        trainable, space = study.trainable("vae-a")
        results = tune.Tuner(
            trainable,
            param_space=space | {"learning_rate": tune.grid_search([1e-7, 1e-2])},
            tune_config=tune.TuneConfig(
                metric="loss", mode="min", scheduler=scheduler, reuse_actors=True
            ),
            run_config=tune.RunConfig(storage_path=str(tmp_path / "ray"), verbose=0),
        ).fit()
    assert not results.errors
    assert all(r.metrics["epoch"] == 6 and r.config["learning_rate"] > 1e-3 for r in results)
    copied, original = (result.metrics_dataframe["loss"] for result in results)
    assert copied[0] == pytest.approx(copied[1], abs=1e-3)  # at its own rate it learns nothing
    assert copied[2] == pytest.approx(original[2], abs=0.03) and copied[2] < copied[1] - 0.05
