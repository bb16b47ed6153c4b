"""Sources that are typed already: data frames, Parquet, SPSS, Stata, SAS, AnnData and MuData."""

from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import pandas as pd
import pyarrow.parquet as pq

from dacmva.data.reading.limits import check_size
from dacmva.data.reading.numbers import is_missing
from dacmva.data.reading.sheet import split_part
from dacmva.errors import InputError, examples

# The suffixes of SPSS, Stata and SAS, and the function of pyreadstat that reads each.
STATISTICS_READERS = {
    **dict.fromkeys((".sav", ".zsav"), "read_sav"),
    **{".por": "read_por", ".dta": "read_dta", ".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"},
}


@runtime_checkable
class AnnotatedData(Protocol):
    """An AnnData or a MuData, whose libraries need not be installed."""

    obs: Any
    var: Any


Source: TypeAlias = str | Path | pd.DataFrame | AnnotatedData


def source_name(source: Source, role: str) -> str:
    return str(source) if isinstance(source, str | PathLike) else f"the {role} table"


def read_frame(source: Source, clinical: bool = False) -> pd.DataFrame | None:
    """The source as a frame, or None if it is text. `clinical` takes AnnData's `obs`, not `X`."""
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, AnnotatedData):
        return _annotated_frame(source, clinical)
    if not isinstance(source, str | PathLike):
        raise InputError(f"Give a file, a DataFrame or an AnnData, not a {type(source).__name__}.")
    file, part = split_part(Path(source))
    suffix = file.suffix.lower()
    if suffix in (".parquet", ".pq"):
        with pq.ParquetFile(file, pre_buffer=False) as parquet:  # each option spares a copy
            check_size(file, parquet.metadata.num_rows * parquet.metadata.num_columns, clinical)
            return parquet.read().to_pandas(split_blocks=True, self_destruct=True)
    if suffix in STATISTICS_READERS:
        return _statistics_frame(file, clinical)
    if suffix in (".h5ad", ".h5mu"):
        _check_hdf5_size(file)
    if suffix == ".h5ad":
        import anndata

        return _annotated_frame(anndata.read_h5ad(file), clinical)
    if suffix == ".h5mu":
        import mudata

        data = mudata.read_h5mu(file)
        if part not in data.mod and (part or not clinical):
            raise InputError(
                f"{file} holds the modalities {examples(data.mod, 9)}. "
                f"Name one, as in {file / next(iter(data.mod))}."
            )
        return _annotated_frame(data.mod.get(part, data), clinical)
    return None


def _statistics_frame(file: Path, clinical: bool) -> pd.DataFrame:
    """Values that the file declares missing are gaps, and a clinical code becomes its label."""
    import pyreadstat

    read = getattr(pyreadstat, STATISTICS_READERS[file.suffix.lower()])
    try:
        about = read(str(file), metadataonly=True)[1]
        check_size(file, (about.number_rows or 0) * about.number_columns, as_text=True)
        frame, about = read(str(file))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    for name, labels in about.variable_value_labels.items():
        column = frame[name].mask(frame[name].isin([c for c, x in labels.items() if is_missing(x)]))
        coded = clinical and column.dropna().isin(list(labels)).all()
        frame[name] = column.map(labels) if coded else column
    return frame


def _check_hdf5_size(file: Path) -> None:
    import h5py

    def check(_: str, part: Any) -> None:
        check_size(file, getattr(part, "size", 0) or 0)

    with h5py.File(file) as data:
        data.visititems(check)


def _annotated_frame(data: Any, clinical: bool) -> pd.DataFrame:
    if not clinical:
        if hasattr(data, "mod"):
            raise InputError(
                f"This MuData holds the modalities {examples(data.mod, 9)}. "
                f"Pass one, as in data[{next(iter(data.mod))!r}]."
            )
        check_size("The AnnData", data.shape[0] * data.shape[1])
    return pd.DataFrame(data.obs if clinical else data.to_df()).rename_axis("patient")


def index_as_column(frame: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """The index as named text columns, unless it only numbers the rows."""
    index = frame.index
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return []
    levels = (index.get_level_values(level) for level in range(index.nlevels))
    return [(str(level.name or ""), as_text(level.to_series())) for level in levels]


def as_text(column: pd.Series) -> list[str]:
    return [
        "" if missing else str(int(v) if isinstance(v, float) and v.is_integer() else v).strip()
        for v, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]
