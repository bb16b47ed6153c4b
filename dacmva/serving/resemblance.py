"""Whether new patients look like the training ones, in their values and in their risks.

Another unit or transformation is refused. An unusual patient, a sicker cohort or one cancer of a
pooled cohort is not, so every limit is wider for a smaller file.
"""

import numpy as np
import pandas as pd

from dacmva.data.counts import LARGEST_LOGARITHM, log_counts, raw_counts
from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.data.scaling import Scaler
from dacmva.errors import InputError
from dacmva.models.model import Model
from dacmva.models.reference import graded_features, summaries
from dacmva.models.remembering import risk_log_odds
from dacmva.serving.harmonisation import FEWEST_PATIENTS
from dacmva.util.arrays import Array, nan_median, spaced

# What stands in for the training ranges of a model without a reference, or with few features.
WIDE_RANGES = {"level": [-1.0, 1], "tilt": [-1.3, 1.3], "distance": [0.1, 3], "rescaling": [0, 1.2]}
LEAST_SHIFT, LEAST_DISTANCE, LEAST_RESCALING = 0.6, 1.5, 1.5  # smaller ones are never refused
NEAR, FARTHEST = 0.25, 6  # standard deviations
LEAST_FRACTIONAL_DEPTH = 0.08  # TPM are as large as the counts of a library of a million reads
ENOUGH_FEATURES, ENOUGH_PATIENTS, MOST_PATIENTS = 15, 10, 300
LEAST_SPREAD, NARROW_SPREAD, SHRUNKEN_SPREAD = 0.1, 0.25, 0.4  # as shares of the training patients'


def check_coding(source: str, matrix: Matrix, scaler: Scaler) -> None:
    """Refuse values that cannot be of the training kind. `matrix` is as its file gave it."""
    values = spaced(matrix.values, MOST_PATIENTS)
    seen = values[~np.isnan(values)]
    fill = scaler.as_stored(scaler.fill)[scaler.features.get_indexer(matrix.features)]
    fault = None
    if scaler.log_counts:
        usual = np.exp2(np.quantile(fill, 0.9))
        if (seen < 0).any():
            fault = f"it has negative values, such as {seen.min():.3g}"
        elif seen.max() < LARGEST_LOGARITHM < usual and (seen % 1 > 1e-3).any():
            fault = f"its values end at {seen.max():.3g}, as logarithms do"
    elif _mostly_constant(scaler):
        whole = scaler.binary or ((scaler.high <= 1).all() and (scaler.high % 1 == 0).mean() > 0.5)
        if (values == fill).sum() < len(seen) / 4:
            fault = "few of them have the value that most training patients had"
        elif whole and (seen % 1 > 0).sum() > (seen != 0).sum() / 2:
            fault = "they are fractions, and the training values were 0 or 1"
    if fault:
        raise _refusal(source, fault, scaler)


def check_abundance(
    source: str, model: Model, name: str, matrix: Matrix, per_million: bool
) -> None:
    """Refuse TPM or FPKM for counts, and the reverse: they differ by each gene's length.

    `matrix` is as its file gave it, and `per_million` says that the whole file is so.
    """
    scaler, some = model.scalers[name], matrix.take(spaced(matrix.patients, MOST_PATIENTS))
    whole = not (abs(some.values - some.values.round()) > 0.05).any(where=some.values < 1000)
    depth, fault = np.median(scaler.depths(log_counts(some), some.patients)), None
    if name in model.reference.per_million:
        if whole and not per_million:
            fault = "it holds counts, and the model was trained on TPM or the like"
    elif per_million and name in model.reference.ranges:
        fault = "each patient's values sum to a million, as TPM do, and in training they did not"
    elif not whole and depth < LEAST_FRACTIONAL_DEPTH:
        fault = f"it holds fractions that are {1 / depth:.0f} times too small, as TPM and FPKM are"
    if fault:
        raise _refusal(source, fault, scaler)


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
        raise _refusal(source, fault, scaler, matrix)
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
    mark((distance < nearest * (0.75 - 0.25 / size)) & (not coded), "distance",
         f"{typically} from the training medians, which is too close")  # fmt: skip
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
    narrow = f"its patients' risks vary only {ratio:.2g} times as much as the training patients'"
    if ratio < LEAST_SPREAD * (1 - 5 / len(odds)) and not coded:
        raise _refusal(source, narrow, model.scalers[name], matrix)
    if ratio < NARROW_SPREAD:
        log.notes.append(f"{source}: {narrow}")
    if not low <= np.median(odds) <= high:
        way = "higher" if np.median(odds) > high else "lower"
        log.notes.append(f"{source}: most patients have a {way} risk than 95% of those in training")


def _mostly_constant(scaler: Scaler) -> bool:
    """Whether nearly every patient has most features at their medians, as with mutations."""
    mean = np.where(np.isfinite(scaler.low), scaler.offset, np.nan)
    rare = (np.abs(mean - scaler.fill) < scaler.spread / 2) | (scaler.spread == 0)
    few = len(graded_features(scaler)) < len(scaler.features) / 20
    return bool(few and len(rare) >= ENOUGH_FEATURES and (scaler.binary or rare.mean() > 0.75))


def _refusal(source: str, fault: str, scaler: Scaler, matrix: Matrix | None = None) -> InputError:
    usual = np.median(scaler.as_stored(scaler.fill))
    usual = np.exp2(usual) - 1 if scaler.log_counts else usual
    here = ""
    if matrix:
        some = raw_counts(matrix.take(spaced(matrix.patients, MOST_PATIENTS)))
        here = f"{np.nanmedian(nan_median(some.values, 0)):.3g} here and "
    wanted = "the same units and transformation"
    if scaler.log_counts:
        wanted = (
            "unlogged values, such as raw counts"
            if scaler.depth
            else "raw counts of a similar depth"
        )
    return InputError(
        f"{source} is on another scale: {fault}. The median value is {here}{usual:.3g} in "
        f"training. The model needs {wanted}, as in the files that it was prepared from. "
        f"For {FEWEST_PATIENTS} or more patients from another platform, pass --harmonise."
    )
