"""Validating a saved model on another cohort."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.cohort import Cohort, display_name
from dacmva.data.counts import is_per_million, raw_counts
from dacmva.data.matrix import Matrix
from dacmva.data.reading.feature_names import match_features
from dacmva.data.reading.frames import Source
from dacmva.data.reading.ids import match
from dacmva.errors import InputError, examples
from dacmva.evaluation.bootstrap import resample_counts
from dacmva.evaluation.brier import supported_horizon
from dacmva.evaluation.inference import Estimate, bootstrap_interval
from dacmva.evaluation.scorecard import Sample, score_survival
from dacmva.models.model import Model, Profiles
from dacmva.models.routes import COVARIATES
from dacmva.models.training_record import find_record, training_patients
from dacmva.serving.intake import Intake
from dacmva.serving.new_patients import open_intake
from dacmva.util.arrays import derive_seed

FEWEST_NEW_PATIENTS = 10  # worth scoring, once the training patients are left out
FLATTERS = "so the scores would flatter it. Its test scores are in the study's results."


def validate(
    model: Model | str | Path,
    data: Cohort | str | Path,
    seed: int = 0,
    *,
    harmonise: bool = False,
    feature_map: Source | None = None,
) -> pd.DataFrame:
    """Every survival metric on the cohort's patients, whatever its split column says.

    `inputs` is a modality's name, or "covariates", for predictions from that alone, and "all" for
    whatever a patient has. Patients without an outcome are not scored, nor are the model's training
    patients; `attrs["notes"]` says whether those could be recognised. `harmonise` and `feature_map`
    are as in `predict`.
    """
    intake = open_intake(model, "error", harmonise, feature_map)
    model, cohort = intake.model, data if isinstance(data, Cohort) else Cohort.load(data)
    if cohort.fingerprint == model.about.get("fingerprint"):
        raise InputError(f"This is the cohort that trained the model, {FLATTERS}")
    if cohort.simulated:
        intake.log.notes.append("The cohort is SIMULATED.")
    if cohort.endpoint != model.endpoint:
        intake.log.notes.append(
            f"Warning: the model predicts {model.endpoint}, and the outcome is {cohort.endpoint}."
        )
    matrices, covariates = dict(_readable(intake, cohort)), _covariates(intake, cohort)
    patients = _new_patients(intake, cohort, matrices)
    ways = {name: Profiles(patients, {name: matrix}) for name, matrix in matrices.items()}
    if covariates is not None:
        ways[COVARIATES] = Profiles(patients, {}, covariates)
    if len(ways) > 1:
        ways["all"] = Profiles(patients, matrices, covariates)

    scored = cohort.clinical.loc[patients]
    horizon = min(supported_horizon(scored["time"].to_numpy()), float(f"{model.follow_up:.2g}"))
    groups, rows = cohort.labels("group"), []
    for way, profiles in ways.items():
        profiles = replace(profiles, patients=patients[model.serves(profiles)])
        if not len(places := cohort.patients.get_indexer(profiles.patients)):
            continue
        counts = resample_counts(len(places), seed=derive_seed(seed, "bootstrap"))
        labels = None if groups is None else groups[places]
        sample = Sample(cohort.time[places], cohort.event[places], labels, counts, horizon)
        for (metric, part), values in score_survival(sample, model.curves(profiles)[0]).items():
            found = Estimate(note=values) if isinstance(values, str) else bootstrap_interval(values)
            about = {"inputs": way, "metric": metric, "part": part, "patients": len(places)}
            rows.append(about | asdict(found) | {"horizon": horizon})
    if not rows:
        raise InputError("No patient of the cohort has both an outcome and what the model reads.")
    table = pd.DataFrame(rows).drop(columns="p")
    table.attrs["notes"] = intake.log.lines()
    return table


def _readable(intake: Intake, cohort: Cohort) -> Iterator[tuple[str, Matrix]]:
    """The modalities that the model can read. Some may fail, as long as another serves."""
    refusals, given = [], intake.readable(list(cohort.modalities))
    if not given:
        raise InputError(
            f"The cohort has {examples(cohort.modalities, 9)}, and the model reads "
            f"{examples(intake.model.scalers, 9)}. Prepare the cohort with the model's names."
        )
    for name, own in given.items():
        matrix, names, source = cohort[own], intake.names(name), f"modality {display_name(name)}"
        places = match_features(matrix.features, names.index)
        found = names.iloc[places[places >= 0]]
        per_million = is_per_million(raw_counts(matrix.take(matrix.patients[:20])).values)
        try:
            intake.check_overlap(source, name, found, list(matrix.features[places < 0]))
            matrix = replace(matrix, features=found.index, values=matrix.values[:, places >= 0])
            yield name, intake.admit(source, name, raw_counts(matrix), names, per_million)
        except InputError as refusal:
            refusals.append(str(refusal))
    if len(refusals) == len(given):
        raise InputError(" ".join(refusals))
    intake.log.notes += [f"Not scored: {refusal}" for refusal in refusals]


def _covariates(intake: Intake, cohort: Cohort) -> pd.DataFrame | None:
    if not (encoder := intake.model.covariates):
        return None
    places = match(encoder.names, cohort.covariates.columns)
    if absent := list(np.array(encoder.names)[places < 0]):
        intake.log.notes.append(
            f"The model would also use {examples(absent, 9)}: prepare the cohort with --covariates."
        )
    if len(absent) == len(places):
        return None
    columns = [cohort.covariates.iloc[:, p] if p >= 0 else np.nan for p in places]
    table = pd.DataFrame(dict(zip(encoder.names, columns, strict=True)))
    intake.log.notes += encoder.check("the cohort", table)
    return table


def _new_patients(intake: Intake, cohort: Cohort, matrices: dict[str, Matrix]) -> pd.Index:
    """Those who have an outcome and did not train the model."""
    log, time = intake.log, cohort.clinical["time"]
    log.drop("the cohort", time.index[time.isna()], "no outcome to score")
    patients = time.index[time.notna()]
    if (record := find_record(intake.model)) is None:
        cause = (
            "is away from its study" if intake.model.reference.record else "has no record of them"
        )
        log.notes.append(
            f"Warning: whether any of these patients trained the model could not be checked: it "
            f"{cause}. If some did, the scores flatter it."
        )
        return patients
    found, certain = training_patients(intake.model, record, time, matrices)
    if not (seen := patients.isin(found)).any():
        doubt = " A few could not be, since strangers may have the same values." * (not certain)
        log.notes.append(f"Checked: no patient is recognised as a training patient.{doubt}")
    elif (~seen).sum() < FEWEST_NEW_PATIENTS:
        raise InputError(f"{seen.sum():,} of {len(seen):,} patients trained the model, {FLATTERS}")
    log.drop("the cohort", patients[seen], "they trained the model, and are not scored")
    return patients[~seen]
