"""A trainer that does as its configuration says, to put a real search through rare events."""

import math
import os
import time
from pathlib import Path

import numpy as np

from dacmva.nn.trainer import TrialResult
from dacmva.search.space import within


class ScriptedTrainer:
    def __init__(self, data, config, seeds, epochs, device):
        self.config, self.seeds, self.epochs, self.epoch, self.resumed_at = (
            config | within("options", config),
            seeds,
            epochs,
            0,
            0,
        )

    @property
    def finished(self):
        return self.epoch >= self.epochs

    def step(self):
        self.epoch += 1
        time.sleep(self.config.get("sleep", 0))
        if count := self.config.get("meet"):  # wait until this many trials are running at once
            (folder := Path(self.config["folder"])).mkdir(exist_ok=True)
            (folder / str(os.getpid())).touch()
            deadline = time.monotonic() + 120
            while len(list(folder.iterdir())) < count and time.monotonic() < deadline:
                time.sleep(0.1)
        if self.finished and self.config.get("fate") == "raise":
            raise MemoryError("no room")
        if self.config.get("fate") == "die":
            os._exit(1)
        return [self.result(member).metrics for member in range(len(self.seeds))]

    def result(self, member):
        import ray

        config = self.config
        flaw = {"nan": "diverged", "collapse": "collapsed", "miscalibrate": "miscalibrated"}
        loss = config.get("x", 0) + config.get("size", 0) + 1 / self.epoch
        loss += config.get("luck", 0) * self.seeds[member]
        metrics = {"val_cm": loss, "pid": os.getpid(), "resumed_at": self.resumed_at}
        metrics["node"] = int(ray.get_runtime_context().get_node_id()[:6], 16)
        metrics["gpu"] = int(os.environ.get("CUDA_VISIBLE_DEVICES") or -1)
        fate = config.get("fate")
        return TrialResult(math.inf if fate == "nan" else loss, flaw.get(fate), metrics)

    def export(self, member):
        return {"weights": np.zeros(self.config.get("bytes", 1), np.uint8)}

    def save(self):
        return {"epoch": np.array(self.epoch)}

    def load(self, state):
        self.epoch = self.resumed_at = int(state["epoch"])
