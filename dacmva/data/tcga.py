"""The paper's ten-cancer cohort, from the public PanCanAtlas files."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pooch
from filelock import FileLock

from dacmva.data.cohort import Cohort
from dacmva.data.download import fetch
from dacmva.data.prepare import prepare
from dacmva.errors import DacmvaError
from dacmva.util.folders import check_writable

CANCERS = ("BLCA", "BRCA", "HNSC", "KIRC", "LGG", "LIHC", "LUAD", "LUSC", "OV", "STAD")
XENA = "https://tcga-pancan-atlas-hub.s3.us-east-1.amazonaws.com/download"


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    checksum: str | None


# Methylation, expression and outcomes. No checksum of the last is published.
FILES = (
    Remote(
        "methylation.tsv",
        "https://api.gdc.cancer.gov/data/d82e2c44-89eb-43d9-b6d3-712732bf6a53",
        "md5:5cec086f0b002d17befef76a3241e73b",
    ),
    Remote(
        "expression.tsv.gz",
        f"{XENA}/EB%2B%2BAdjustPANCAN_IlluminaHiSeq_RNASeqV2.geneExp.xena.gz",
        "sha256:a00532ec86af8c07630c618f10f6277f09c484d0a9c17db5901edf95c7714b38",
    ),
    Remote("outcomes.tsv", f"{XENA}/Survival_SupplementalTable_S1_20171025_xena_sp", None),
)


def download_tcga(out: str | Path, cache: str | Path | None = None) -> Cohort:
    """Fetch whatever `cache` lacks of the 5.4 GB, and prepare the cohort in `out`."""
    check_writable(Path(out), "cohort")
    pooch.get_logger().setLevel(logging.WARNING)
    folder = Path(cache or pooch.os_cache("dacmva"))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # two commands must not append to one partial file
        a, b, outcomes = (_retrieve(file, folder) for file in FILES)
    # The expression file repeats a few samples and one gene.
    return prepare(a, b, outcomes, out, groups=CANCERS, time_unit="days", duplicates="first")


def _retrieve(file: Remote, folder: Path) -> str:
    partial = folder / f"{file.name}.part"

    def download(url: str, target: str, _: object) -> None:
        if not file.checksum:  # without which nothing would show that the parts do not fit
            partial.unlink(missing_ok=True)
        fetch(url, partial)
        partial.replace(target)

    try:
        return str(pooch.retrieve(file.url, file.checksum, file.name, folder, downloader=download))
    except (OSError, ValueError) as error:
        raise DacmvaError(
            f"Cannot download {file.url}: {error} Run the command again, and it goes on from what "
            f"is in {folder}, or put the file there yourself as {file.name}."
        ) from None
