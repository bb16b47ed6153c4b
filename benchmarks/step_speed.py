"""Each stage's training step at the paper's sizes, against its floor. It needs only PyTorch.

The floor is the step's matrix operations at this machine's measured rate for one large
`torch.mm`, plus one measured fused Adam step. With several seeds it also checks that training
them together matches training each alone.

Usage: python -m benchmarks.step_speed [cpu|cuda]
"""

import sys
import time

import numpy as np
import torch

from dacmva.evaluation.time_grid import TimeGrid
from dacmva.evaluation.validation import ValidationScorer
from dacmva.methods.paper.trainers.cross_modal import CrossModalTrainer
from dacmva.methods.paper.trainers.survival import SurvivalTrainer
from dacmva.methods.paper.trainers.vae import VaeTrainer
from dacmva.nn.process import prepare_process

DEVICE = sys.argv[1] if sys.argv[1:] else "cpu"
ROUNDS = 5
RNG = np.random.default_rng(0)


def milliseconds(work, seconds=1.0):
    """The median of many calls, after a few to warm up."""
    times = []
    while len(times) < 12 or sum(times) < seconds:
        started = time.perf_counter()
        work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times[3:]))


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def split(rows):
    numbers = {"train_rows": np.arange(rows)[None], "held_rows": np.arange(50)[None]}
    return numbers | {"binary": np.array(False)}


def survival_data(features, rows=440, pool=4000):
    count, grid = rows + pool, TimeGrid.yearly()
    years, event = RNG.exponential(4, count), RNG.random(count) < 0.35
    at_risk, died = grid.targets(years, event)
    fold = np.where(np.arange(count) < 50, 0, -1)
    data = {"x": normal(count, features), "at_risk": at_risk, "died": died} | split(rows)
    data |= {"pool_rows": np.arange(rows, count)[None]}
    return data | ValidationScorer.inputs(years, event, fold < 0, fold, grid)


def cross_modal_data(features, rows=440):
    data = {"x": normal(rows, features), "posterior_a.32": normal(rows, 64)} | split(rows)
    return data | {"paired": np.ones(rows, np.float32)}


def operations(network, rows, scored=0, first=True):
    """Forward, two backward products (one for a first layer), and forward for scored rows."""
    weights = sum(weight[0].numel() for weight in network.weights)
    return 2 * (weights * (3 * rows + scored) - first * network.weights[0][0].numel() * rows)


def step(trainer):
    rows = trainer.train_rows[:, : trainer.batch_size]
    return lambda: trainer.train_batch(rows, 0.1)


def adam_step(trainer):
    weights = [weight.detach().clone().requires_grad_() for weight in trainer.optimiser.parameters]
    for weight in weights:
        weight.grad = torch.rand_like(weight)
    return milliseconds(torch.optim.Adam(weights, fused=True).step)


def against_the_floor():
    square = torch.rand(2048, 2048, device=DEVICE)
    a = VaeTrainer({"x": normal(440, 5000)} | split(440), {}, [0], 9, DEVICE)
    b = CrossModalTrainer(cross_modal_data(1000), {}, [0], 9, DEVICE)
    stages = {
        "vae-a": (a, operations(a.encoder, 32) + operations(a.decoder, 32, first=False)),
        "vae-b": (b, operations(b.encoder, 32) + operations(b.decoder, 64, first=False)),
    }
    million = {"network": "halving", "layers": 3, "width": 700}
    for name, config in {"survival, MultiSurv": {}, "survival, 1M weights": million}.items():
        trainer = SurvivalTrainer(survival_data(1000), config | {"t": 1}, [0], 9, DEVICE)
        stages[name] = trainer, operations(trainer.network, 40, scored=32)
    for name, (trainer, count) in stages.items():
        rounds = []
        for _ in range(ROUNDS):  # a shared machine's speed drifts, so each round has its own floor
            rate = 2 * 2048**3 / milliseconds(lambda: square @ square)
            floor, taken = count / rate + adam_step(trainer), milliseconds(step(trainer))
            rounds.append((rate / 1e6, taken, floor, taken / floor))
        rate, taken, floor, ratio = np.median(rounds, axis=0)
        print(
            f"{name:22} {taken:6.2f} ms, floor {floor:6.2f} ms at {rate:.0f} GFLOP/s, "
            f"ratio {ratio:.2f} (worst {np.max(rounds, axis=0)[-1]:.2f})"
        )


def seeds_together(seeds=(0, 1, 2, 3, 4, 5, 6, 7)):
    for features, width in ((116, 64), (1000, 128), (1000, 512)):
        data = survival_data(features)
        config = {"network": "halving", "width": width, "learning_rate": 1e-3}
        both, alone = (SurvivalTrainer(data, config, s, 9, DEVICE) for s in (seeds, seeds[:1]))
        gap = abs(both.step()[0]["train_loss"] - alone.step()[0]["train_loss"])
        if gap > 1e-2:
            raise SystemExit(f"a seed's loss differs by {gap} when it trains beside others")
        gain = len(seeds) * milliseconds(step(alone)) / milliseconds(step(both))
        print(f"{len(seeds)} seeds, {features} -> {width}: {gain:.1f}x, loss differs by {gap:.0e}")


if __name__ == "__main__":
    prepare_process(threads=1)
    against_the_floor()
    seeds_together()
