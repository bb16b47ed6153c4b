"""Whether new patients look like the training ones, in their values and in their risks.

Another unit or transformation is refused. An unusual patient, a sicker cohort or one cancer of a
pooled cohort is not, so every limit is wider for a smaller file.
"""

import numpy as np
import pandas as pd

from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.data.scaling import Scaler
from dacmva.models.model import Model
from dacmva.models.reference import graded_features, summaries
from dacmva.models.remembering import risk_log_odds
from dacmva.serving.units import MOST_PATIENTS, another_scale
from dacmva.util.arrays import Array, nan_median, spaced

# What stands in for the training ranges of a model without a reference.
WIDE_RANGES = {"level": [-1.0, 1], "tilt": [-1.3, 1.3], "distance": [0.1, 3], "rescaling": [0, 1.2]}
LEAST_SHIFT, LEAST_DISTANCE, LEAST_RESCALING = 0.6, 1.5, 1.5  # smaller ones are never refused
NEAR, FARTHEST = 0.25, 6  # standard deviations
ENOUGH_FEATURES, ENOUGH_PATIENTS = 15, 10
LEAST_SPREAD, NARROW_SPREAD, SHRUNKEN_SPREAD = 0.1, 0.25, 0.4  # as shares of the training patients'


def on_training_scale(source: str, model: Model, name: str, matrix: Matrix, log: ReadLog) -> Matrix:
    """The patients of modality `name`, less any whose own values are on another scale."""
    scaler = model.scalers[name]
    if not len(graded := graded_features(scaler)):
        return matrix
    values = scaler.reader(matrix, matrix.patients)(graded)
    table = summaries(scaler, values).set_axis(matrix.patients).dropna()
    if table.empty:
        return matrix
    ranges = model.reference.ranges.get(name) or WIDE_RANGES
    if len(graded) < ENOUGH_FEATURES:  # so few may well rise and fall together
        table, ranges = table[["distance"]], {"distance": [0, max(3, ranges["distance"][1])]}
    coded = not (values % 1 > 0).any()  # such as copy numbers, which may all equal their medians
    fault = _faults(table.median().to_frame().T, ranges, len(table), coded).iloc[0]
    if not fault and not coded and len(table) >= ENOUGH_PATIENTS:
        near = table["distance"].median() < max(1.2 * ranges["distance"][0], NEAR)
        fault = _fault_of_the_whole(spaced(values, MOST_PATIENTS), scaler, near)
    astray = table.index[_faults(table, ranges, 1, coded) != ""]
    if not fault and len(astray) >= len(table) / 2:
        fault = f"that is so for {len(astray):,} of its {len(table):,} patients"
    if fault:
        raise another_scale(source, fault, scaler, matrix)
    log.drop(source, astray, "its values are on another scale")
    kept = matrix.take(matrix.patients.difference(astray, sort=False)) if len(astray) else matrix
    if table["distance"].median() > max(ranges["distance"][1], 1):
        log.notes.append(
            f"Warning: the patients of {source} lie further from the training medians than 99% of "
            "the training patients did. If they come from another platform, pass --harmonise."
        )
    _check_risks(source, model, name, kept.take(spaced(kept.patients, MOST_PATIENTS)), log, coded)
    return kept


def _faults(
    table: pd.DataFrame, ranges: dict[str, list[float]], size: int, coded: bool
) -> pd.Series:
    """What is wrong with each row of summaries, each the median of `size` patients, or ""."""
    margin, faults = 1.1 + 3 / size, pd.Series("", table.index)

    def mark(wrong: pd.Series, summary: str, words: str) -> None:
        faults[wrong] = table[summary][wrong].abs().map(words.format)

    distance, (nearest, farthest) = table["distance"], ranges["distance"]
    too_far = min(max(farthest, LEAST_DISTANCE) * margin, max(FARTHEST, 2 * farthest))
    typically = "its values typically lie {:.2g} standard deviations"
    too_near = 0 if coded else nearest * (0.75 - 0.25 / size)
    mark(distance < too_near, "distance", f"{typically} from the training medians, which is little")
    if "tilt" in table:
        tilted = table["rescaling"] > max(ranges["rescaling"][1] * 1.25, LEAST_RESCALING)
        for side, end, way, slope in ((-1, 0, "below", "flatter"), (1, 1, "above", "steeper")):
            level, tilt = (max(side * ranges[key][end], LEAST_SHIFT) for key in ("level", "tilt"))
            steep = side * table["tilt"] > np.where(tilted, LEAST_SHIFT, tilt * margin)
            mark(steep, "tilt", f"its profiles are {slope}, by {{:.2g}} standard deviations")
            shifted = side * table["level"] > level * margin
            mark(shifted, "level", f"{typically} {way} the training medians")
    mark(distance > too_far, "distance", f"{typically} from the training medians")
    return faults


def _fault_of_the_whole(values: Array, scaler: Scaler, near: bool) -> str:
    """What only many patients together can show. `near` says that they lie close to the medians."""
    graded = graded_features(scaler)
    ratio = (pd.DataFrame(values).std() / scaler.spread[graded]).median()
    if ratio < (SHRUNKEN_SPREAD if near else LEAST_SPREAD):
        return f"its values vary only {ratio:.2g} times as much as the training values"
    # The median patient has little of their own left, so a slight tilt stands out.
    middle = summaries(scaler, nan_median(values, 0)[None]).iloc[0]
    slight = abs(middle["tilt"]) < LEAST_SHIFT / 2 or middle["rescaling"] < LEAST_RESCALING
    if slight or len(graded) < ENOUGH_FEATURES:
        return ""
    way = "stretched" if middle["tilt"] > 0 else "flattened"
    return f"its median profile is the training one, {way}"


def _check_risks(
    source: str, model: Model, name: str, matrix: Matrix, log: ReadLog, coded: bool
) -> None:
    if name not in model.reference.risks or len(matrix.patients) < ENOUGH_PATIENTS:
        return
    (low, high, spread), odds = model.reference.risks[name], risk_log_odds(model, name, matrix)
    if spread < 0.01:  # the model makes no use of this modality
        return
    ratio = odds.std() / spread
    narrow = f"its patients' risks vary only {ratio:.2g} times as much as in training"
    if ratio < LEAST_SPREAD * (1 - 5 / len(odds)) and not coded:
        raise another_scale(source, narrow, model.scalers[name], matrix)
    if ratio < NARROW_SPREAD:
        log.notes.append(f"{source}: {narrow}")
    if not low <= np.median(odds) <= high:
        way = "higher" if np.median(odds) > high else "lower"
        log.notes.append(f"{source}: most patients have a {way} risk than 95% of those in training")
