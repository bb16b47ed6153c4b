"""The numbers behind the report's Kaplan-Meier curves and latent spaces."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort, display_name
from dacmva.evaluation.brier import supported_horizon
from dacmva.evaluation.curves import kaplan_meier
from dacmva.methods.problem import Problem
from dacmva.workflow.candidates import Candidate

RISK_GROUPS = ("low", "middle", "high")
STEPS, MOST_POINTS = 72, 1500


def risk_group_curves(risks: list[dict[str, pd.DataFrame]]) -> Iterator[dict[str, Any]]:
    """From each split's `third`, `time` and `event` of its test patients, by method."""
    for method in dict.fromkeys(name for split in risks for name in split):
        patients = pd.concat([split[method] for split in risks if method in split])
        years = np.linspace(0, 1.5 * supported_horizon(patients["time"].to_numpy()), STEPS + 1)
        for third, group in patients.groupby("third"):
            time = group["time"].to_numpy()
            survival = kaplan_meier(time, group["event"].to_numpy(), years)
            for year, share in zip(years, survival, strict=True):
                point = {"years": year, "survival": share, "at_risk": int((time >= year).sum())}
                yield {"method": method, "risk_group": RISK_GROUPS[third], **point}


def latent_points(cohort: Cohort, problem: Problem, fits: list[Candidate]) -> pd.DataFrame:
    """Paired test patients (or validation patients) through both encoders, on two shared axes."""
    imputers = (fit.fitted.imputer for fit in fits)
    encoders = next((i.encoders for i in imputers if i and i.encoders), None)
    if not encoders:
        return pd.DataFrame()
    both = [str(problem.source), problem.scarce]
    patients = cohort.patients[problem.split.test & cohort.has(both[0]) & cohort.has(both[1])]
    patients = patients if len(patients) else problem.patients[problem.validation & problem.paired]
    patients = patients[:: -(-len(patients) // MOST_POINTS)]
    inputs = (problem.modality(m).scaler.transform(cohort[m], patients) for m in both)
    points = np.vstack([encoder(x) for encoder, x in zip(encoders, inputs, strict=True)])
    # A column of zeros, since a latent size of 1 has no second axis.
    points = np.pad(points - points.mean(axis=0), ((0, 0), (0, 1)))
    x, y = np.linalg.svd(points, full_matrices=False)[2][:2] @ points.T
    groups = (
        cohort.clinical["group"][patients] if "group" in cohort.clinical else [""] * len(patients)
    )
    names = list(map(display_name, both))
    return pd.DataFrame(
        {"modality": np.repeat(names, len(patients)), "group": np.tile(groups, 2), "x": x, "y": y}
    )
