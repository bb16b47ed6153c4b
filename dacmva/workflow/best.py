"""`dacmva best`: a study's winner as a space file that trains exactly it again."""

from pathlib import Path
from typing import Any

import yaml

from dacmva.errors import InputError
from dacmva.methods.problem import mp_label
from dacmva.search.journal import Journal
from dacmva.util.folders import check_ours, check_output, read_manifest, replacing_file

MARK = "# From `dacmva best`."
HEADER = f"{MARK} `dacmva run --data COHORT --space THIS_FILE` trains exactly these trials.\n"


def best(
    study: str | Path, mp: float | None = None, out: str | Path | None = None
) -> dict[str, Any]:
    """The trials behind the study's promoted model, or the winners of a later `tune`, with their
    seeds and the options that chose the patients. Give it as `space`, or write it to `out`.

    `mp` may be left out if the study has one missing share.
    """
    study = Path(study)
    read_manifest(study, "study")
    recipes = Journal(study).recipes
    if not recipes:
        raise InputError(
            f"{study} has no winner on record. Run `dacmva tune` or `dacmva run` there first."
        )
    label = next(iter(recipes)) if mp is None and len(recipes) == 1 else mp_label(mp)
    if label not in recipes:
        raise InputError(f"{study} has winners at mp {', '.join(recipes)}. Name one with --mp.")
    content: dict[str, Any] = recipes[label]["content"]
    if out is not None:
        check_output(path := Path(out))
        check_ours(path, MARK)
        with replacing_file(path) as draft:
            draft.write_text(HEADER + yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
    return content
