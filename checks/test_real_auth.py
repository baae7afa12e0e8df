"""Every route, as a second user, under the `auth` of two public projects, unchanged.

REAL_PROJECTS names a folder with clones of both, and REAL_PROJECTS_PYTHON an interpreter that has
Stepwell and their dependencies. Their Supabase is a stand-in on loopback.
"""

import os
import subprocess
import sys
from pathlib import Path

import jwt
import pytest

from tests.api.conftest import connect
from tests.auth.conftest import write_config
from tests.auth.test_every_route import walk
from tests.support.loopback import Loopback
from tests.support.server import ServerProcess

FOLDER = os.environ.get("REAL_PROJECTS")
PYTHON = os.environ.get("REAL_PROJECTS_PYTHON", sys.executable)
SECRET = "a secret that signs the check's own tokens"
KEY = jwt.Key.load(SECRET, "HS256")
CLAIMS = {"aud": "authenticated", "role": "user"}
SHARED = {"custom-auth": "/store", "open_deep_research": "/runs/crons"}
"""What each project's handlers leave open to all of its users."""

pytestmark = pytest.mark.skipif(not FOLDER, reason="REAL_PROJECTS names no folder")


def supabase(request):
    token = request.headers["authorization"].removeprefix("Bearer ")
    name = jwt.decode(token, KEY, ["HS256"], audience=CLAIMS["aud"])["sub"]
    made = {"created_at": "2025-01-01T00:00:00Z", "app_metadata": {}, "user_metadata": {}}
    return {"id": name, **CLAIMS, **made}


def signed(name):
    return {"authorization": f"Bearer {jwt.encode(CLAIMS | {'sub': name}, KEY)}"}


def has_mcp_extra():
    """A project that holds `mcp` to 1.x cannot have the extra."""
    code = "import importlib.metadata as m; print(m.version('mcp'))"
    version = subprocess.run([PYTHON, "-c", code], capture_output=True, text=True).stdout
    return int(version.partition(".")[0] or 0) >= 2


@pytest.mark.parametrize("name", SHARED)
def test_a_public_projects_auth_keeps_its_users_apart(name, tmp_path):
    config = write_config(f"{Path(FOLDER, name, 'src/security/auth.py')}:auth")
    with Loopback(supabase) as provider:
        key = jwt.encode({"role": "service"}, KEY)
        env = {"SUPABASE_URL": provider.url, "SUPABASE_JWT_SECRET": SECRET}
        env |= {"SUPABASE_KEY": key, "SUPABASE_SERVICE_KEY": key}
        with (
            ServerProcess(tmp_path, "--config", config, env=env, python=PYTHON) as server,
            connect(server.url, headers=signed("alice")) as alice,
            connect(server.url, headers=signed("bob")) as bob,
            connect(server.url) as stranger,
        ):
            lacking = [] if has_mcp_extra() else ["/mcp"]
            walk(alice, bob, stranger, (SHARED[name], *lacking))
            for path in lacking:
                assert [c.post(path, json={}).status_code for c in (bob, stranger)] == [501, 401]
        assert provider.requests
