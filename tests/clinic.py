"""A small made-up study, for tests of what `prepare` makes of its files."""

import numpy as np
import pandas as pd

PATIENTS = 60


def study(seed=0):
    """Two related modalities and their outcomes, which lie in whole days."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"P{number:03d}" for number in range(1, PATIENTS + 1)], name="patient")
    factors = rng.normal(size=(PATIENTS, 3))

    def modality(prefix, width):
        values = factors @ rng.normal(size=(3, width)) + rng.normal(size=(PATIENTS, width))
        return pd.DataFrame(values.round(3), ids, [f"{prefix}{n:02d}" for n in range(width)])

    days = rng.choice(np.arange(40, 2400, 2), PATIENTS, replace=False)
    clinical = pd.DataFrame({"time_days": days, "event": np.resize([1, 0], PATIENTS)}, ids)
    return modality("cg", 24), modality("GENE", 22), clinical


def assert_matrix(matrix, frame):
    pd.testing.assert_frame_equal(
        matrix.to_frame(), frame.sort_index().astype(np.float32), check_names=False
    )


def assert_outcomes(cohort, clinical):
    known = cohort.clinical.dropna(subset="time")
    assert list(known.index) == list(clinical.index)
    np.testing.assert_allclose(known["time"] * 365.25, clinical["time_days"])
    assert known["event"].tolist() == (clinical["event"] == 1).tolist()


def saved(path, table, **options):
    table.to_csv(path, **options)
    return path
