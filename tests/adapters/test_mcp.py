import asyncio
import contextlib
import json
import os
import sys

import httpx2
import pytest

from tests.adapters.conftest import KEYS, Stall
from tests.support.docs import examples
from tests.support.model import Reply, call, error

mcp = pytest.importorskip("mcp", reason="needs the extra stepwell[mcp]")
streamable_http = pytest.importorskip("mcp.client.streamable_http")

OVERWRITE = call("write_file", path="notes.txt", content="new\u202e")
both_versions = pytest.mark.parametrize("mode", ["auto", "legacy"])


@contextlib.asynccontextmanager
async def connect(site, owner="ann", **options):
    headers = {"Authorization": f"Bearer {KEYS[owner]}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        transport = streamable_http.streamable_http_client(f"{site.url}/mcp", http_client=http)
        async with mcp.Client(transport, **options) as client:
            yield client


def person(decide, asked):
    async def on_form(context, form):
        asked.append(form.message)
        action, approves = decide(form.message)
        content = {"approve": approves} if action == "accept" else None
        return mcp.types.ElicitResult(action=action, content=content)

    return on_form


@both_versions
async def test_a_conversation_over_http(site, mode):
    site.model.script = [call("get_weather", city="Beijing"), "It is -3.5 °C.", "Take a coat."]
    steps = []

    async def on_progress(progress, total, message):
        steps.append(message)

    async with connect(site, mode=mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        first = await client.call_tool("agent", {"question": "北京?"}, None, on_progress)
        result = first.structured_content
        follow_up = {"question": "What do I wear?", "thread_id": result["thread_id"]}
        second = await client.call_tool("agent", follow_up)

    assert tools["fishbase"].input_schema["required"] == ["question"]
    assert tools["agent"].output_schema["properties"].keys() == result.keys()
    assert (result["answer"], result["stop_reason"]) == ("It is -3.5 °C.", "answered")
    assert result["sources"][0]["url"] in first.content[0].text
    assert result["thread_id"] in first.content[1].text
    assert steps == ['get_weather {"city": "Beijing"}']
    assert second.structured_content["answer"] == "Take a coat."
    assert site.model.bodies[-1]["messages"][1]["content"] == "北京?"
    assert [thread["metadata"]["title"] for thread in site.threads()] == ["北京?"]


async def test_each_key_has_threads_of_its_own(site):
    for owner in ("ann", "bob"):
        async with connect(site, owner) as client:
            await client.call_tool("agent", {"question": f"I am {owner}", "thread_id": "same"})
    assert "I am ann" not in json.dumps(site.model.bodies[-1])
    assert httpx2.post(f"{site.url}/mcp", json={}).status_code == 401


async def test_a_graph_with_no_messages_takes_its_own_input(site):
    async with connect(site) as client:
        result = await client.call_tool("double", {"input": {"number": 21}, "thread_id": None})
    assert json.loads(result.structured_content["answer"]) == {"number": 42}


async def test_failures_are_results_that_name_the_cause(site):
    site.model.script = [error(402, "Insufficient Balance")]
    cases = {
        "no balance left": {"question": "Hi"},
        "`question`": {"question": " "},
        "`query`": {"query": "Hi"},
        "`thread_id`": {"question": "Hi", "thread_id": "a/b"},
    }
    async with connect(site) as client:
        for words, arguments in cases.items():
            result = await client.call_tool("agent", arguments)
            assert result.is_error and words in result.content[0].text
        with pytest.raises(mcp.MCPError, match="choose one of agent"):
            await client.call_tool("nothing", {})


@pytest.mark.parametrize(("mode", "has_forms"), [("auto", False), ("legacy", True)])
async def test_approval_is_declined_where_nobody_can_be_asked(site, mode, has_forms):
    site.model.script = [OVERWRITE, "I could not."]
    on_form = person(lambda _: ("accept", True), asked := []) if has_forms else None
    async with connect(site, mode=mode, elicitation_callback=on_form) as client:
        result = await client.call_tool("agent", {"question": "Overwrite notes.txt"})
    assert result.structured_content["declined"][0].startswith("write_file")
    assert "cannot ask for approval" in result.content[0].text
    assert (site.workspace / "notes.txt").read_text() == "old"
    assert not has_forms or not asked


@pytest.mark.parametrize("no", [("accept", False), ("decline", None), ("cancel", None)])
async def test_each_approval_is_a_form_and_only_a_yes_runs_its_call(site, no):
    (site.workspace / "other.txt").write_text("old")
    other = ("write_file", {"path": "other.txt", "content": "new"})
    site.model.script = [Reply(calls=[other, *OVERWRITE.calls]), "One of two."]
    on_form = person(lambda text: ("accept", True) if "notes" in text else no, asked := [])
    async with connect(site, elicitation_callback=on_form) as client:
        result = await client.call_tool("agent", {"question": "Overwrite both"})
    assert result.structured_content["answer"] == "One of two."
    assert len(asked) == 2 and '"new\\u202e"' in "".join(asked)
    assert (site.workspace / "notes.txt").read_text("utf-8") == "new\u202e"
    assert (site.workspace / "other.txt").read_text() == "old"


async def test_a_call_whose_effect_changed_under_its_form_gets_another(site):
    notes, other = site.workspace / "notes.txt", site.workspace / "other.txt"
    other.write_text("old")
    site.model.script = [OVERWRITE, "Not done."]

    def decide(text):
        notes.unlink()
        if "other.txt" in text:
            return "decline", None
        notes.symlink_to(other)
        return "accept", True

    async with connect(site, elicitation_callback=person(decide, asked := [])) as client:
        await client.call_tool("agent", {"question": "Overwrite notes.txt"})
    assert (len(asked), other.read_text()) == (2, "old")


async def test_an_approval_counts_for_its_own_call_and_owner_alone(site):
    site.model.script = [OVERWRITE, call("write_file", path="notes.txt", content="worse")]
    on_form = person(lambda _: ("decline", None), [])
    yes = mcp.types.ElicitResult(action="accept", content={"approve": True})

    async def send(owner="ann", **replies):
        async with connect(site, owner, elicitation_callback=on_form) as client:
            return await client.session.call_tool(
                "agent", {"question": "Go"}, allow_input_required=True, **replies
            )

    asking = await send()
    replies = {
        "input_responses": dict.fromkeys(asking.input_requests, yes),
        "request_state": asking.request_state,
    }
    assert (await send("bob", **replies)).is_error
    assert (await send(**replies)).input_requests
    assert "no longer wait" in (await send(**replies)).content[0].text
    assert (site.workspace / "notes.txt").read_text("utf-8") == "new\u202e"


@both_versions
async def test_leaving_cancels_the_run_and_the_thread_stays_usable(site, mode):
    site.model.script = [stall := Stall(), "Again."]
    async with connect(site, mode=mode) as client:
        calling = asyncio.create_task(
            client.call_tool("agent", {"question": "A", "thread_id": "t"})
        )
        assert await asyncio.to_thread(stall.asked.wait, 30)
        calling.cancel()
        await asyncio.wait([calling])
    assert await asyncio.to_thread(stall.hung_up.wait, 30)
    async with connect(site, mode=mode) as client:
        result = await client.call_tool("agent", {"question": "B", "thread_id": "t"})
    assert result.structured_content["answer"] == "Again."


def test_the_manuals_example_runs(site, capsys):
    code = examples("docs/protocols.md", "python")[1]
    exec(code.replace("http://127.0.0.1:2024", site.url).replace("YOUR-KEY", KEYS["ann"]), {})
    assert capsys.readouterr().out == "Hello.\nHello.\n"
    assert len(site.threads()) == 1


async def test_a_conversation_with_an_approval_over_stdio(model, tmp_path):
    (notes := tmp_path / "workspace" / "notes.txt").parent.mkdir()
    notes.write_text("old")
    model.script = [OVERWRITE, "Done.", "You are welcome."]
    (host,) = json.loads(examples("docs/protocols.md", "json")[0])["mcpServers"].values()
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", host["command"], *host["args"]], env=dict(os.environ)
    )
    on_form = person(lambda _: ("accept", True), asked := [])
    with (tmp_path / "errors.txt").open("w") as errors:
        transport = mcp.stdio_client(server, errors)
        async with mcp.Client(transport, mode="legacy", elicitation_callback=on_form) as client:
            first = await client.call_tool("agent", {"question": "Overwrite notes.txt"})
            thread_id = first.structured_content["thread_id"]
            second = await client.call_tool("agent", {"question": "谢谢", "thread_id": thread_id})
    assert len(asked) == 1 and notes.read_text("utf-8") == "new\u202e"
    assert second.content[0].text == "You are welcome."
    assert model.bodies[-1]["messages"][1]["content"] == "Overwrite notes.txt"
