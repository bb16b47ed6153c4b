"""The modalities that a command or a call names."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from dacmva.data.cohort import check_modality_names
from dacmva.data.reading.frames import AnnotatedData, Source
from dacmva.data.reading.sheet import reading, split_part
from dacmva.errors import InputError

# A mapping from names to sources, a MuData, or the command line's NAME=FILE words.
Modalities: TypeAlias = Mapping[str, Source] | AnnotatedData | Iterable[str] | str | Path


def holds_modalities(value: object) -> bool:
    """Whether this is a mapping or a MuData, and so not the source of one modality."""
    return isinstance(value, Mapping) or (
        isinstance(value, AnnotatedData) and hasattr(value, "mod")
    )


def named_sources(
    modalities: Modalities | None = None,
    a: Source | None = None,
    b: Source | None = None,
    option: str = "--modality",
) -> dict[str, Source]:
    """Each modality's source, in the order given. `a` and `b` are the modalities so named."""
    pairs: list[tuple[str, Any]] = [("a", a), ("b", b)]
    if isinstance(modalities, Mapping | AnnotatedData):
        if not holds_modalities(modalities):
            raise InputError("An AnnData is one modality. Name it, as in {'rna': data}.")
        pairs += getattr(modalities, "mod", modalities).items()  # type: ignore[union-attr]
    elif modalities is not None:
        words = [modalities] if isinstance(modalities, str | Path) else modalities
        pairs += [pair for word in words for pair in _named_files(str(word), option)]
    pairs = [(str(name), source) for name, source in pairs if source is not None]
    check_modality_names([name for name, _ in pairs])
    return dict(pairs)


def _named_files(word: str, option: str) -> list[tuple[str, Path]]:
    """NAME=FILE, or every modality of a MuData file."""
    name, _, file = word.partition("=")
    if name and file:  # a shell leaves a ~ after = as it is
        return [(name.strip(), Path(file).expanduser())]
    if not word.lower().endswith(".h5mu"):
        raise InputError(f"{option} takes NAME=FILE, as in {option} mrna=mrna.tsv, not {word!r}.")
    with reading(path := Path(word)):
        import h5py

        with h5py.File(split_part(path)[0]) as data:
            return [(name, path / name) for name in data.get("mod", ())]
