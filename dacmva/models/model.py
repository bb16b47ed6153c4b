"""The saved model: preprocessing, and weighted members that map inputs to hazard logits."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from dacmva.data.covariates import CovariateEncoder
from dacmva.data.matrix import Matrix
from dacmva.data.scaling import Scaler
from dacmva.errors import InputError
from dacmva.evaluation.curves import Curves
from dacmva.evaluation.time_grid import TimeGrid
from dacmva.models.fusion import Fusion
from dacmva.models.network import Network
from dacmva.models.reference import Reference
from dacmva.models.routes import COVARIATES, Member, Route
from dacmva.util.arrays import Array, Arrays, nest, passes, unnest
from dacmva.util.folders import read_manifest, replacing_folder, write_manifest

WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Profiles:
    """What is known of some patients. Any of them may be absent from any part."""

    patients: pd.Index
    matrices: dict[str, Matrix]
    covariates: pd.DataFrame | None = None


@dataclass(frozen=True)
class Model:
    """A patient takes the first of `routes` whose inputs they have. With a `fusion`, they take its
    route, unless one of `routes` has the very same inputs.

    The network "imputer", if there is one, maps the modality `source` to the `scarce` one, and
    `imputation_r2` is its validation R² for each feature. `follow_up` is the time in years up to
    which the training data support the curves.
    """

    scalers: dict[str, Scaler]
    grid: TimeGrid
    follow_up: float
    networks: dict[str, Network]
    members: list[Member]
    routes: list[Route]
    covariates: CovariateEncoder | None = None
    imputation_r2: Array | None = None
    scarce: str = "b"
    about: dict[str, Any] = field(default_factory=dict)
    source: str | None = "a"
    endpoint: str = "OS"
    fusion: Fusion | None = None
    reference: Reference = field(default_factory=Reference)
    folder: Path | None = field(default=None, compare=False)  # where it was loaded from

    def route(self, available: Collection[str]) -> Route | None:
        """How a patient with these inputs is predicted, or None if they cannot be."""
        listed = [route for route in self.routes if set(route.inputs) <= set(available)]
        if not self.fusion or not (fused := self.fusion.route(available)):
            return next(iter(listed), None)
        return next((route for route in listed if route.inputs == fused.inputs), fused)

    def serves(self, profiles: Profiles) -> Array:
        """Whether each patient has inputs from which the model can predict."""
        served = np.zeros(len(profiles.patients), bool)
        for _, rows in self._routes_taken(profiles):
            served[rows] = True
        return served

    def encode(self, profiles: Profiles) -> Iterator[tuple[Route, Array, Arrays]]:
        """For each set of inputs that occurs: its route, its patients' positions and values."""
        for route, rows in self._routes_taken(profiles):
            patients, inputs = profiles.patients[rows], {}
            for name in route.inputs:
                if name in self.scalers:
                    scaled = self.scalers[name].transform(profiles.matrices[name], patients)
                elif self.covariates and profiles.covariates is not None:
                    scaled = self.covariates.transform(profiles.covariates.reindex(patients))
                # In float32 a patient's result would shift with the number of rows beside it.
                inputs[name] = scaled.astype(np.float64)
            yield route, rows, inputs

    def _routes_taken(self, profiles: Profiles) -> Iterator[tuple[Route, Array]]:
        patients = profiles.patients
        has = {name: m.patients.get_indexer(patients) >= 0 for name, m in profiles.matrices.items()}
        if self.covariates and profiles.covariates is not None:
            known = profiles.covariates.reindex(patients)
            has[COVARIATES] = known[self.covariates.names].notna().any(axis=1).to_numpy()
        table = np.array([*has.values()], bool).reshape(len(has), len(patients)).T
        patterns, pattern_of = np.unique(table, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            if route := self.route([*compress(has, pattern)]):
                yield route, np.flatnonzero(pattern_of == number)

    def parts(self, route: Route) -> Iterator[tuple[Member, float, Network]]:
        for member in self.members:
            if weight := route.weights.get(member.name):
                chain = (self.networks[name] for name in member.networks)
                yield member, weight, reduce(Network.then, chain)

    def logits(self, route: Route, inputs: Arrays) -> Array:
        nothing = np.empty((len(inputs[route.inputs[0]]), 0))
        logits = np.zeros((len(nothing), len(self.grid)))
        for member, weight, network in self.parts(route):  # one output counts in every interval
            logits += weight * network(np.hstack([nothing, *(inputs[n] for n in member.inputs)]))
        return logits

    def curves(self, profiles: Profiles) -> tuple[Curves, Array]:
        """Every patient's curve, and the inputs that it came from: "" if no route serves them."""
        logits = np.zeros((len(profiles.patients), len(self.grid)))
        used = np.full(len(logits), "", object)
        for some in passes(len(logits)):
            for route, rows, inputs in self.encode(
                replace(profiles, patients=profiles.patients[some])
            ):
                logits[some[rows]] = self.logits(route, inputs)
                used[some[rows]] = "+".join(route.inputs)
        return self.grid.curves(logits), used

    def save(self, folder: str | Path) -> None:
        arrays = {} if self.imputation_r2 is None else {"imputation_r2": self.imputation_r2}
        for name, scaler in self.scalers.items():
            arrays |= nest(f"scalers.{name}", scaler.arrays())
        for name, network in self.networks.items():
            arrays |= nest(f"networks.{name}", network.arrays())
        reference = dict(vars(self.reference))
        arrays |= nest("quantiles", reference.pop("quantiles"))
        manifest = {
            "about": self.about,
            "scarce": self.scarce,
            "source": self.source,
            "endpoint": self.endpoint,
            "fusion": self.fusion and asdict(self.fusion),
            "reference": reference,
            "edges": self.grid.edges.tolist(),
            "follow_up": self.follow_up,
            "routes": [asdict(route) for route in self.routes],
            "members": [asdict(member) for member in self.members],
            "networks": list(self.networks),
            "covariates": self.covariates and asdict(self.covariates),
            "modalities": {name: scaler.about() for name, scaler in self.scalers.items()},
        }
        # safetensors writes an array's memory as it lies, whatever its order.
        arrays = {name: np.asarray(values, order="C") for name, values in arrays.items()}
        with replacing_folder(Path(folder), "model") as draft:
            (draft / WEIGHTS).write_bytes(safetensors.numpy.save(arrays))
            write_manifest(draft, "model", manifest)

    @classmethod
    def load(cls, folder: str | Path) -> "Model":
        """A model folder holds only JSON and arrays, so loading runs no code from it."""
        folder = Path(folder)
        saved = read_manifest(folder, "model")
        try:
            arrays = safetensors.numpy.load_file(folder / WEIGHTS)
            return cls(
                {
                    name: Scaler.load(about, unnest(f"scalers.{name}", arrays))
                    for name, about in saved["modalities"].items()
                },
                TimeGrid(np.array(saved["edges"])),
                saved["follow_up"],
                {
                    n: Network.from_arrays(unnest(f"networks.{n}", arrays))
                    for n in saved["networks"]
                },
                [Member(**member) for member in saved["members"]],
                [Route(**route) for route in saved["routes"]],
                saved["covariates"] and CovariateEncoder(**saved["covariates"]),
                arrays.get("imputation_r2"),
                saved["scarce"],
                saved["about"],
                saved["source"],
                saved["endpoint"],
                saved["fusion"] and Fusion(**saved["fusion"]),
                Reference(**saved["reference"], quantiles=unnest("quantiles", arrays)),
                folder.resolve(),
            )
        except (OSError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(f"{folder} is damaged ({error}). Restore it from a copy.") from None
