"""A run with no new input keeps the context of the turn that it continues."""

import json
from pathlib import Path

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from typing_extensions import TypedDict

from stepwell.api import create_app
from stepwell.runs.records import RunSpec
from stepwell.settings import load_settings
from tests.api.conftest import connect
from tests.auth.conftest import PROJECT, signed
from tests.support.server import serving

ANN = {"user": "ann", "tools": ["a"]}


class Seen(TypedDict, total=False):
    context: dict


def look(state: Seen, runtime: Runtime):
    interrupt("Go on?")
    return {"context": runtime.context or {}}


graph = StateGraph(Seen).add_node(look).add_edge(START, "look").compile()
GRAPHS = {"look": graph}


async def run(engine, assistant="look", **fields):
    spec = RunSpec(assistant, if_not_exists="create", **fields)
    started = await engine.runs.create("", "t", spec)
    return (await engine.runs.join("", "t", started["run_id"])).values


async def answer(engine, assistant="look", **fields):
    return (await run(engine, assistant, command={"resume": "yes"}, **fields))["context"]


async def test_an_answer_keeps_what_it_does_not_send_anew(database, open_engine):
    async with open_engine(graphs=GRAPHS) as engine:
        await run(engine, input={}, context=ANN)
        anns = (await engine.states.get("", "t"))["checkpoint"]
        await run(engine)
        assert await answer(engine) == ANN

        await run(engine, input={}, context=ANN)
        bob = {"configurable": {"user": "bob"}}
        assert await answer(engine, config=bob) == ANN | {"user": "bob"}

        await run(engine, input={})
        assert await answer(engine) == {}

        await run(engine, checkpoint=anns)
        assert await answer(engine) == ANN


async def test_a_mended_assistant_has_the_say(open_engine):
    async with open_engine(graphs=GRAPHS) as engine:
        await engine.assistants.create("", "look", assistant_id="a", context={"model": "bad"})
        await run(engine, "a", input={}, context=ANN)
        await engine.assistants.update("", "a", context={"model": "good"})
        assert await answer(engine, "a") == ANN | {"model": "good"}


def test_another_signed_in_user_gets_none_of_it():
    Path("open.py").write_text(
        f"import runpy\nrules = runpy.run_path({str(PROJECT / 'rules.py')!r})\n"
        "auth = rules['Auth']()\nauth.authenticate(rules['authenticate'])\n"
        "@auth.on\nasync def allow(ctx, value):\n    return True\n"
    )
    config = {"graphs": {"look": f"{__name__}:graph"}, "auth": {"path": "./open.py:auth"}}
    Path("langgraph.json").write_text(json.dumps(config))
    with (
        serving(create_app(load_settings(drain_seconds=0.01), config="langgraph.json")) as url,
        connect(url, headers=signed("ann")) as ann,
        connect(url, headers=signed("bob")) as bob,
    ):
        path = f"/threads/{ann.post('/threads').json()['thread_id']}/runs/wait"
        for client, kept in ((ann, ["a"]), (bob, None)):
            ann.post(path, json={"assistant_id": "look", "input": {}, "context": ANN})
            reply = client.post(path, json={"assistant_id": "look", "command": {"resume": "yes"}})
            assert reply.json()["context"].get("tools") == kept
