import pytest

from stepwell.runs.engine import Engine
from stepwell.runs.storage.schema import TABLES
from stepwell.settings import load_settings
from tests.runs.graphs import GRAPHS
from tests.runs.processes import Children
from tests.support.postgres import query


@pytest.fixture
def on_postgres(reused_database, monkeypatch):
    """Points the settings at an empty PostgreSQL database, and gives its address."""
    monkeypatch.setenv("STEPWELL_DATABASE_URL", reused_database)
    monkeypatch.setenv("STEPWELL_WORKER_TIMEOUT_SECONDS", "1.5")
    yield reused_database
    if query(reused_database, "SELECT 1 FROM pg_tables WHERE schemaname = 'stepwell'"):
        tables = [*TABLES, "workers", "procrastinate_jobs"]
        query(reused_database, ";".join(f"DELETE FROM {table}" for table in tables))


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """Runs a test once on each database."""
    if request.param == "postgres":
        request.getfixturevalue("on_postgres")
    return request.param


@pytest.fixture
def open_engine():
    def make(role="server", graphs=GRAPHS, **settings):
        return Engine(load_settings(**{"drain_seconds": 0.01} | settings), graphs, role)

    return make


@pytest.fixture
async def engine(database, open_engine):
    async with open_engine() as engine:
        yield engine


@pytest.fixture
def children():
    with Children() as children:
        yield children
