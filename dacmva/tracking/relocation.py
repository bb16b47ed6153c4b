"""Where a study's MLflow store lies, also after the study was moved or copied."""

import re
from pathlib import Path
from urllib.parse import quote, urlparse
from urllib.request import url2pathname

from dacmva.util.folders import read_manifest

DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"
# MLflow keeps absolute paths in these columns, and has no call that changes them.
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def default_uri(study: Path) -> str:
    return f"sqlite:///{quote(study.resolve().as_posix(), safe='/: ')}/{DATABASE}"


def artifact_uri(study: Path) -> str:
    return (study / ARTIFACTS).resolve().as_uri()


def experiment_name(study: Path) -> str:
    """The name of the experiment and the registered model, which a move does not change."""
    manifest = read_manifest(study, "study")
    return re.sub(r"[^\w-]+", "-", f"{manifest['name']}-{manifest['id']}")


def relocate(study: Path, uri: str | None = None) -> None:
    """Point a database's runs and models at the folder in which the study now is."""
    import sqlalchemy as sql

    own, new = uri in (None, default_uri(study)), artifact_uri(study)
    if own and not (study / DATABASE).exists():
        return
    with sql.create_engine(uri or default_uri(study), poolclass=sql.NullPool).begin() as database:
        query = sql.text("SELECT artifact_location FROM experiments WHERE name = :name")
        old = database.scalar(query, {"name": experiment_name(study)})
        if old in (None, new) or not old.startswith("file:"):
            return
        if not own and Path(url2pathname(urlparse(old).path)).exists():
            return  # this is a copy, and the original still uses the same database
        for name, field in PATH_COLUMNS:
            table = sql.table(name, column := sql.column(field, sql.String))
            moved = {field: sql.func.replace(column, old, new)}
            database.execute(
                table.update().where(column.startswith(old, autoescape=True)).values(moved)
            )
