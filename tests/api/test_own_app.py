"""A project's `http` section, its own app, and its calls to its own server."""

import json
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as open_socket

from stepwell.api import create_app
from stepwell.errors import SettingsError
from stepwell.runs.engine import Engine
from stepwell.runs.records import RunSpec
from stepwell.settings import load_settings
from tests.api.conftest import connect
from tests.runs.steps import join
from tests.support.server import ServerProcess

FOLDER = Path(__file__).parent / "own_project"
CONFIG = FOLDER / "langgraph.json"
AUTH = {"auth": {"path": "own_auth:auth"}}
ADA = {"Authorization": "ada"}


def config_with(http, **more):
    """The project's config with another `http`, in the test's folder."""
    config = json.loads(CONFIG.read_text()) | {"dependencies": [str(FOLDER)], "http": http} | more
    config["graphs"] = {name: f"own_graphs:{name}" for name in ("echo", "caller", "needy")}
    Path("langgraph.json").write_text(json.dumps(config))
    return "langgraph.json"


def run(http, graph, headers=None, **given):
    body = {"assistant_id": graph, "input": given}
    return http.post("/runs/wait", json=body, headers=headers).json()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("own"), "--config", CONFIG) as server:
        yield server


@pytest.fixture
def site(server):
    with connect(server.url) as http:
        yield http


def test_what_has_no_effect_gets_one_line_each(server):
    warnings = [line for line in server.lines if "WARNING" in line]
    assert len(warnings) == 2 and '"ui"' in warnings[0] and '"pages"' in warnings[1]


def test_its_routes_win_except_over_the_probes_and_share_a_path_with_ours(site):
    assert site.get("/").json() == site.get("/threads").json() == ["hello", 3]
    assert site.get("/ok").json() == {"ok": True}
    assert site.post("/threads").json()["thread_id"]
    assert site.get("/static/any").text == "mounted"
    assert [site.get(path).status_code for path in ("/upload", "/nothing")] == [405, 404]
    assert {"/upload", "/runs/wait"} <= site.get("/openapi.json").json()["paths"].keys()


def test_its_routes_take_any_body_and_its_middleware_wraps_ours(site):
    assert site.post("/upload", files={"file": b"\xff" * 5_000_000}).json() == 5_000_000
    assert site.post("/threads/count").headers["x-stamp"] == "yes"


def test_its_sockets_work_but_not_for_a_foreign_page(server):
    url = server.url.replace("http", "ws") + "/socket"
    with open_socket(url, proxy=None) as socket:
        socket.send("hi")
        assert socket.recv() == "HI"
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(url, origin="https://other.example", proxy=None)


def test_the_pages_that_its_cors_middleware_invites_may_call(site):
    for origin, status in (("https://site.example", 200), ("https://other.example", 403)):
        assert site.post("/threads/count", headers={"Origin": origin}).status_code == status


def test_chosen_headers_reach_the_graph(site):
    assert run(site, "echo", {"X-Team-Id": "7", "X-Other": "8"})["seen"] == {"x-team-id": "7"}


def test_options_for_other_servers_are_passed_over_with_one_line(site, server):
    options = {"feedback_keys": ["a"], "langsmith_tracer": {}, "config": {"callbacks": []}}
    for _ in range(2):
        reply = site.post("/runs/wait", json={"assistant_id": "echo", "input": {}, **options})
        assert reply.json() == {"seen": {}}
    assert server.output.count("feedback_keys") == 1


@pytest.mark.parametrize("way", ["async", "sync", "own loop"])
def test_a_client_with_no_url_calls_this_server(site, way):
    assert run(site, "caller", way=way)["seen"] == {"seen": {}}


def test_such_a_client_streams_and_cannot_block_the_server(site):
    assert run(site, "caller", way="stream")["seen"] == "metadata"
    assert "use get_client()" in run(site, "caller", way="blocking")["__error__"]["message"]


def test_such_a_client_acts_for_the_runs_user_and_no_header_does(serve):
    http = serve(config_with({}, **AUTH))
    for way in ("async", "sync", "own loop"):
        seen = run(http, "caller", ADA, way=way)["seen"]["seen"]
        assert seen == {"user_id": "ada"}
    assert "for whom" in run(http, "caller", ADA, way="bare thread")["__error__"]["message"]
    counts = [http.post("/threads/count", headers={"Authorization": u}) for u in ("ada", "bob")]
    assert [count.json() for count in counts] == [2, 0]
    claims = {"Host": "api", "stepwell.owner": "ada", "stepwell.in_process": "1"}
    for path in ("/threads/count", "/noauth/threads/count"):
        assert http.post(path, headers=claims).status_code == 401


def test_two_servers_in_one_process_each_get_their_own_calls(serve):
    first = serve(config_with({}), project="first")
    second = serve(config_with({}), project="second")
    run(first, "caller", way="async")
    assert [http.post("/threads/count").json() for http in (first, second)] == [1, 0]


@pytest.mark.parametrize("order", ["middleware_first", "auth_first"])
@pytest.mark.parametrize("is_guarded", [False, True])
def test_the_config_says_where_a_login_is_asked_for(serve, order, is_guarded):
    section = {"middleware_order": order, "enable_custom_route_auth": is_guarded}
    http = serve(config_with({"app": "own_site:app", **section}, **AUTH))
    refused = http.post("/threads/count")
    assert (refused.status_code, "x-stamp" in refused.headers) == (401, order != "auth_first")
    assert http.post("/alias").status_code == 401
    assert http.get("/").status_code == (401 if is_guarded else 200)
    seen = http.post("/ask", headers=ADA).json()["seen"]
    assert seen == ({"user_id": "ada"} if is_guarded else {})


async def test_a_waiting_run_starts_after_the_lifespan_has_set_up():
    config, settings = config_with({"app": "own_site:app"}), load_settings(project="p")
    app = create_app(settings, config=config)
    async with Engine(settings, config=app.state.config) as engine:
        await engine.drain()
        waiting = await engine.runs.create("", None, RunSpec("needy", {}, on_completion="keep"))
    async with app.lifespan():
        assert (await join(await app.state.engine.get(), waiting)).values == {"seen": "open"}


def test_routes_can_be_moved_and_turned_off(serve):
    section = {"mount_prefix": "/api/", "disable_threads": True, "disable_meta": True}
    http = serve(config_with(section))
    asked = ("/runs/wait", "/api/threads", "/api/threads/search", "/api/assistants/search")
    assert [http.post(path).status_code for path in asked] == [404, 404, 404, 200]
    assert [http.get(p).status_code for p in ("/ok", "/api/ok", "/api/info")] == [200, 200, 404]
    reply = http.post("/api/runs/wait", json={"assistant_id": "caller", "input": {"way": "async"}})
    assert reply.json()["seen"] == {"seen": {}}


def test_cors_in_the_config_names_the_pages_that_may_call(serve):
    cors = {
        "allow_origins": ["https://a.example"],
        "allow_origin_regex": r"https://\w+\.b\.example",
    }
    http = serve(config_with({"cors": cors}))
    for origin in ("https://a.example", "https://x.b.example"):
        reply = http.post("/threads/count", headers={"Origin": origin})
        assert reply.headers["access-control-allow-origin"] == origin
    for origin in ("https://x.b.example.org", "https://smith.langchain.com"):
        assert http.post("/threads/count", headers={"Origin": origin}).status_code == 403


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"app": "own_graphs:echo"}, "neither a Starlette"),
        ({"middleware_order": "first"}, "http.middleware_order"),
        ({"cors": {"allow_origin_regex": "("}}, "http.cors.allow_origin_regex"),
        ({"disable_crons": True}, "cannot be honoured"),
        ({"enable_custom_routes_auth": True}, "did you mean"),
    ],
)
def test_a_section_that_cannot_be_honoured_stops_the_start(section, cause):
    with pytest.raises(SettingsError, match=cause):
        create_app(config=config_with(section))
