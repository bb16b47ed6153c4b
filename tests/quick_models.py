"""Models that are fitted in this process, for the tests of what uses a model."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sksurv.util import Surv

import dacmva
from dacmva.data.covariates import CovariateEncoder
from dacmva.data.scaling import Scaler
from dacmva.evaluation.time_grid import TimeGrid, baseline_logits
from dacmva.models.fusion import Fusion
from dacmva.models.network import Layer, Network
from dacmva.models.remembering import with_reference
from dacmva.models.routes import Member


def auto_model(cohort, patients):
    """`auto`, from those of `patients` who are in the cohort."""
    parts = {name: matrix.to_frame() for name, matrix in cohort.modalities.items()}
    parts["covariates"] = cohort.covariates
    table = pd.concat([part.add_prefix(f"{name}:") for name, part in parts.items()], axis=1)
    outcomes = cohort.clinical.loc[patients]
    y = Surv.from_arrays(outcomes["event"], outcomes["time"])
    return dacmva.AutoSurvival().fit(table.loc[patients], y).model_


def linear_model(cohort, patients=None, study=None, most=500):
    """A ridge score from each input, and an imputer from the first modality to the last."""
    patients = cohort.patients[cohort.has_outcome] if patients is None else patients
    time, event = (cohort.clinical.loc[patients, name] for name in ("time", "event"))
    grid = TimeGrid.from_deaths(time.to_numpy(), event.to_numpy())
    base = baseline_logits(*grid.targets(time.to_numpy(), event.to_numpy())).astype(np.float32)
    excess = event - time * event.sum() / time.sum()  # martingale residuals

    def ridge(x, y):
        weight = np.linalg.solve(x.T @ x + len(x) * np.eye(x.shape[1]), x.T @ y)
        return Network((Layer(weight.astype(np.float32), np.zeros(y.shape[1], np.float32)),))

    scalers, inputs = {}, {}
    for name, matrix in cohort.modalities.items():
        rows = patients.intersection(matrix.patients)
        scalers[name] = Scaler.fit(matrix, rows, most, "standard")
        inputs[name] = pd.DataFrame(scalers[name].transform(matrix, rows), rows)
    encoder = CovariateEncoder.fit(known := cohort.covariates.loc[patients])
    if encoder.names:
        inputs["covariates"] = pd.DataFrame(encoder.transform(known), patients)
    networks = {
        name: ridge(x.to_numpy(), 2 * excess[x.index].to_numpy()[:, None])
        for name, x in inputs.items()
    }
    members = [Member("baseline", [], ["baseline"]), *(Member(n, [n], [n]) for n in inputs)]
    networks["baseline"] = Network((Layer(np.zeros((0, len(base)), np.float32), base),))
    scores, identity = {name: {name: 1.0} for name in inputs}, np.eye(len(inputs)).tolist()
    source, scarce = next(iter(scalers)), list(scalers)[-1]
    x, y = (part.to_numpy() for part in inputs[source].align(inputs[scarce], "inner", axis=0))
    networks["imputer"] = ridge(x, y)
    model = dacmva.Model(
        scalers,
        grid,
        float(grid.edges[-1]),
        networks,
        members,
        [],
        encoder if encoder.names else None,
        1 - (y - networks["imputer"](x)).var(axis=0) / y.var(axis=0).clip(1e-9),
        fusion=Fusion(scores, {"baseline": 1.0}, identity, [1.0] * len(inputs)),
    )
    return with_reference(replace(model, source=source, scarce=scarce), cohort, patients, study)
