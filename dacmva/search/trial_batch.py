"""What the driver and a worker say to each other."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from dacmva.nn.trainer import TrialResult
from dacmva.search.resources import Allocation
from dacmva.search.storage import Storage
from dacmva.util.arrays import Arrays

NO_CUDA = "cpu, because this PyTorch cannot use the GPU that the trial was given"


@dataclass
class TrialBatch:
    """The trials that a worker trains as one model: one configuration, from one or more seeds."""

    trainer: bytes  # the trainer and its options, from `util.user_code.pack`
    config: dict[str, Any]
    numbers: list[int]
    seeds: list[int]
    epochs: int
    rungs: list[int]  # the epochs at which the driver must be asked whether to go on
    storage: Storage
    exports: list[str]  # where each trial's weights go, if they are needed
    checkpoint: str
    checkpoint_seconds: float
    resuming: bool = False
    uses_torch: bool = False
    cpus: float = 1
    data: Any = None  # a reference into Ray's object store

    def __deepcopy__(self, memo: Any) -> "TrialBatch":
        # Tune copies configurations freely, and each copy would keep the data alive.
        return self

    def __repr__(self) -> str:
        return "batch"


@dataclass
class Report:
    """The epochs that a worker trained since its last report."""

    epoch: int = 0
    curves: list[list[dict[str, float]]] = field(default_factory=list)  # epochs x trials
    results: list[TrialResult] = field(default_factory=list)
    seconds: float = 0.0
    device: str = ""
    finished: bool = False
    checkpointed: bool = False
    error: str = ""  # raised by the trial's own code, so it counts against the trial
    storage_error: str = ""  # such as a full disk, which stops the search and blames no trial


class TrialSource(Protocol):
    """Whatever feeds the engine. Its methods are called from the engine's thread alone."""

    @property
    def done(self) -> bool: ...

    def data(self) -> Arrays: ...

    def next_batch(self, allocation: Allocation) -> TrialBatch | None: ...

    def on_report(self, batch: TrialBatch, report: Report) -> bool:
        """Return whether the batch should go on."""

    def on_crash(self, batch: TrialBatch, cause: str) -> None: ...
