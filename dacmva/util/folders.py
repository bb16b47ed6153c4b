"""Cohort, study and model folders: a versioned manifest, and writes that lose nothing."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dacmva.errors import InputError
from dacmva.util.migrations import MIGRATIONS

LOCK = ".lock"  # in a study, held by the command that works there
FORMAT_VERSIONS = {kind: 1 + len(steps) for kind, steps in MIGRATIONS.items()}
MADE_BY = {"cohort": "dacmva prepare", "study": "dacmva run", "model": "dacmva run"}


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    manifest = {"format": f"dacmva {kind}", "version": FORMAT_VERSIONS[kind], **content}
    if kind in ("cohort", "study"):  # which keeps it out of git and out of `ray job submit`
        (folder / ".gitignore").write_text("*\n")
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


def check_writable(folder: Path, kind: str) -> None:
    """Refuse a place that holds anything but an earlier folder of the same kind."""
    if not folder.exists() or (folder / f"{kind}.json").is_file():
        return
    if not folder.is_dir() or any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(
            f"{folder} exists and is not a {kind} folder. Name a new or empty folder with --out."
        )


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(folder: Path, kind: str) -> Iterator[Path]:
    """Yield a draft folder that takes the place of `folder` only once it is whole.

    Files of other names, which a user may have put into the old folder, stay there.
    """
    check_writable(folder, kind)
    folder = folder.resolve()
    draft = _beside(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        if not folder.exists():
            draft.rename(folder)
            return
        # Until the last move the manifest marks the folder as half replaced, so it will not open.
        manifest = folder / f"{kind}.json"
        manifest.write_text("")
        for file in sorted(draft.iterdir(), key=lambda file: file.name == manifest.name):
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _beside(path: Path) -> Path:
    # The name ends as the real one does, since libraries choose a format by it.
    return path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
