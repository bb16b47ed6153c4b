"""The command of the label-scarcity benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

import dacmva
from dacmva.cli.application import app
from dacmva.scarcity.options import ScarcitySettings

if TYPE_CHECKING:
    pass


@Parameter(name="*")
class ScarcityOptions(ScarcitySettings):
    targets: str = ""
    exclude: str = ""
    embeddings: str = ScarcitySettings.model_fields["embeddings"].default
    predictors: str | None = None
    bins: str = "5"


DEFAULTS = ScarcityOptions.model_construct()


@app.command(sort_key=11)
def scarcity(
    *,
    table: list[Path] | None = None,
    data: Path | None = None,
    out: Path = Path("runs/scarcity"),
    options: ScarcityOptions = DEFAULTS,
) -> None:
    """Measure what unlabelled rows are worth beside more labels.

    Example: dacmva scarcity --table brains.csv --targets sex,age --budget quick

    Parameters
    ----------
    table
        A table with one row a subject. Repeat the option to compare several.
    data
        A cohort in place of tables: its two modalities, with survival as the target.
    out
        The folder for the run.
    """
    dacmva.label_scarcity(table, data, out, **options.given())
