"""What the driver and a worker say to each other."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from dacmva.search.ray.cluster import Allocation
from dacmva.search.storage import Storage
from dacmva.training.contract import Standing
from dacmva.util.arrays import Arrays

NO_CUDA = "cpu, because this PyTorch cannot use the GPU that the trial was given"


@dataclass
class Job:
    """One configuration, trained from one seed or from several at once."""

    trainer: str  # "module:Class", so that the driver need not import PyTorch
    config: dict[str, Any]
    numbers: list[int]
    seeds: list[int]
    epochs: int
    rungs: list[int]  # the epochs at which the driver must be asked whether to go on
    storage: Storage
    exports: list[str]  # where each seed's weights go, if they are needed
    checkpoint: str
    checkpoint_seconds: float
    resuming: bool = False
    cpus: float = 1
    data: Any = None  # a reference into Ray's object store

    def __deepcopy__(self, memo: Any) -> "Job":
        # Tune copies configurations freely, and each copy would keep the data alive.
        return self

    def __repr__(self) -> str:
        return "job"


@dataclass
class Report:
    """The epochs that a worker trained since its last report."""

    epoch: int = 0
    curves: list[list[dict[str, float]]] = field(default_factory=list)  # epochs x seeds
    standings: list[Standing] = field(default_factory=list)
    seconds: float = 0.0
    device: str = ""
    finished: bool = False
    checkpointed: bool = False
    error: str = ""  # the trial's own fault
    storage_error: str = ""  # nothing that the trial could help


class JobSource(Protocol):
    """Whatever feeds the engine. Its methods are called from the engine's thread alone."""

    @property
    def done(self) -> bool: ...

    def data(self) -> Arrays: ...

    def next_job(self, allocation: Allocation) -> Job | None: ...

    def on_report(self, job: Job, report: Report) -> bool:
        """Return whether the job should go on."""

    def on_crash(self, job: Job, cause: str) -> None: ...
