import asyncio
import contextlib
import uuid
from pathlib import Path

import pytest
from langgraph_sdk import Auth, get_client

from stepwell.runs.access.gate import USERS
from stepwell.runs.access.rules import Refused
from stepwell.runs.access.users import User
from stepwell.runs.catalog import read_config
from stepwell.runs.engine import Engine
from stepwell.runs.errors import NotFound
from stepwell.runs.records import Page, RunSpec
from stepwell.settings import load_settings
from tests.api.conftest import say
from tests.auth.conftest import write_config
from tests.auth.project import rules
from tests.support.docs import examples

OWN = "own_rules:auth"
NEVER = "0 0 1 1 *"
ANN, BO = User.of("ann"), User.of("bo")


@pytest.fixture
def auth(auth):
    auth.authenticate(rules.authenticate)
    return auth


@pytest.fixture
def open_engine():
    return lambda: Engine(load_settings(drain_seconds=0.01), config=read_config(write_config(OWN)))


def test_only_the_most_specific_handler_is_asked(auth, serve):
    def refusing(name):
        async def handler(ctx, value):
            raise Auth.exceptions.HTTPException(418, name)

        return handler

    auth.on(refusing("all"))
    auth.on(actions="search")(refusing("any search"))
    auth.on.threads(refusing("threads"))
    auth.on.threads.create(refusing("threads.create"))
    ann = serve(OWN)("ann")
    paths = ["/threads", "/threads/search", "/assistants/search", "/store/namespaces"]
    asked = [ann.post(path).json()["detail"] for path in paths]
    assert asked == ["threads.create", "threads", "any search", "all"]


def test_what_a_handler_returns_decides_the_status(auth, serve):
    unclear = ["yes", {"a": {"$ne": 1}}, {"$not": []}, {"$or": []}]
    results = [None, True, {}, False, AssertionError(), KeyError(), *unclear]

    @auth.on
    async def decide(ctx, value):
        if isinstance(result := results[value["offset"]], Exception):
            raise result
        return result

    ann = serve(OWN)("ann")
    replies = [ann.post("/threads/search", json={"offset": n}) for n in range(len(results))]
    assert [reply.status_code for reply in replies] == [200] * 3 + [403] * 2 + [500] * 5
    assert "$ne" in replies[7].text


def test_each_route_asks_about_its_action_with_the_typed_value(auth, serve):
    asked = []

    @auth.on
    async def note(ctx, value):
        asked.append((f"{ctx.resource}.{ctx.action}", value))
        return {} if ctx.action != "create_run" else {"graph_id": "echo"}

    def call(actions, method, path, body=None):
        asked.clear()
        reply = ann.request(method, path, json=body).raise_for_status()
        assert list(dict.fromkeys(name for name, _ in asked)) == actions.split(), path
        values.update(reversed(asked))
        return reply.json() if reply.content else None

    ann, values = serve(OWN)("ann"), {}
    marked = {"metadata": {"graph_id": "echo"}}
    thread = call("threads.create", "POST", "/threads", marked)["thread_id"]
    assistant = call("assistants.create", "POST", "/assistants", {"graph_id": "echo"})
    at, run = f"/threads/{thread}", {"assistant_id": assistant["assistant_id"], "input": say("hi")}
    run_id = call("assistants.read threads.create_run", "POST", f"{at}/runs", run)["run_id"]
    call("threads.read", "GET", f"{at}/runs/{run_id}/join")
    assert values["threads.read"] == {"thread_id": uuid.UUID(thread), "run_id": uuid.UUID(run_id)}
    call("threads.search", "GET", f"{at}/runs")
    call("threads.search", "POST", "/threads/search", {"limit": 7, "ids": [thread]})
    call("threads.update", "POST", f"{at}/state", {"values": {"seen": {}}})
    call("threads.read threads.create", "POST", f"{at}/copy")
    call("threads.delete", "DELETE", f"{at}/runs/{run_id}")
    cron = {"assistant_id": "echo", "schedule": NEVER}
    cron_id = call("crons.create", "POST", "/runs/crons", cron)["cron_id"]
    call("crons.search", "POST", "/runs/crons/count")
    for method, action in (("GET", "read"), ("PATCH", "update"), ("DELETE", "delete")):
        call(f"crons.{action}", method, f"/runs/crons/{cron_id}")
        call(f"assistants.{action}", method, f"/assistants/{run['assistant_id']}")
    item = {"namespace": ["a"], "key": "k"}
    call("store.put", "PUT", "/store/items", item | {"value": {"n": 1}})
    call("store.get", "GET", "/store/items?namespace=a&key=k")
    call("store.delete", "DELETE", "/store/items", item)
    call("store.search", "POST", "/store/items/search")
    call("store.list_namespaces", "POST", "/store/namespaces")
    call("assistants.search", "POST", "/assistants/search")

    for name, value in values.items():
        resource, action = name.split(".")
        kind = getattr(getattr(Auth.types.on, resource), action).value
        assert kind.__required_keys__ <= value.keys(), name
    assert values["threads.create_run"]["kwargs"]["input"] == say("hi")
    assert values["threads.search"]["limit"] == 7
    assert values["threads.search"]["ids"] == [uuid.UUID(thread)]
    assert values["store.put"]["namespace"] == ("a",)
    assert values["store.list_namespaces"]["namespace"] is None


SHAPES = {
    "own": {"owner": "ann", "team": "red", "n": 1},
    "shared": {"owner": "bo", "readers": ["ann", "cy"], "team": "red", "n": True},
    "other": {"owner": "bo", "readers": ["cy"], "team": "blue", "n": "1"},
    "odd": {"owner": ["ann"], "readers": "ann", "org": {"b": 1, "a": 'say "hi"'}, "team": None},
    "bare": {},
}
FILTERS = [
    ({"owner": "ann"}, "own"),
    ({"owner": {"$eq": "bo"}, "team": "red"}, "shared"),
    ({"owner": {"$eq": ["ann"]}}, "odd"),
    ({"owner": "an"}, ""),
    ({"n": 1.0}, "own"),
    ({"team": None}, "odd"),
    ({"org": {"a": 'say "hi"', "b": 1}}, "odd"),
    ({"readers": {"$contains": "ann"}}, "shared"),
    ({"readers": {"$contains": ["cy"]}}, "shared other"),
    ({"readers": {"$contains": ["cy", "ann"]}}, "shared"),
    ({"readers": {"$contains": []}}, ""),
    ({"$or": [{"owner": "ann"}, {"readers": {"$contains": "ann"}}]}, "own shared"),
    ({"$or": [{"n": 1}, {"$and": [{"owner": "bo"}, {"team": "blue"}]}]}, "own other"),
    ({"$or": [{"owner": "ann"}, {"owner": "bo"}], "team": "blue"}, "other"),
    ({"$or": [*({"team": f"team {n}"} for n in range(1001)), {"team": "blue"}]}, "other"),
]


async def test_a_filter_means_the_same_in_a_search_a_count_and_a_get(database, auth, open_engine):
    @auth.on(actions=["read", "search"])
    async def given(ctx, value):
        return ctx.user["filter"]

    async with open_engine() as engine:
        ids = {}
        for name, metadata in SHAPES.items():
            # By way of other metadata, whose labels must go.
            await engine.threads.create(ANN, name, metadata={k: ["ann"] for k in metadata})
            await engine.threads.update(ANN, name, metadata=metadata)
            await engine.assistants.create(ANN, "echo", assistant_id=name, metadata=metadata)
            spec = RunSpec("echo", metadata=metadata)
            ids[name] = (await engine.crons.create(ANN, None, spec, schedule=NEVER))["cron_id"]
        for wanted, names in FILTERS:
            user = User.of({"identity": "ann", "filter": wanted})
            for kind in ("thread", "assistant", "cron"):
                resource, got = getattr(engine, f"{kind}s"), set()
                named = ids if kind == "cron" else {name: name for name in SHAPES}
                for each in named.values():
                    with contextlib.suppress(NotFound):
                        got.add((await resource.get(user, each))[f"{kind}_id"])
                found = {row[f"{kind}_id"] for row in await resource.search(user)}
                assert got == found == {named[name] for name in names.split()}, (kind, wanted)
                assert await resource.count(user) == len(found)


async def test_a_filter_that_many_threads_pass_still_hides_the_rest(auth, open_engine):
    auth.on.threads.search(rules.only_own)
    async with open_engine() as engine:
        owners = ["ann"] * 5001 + ["bo"] * 3
        await asyncio.gather(*(engine.threads.create(ANN, metadata={"owner": o}) for o in owners))
        assert [await engine.threads.count(user) for user in (ANN, BO)] == [5001, 3]
        assert {t["metadata"]["owner"] for t in await engine.threads.search(ANN, Page(9))} == {
            "ann"
        }


async def test_access_that_ends_while_a_handler_decides_is_gone(database, auth, open_engine):
    @auth.on.threads
    async def give_away_meanwhile(ctx, value):
        if ctx.user.identity == "ann":
            await engine.threads.update(BO, "one", metadata={"owner": "bo"})
            return {"owner": "ann"}

    async with open_engine() as engine:
        await engine.threads.create(BO, "one")
        run = await engine.runs.create(BO, "one", RunSpec("echo", say("later"), after_seconds=99))
        for attempt in (
            lambda: engine.threads.update(ANN, "one", metadata={"owner": "ann"}),
            lambda: engine.threads.delete(ANN, "one"),
            lambda: engine.runs.create(ANN, "one", RunSpec("echo", say("hi"))),
            lambda: engine.runs.cancel(ANN, None, run["run_id"]),
            lambda: engine.runs.cancel_many(ANN, run_ids=[run["run_id"]]),
        ):
            await engine.threads.update(BO, "one", metadata={"owner": "ann"})
            with pytest.raises(NotFound):
                await attempt()


async def test_an_open_stream_ends_when_its_thread_is_taken_away(auth, open_engine):
    auth.on.threads.read(rules.only_own)
    async with open_engine() as engine:
        await engine.threads.create(ANN, "one", metadata={"owner": "ann"})
        await engine.runs.create(ANN, "one", RunSpec("echo", say("hi")))
        stream = engine.thread_streams.follow(ANN, "one", after="-")
        await anext(stream)
        await engine.threads.update(BO, "one", metadata={"owner": "bo"})
        await engine.runs.create(BO, "one", RunSpec("echo", say("private")))
        with pytest.raises(NotFound):
            await anext(stream)


async def test_no_name_reaches_the_data_of_users(auth, open_engine):
    async with open_engine() as engine:
        await engine.threads.create(ANN)
        assert [await engine.threads.count(who) for who in (BO, "", "ann")] == [1, 0, 0]
        with pytest.raises(Refused):
            await engine.threads.count(USERS)


async def test_a_cron_runs_as_whoever_last_said_what_it_runs(auth, open_engine):
    async with open_engine() as engine:
        await engine.threads.create(ANN, "one")
        spec = RunSpec("whoami", {})
        cron = await engine.crons.create(ANN, "one", spec, schedule="* * * * * *", enabled=False)
        assert (await engine.crons.update(BO, cron["cron_id"], {"timezone": "UTC"}))[
            "user_id"
        ] == "ann"
        changes = {"input": say("mine"), "enabled": True}
        await engine.crons.update(
            User.of({"identity": "bo", "token": ""}), cron["cron_id"], changes
        )
        while not (values := (await engine.threads.get(ANN, "one"))["values"]):
            await asyncio.sleep(0.05)
        assert values["seen"]["id"] == "bo"


async def test_a_handler_may_change_a_run_and_stop_a_crons_ticks(auth, open_engine):
    refused = asyncio.Event()

    @auth.on.threads.create_run
    async def reword(ctx, value):
        value["kwargs"]["input"] = say("checked")
        if "cron_id" in value["metadata"]:
            refused.set()
            return False

    async with open_engine() as engine:
        await engine.threads.create(ANN, "one")
        await engine.crons.create(ANN, "one", RunSpec("echo", say("hi")), schedule="* * * * * *")
        await refused.wait()
        run = await engine.runs.create(ANN, "one", RunSpec("echo", say("hi")))
        outcome = await engine.runs.join(ANN, "one", run["run_id"])
        assert [message.content for message in outcome.values["messages"]] == ["checked"] * 2


async def test_an_assistant_takes_only_the_threads_that_its_deleter_may_delete(auth, open_engine):
    auth.on.threads.delete(rules.only_own)
    async with open_engine() as engine:
        await engine.assistants.create(ANN, "echo", assistant_id="both")
        for owner in ("ann", "bo", "ann"):
            await engine.threads.create(ANN, metadata={"owner": owner, "assistant_id": "both"})
        await engine.assistants.delete(ANN, "both", delete_threads=True)
        assert [t["metadata"]["owner"] for t in await engine.threads.search(ANN)] == ["bo"]


def test_a_user_who_may_only_chat_can_use_every_protocol(auth, serve):
    @auth.on
    async def refuse(ctx, value):
        return False

    auth.on.threads(actions=["create", "read", "create_run"])(rules.mark_and_filter)
    ann = serve(OWN)("ann")
    chat = ann.post("/v1/chat/completions", json={"model": "echo", **say("hi")}).json()
    assert chat["choices"][0]["message"]["content"] == "hi"
    call = {"name": "echo", "arguments": {"question": "hello"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    reply = ann.post(
        "/mcp", json=message, headers={"accept": "application/json, text/event-stream"}
    )
    assert '"answer":"hello"' in reply.text
    assert ann.post("/assistants/search").status_code == 403


def test_the_projects_own_client_calls_as_the_runs_user(auth, serve):
    @auth.on.threads.read
    async def look_it_up(ctx, value):
        thread = await get_client().threads.get(str(value["thread_id"]))
        return thread["metadata"]["owner"] == ctx.user.identity

    auth.on.threads(rules.mark_and_filter)
    user = serve(OWN)
    ann, bo = user("ann"), user("bo")
    ann.post("/threads", json={"thread_id": "hers"})
    bo.post("/threads", json={"thread_id": "his"})
    listed = bo.post("/threads/his/runs/wait", json={"assistant_id": "listing", "input": {}})
    assert listed.json()["seen"] == {"threads": ["his"]}
    assert bo.get("/threads/hers").status_code == 403
    for header in ("stepwell.owner", "stepwell.in_process"):
        assert (
            user().get("/threads/hers", headers={header: "ann", "host": "api"}).status_code == 401
        )


def test_the_manuals_example_keeps_users_apart(serve):
    Path("manual.py").write_text(examples("docs/auth.md", "python")[0])
    user = serve("./manual.py:auth")
    ann, bo = user(), user()
    ann.headers["authorization"], bo.headers["authorization"] = (
        "Bearer anns-token",
        "Bearer bos-token",
    )
    ann.post("/threads")
    ann.put("/store/items", json={"namespace": ["notes"], "key": "k", "value": {}})
    for client, count in ((ann, 1), (bo, 0)):
        assert client.post("/threads/count").json() == count
        assert len(client.post("/store/items/search").json()["items"]) == count
