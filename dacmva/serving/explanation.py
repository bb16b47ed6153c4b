"""Which features drive a model's risk, by integrated gradients from the median training patient."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.reading.frames import Source
from dacmva.data.reading.ids import Samples, match
from dacmva.data.reading.modalities import Modalities
from dacmva.errors import InputError, examples
from dacmva.models.model import Model, Profiles
from dacmva.models.routes import Route
from dacmva.serving.new_patients import given_sources, open_intake, read_profiles
from dacmva.util.arrays import Array, Arrays, spaced

PATH_POINTS = 32
MOST_PATIENTS = 1000  # for the overall ranking, spread evenly through the files


def explain(
    model: Model | str | Path,
    a: Source | Modalities | None = None,
    b: Source | None = None,
    clinical: Source | Sequence[Source] | None = None,
    patient: str | None = None,
    duplicates: str = "error",
    *,
    modalities: Modalities | None = None,
    harmonise: bool = False,
    feature_map: Source | None = None,
    id_column: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Features by their effect on the log odds of the hazard, the strongest first.

    Overall, `importance` is the mean size of a feature's contribution, and `direction` its
    correlation with the feature's value. For one `patient`, the `contribution`s sum to the gap
    between that patient's log odds and the median patient's. These describe the model, not causes.
    The other arguments are as in `predict`.
    """
    intake = open_intake(model, duplicates, harmonise, feature_map)
    model, profiles = (
        intake.model,
        read_profiles(intake, *given_sources(a, b, modalities, clinical), id_column),
    )
    patients = spaced(profiles.patients, MOST_PATIENTS)
    if patient is not None:
        (place,) = match([Samples().patient(patient)], profiles.patients)
        if place < 0:
            raise InputError(
                f"There is no patient {patient!r} among {examples(profiles.patients)}."
            )
        patients = profiles.patients[[place]]
    parts: dict[str, list[tuple[Array, Array]]] = {}
    for route, _, inputs in model.encode(
        Profiles(patients, profiles.matrices, profiles.covariates)
    ):
        for name, effects in contributions(model, route, inputs).items():
            parts.setdefault(name, []).append((inputs[name], effects))
    readers: dict[str, Any] = model.scalers | {"covariates": model.covariates}
    tables = []
    for name, pieces in parts.items():
        values, effects = (np.vstack(piece) for piece in zip(*pieces, strict=True))
        columns = {"importance": np.abs(effects).mean(axis=0)}
        if patient is None:
            values, effects = values - values.mean(axis=0), effects - effects.mean(axis=0)
            spread = np.sqrt((values**2).sum(axis=0) * (effects**2).sum(axis=0))
            columns["direction"] = (values * effects).sum(axis=0) / spread.clip(1e-300)
        else:
            columns |= {"contribution": effects[0], "scaled_value": values[0]}
        tables.append(pd.DataFrame({"input": name, "feature": readers[name].features, **columns}))
    table = pd.concat(tables).sort_values("importance", ascending=False, ignore_index=True)
    table.attrs["notes"] = intake.log.lines()
    return table


def contributions(model: Model, route: Route, inputs: Arrays) -> Arrays:
    """Patients x features for each input: shares of the mean logit over the supported intervals."""
    starts = {name: np.zeros(values.shape[1]) for name, values in inputs.items()}
    starts |= {n: (s.fill - s.offset) / s.scale for n, s in model.scalers.items() if n in inputs}
    supported = model.grid.edges[:-1] < model.follow_up
    effects = {name: np.zeros(values.shape) for name, values in inputs.items()}
    for member, weight, network in model.parts(route):
        outputs = np.ones(1) if network.outputs == 1 else supported / supported.sum()
        if not member.inputs:
            continue
        start, end = (
            np.hstack([each[name] for name in member.inputs]) for each in (starts, inputs)
        )
        path = (start + (step + 0.5) / PATH_POINTS * (end - start) for step in range(PATH_POINTS))
        slopes = sum(network.gradient(x.astype(np.float32), outputs) for x in path) / PATH_POINTS
        cuts = np.cumsum([len(starts[name]) for name in member.inputs])[:-1]
        for name, part in zip(member.inputs, np.hsplit((end - start) * slopes, cuts), strict=True):
            effects[name] += weight * part
    return effects
