"""Layouts with one file a sample: GDC portal downloads and MultiSurv's folders."""

from pathlib import Path

import numpy as np
import pandas as pd

from dacmva.data.reading.block import Block
from dacmva.data.reading.ids import BARCODE, column_key
from dacmva.data.reading.limits import check_size, check_text_size
from dacmva.data.reading.log import ReadLog
from dacmva.data.reading.sample_kinds import FURTHER_SAMPLE, KIND_COLUMN, Kind, described_kind
from dacmva.data.reading.sheet import Sheet, reading
from dacmva.errors import InputError, examples

SHEET_COLUMNS = {"file_id", "file_name", "case_id", "sample_id"}
MEASUREMENTS = ("gene expression quantification", "methylation beta value")


def is_sample_sheet(sheet: Sheet) -> bool:
    return {column_key(name) for name in sheet.header} >= SHEET_COLUMNS


def read_gdc_download(path: Path, sheet: Sheet, log: ReadLog) -> Block:
    """The files that a sample sheet lists, which lie beside it or in folders named by file id."""
    keys = [column_key(name) for name in sheet.header]
    samples, kinds, wanted = [], set(), False
    for _, cells in sheet.rows:
        row = dict(zip(keys, map(str.strip, cells), strict=False))
        kind, name = row.get("data_type", MEASUREMENTS[0]), Path(row.get("file_name", "")).name
        sample, case = (row.get(key, "").split(",")[0] for key in ("sample_id", "case_id"))
        tissue = described_kind(text for key, text in row.items() if KIND_COLUMN.fullmatch(key))
        folders = (path.parent / Path(row["file_id"]).name, path.parent)
        places = (f / n for f in folders for n in (name, name.removesuffix(".gz")))
        wanted |= kind.casefold() in MEASUREMENTS
        if kind.casefold() not in MEASUREMENTS:
            log.drop(str(path), [name], "neither gene expression nor methylation")
        elif not (file := next(filter(Path.is_file, places), None)):
            log.drop(str(path), [name], "the file is not beside the sample sheet")
        elif tissue == Kind.NOT_TUMOUR:
            log.drop(str(path), [sample], "not a tumour sample")
        else:
            samples.append((tissue, sample, case, file))
            kinds.add(kind + (" (FPKM)" if "fpkm" in name.casefold() else ""))
    if not wanted:
        raise InputError(
            f"{path} lists no gene expression or methylation file. Add those to the GDC cart, and "
            "download its sample sheet again."
        )
    if len(kinds) > 1:
        raise InputError(
            f"{path} lists several kinds of file ({examples(sorted(kinds))}). "
            "Make one sample sheet for each modality."
        )
    files, chosen = [], dict[str, str]()
    for _, sample, case, file in sorted(samples, key=lambda found: found[:2]):
        if BARCODE.fullmatch(sample):  # which says itself whose it is, and of what kind
            files.append((sample, file))
        elif chosen.setdefault(case, sample) == sample:
            files.append((case, file))
        else:
            log.drop(str(path), [sample], FURTHER_SAMPLE)
    return _stack(path, files)


def read_patient_folder(folder: Path) -> Block:
    """`<patient>.tsv` files of one unnamed value a line. Features are named by their line."""
    return _stack(folder, [(file.stem, file) for file in sorted(folder.glob("[!.]*.tsv"))])


def _stack(source: Path, files: list[tuple[str, Path]]) -> Block:
    if not files:
        raise InputError(
            f"Found no tumour sample's file at {source}. Give a table, a GDC sample sheet that "
            "lies in the unpacked download, or a folder of <patient>.tsv files."
        )
    first = _read_sample(files[0][1])
    check_size(source, len(files) * len(first))
    values = np.empty((len(files), len(first)), np.float32)
    for row, (_, file) in enumerate(files):
        sample = _read_sample(file)
        if not sample.index.equals(first.index):
            raise InputError(
                f"{file} and {files[0][1]} list different features ({len(sample):,} and "
                f"{len(first):,}). Use files of one platform and workflow."
            )
        values[row] = sample
    return Block(
        str(source), [("sample", [label for label, _ in files])], list(first.index), values
    )


def _read_sample(file: Path) -> pd.Series:
    with reading(file):
        check_text_size(file, as_text=True)
        table = pd.read_csv(file, sep="\t", header=None, comment="#", dtype=str)
        if table.shape[1] == 1:
            table.insert(0, "line", [f"line{n:06d}" for n in range(1, len(table) + 1)])
        header = table.iloc[0].tolist()
        starred = "unstranded" in header
        values = table.iloc[int(starred) :, header.index("unstranded") if starred else 1]
        values.index = table.iloc[int(starred) :, 0]
        return values[~values.index.str.startswith(("N_", "__"))].astype(float).sort_index()
