"""Taking possession of a study's folder, and finding where its workers write."""

import uuid
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from dacmva.errors import InputError
from dacmva.search.journal import Journal
from dacmva.search.storage import Storage
from dacmva.settings import Settings
from dacmva.util.folders import LOCK, check_writable, read_manifest, write_manifest


def claim(folder: Path, settings: Settings, stack: ExitStack) -> Storage:
    """Make the folder if it is new, and lock it until `stack` closes."""
    check_writable(folder, "study")
    _refuse_temporary(folder, settings)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / LOCK, timeout=1))
    except Timeout:
        raise InputError(
            f"Another command is working in {folder}. Wait for it, or use another --out."
        ) from None
    given = settings.storage
    given = str(Path(given).resolve()) if given and "://" not in given else given
    if not (folder / "study.json").exists():
        identity = {"id": uuid.uuid4().hex[:8], "name": folder.resolve().name}
        write_manifest(folder, "study", identity | {"storage": given})
    manifest = read_manifest(folder, "study")
    if given and given != manifest["storage"]:
        raise InputError(
            f"{folder} keeps its weights in {manifest['storage'] or 'its own folder'}. "
            "Drop --storage, or start another study with --out."
        )
    if manifest["storage"]:  # several studies may share one
        place, mark, options = manifest["storage"].partition("?")
        return Storage(f"{place.rstrip('/')}/{manifest['id']}{mark}{options}")
    return Storage(str(folder.resolve() / "storage"))


def check_cohort(folder: Path, journal: Journal, tags: dict[str, str]) -> None:
    """A study belongs to one cohort: another's models and results would replace its own."""
    known = [record.tags for record in journal.searches.values() if "data.name" in record.tags]
    if known and "data.name" in tags and tags["data.fingerprint"] != known[-1]["data.fingerprint"]:
        free = next(f for number in count(2) if not (f := Path(f"{folder}-{number}")).exists())
        raise InputError(
            f"{folder} is the study of another cohort, or of this one before it was updated. Start "
            f"a new study, such as with --out {free}. After an update, `dacmva best {folder} --out "
            "best.yaml` and then --space best.yaml carry its winner over without a new search."
        )


def _refuse_temporary(folder: Path, settings: Settings) -> None:
    """A submitted job runs in a copy of its working directory, which Ray deletes afterwards."""
    database = (settings.tracking_uri or "").removeprefix("sqlite:///")
    places = {"out": folder, "storage": settings.storage, "tracking-uri": database}
    for option, place in places.items():
        if place and "://" not in str(place) and "working_dir_files" in Path(place).resolve().parts:
            raise InputError(
                f"{place} lies in the Ray job's temporary folder, and would be lost with it. "
                f"Give --{option} an absolute path on a disk that lasts."
            )
