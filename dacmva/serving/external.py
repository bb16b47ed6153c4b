"""Validating a saved model on another cohort."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort
from dacmva.data.matrix import Matrix
from dacmva.data.reading.ids import match
from dacmva.data.reading.log import ReadLog
from dacmva.errors import InputError
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.brier import supported_horizon
from dacmva.evaluation.inference import Estimate, bootstrap_interval
from dacmva.evaluation.scorecard import Sample, score_survival
from dacmva.models.model import Model, Profiles
from dacmva.serving.new_patients import check_overlap, checked
from dacmva.serving.prediction import opened
from dacmva.util.arrays import derive_seed


def validate(model: Model | str | Path, data: Cohort | str | Path, seed: int = 0) -> pd.DataFrame:
    """Every survival metric on all of the cohort's patients, whatever its split column says.

    `inputs` is "a" or "b" for predictions from that alone, and "all" for whatever a patient has.
    """
    model, cohort = opened(model), data if isinstance(data, Cohort) else Cohort.load(data)
    log = ReadLog()
    if cohort.fingerprint == model.about.get("fingerprint"):
        raise InputError(
            "This is the cohort that trained the model, so the scores would flatter it. "
            "Its test scores are in the study's results."
        )
    if cohort.simulated or model.about.get("simulated"):
        log.notes.append("The model or the cohort is SIMULATED.")
    matrices = dict(_readable(model, cohort, log))
    ways = {name: Profiles(matrix.patients, {name: matrix}) for name, matrix in matrices.items()}
    covariates = None
    if model.covariates and set(model.covariates.names) <= set(cohort.covariates):
        covariates = cohort.covariates
        log.notes += model.covariates.check("the cohort", covariates)
    if len(ways) > 1 or covariates is not None:
        measured = np.any([cohort.patients.isin(m.patients) for m in matrices.values()], axis=0)
        ways["all"] = Profiles(cohort.patients[measured], matrices, covariates)

    horizon = min(supported_horizon(cohort.time), float(f"{model.follow_up:.2g}"))
    groups, rows = cohort.labels("group"), []
    for way, profiles in ways.items():
        places = cohort.patients.get_indexer(profiles.patients)
        counts = resample_counts(len(places), seed=derive_seed(seed, "bootstrap"))
        labels = None if groups is None else groups[places]
        sample = Sample(cohort.time[places], cohort.event[places], labels, counts, horizon)
        for (metric, part), values in score_survival(sample, model.curves(profiles)[0]).items():
            found = Estimate(note=values) if isinstance(values, str) else bootstrap_interval(values)
            about = {"inputs": way, "metric": metric, "part": part, "patients": len(places)}
            rows.append(about | asdict(found) | {"horizon": horizon})
    table = pd.DataFrame(rows).drop(columns="p")
    table.attrs["notes"] = log.lines()
    return table


def _readable(model: Model, cohort: Cohort, log: ReadLog) -> Iterator[tuple[str, Matrix]]:
    """The modalities that the model can read. One may fail, as long as the other serves."""
    refusals, given = [], [name for name in model.scalers if len(getattr(cohort, name).patients)]
    for name in given:
        matrix, scaler = getattr(cohort, name), model.scalers[name]
        source = f"modality {name.upper()}"
        places = match(matrix.features, scaler.features)
        features = scaler.features[places[places >= 0]]
        try:
            check_overlap(source, features, scaler, log)
            matrix = replace(matrix, features=features, values=matrix.values[:, places >= 0])
            yield name, checked(source, matrix, scaler, log)
        except InputError as refusal:
            refusals.append(str(refusal))
    if len(refusals) == len(given):
        raise InputError(" ".join(refusals) or "The cohort has no modality that the model reads.")
    log.notes += [f"Not scored: {refusal}" for refusal in refusals]
