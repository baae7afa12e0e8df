import contextlib
import uuid

import httpx
import pytest
from langgraph_sdk.client import SyncLangGraphClient

from stepwell.api import create_app
from stepwell.settings import Settings, load_settings
from tests.support.server import PROJECT, serving

LOG = {"log": ["x"]}
HANG = {"log": ["hang"]}


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def connect(url, **options):
    # Loading the system's certificates would take longer than most tests do.
    return httpx.Client(base_url=url, verify=False, timeout=60, **options)


def until(events, is_wanted):
    """The events of a stream up to the first that is wanted. Then the client goes away."""
    seen = []
    with contextlib.closing(events):
        for event in events:
            seen.append(event)
            if is_wanted(event):
                return seen
    raise AssertionError(f"the stream ended first: {seen}")


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    """One server of the small graphs, shared by the tests that need no settings of their own."""
    with serving(create_app(Settings(home=tmp_path_factory.mktemp("home")), config=PROJECT)) as url:
        yield url


@pytest.fixture
def http(url):
    with connect(url) as http:
        yield http


@pytest.fixture
def client(http):
    return SyncLangGraphClient(http)


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def mark():
    """Metadata that tells a test's own records from the others on the shared server."""
    return {"mark": uuid.uuid4().hex}


@pytest.fixture
def serve():
    """Starts a server for this test alone, and returns an HTTP client of it."""

    def start(config=None, graphs=None, **settings):
        app = create_app(load_settings(**settings), config=config, graphs=graphs)
        return stack.enter_context(connect(stack.enter_context(serving(app))))

    with contextlib.ExitStack() as stack:
        yield start
