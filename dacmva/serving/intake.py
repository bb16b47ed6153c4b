"""From one modality of new patients to what a model may be given."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dacmva.data.cohort import display_name
from dacmva.data.counts import log_counts
from dacmva.data.matrix import Matrix
from dacmva.data.reading.log import ReadLog
from dacmva.errors import InputError, examples
from dacmva.models.model import Model
from dacmva.serving.features import FeatureMap, aliases, under_model_names
from dacmva.serving.harmonisation import harmonised
from dacmva.serving.resemblance import on_training_scale
from dacmva.serving.units import check_abundance, check_coding, check_uncorrected_depth

LEAST_OVERLAP = 0.8  # of the model's features; the rest are filled with training medians
LEAST_MEASURED = 0.5  # of them, for any one patient


@dataclass
class Intake:
    """The steps that files and cohorts share. What there is to say about them goes to `log`."""

    model: Model
    log: ReadLog = field(default_factory=ReadLog)
    harmonise: bool = False
    feature_map: FeatureMap | None = None

    def readable(self, given: list[str]) -> dict[str, str]:
        """The given name of each modality that the model reads, by the model's name for it."""
        known = {name.casefold(): name for name in self.model.scalers}
        if unread := [name for name in given if name.casefold() not in known]:
            reads = examples(known.values(), 9)
            self.log.notes.append(f"This model does not read {examples(unread, 9)}, only {reads}.")
        return {known[name.casefold()]: name for name in given if name not in unread}

    def names(self, modality: str) -> pd.Series:
        """The model's feature for each name that a file may use."""
        return aliases(self.feature_map, self.model.scalers[modality])

    def check_overlap(self, source: str, modality: str, found: pd.Series, own: list[str]) -> None:
        """`found` are the model's features that the file has, and `own` some of its other names."""
        features = self.model.scalers[modality].features
        absent = features.difference(found, sort=False)
        count = f"{len(features) - len(absent):,} of the model's {len(features):,} features"
        if len(absent) > (1 - LEAST_OVERLAP) * len(features) + 1e-9:
            raise InputError(
                f"{source} has {count} of {display_name(modality)}, and {LEAST_OVERLAP:.0%} are "
                f"needed. It lacks {examples(absent)}{f', and has {examples(own)}' * bool(own)}. "
                "Check that it is the right modality. If only the names differ, pass --feature-map "
                "with a table of both. To retrain on the features that both have, prepare the "
                f"training cohort again with --features-from {modality}=FILE, naming this file."
            )
        filled = f"; {examples(absent)} take their training medians" if len(absent) else ""
        self.log.notes.append(f"{source}: {count}{filled}")

    def admit(
        self, source: str, modality: str, matrix: Matrix, names: pd.Series, per_million: bool
    ) -> Matrix:
        """The patients who can be predicted from this modality, in the model's names and units.

        `matrix` is as its file gave it, and its features are among the index of `names`.
        `per_million` says that the file, with all of its features, is in TPM or the like.
        """
        scaler, matrix = self.model.scalers[modality], under_model_names(matrix, names)
        enough = (~np.isnan(matrix.values)).sum(axis=1) >= LEAST_MEASURED * len(scaler.features)
        self.log.drop(
            source, matrix.patients[~enough], "over half of the model's features are missing"
        )
        matrix = matrix if enough.all() else matrix.take(matrix.patients[enough])
        if not enough.any():
            return matrix
        if gaps := np.isnan(matrix.values).sum():
            self.log.notes.append(f"{source}: {gaps:,} gaps take their training medians")
        if self.harmonise and not scaler.binary:
            matrix = harmonised(source, self.model, modality, matrix, self.log)
        else:
            check_coding(source, matrix, scaler)
            if scaler.log_counts:
                check_abundance(source, self.model, modality, matrix, per_million)
                matrix = log_counts(matrix)
            if scaler.log_counts and not scaler.depth:
                check_uncorrected_depth(source, matrix, scaler, self.log)
        return on_training_scale(source, self.model, modality, matrix, self.log)
