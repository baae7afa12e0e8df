import httpx
import pytest
from langgraph_sdk.client import SyncLangGraphClient

from stepwell.api import create_app
from stepwell.errors import SettingsError
from stepwell.settings import load_settings
from tests.api.conftest import HANG, LOG, connect, say
from tests.support.model import call
from tests.support.server import PROJECT

STUDIO = "https://smith.langchain.com"
KEYS = "ann:key-of-ann,bo:key-of-bo"


@pytest.mark.parametrize("host", ["localhost", "LocalHost:1", "127.0.0.1:80", "[::1]:2024"])
def test_a_loopback_host_needs_no_key(http, host):
    assert http.get("/ok", headers={"Host": host}).json() == {"ok": True}


@pytest.mark.parametrize(
    "host", ["other.test", "localhost.other.test", "127.0.0.1.other.test", "localhost:1@other.test"]
)
def test_a_foreign_host_is_refused_without_keys(http, host):
    response = http.get("/ok", headers={"Host": host})
    assert response.status_code == 403
    assert "STEPWELL_API_KEYS" in response.json()["detail"]


async def test_a_distant_caller_is_refused_whatever_host_it_names():
    transport = httpx.ASGITransport(create_app(), client=("192.0.2.7", 1234))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        assert (await http.get("/ok")).status_code == 403


@pytest.mark.parametrize(
    "origin", ["https://other.test", "null", "", "http://127.0.0.1:1", f"{STUDIO}.other.test"]
)
def test_a_foreign_origin_is_refused_before_anything_happens(http, mark, origin):
    headers = {"Origin": origin, "Content-Type": "text/plain"}
    response = http.post("/threads", json={"metadata": mark}, headers=headers)
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers
    assert http.post("/threads/count", json={"metadata": mark}).json() == 0


def test_the_servers_own_origin_is_let_in(http, url):
    assert http.post("/threads", headers={"Origin": url}).status_code == 200


def test_studio_passes_the_private_network_preflight_and_can_read_refusals(serve):
    http = serve(PROJECT, api_keys=KEYS)
    asking = {
        "Origin": STUDIO,
        "Access-Control-Request-Method": "PATCH",
        "Access-Control-Request-Headers": "x-api-key,last-event-id",
        "Access-Control-Request-Private-Network": "true",
    }
    allowed = http.options("/threads/a", headers=asking).raise_for_status().headers
    assert allowed["access-control-allow-private-network"] == "true"
    assert allowed["access-control-allow-headers"] == "x-api-key,last-event-id"
    refused = http.post("/threads", headers={"Origin": STUDIO})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, STUDIO)
    assert "Content-Location" in refused.headers["access-control-expose-headers"]


def test_the_operator_can_add_origins_as_people_write_them(serve):
    http = serve(PROJECT, allowed_origins="HTTP://Localhost:3000/, https://app.test:443")
    for origin in ("http://localhost:3000", "https://app.test"):
        response = http.get("/ok", headers={"Origin": origin})
        assert response.headers["access-control-allow-origin"] == origin


@pytest.mark.parametrize("origin", ["*", "app.test", "https://app.test/page", "https://*.app.test"])
def test_an_origin_that_could_never_match_stops_the_start(origin):
    with pytest.raises(SettingsError, match="STEPWELL_ALLOWED_ORIGINS"):
        create_app(load_settings(allowed_origins=origin))


def test_with_keys_only_the_static_and_health_routes_are_open(serve):
    http = serve(PROJECT, api_keys=KEYS)
    paths = http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path]]
    open_routes = {path for method, path in routes if http.request(method, path).status_code != 401}
    assert open_routes == {"/ok", "/ready", "/info"}
    assert [http.get(path).status_code for path in ("/", "/docs")] == [200, 200]
    assert "model" not in http.get("/info").json()

    for headers, status in [
        ({"x-api-key": "key-of-ann", "Host": "agents.test"}, 200),
        ({"Authorization": "bearer key-of-bo", "x-api-key": "for-langsmith"}, 200),
        ({"x-api-key": "ann"}, 401),
        ({"x-api-key": "ann:key-of-ann"}, 401),
        ({"x-api-key": "clé".encode()}, 401),
        ({"Authorization": "Basic key-of-ann"}, 401),
    ]:
        assert http.post("/threads", headers=headers).status_code == status, headers


def test_each_owner_sees_only_their_own(serve):
    http = serve(PROJECT, api_keys=KEYS)
    http.headers["x-api-key"] = "key-of-ann"
    client = SyncLangGraphClient(http)
    client.threads.create(thread_id="t")
    client.runs.wait("t", "storing", input=LOG)
    run = client.runs.create("t", "slow", input=HANG)["run_id"]
    assistant = client.assistants.create("steps", name="Mine")["assistant_id"]
    cron = client.crons.create("steps", schedule="0 0 1 1 *")["cron_id"]

    with connect(http.base_url, headers={"x-api-key": "key-of-bo"}) as other:
        ids = {"thread_id": "t", "run_id": run, "assistant_id": assistant, "cron_id": cron}
        bodies = {"crons": {"assistant_id": "steps", "schedule": "0 0 1 1 *"}}
        bodies |= dict.fromkeys(("runs", "wait", "stream"), {"assistant_id": "steps"})  # noqa: RUF024
        bodies["latest"] = {"version": 1}
        paths = http.get("/openapi.json").json()["paths"]
        # These two work on a thread that does not exist yet, so they would give Bo one of his own.
        del paths["/threads/{thread_id}/commands"], paths["/threads/{thread_id}/stream/events"]
        for path, methods in paths.items():
            for method in methods if any(f"{{{name}}}" in path for name in ids) else ():
                address = path.format(**ids, checkpoint_id="c", namespace="n")
                response = other.request(method, address, json=bodies.get(path.split("/")[-1]))
                assert response.status_code == 404, (method, path, response.text)
        start = {"id": 1, "method": "run.start", "params": {"assistant_id": "steps", "input": LOG}}
        assert other.post("/threads/t/commands", json=start).json()["type"] == "success"
        bo = SyncLangGraphClient(other)
        assert run not in [each["run_id"] for each in bo.runs.list("t")]
        bo.threads.delete("t")
        assert bo.threads.search() == bo.crons.search() == bo.assistants.search(name="Mine") == []
        assert bo.store.get_item(["notes"], "last") is None
        other.post("/runs/cancel", json={"status": "all"})
        assert bo.threads.create(thread_id="t")["values"] is None
        bo.threads.delete("t")

    assert client.runs.get("t", run)["status"] in ("pending", "running")
    assert client.store.get_item(["notes"], "last")["value"] == LOG
    client.runs.cancel("t", run)


def test_a_request_cannot_pick_another_owners_workspace(serve, model, tmp_path):
    model.script = [call("write_file", path="a.txt", content="hi"), "Done."]
    wishes = {"owner": "bo", "user_id": "bo", "workspace": str(tmp_path)}
    body = {"assistant_id": "agent", "input": say("Write"), "context": wishes, "metadata": wishes}
    reply = serve(api_keys=KEYS).post("/runs/wait", json=body, headers={"x-api-key": "key-of-ann"})
    assert reply.json()["answer"] == "Done."
    assert list(tmp_path.rglob("a.txt")) == [tmp_path / "workspace" / "ann" / "a.txt"]
