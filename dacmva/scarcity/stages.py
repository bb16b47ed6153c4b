"""The benchmark's two stages. What they are given as a problem is one repeat on one table."""

from dataclasses import dataclass
from typing import Any

from dacmva.methods.paper.imputer_stages import VaeStage
from dacmva.methods.stage import Runner, Stage
from dacmva.search.search import Search
from dacmva.search.space import Parameter, Space
from dacmva.util.arrays import Arrays, digest
from dacmva.util.imports import late_import


@dataclass(frozen=True)
class Repeat:
    data: Arrays
    tags: dict[str, str]
    scaling: str
    vae_shape: dict[str, Any]


class CellStage(Stage):
    id = name = "scarcity"
    trainer = "dacmva.scarcity.cell:CellTrainer"

    def data(self, problem: Any, runner: Runner, upstream: Search | None) -> Arrays:
        return dict(problem.data)

    def key(self, problem: Any, runner: Runner) -> str:
        return digest(*problem.data.values())


class EmbeddingVaeStage(VaeStage):
    """Stage A's search, with the shape of the network fixed."""

    stratify_by, keeps = None, 0

    def data(self, problem: Any, runner: Runner, upstream: Search | None) -> Arrays:
        embeddings, train = late_import("dacmva.scarcity.embeddings"), problem.data["train"]
        return dict(embeddings.vae_data(embeddings.scaled(train, train[:0], problem.scaling)[0]))

    def key(self, problem: Any, runner: Runner) -> str:
        return digest(problem.data["train"], problem.scaling)

    def narrow(self, space: Space, problem: Any, runner: Runner, upstream: Search | None) -> Space:
        return space | {name: Parameter.fixed(value) for name, value in problem.vae_shape.items()}

    def rows(self, problem: Any) -> int:
        return len(problem.data["train"])


CELLS, VAE = CellStage(), EmbeddingVaeStage()
