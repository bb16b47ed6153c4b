"""One modality's measurements."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dacmva.util.arrays import Array

COLUMNS_PER_PASS = 2048  # bounds the memory that a wide file needs beside the matrix itself


@dataclass(frozen=True)
class Matrix:
    """`values` is float32, patients x features, with NaN for a gap.

    `log_counts` says that the files held counts or the like, and that `values` is log2(1 + count).
    """

    patients: pd.Index
    features: pd.Index
    values: Array
    log_counts: bool = False

    @classmethod
    def empty(cls) -> "Matrix":
        return cls(pd.Index([], dtype=str), pd.Index([], dtype=str), np.empty((0, 0), np.float32))

    def about(self) -> dict[str, Any]:
        """What a cohort's manifest keeps beside the file, and hands back to `load`."""
        return {"log_counts": self.log_counts}

    def take(self, patients: pd.Index) -> "Matrix":
        """The rows of those of `patients` who are here, in their order."""
        rows = self.patients.get_indexer(patients)
        rows = rows[rows >= 0]
        return replace(
            self, patients=self.patients[rows], values=self.values.T.take(rows, axis=1).T
        )

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.patients.rename("patient"), self.features)

    def save(self, path: Path) -> None:
        columns = np.ascontiguousarray(self.values.T)
        table = pa.table(
            [pa.array(self.patients.tolist(), pa.string()), *map(pa.array, columns)],
            names=["patient", *self.features],
        )
        pq.write_table(table, path, use_dictionary=False, write_statistics=False)

    @classmethod
    def load(cls, path: Path, about: dict[str, Any]) -> "Matrix":
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            # By position, since a feature may be called "patient".
            patients = file.reader.read_column(0).to_pylist()
            columns = np.empty((len(names) - 1, len(patients)), np.float32)
            for start in range(1, len(names), COLUMNS_PER_PASS):
                wanted = list(range(start, min(start + COLUMNS_PER_PASS, len(names))))
                for place, column in zip(wanted, file.reader.read_all(wanted), strict=True):
                    columns[place - 1] = column.to_numpy()
        return cls(pd.Index(patients), pd.Index(names[1:]), columns.T, about["log_counts"])
