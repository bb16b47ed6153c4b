"""A user's `nn.Module` in the place of one of our batched networks."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dacmva.models.network import Layer, Network, OnnxLayer
from dacmva.nn.mlp import BatchedModule, Mlp
from dacmva.nn.randomness import Streams
from dacmva.util.user_code import accepted_options, load_object

PROBE_ROWS = 3


class UserNetwork(BatchedModule):
    """One module from `factory(inputs, outputs, **options)` for each member, called in turn."""

    def __init__(
        self, factory: str, options: Mapping[str, Any], inputs: int, outputs: int, streams: Streams
    ) -> None:
        super().__init__()
        self.streams, self.inputs = streams, inputs
        make: Callable[..., nn.Module] = load_object(factory)
        self.members = nn.ModuleList()
        for seed in streams.seeds():
            with _seeded(seed, streams.device), torch.no_grad():
                module = make(inputs, outputs, **accepted_options(make, options)).to(streams.device)
                # This first call also gives lazy modules their shapes.
                found = module.eval()(torch.zeros(PROBE_ROWS, inputs, device=streams.device))
            if getattr(found, "shape", None) != (PROBE_ROWS, outputs):
                raise ValueError(f"{factory} must map (rows, {inputs}) to (rows, {outputs})")
            self.members.append(module)

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        training, outputs = torch.is_grad_enabled(), []
        self.members.train(training)
        # Evaluation draws nothing, so that a member's stream does not depend on the others.
        seeds = self.streams.seeds() if training else [0] * len(x)
        for member, (module, seed) in enumerate(zip(self.members, seeds, strict=True)):
            rows = torch.arange(x.shape[1], device=x.device)
            rows = rows if present is None else rows[present[member] > 0]
            if len(rows) == 1:  # batch norm cannot train on a single row
                module.eval()
            with _seeded(seed, self.streams.device):
                found = module(x[member, rows])
            outputs.append(found.new_zeros(x.shape[1], found.shape[1]).index_copy(0, rows, found))
        return torch.stack(outputs)

    def tensors(self, members: slice) -> list[Tensor]:
        modules = list(self.members)[members]
        return [t.detach() for module in modules for t in (*module.parameters(), *module.buffers())]

    @torch.no_grad()
    def export(self, member: int) -> Network:
        """As an ONNX graph, which is data: predicting from it needs none of the user's code."""
        module, file = deepcopy(self.members[member]).cpu().eval(), io.BytesIO()
        probe = torch.randn(2 * PROBE_ROWS + 1, self.inputs, generator=torch.Generator())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The newer exporter takes seconds for each network, and a search exports dozens.
            torch.onnx.export(
                module,
                (probe[:PROBE_ROWS],),
                file,  # type: ignore[arg-type]
                dynamo=False,
                input_names=["x"],
                dynamic_axes={"x": {0: "rows"}},
            )
        graph, expected = OnnxLayer(np.frombuffer(file.getvalue(), np.uint8)), module(probe).numpy()
        # Exporting records one call, and so misses branches that depend on the values.
        alone = np.vstack([graph(row[None]) for row in probe.numpy()])
        if not all(
            np.allclose(found, expected, 1e-3, 1e-3) for found in (graph(probe.numpy()), alone)
        ):
            raise ValueError(
                "the network cannot be saved, because in evaluation mode it is random, mixes "
                "patients or branches on its input"
            )
        same = np.eye(expected.shape[1], dtype=np.float32)  # a last layer that callers can change
        return Network((graph, Layer(same, 0 * same[0])))


def network(
    name: str, options: Mapping[str, Any], widths: list[int], streams: Streams, **ours: Any
) -> BatchedModule:
    """The user's network if `name` is MODULE:FUNCTION, and otherwise an `Mlp` of these widths."""
    if ":" in name:
        return UserNetwork(name, options, widths[0], widths[-1], streams)
    return Mlp(widths, streams, **ours)


@contextmanager
def _seeded(seed: int, device: str) -> Iterator[None]:
    """Users' modules draw from PyTorch's global generator, which is put back afterwards."""
    generators = [torch.default_generator]
    generators += [torch.cuda.default_generators[0]] if device == "cuda" else []
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
