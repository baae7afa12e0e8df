import sys

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*"]


@pytest.fixture(scope="package", params=["sqlite", "postgres"])
def client(request, tmp_path_factory):
    """A client of a capped server, on each database."""
    from tests.load.steps import serving

    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with serving(tmp_path_factory.mktemp("load"), postgres) as client:
        yield client
