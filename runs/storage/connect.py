"""Choosing the database that the settings name."""

from importlib.util import find_spec
from pathlib import Path

from stepwell.errors import SettingsError, needs_extra
from stepwell.runs.storage.database import Database
from stepwell.runs.storage.project import Project, project_name
from stepwell.runs.storage.sqlite.database import Sqlite
from stepwell.settings import Settings


def default_path(settings: Settings) -> Path:
    return settings.home / "stepwell.db"


def choose_database(settings: Settings, role: str, folder: Path | None = None) -> Database:
    """The database, not yet opened, as the project with its code in `folder` uses it."""
    project = Project(project_name(settings, folder))
    url = settings.database_url.get_secret_value() if settings.database_url else None
    if url is None:
        return Sqlite(default_path(settings), role, project)
    scheme, _, path = url.partition(":///")
    if scheme.lower() == "sqlite" and path and path != ":memory:":
        try:
            return Sqlite(Path(path).expanduser().resolve(), role, project)
        except RuntimeError:
            raise SettingsError("In STEPWELL_DATABASE_URL, write the file's full path.") from None
    if not url.startswith(("postgresql://", "postgres://")):
        raise SettingsError("STEPWELL_DATABASE_URL must be postgresql://… or sqlite:///FILE.")
    if not (find_spec("psycopg") and find_spec("procrastinate")):
        raise SettingsError(needs_extra("PostgreSQL", "postgres"))
    from stepwell.runs.storage.postgres.database import Postgres

    return Postgres(url, role, project, settings.worker_timeout_seconds)
