import pytest

from stepwell.settings import Settings
from stepwell.tools.fishbase import make_tools
from stepwell.tools.fishbase.sync import sync
from tests.fishbase.release import TABLES, write_tables


class Fish:
    """The two tools of one installation."""

    def __init__(self, settings):
        self.settings = settings
        self._lookup, self._find = make_tools(settings)

    def sync(self, source=None):
        return sync(self.settings, source and str(source), lambda line: None)

    async def lookup(self, name, **more):
        return await self._lookup.ainvoke({"name": name, **more})

    async def find(self, **filters):
        return await self._find.ainvoke(filters)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("release") / "v26.06" / "parquet", TABLES)


@pytest.fixture(scope="session")
def fish(release, nowhere, tmp_path_factory):
    fish = Fish(Settings(home=tmp_path_factory.mktemp("家 #1"), fishbase_url=nowhere.url))
    fish.sync(release)
    return fish


@pytest.fixture
def unsynced(tmp_path, nowhere):
    return Fish(Settings(home=tmp_path / "home", fishbase_url=nowhere.url))
