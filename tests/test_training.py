"""The trainers, without Ray."""

import math

import numpy as np
import pytest
import torch

from dacmva.evaluation.time_grid import TimeGrid
from dacmva.methods.paper.trainers.adversarial import AdversarialTrainer
from dacmva.methods.paper.trainers.cross_modal import CrossModalTrainer
from dacmva.methods.paper.trainers.survival import SurvivalTrainer
from dacmva.methods.paper.trainers.tdimpute import TdImputeTrainer
from dacmva.methods.paper.trainers.vae import VaeTrainer
from dacmva.models.architectures import halving, survival_hidden
from dacmva.models.network import Network
from dacmva.nn.losses import cyclic_ramp, hazard_loss, kl_divergence
from dacmva.nn.mlp import BatchNorm
from dacmva.nn.optimiser import Adam
from dacmva.nn.randomness import Streams
from dacmva.util.arrays import unnest
from tests.support import trainer_data

AUTOENCODER = {"latent": 4, "learning_rate": 3e-3, "batch_size": 8}
SURVIVAL = {"network": "halving", "width": 16, "learning_rate": 3e-3, "bs_ov": 8, "t": 0.04}
STAGES = {
    "vae": (VaeTrainer, "vae", AUTOENCODER),
    "cross-modal": (CrossModalTrainer, "cross_modal", AUTOENCODER),
    "adversarial": (AdversarialTrainer, "cross_modal", AUTOENCODER),
    "tdimpute": (TdImputeTrainer, "tdimpute", AUTOENCODER),
    "sigmoid": (TdImputeTrainer, "tdimpute", AUTOENCODER | {"network": "sigmoid", "width": 20}),
    "survival": (SurvivalTrainer, "survival", SURVIVAL | {"patience": 2}),
    "survival folds": (SurvivalTrainer, "survival", SURVIVAL),
    "cross-modal folds": (CrossModalTrainer, "cross_modal", AUTOENCODER),
}
every_stage = pytest.mark.parametrize("stage", STAGES)


def make(stage, seeds=(1,), epochs=6, data=None, **changes):
    kind, name, config = STAGES[stage]
    folds = 3 if "folds" in stage else 1
    return kind(data or trainer_data(folds=folds)[name], config | changes, seeds, epochs)


def finish(trainer):
    while not trainer.finished:
        trainer.step()
    return trainer


def assert_same(first, second, tolerance=0.0):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=0, atol=tolerance)


def snapshot(network):
    return [tensor.detach().clone() for tensor in network.tensors(slice(None))]


def changed(network, before):
    return any(
        not torch.equal(now, then)
        for now, then in zip(network.tensors(slice(None)), before, strict=True)
    )


@every_stage
def test_training_lowers_the_loss(stage):
    trainer = make(stage, epochs=40, **({"patience": 0} if stage == "survival" else {}))
    history = [trainer.step()[0] for _ in range(40)]
    loss = next(name for name in history[0] if name.startswith("train_"))
    assert np.mean([row[loss] for row in history[-5:]]) < 0.95 * history[0][loss]


@every_stage
def test_a_saved_trainer_goes_on_exactly(stage):
    first, second = make(stage, (1, 2)), make(stage, (1, 2))
    first.step(), first.step()
    second.load(first.save())
    assert_same(finish(first).export(1), finish(second).export(1))
    assert first.result(0) == second.result(0)


@every_stage
def test_seeds_trained_together_match_seeds_trained_alone(stage):
    together = finish(make(stage, (1, 2, 3), epochs=8))
    for member, seed in enumerate((1, 2, 3)):
        alone = finish(make(stage, (seed,), epochs=8))
        assert_same(together.export(member), alone.export(0), 2e-4)
        assert together.result(member).metrics["epoch"] == alone.result(0).metrics["epoch"]


@every_stage
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch lacks oneDNN")
def test_both_matrix_kernels_train_alike(stage, monkeypatch):
    monkeypatch.setattr("dacmva.nn.linear.ONEDNN_FROM", 0)
    exports = []
    for onednn in (True, False):
        monkeypatch.setattr("dacmva.nn.linear.ONEDNN", onednn)
        exports.append(finish(make(stage)).export(0))
    assert_same(*exports, 2e-4)


@every_stage
def test_global_random_state_is_neither_read_nor_changed(stage):
    torch.manual_seed(1)
    state, first = torch.get_rng_state(), finish(make(stage)).export(0)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(2)
    assert_same(first, finish(make(stage)).export(0))


@every_stage
@pytest.mark.parametrize("batch_size", [1, 40])  # 40 leaves a last batch of one
def test_a_batch_of_one_and_a_constant_feature_train(stage, batch_size):
    data = trainer_data()[STAGES[stage][1]]
    for name in {"b", "x"} & data.keys():
        data[name][:, 3] = 0
    trainer = finish(make(stage, epochs=2, data=data, batch_size=batch_size))
    assert math.isfinite(trainer.result(0).loss)
    assert all(np.isfinite(weights).all() for weights in trainer.export(0).values())


@every_stage
def test_a_nan_is_reported_as_divergence(stage):
    trainer = make(stage)
    trainer.step()
    next(iter(trainer.networks.values())).weights[0].detach().fill_(math.nan)
    trainer.step()
    assert trainer.finished
    assert (trainer.result(0).flaw, trainer.result(0).loss) == ("diverged", math.inf)


@pytest.mark.parametrize("gamma", [0, 0.6])
def test_no_death_and_zero_follow_up_train(gamma):
    data = trainer_data()["survival"]
    data["died"][:], data["at_risk"][::2] = 0, 0
    assert math.isfinite(finish(make("survival", data=data, gamma=gamma)).result(0).loss)


def test_a_collapsed_vae_is_flagged():
    assert finish(make("vae", epochs=60, kl_weight=50)).result(0).flaw == "collapsed"
    assert finish(make("vae", epochs=60)).result(0).flaw is None


def test_survival_loss_by_hand():
    grid = TimeGrid(np.array([0, 1, 2, 3.0]))
    time = np.array([1.2, 1.4, 1.6, 0, 0, 9, 1])
    event = np.array([1, 0, 0, 1, 0, 1, 1], bool)
    logits = torch.tensor([0.1, 0.2, 0.4], dtype=torch.float64).logit()
    losses = hazard_loss(logits, *map(torch.tensor, grid.targets(time, event)))
    chances = [0.9 * 0.2, 0.9, 0.9 * 0.8, 0.1, 1, 0.9 * 0.8 * 0.6, 0.1]
    np.testing.assert_allclose(losses, -np.log(chances), atol=1e-12)


def test_an_oversampled_step_minimises_the_weighted_mean():
    trainer, twin = (make("survival", layers=1, dropout=0, gamma=0.3, t=0.02) for _ in range(2))
    rows = torch.arange(8)[None]
    drawn, kept, _ = twin.oversample()
    real, extra = twin.losses(rows).detach(), twin.losses(drawn).detach()[kept > 0]
    assert len(extra) and (extra < 60 * 0.02).all()
    expected = (real.sum() + 0.3 * extra.sum()) / (8 + 0.3 * len(extra))
    assert trainer.train_batch(rows, 0)["train_loss"].item() == pytest.approx(
        expected.item(), rel=1e-5
    )


def test_oversampling_stops_when_the_pool_is_spent():
    data = trainer_data()["survival"]
    data["at_risk"][:] = 1
    _, kept, counts = make("survival", data=data, t=1e-9).oversample()
    assert (kept.sum(), counts["drawn"]) == (0, 60)
    _, kept, counts = make("survival", data=data, t=1e6).oversample()
    assert (kept.sum(), counts["drawn"]) == (8, 8)


def test_a_low_threshold_keeps_mostly_survivors():
    low, high = (make("survival", t=t).step()[0] for t in (0.015, 10))
    assert low["kept_share"] < high["kept_share"] == 1
    assert low["kept_death_rate"] < high["kept_death_rate"]


def test_gamma_zero_is_no_augmentation():
    data = trainer_data()["survival"]
    real_only = data | {"pool_rows": data["pool_rows"][:, :0]}
    without = finish(make("survival", data=real_only)).export(0)
    assert_same(finish(make("survival", gamma=0)).export(0), without)
    with pytest.raises(AssertionError):
        assert_same(finish(make("survival", gamma=0.1)).export(0), without)


def test_batch_norm_equals_pytorchs_on_the_rows_that_are_present():
    x, present = torch.randn(1, 10, 4), (torch.arange(10) < 7).float()[None]
    ours, theirs = BatchNorm(4, Streams([0], "cpu")), torch.nn.BatchNorm1d(4)
    torch.testing.assert_close(ours(x, present)[0, :7], theirs(x[0, :7]))
    torch.testing.assert_close(ours.mean[0, 0], theirs.running_mean)
    torch.testing.assert_close(ours.variance[0, 0], theirs.running_var)


def test_adam_equals_pytorchs():
    ours, theirs = (torch.linspace(-1, 1, 12).view(1, 3, 4).requires_grad_() for _ in range(2))
    optimiser, reference = (
        Adam([ours], 0.01, 0.1),
        torch.optim.AdamW([theirs], 0.01, weight_decay=0.1),
    )
    for _ in range(5):
        optimiser.descend((ours.mT**3).sum(dim=(1, 2)))
        reference.zero_grad()
        (theirs**3).sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_the_export_is_the_kept_epoch_and_equals_the_network():
    trainer = finish(make("survival", layers=3, epochs=30, patience=3))
    assert trainer.result(0).metrics["epoch"] < trainer.epoch
    network = Network.from_arrays(unnest("hazards.0", trainer.export(0)))
    scores = trainer.scorer(network(trainer.held[0].numpy()))
    assert scores["val_brier"] == pytest.approx(trainer.result(0).metrics["val_brier"], abs=1e-6)


def test_the_adversarial_step_changes_only_encoder_b():
    trainer, rows = make("adversarial"), torch.arange(8)[None]
    latent = trainer.sample(trainer.encoder(trainer.data["x"][rows]))
    for step, expected in [
        (lambda: trainer.train_discriminator(rows, latent.detach()), ["discriminator"]),
        (lambda: trainer.deceive(latent), ["encoder"]),
    ]:
        before = {name: snapshot(network) for name, network in trainer.networks.items()}
        step()
        assert [n for n, net in trainer.networks.items() if changed(net, before[n])] == expected


def test_the_discriminator_waits_for_a_quarter_of_the_epochs():
    trainer = make("adversarial", epochs=8)
    assert ["train_adversarial" in trainer.step()[0] for _ in range(4)] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("stage", ["cross-modal", "adversarial"])
def test_stage_b_learns_to_decode_the_latents_that_a_gave(stage):
    def held_out_error(informative):
        data = trainer_data()["cross_modal"]
        data["x"][:] = np.tile(data["x"][:, :4], 3)
        means = data["x"][:, :4] if informative else data["posterior_a.4"][:, :4]
        data["posterior_a.4"] = np.hstack([means, np.full_like(means, -8)])
        return finish(make(stage, data=data, epochs=50, learning_rate=1e-2)).result(0).loss

    assert held_out_error(True) < 0.75 * held_out_error(False)


def test_a_folds_network_never_sees_another_folds_rows():
    data, other = (trainer_data(folds=3)["survival"] for _ in range(2))
    for arrays in (data, other):
        arrays["train_rows"][0] = np.resize(np.arange(20), 41)
    other["x"][20:41] += 5
    first, second = (finish(make("survival folds", data=d)).export(0) for d in (data, other))
    assert_same(unnest("hazards.0", first), unnest("hazards.0", second))
    assert not np.allclose(first["hazards.1.0.relu.weight"], second["hazards.1.0.relu.weight"])


def test_cross_validation_keeps_the_last_epoch_and_exports_its_out_of_fold_logits():
    trainer = finish(make("survival folds", epochs=30))
    exported, fold, x = trainer.export(0), trainer.scorer.fold, trainer.data["x"][-30:].numpy()
    assert trainer.result(0).metrics["epoch"] == 30
    for k in range(3):
        logits = Network.from_arrays(unnest(f"hazards.{k}", exported))(x[fold == k])
        np.testing.assert_allclose(logits, exported["logits"][fold == k], atol=1e-4)
    assert trainer.result(0).loss == pytest.approx(trainer.scorer.losses(exported["logits"]).mean())


def test_rare_mutations_do_not_collapse_the_vae():
    rng = np.random.default_rng(0)
    mutated = rng.random((131, 12)) < np.where(rng.random((131, 1)) < 0.25, 0.45, 0.02)
    data = trainer_data()["vae"] | {"x": np.float32(3 * (mutated - mutated.mean(axis=0)))}
    kls = [
        finish(make("vae", epochs=60, data=data | {"binary": np.array(binary)}, kl_weight=0.03))
        .result(0)
        .metrics["val_kl"]
        for binary in (True, False)
    ]
    assert kls[0] > 1 > kls[1]


def test_l_cm_ignores_patients_without_a():
    data = trainer_data()["cross_modal"]
    data["posterior_a.4"][:5] += 3
    assert_same(
        finish(make("cross-modal", data=data)).export(0), finish(make("cross-modal")).export(0)
    )


def test_kl_and_its_cycle():
    posterior = torch.tensor([[0.5, -1, 0.3, -0.7]])
    normal = torch.distributions.Normal
    theirs = torch.distributions.kl_divergence(
        normal(posterior[:, :2], (posterior[:, 2:] / 2).exp()), normal(0, 1)
    )
    torch.testing.assert_close(kl_divergence(posterior), theirs.sum(dim=1))
    assert [cyclic_ramp(step / 8, 2) for step in range(8)] == [0, 0.5, 1, 1] * 2


def test_architectures_are_the_papers():
    assert halving(5000, 3, 32) == [5000, 2500, 1250]
    assert halving(200, 4, 32) == [200, 100, 64, 64]
    widths, normed = survival_hidden("multisurv", 1, 1)
    assert (widths, normed) == ([2048, 1024, 512, 2048, 1024, 512, 512], [0, 1, 3, 4, 5])


def test_a_refit_stops_at_the_chosen_epoch_and_is_not_judged_again():
    data = trainer_data()["vae"] | {"last_epoch": np.array(50), "refit": np.array(True)}
    result = finish(make("vae", epochs=60, data=data, kl_weight=50)).result(0)
    assert (result.metrics["epoch"], result.flaw) == (50, None) and result.metrics["val_kl"] < 0.01
