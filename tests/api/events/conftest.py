"""A server of the graphs that these tests stream."""

import pytest

from stepwell.api import create_app
from stepwell.settings import Settings
from tests.api.events.client import Talk
from tests.api.events.graphs import GRAPHS
from tests.support.server import serving


@pytest.fixture(scope="package")
def url(tmp_path_factory):
    with serving(create_app(Settings(home=tmp_path_factory.mktemp("home")), graphs=GRAPHS)) as url:
        yield url


@pytest.fixture
def talk(http):
    return Talk(http)
