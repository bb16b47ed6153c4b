"""A stage as an ordinary Ray Trainable, for a Tuner, scheduler and searcher of the user's own."""

import math
from pathlib import Path
from typing import Any

from ray import tune

from dacmva.search.objective import Objective, SearchSettings
from dacmva.search.ray.trainable import make_trainer
from dacmva.search.space import Parameter
from dacmva.search.storage import Storage
from dacmva.util.arrays import Arrays
from dacmva.util.user_code import pack

CHECKPOINT = "trainer"


class StockTrainable(tune.Trainable):
    """One step is one epoch, and reports `loss` beside the stage's own metrics."""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def setup(self, config: dict[str, Any], data: Arrays | None = None, **about: Any) -> None:
        self.inputs: tuple[Arrays, dict[str, Any]] = getattr(self, "inputs", (data or {}, about))
        (data, about), config = self.inputs, dict(config)
        seed = config.pop("seed", about["seed"])
        resources = self.trial_resources
        cpus = resources.required_resources.get("CPU", 1) if resources else 1
        self.trainer, _ = make_trainer(
            about["trainer"], data, config, [seed], about["epochs"], about["uses_torch"], cpus
        )

    def step(self) -> dict[str, Any]:
        (metrics,) = self.trainer.step()
        result = self.trainer.result(0)
        # A young VAE's KL is small anyway, so only a collapse that lasts to the end counts.
        loss = math.inf if self.trainer.finished and result.flaw == "collapsed" else result.loss
        return metrics | {"loss": loss, "epoch": self.trainer.epoch, "done": self.trainer.finished}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        Storage(str(Path(checkpoint_dir).resolve())).write(CHECKPOINT, self.trainer.save())

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.trainer.load(Storage(str(Path(checkpoint).resolve())).read(CHECKPOINT))


def stock_trainable(
    objective: Objective, data: Arrays, search: SearchSettings, seed: int
) -> tuple[Any, dict[str, Any]]:
    """The trainable with its data, and the search's space as Ray's `param_space`."""
    trainer = pack((objective.trainer, objective.trainer_options), objective.user_code)
    about = {
        "trainer": trainer,
        "epochs": search.epochs,
        "seed": seed,
        "uses_torch": objective.uses_torch,
    }
    trainable = tune.with_parameters(StockTrainable, data=data, **about)
    return trainable, {name: _domain(parameter) for name, parameter in search.space.items()}


def _domain(parameter: Parameter) -> Any:
    if parameter.choices:
        return tune.choice(parameter.choices) if len(parameter.choices) > 1 else parameter.start
    if isinstance(parameter.low, int):  # Ray's upper bound is exclusive
        return (tune.lograndint if parameter.log else tune.randint)(
            parameter.low, parameter.high + 1
        )
    return (tune.loguniform if parameter.log else tune.uniform)(parameter.low, parameter.high)
