"""What the event is, as far as names and words show it."""

import re

from dacmva.data.reading.ids import column_key

ABBREVIATIONS = (
    *("OS", "DSS", "CSS", "BCSS", "PFI", "PFS", "TTP", "DFI", "DFS", "IDFS", "RFS", "RFI", "TTR"),
    *("EFS", "MFS", "DMFS", "DRFS", "LRFS"),
)
OF_DEATH = ("OS", "DSS", "CSS", "BCSS")
DEATH = r"dead|death|died|deceased|mortality"
PHRASES = {
    "DSS": rf"(disease|cancer|cause|tumou?r)_(specific|related)|(?<!\w)dod(?!\w)"
    rf"|({DEATH})_(of|from|by|due_to|with)_(?!any|all)|(cancer|disease|tumou?r)_({DEATH})",
    "PFS": r"progress",
    "DFS": r"disease_free",
    "EFS": r"event_free",
    "RFS": r"recur|relaps",
    "MFS": r"metasta",
}


def named_endpoint(text: str) -> str | None:
    """The endpoint that a column's name or an event's label speaks of, if any."""
    key = column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text))
    words = [
        re.sub(r"(?<=..)(time|event|status|\d+y?)$", "", word).upper() for word in key.split("_")
    ]
    if found := next((word for word in words if word in ABBREVIATIONS), None):
        return found
    found = next((name for name, phrase in PHRASES.items() if re.search(phrase, key)), None)
    return found or ("OS" if "overall" in key else None)


def spelt(endpoint: str) -> str:
    """A usual endpoint in its usual spelling, and any other as the user wrote it."""
    if endpoint.upper() in ABBREVIATIONS:
        return endpoint.upper()
    return "OS" if column_key(endpoint) in ("overall_survival", "death") else endpoint
