"""A study's state, read without disturbing a command that is working in it."""

from pathlib import Path

from filelock import FileLock, Timeout

from dacmva.report.progress import differences, headline, tally
from dacmva.search.journal import Journal
from dacmva.util.folders import LOCK, read_manifest


def status(study: Path) -> str:
    """A line for each search. Searches of one title also say how they differ."""
    read_manifest(study, "study")
    try:
        with FileLock(study / LOCK, timeout=0):
            working = False
    except Timeout:
        working = True
    except OSError:  # a study that we may only read
        working = False
    records = list(Journal(study).searches.values())
    state = "a command is working here" if working else "idle"
    if not working and not all(record.closed for record in records):
        state = "interrupted; the same command resumes it"
    lines = [f"{study}: {state}"]
    for record in records:
        best = "".join(headline(record, trial) for trial in record.usable()[:1])
        count = f"{len(record.trials)} of {max(record.plan['trials'], len(record.trials))} trials"
        ended = tally(record) if working else tally(record).replace("running", "interrupted")
        lines.append(f"  {record.title}: {count}: {ended}{best}")
        if apart := differences(record, records):
            lines.append(f"    {apart}")
    models = [*study.glob("model/model.json"), *sorted(study.glob("mp*/model/model.json"))]
    lines += [f"Model:   {file.parent}" for file in models]
    return "\n".join(lines + [f"Tables:  {file}" for file in sorted(study.glob("results/*/*.md"))])
