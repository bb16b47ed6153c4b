"""Cohort, study and model folders: a versioned manifest, and writes that lose nothing."""

import glob
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dacmva.errors import InputError
from dacmva.util.migrations import MIGRATIONS

LOCK = ".lock"  # in a study, held by the command that works there
FORMAT_VERSIONS = {kind: 1 + len(steps) for kind, steps in MIGRATIONS.items()}
MADE_BY = {"cohort": "dacmva prepare", "study": "dacmva run", "model": "dacmva run"}
PRIVATE = ("cohort", "study")  # kept out of git and out of `ray job submit`
GITIGNORE, EVERYTHING = ".gitignore", b"*\n"
# What each kind of folder is made of, besides its manifest. Any other file there is the user's.
PARTS = {
    "cohort": ("clinical.parquet", "covariates.parquet", "dropped.csv"),
    "model": ("weights.safetensors",),
    "study": ("journal.jsonl", "mlflow.db", "report.html"),
    "results": ("*.csv", "*.parquet", "tables.md", "report.html"),
}
STUDY_SUBFOLDERS = ("storage", "mlartifacts", "training-patients")  # in which all is ours
MARK_WITHIN_BYTES = 4096


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    manifest = {"format": f"dacmva {kind}", "version": FORMAT_VERSIONS[kind], **content}
    if kind in PRIVATE:
        _hide_from_git(folder)
    with replacing_file(folder / f"{kind}.json") as draft:
        draft.write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    if not path.is_file():
        cause = f"it has no {path.name}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a {kind} folder: {cause}. `{MADE_BY[kind]}` makes one.")
    try:
        manifest: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = int(manifest["version"])
        for step in MIGRATIONS[kind][version - 1 :]:
            manifest = step(manifest)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    if version > FORMAT_VERSIONS[kind]:
        raise InputError(
            f"{path} has format version {version}, and this dacmva reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade dacmva."
        )
    return manifest


def check_output(path: Path, inputs: Iterable[object] = ()) -> None:
    """Refuse a file that cannot be written, or whose writing would destroy something needed.

    That is one of `inputs` under any name, a file in an input folder, or a part of any cohort,
    model, study or results folder. Inputs that are not paths, such as data frames, are passed over.
    """
    _check_permitted(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not path.exists():
        return
    real = path.resolve()
    for source in _existing(inputs):
        if any(place.samefile(source) for place in (real, *real.parents)):
            raise InputError(f"{path} is one of the input files. Name another file.")
    for kind in PARTS:
        if (real.parent / f"{kind}.json").is_file() and real in _parts(real.parent, kind):
            raise InputError(f"{path} is part of the {kind} in {real.parent}. Name another file.")
    for place in real.parents:
        if place.name in STUDY_SUBFOLDERS and place.with_name("study.json").is_file():
            raise InputError(f"{path} is part of the study in {place.parent}. Name another file.")


def check_writable(folder: Path, kind: str, inputs: Iterable[object] = ()) -> None:
    """Refuse a place that holds anything but an earlier folder of the same kind.

    Replacing that earlier folder must not destroy one of `inputs`.
    """
    _check_permitted(folder)
    if (folder / f"{kind}.json").is_file():
        for source in _existing(inputs):
            if any(map(source.samefile, _parts(folder, kind))):
                raise InputError(
                    f"{source} is an input, and would be replaced. Name another folder with --out."
                )
    elif folder.exists() and not (folder.is_dir() and all(map(_is_litter, folder.iterdir()))):
        raise InputError(
            f"{folder} exists and is not a {kind} folder. Name a new or empty folder with --out."
        )


def has_mark(path: Path, mark: str) -> bool:
    """Whether `mark` stands near the start of the file, as it does in one that we wrote."""
    with path.open("rb") as file:
        return mark.encode() in file.read(MARK_WITHIN_BYTES)


def check_ours(path: Path, mark: str) -> None:
    """For a name that the user did not choose: refuse to replace a file that lacks `mark`."""
    if path.exists() and not (path.is_file() and has_mark(path, mark)):
        raise InputError(f"{path} was not written by dacmva, and would be replaced. Move it first.")


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(_draft_name(path))
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(folder: Path, kind: str) -> Iterator[Path]:
    """Yield a draft folder that takes the place of `folder` only once it is whole.

    Files that a user has put into the old folder stay there.
    """
    check_writable(folder, kind)
    folder = folder.resolve()
    # An existing folder may be a mount point, or the only place that the user may write to.
    draft = (folder if folder.exists() else folder.parent) / _draft_name(folder)
    draft.mkdir(parents=True)
    try:
        _hide_from_git(draft)  # first, since a killed command leaves its draft behind
        yield draft
        if kind not in PRIVATE:
            (draft / GITIGNORE).unlink()
        if folder.exists():
            _move_into(folder, draft, kind)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    drafts = f".{'[0-9a-f]' * 8}.{glob.escape(folder.name)}/{GITIGNORE}"
    for abandoned in (*folder.parent.glob(drafts), *folder.glob(drafts)):
        shutil.rmtree(abandoned.parent, ignore_errors=True)


def _move_into(folder: Path, draft: Path, kind: str) -> None:
    manifest, outdated = folder / f"{kind}.json", []
    new = [file.name for file in draft.iterdir() if file.name not in (GITIGNORE, manifest.name)]
    if kind == "cohort" and _modalities(folder):
        outdated = _parts(folder, kind)  # its modalities may have had other names
        for taken in (folder / name for name in new):
            if taken.exists() and taken not in outdated:
                raise InputError(f"{taken} is not part of the cohort there. Move it first.")
    if kind in PRIVATE:
        _hide_from_git(folder)
    # Until the last move the manifest marks the folder as half replaced, so it will not open.
    with replacing_file(manifest) as empty:
        empty.touch()
    for file in set(outdated) - {manifest}:
        file.unlink()
    for name in (*new, manifest.name):
        (draft / name).replace(folder / name)


def _parts(folder: Path, kind: str) -> list[Path]:
    patterns = [f"{kind}.json", *PARTS[kind]]
    if kind == "cohort":
        patterns += [f"{name}.parquet" for name in _modalities(folder)]
    return [file for file in folder.iterdir() if any(map(file.match, patterns))]


def _modalities(cohort: Path) -> list[str]:
    with suppress(InputError, KeyError):  # a damaged cohort may be prepared again
        return list(read_manifest(cohort, "cohort")["modalities"])
    return []


def _existing(inputs: Iterable[object]) -> Iterator[Path]:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            path = Path(given)
            # `book.xlsx/mrna` is a sheet, which lives in the file `book.xlsx`.
            source = path.parent if path.parent.is_file() else path
            if source.exists():
                yield source


def _check_permitted(path: Path) -> None:
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if nearest != path and not nearest.is_dir():
        raise InputError(f"Cannot write {path}: {nearest} is a file. Name another place.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: {nearest} is read-only. Name another place.")


def _is_litter(entry: Path) -> bool:
    """Hidden files do not make a folder the user's, but a repository's do."""
    if entry.name == GITIGNORE:
        return entry.read_bytes().strip() == EVERYTHING.strip()
    return entry.name.startswith(".") and entry.name != ".git"


def _hide_from_git(folder: Path) -> None:
    with suppress(FileExistsError), (folder / GITIGNORE).open("xb") as file:
        file.write(EVERYTHING)


def _draft_name(path: Path) -> str:
    # The name ends as the real one does, since libraries choose a format by it.
    return f".{uuid.uuid4().hex[:8]}.{path.name}"
