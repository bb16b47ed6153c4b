"""Files that describe their samples above the measurements: GEO series matrices and GCT."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from dacmva.errors import InputError

Row = tuple[int, list[str]]  # the line number and the cells
# The header, the rows under it, and how many columns at the left describe the rows.
Layout = tuple[list[str], Iterator[Row], int]

GEO_FIELDS = {"geo_accession": "sample", "title": "title", "source_name_ch1": "source_name"}


def annotated_layout(path: Path, first: Row, rows: Iterator[Row], clinical: bool) -> Layout | None:
    """The measurements, or with `clinical` the samples' annotations. None for any other file."""
    start = first[1][0].strip()
    if start.startswith(("!Series_", "!Sample_")):
        return _series_matrix(path, chain([first], rows), clinical)
    if start in ("#1.2", "#1.3"):
        return _gct(path, rows, clinical)
    return None


def _series_matrix(path: Path, rows: Iterator[Row], clinical: bool) -> Layout:
    fields: dict[str, dict[int, str]] = {"sample": {}}
    for _, (name, *cells) in rows:
        if name == "!series_matrix_table_begin":
            break
        name = name.removeprefix("!Sample_")
        for place, cell in enumerate(cells):
            if name in GEO_FIELDS:
                fields.setdefault(GEO_FIELDS[name], {})[place] = cell
            elif name.startswith("characteristics"):
                # Each cell names its own field: a sample that lacks one has the rest moved up.
                parts = cell.split(";")
                for part in parts if all(":" in part for part in parts) else [cell]:
                    field, colon, value = part.partition(": " if ": " in part else ":")
                    if colon:
                        fields.setdefault(field.strip(), {}).setdefault(place, value)
    if clinical:
        samples = [[field.get(n, "") for field in fields.values()] for n in fields["sample"]]
        return list(fields), enumerate(samples, 1), 1

    def table() -> Iterator[Row]:
        for count, row in enumerate(rows):
            if row[1][0] == "!series_matrix_table_end":
                if count > 1:
                    return
                raise InputError(
                    f"{path} describes its samples but holds no measurements. Give it as "
                    "--clinical, and take the measurements from the series' supplementary files."
                )
            yield row
        raise InputError(f"{path} ends before its table does. Download it again.")

    body = table()
    return next(body)[1], body, 1


def _gct(path: Path, rows: Iterator[Row], clinical: bool) -> Layout:
    (line, sizes), (_, header) = next(rows, (2, [])), next(rows, (3, []))
    sizes = " ".join(sizes).split()
    if len(sizes) not in (2, 4) or not all(map(str.isdigit, sizes)) or not header:
        raise InputError(f"{path}, line {line}: a GCT file gives its numbers of rows and columns.")
    features, _, descriptions, annotations = map(int, [*sizes, "1", "0"][:4])
    fields = [cells for _, cells in islice(rows, annotations)]
    if clinical:
        samples = list(zip(header, *fields, strict=False))[1 + descriptions :]
        return ["sample", *(cells[0] for cells in fields)], enumerate(map(list, samples), 1), 1

    def table() -> Iterator[Row]:
        count = 0
        for row in rows:
            count += 1
            yield row
        if count != features:
            raise InputError(
                f"{path} has {count:,} features, and line {line} says {features:,}. Download it "
                "again, or correct that line."
            )

    return header, table(), 1 + descriptions
