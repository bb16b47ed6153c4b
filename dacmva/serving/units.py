"""Whether new values can be in the training unit: counts, TPM, or codes such as 0 and 1."""

import numpy as np

from dacmva.data.counts import FEWEST_ANCHORS, LARGEST_LOGARITHM, log_counts, raw_counts
from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.data.scaling import Scaler
from dacmva.errors import InputError
from dacmva.models.model import Model
from dacmva.models.reference import graded_features
from dacmva.serving.harmonisation import FEWEST_PATIENTS
from dacmva.util.arrays import nan_median, spaced

MOST_PATIENTS = 300  # enough to judge a file by
LEAST_FRACTIONAL_DEPTH = 0.08  # TPM are as large as the counts of a library of a million reads
ENOUGH_CODES = 15  # features, for the share of them at their usual value to say anything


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
    elif _is_binary(scaler) and (seen % 1 > 0).sum() > (seen != 0).sum() / 2:
        fault = "it holds fractions, and the training values were 0 or 1"
    elif _is_binary(scaler) and np.isin(seen, (0, 1), invert=True).sum() > max(1, len(seen) / 4):
        fault = f"its values run from {seen.min():g} to {seen.max():g}, and in training were 0 or 1"
    elif _mostly_constant(scaler) and (values == fill).sum() < len(seen) * 0.15:
        fault = "few of its values are the ones that most training patients had"
    if fault:
        raise another_scale(source, fault, scaler)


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
        raise another_scale(source, fault, scaler)


def check_uncorrected_depth(source: str, matrix: Matrix, scaler: Scaler, log: ReadLog) -> None:
    """For logged counts and a model that reads them as they are, as those of format 1 do."""
    if len(large := np.flatnonzero(scaler.fill > np.log2(LARGEST_LOGARITHM))) < FEWEST_ANCHORS:
        return
    gaps = scaler.reader(matrix, spaced(matrix.patients, MOST_PATIENTS))(large) - scaler.fill[large]
    shift = nan_median(nan_median(gaps, 1), 0)
    fault = f"its counts are {np.exp2(shift):.2g} times the training patients'"
    # The training patients' depth cannot have varied more than their steadiest features did.
    chance = 3 * np.quantile(scaler.spread[large], 0.05) / np.sqrt(len(gaps))
    if abs(shift) > max(np.log2(3), chance):
        raise another_scale(source, fault, scaler)
    if abs(shift) > 1:
        log.notes.append(f"Warning: {source}: {fault}, and this model does not correct for depth.")


def _is_binary(scaler: Scaler) -> bool:
    """A model of format 1 does not say so, but its clipping bounds show it."""
    bounded = (scaler.low >= 0).all() and (scaler.high <= 1).all()
    return scaler.binary or bool(bounded and np.isin(scaler.fill, (0, 1)).all())


def _mostly_constant(scaler: Scaler) -> bool:
    """Whether most features are at their medians in most patients, as with mutations."""
    if len(scaler.features) < ENOUGH_CODES or len(graded_features(scaler)) > len(scaler.fill) / 20:
        return False
    # A 0/1 feature's deviation is under 0.4 if one of its values is in under a fifth of patients.
    reach = np.where(np.isfinite(scaler.low), scaler.high - scaler.low, scaler.scale)
    return bool((scaler.spread <= 0.4 * reach).mean() > 0.75)


def another_scale(
    source: str, fault: str, scaler: Scaler, matrix: Matrix | None = None
) -> InputError:
    """The refusal, which quotes the typical value of `matrix` if that is given."""
    usual = np.median(scaler.as_stored(scaler.fill))
    usual = np.exp2(usual) - 1 if scaler.log_counts else usual
    here = ""
    if matrix:
        some = raw_counts(matrix.take(spaced(matrix.patients, MOST_PATIENTS)))
        here = f"{np.nanmedian(nan_median(some.values, 0)):.3g} here and "
    wanted = "the same units and transformation"
    if scaler.log_counts:
        wanted = "raw counts or the like" if scaler.depth else "raw counts of a similar depth"
    return InputError(
        f"{source} is on another scale: {fault}. The median value is {here}{usual:.3g} in "
        f"training. The model needs {wanted}, as in the files that it was prepared from. "
        f"For {FEWEST_PATIENTS} or more patients from another platform, pass --harmonise."
    )
