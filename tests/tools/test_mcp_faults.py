"""Servers that are odd, break the protocol, or restart."""

import asyncio
import base64
import json
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from langchain_core.tools import StructuredTool

from stepwell.errors import PassingToolError
from stepwell.settings import load_settings
from stepwell.tools.schemas import function_of
from stepwell.tools.toolbox import load_toolbox
from tests.support.docs import ROOT
from tests.support.loopback import Loopback, Response
from tests.support.model import Reply, call
from tests.tools.conftest import find
from tests.tools.odd_server import OddServer, configure, offered, tool

pytest.importorskip("mcp")

TEXT = {"type": "string"}


def schema(**fields):
    return {"type": "object", "properties": fields}


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def odd(monkeypatch):
    with OddServer() as server:
        configure(monkeypatch, url=f"{server.url}/mcp")
        yield server


ODD_SCHEMAS = [
    (schema(a={"$ref": "#/$defs/Gone"}), {"a": 1}),
    (schema(a={"$ref": "https://example.invalid/a.json"}), {"a": 1}),
    (schema(a={"$ref": "#"}), {"a": {"a": {}}}),
    ({"$ref": "#/definitions/A", "definitions": {"A": schema(a=TEXT)}}, {"a": "x"}),
    (schema(a=TEXT | {"pattern": r"^\p{L}+$"}), {"a": "南京"}),
    (schema(a={"type": "array", "items": [TEXT, {"type": "integer"}]}), {"a": ["x", 1]}),
    ({"oneOf": [schema(**{key: TEXT}) | {"required": [key]} for key in "ab"]}, {"b": "x"}),
    ({"allOf": [schema(a=TEXT), schema(b=TEXT)]}, {"a": "x", "b": "y"}),
    (schema(a={"type": "unknown", "required": True}, b=True, c="string"), {"a": 1, "b": 2}),
    (schema(a={"type": "array"}, title=TEXT, properties=TEXT), {"a": [], "title": "x"}),
    (schema(a={"type": "integer", "default": 2**70, "description": 7}), {"a": 1}),
    ({"type": "object", "patternProperties": {"^x": TEXT}}, {"x1": "y"}),
    ({"type": "object"}, {"anything": 1}),
    ({"type": "object", "properties": None, "required": None}, {}),
    (None, {}),
    (schema(due={"type": ["string", "null"]}), {"due": None}),
    (schema(due={"anyOf": [TEXT, {"type": "null"}], "default": None}), {"due": None}),
    (schema(due=TEXT | {"nullable": True}), {"due": None}),
    (schema(self=TEXT, callbacks=TEXT, run_manager=TEXT), {"self": "x", "run_manager": "y"}),
]  # fmt: skip


@pytest.mark.parametrize("style", ["native", "plan"])
async def test_a_call_runs_whatever_its_schema(odd, play, monkeypatch, style):
    monkeypatch.setenv("STEPWELL_CALL_STYLE", style)
    odd.tools = [tool(f"t{n}", inputSchema=each) for n, (each, _) in enumerate(ODD_SCHEMAS)]
    calls = [(f"t{n}", args) for n, (_, args) in enumerate(ODD_SCHEMAS)]
    results = await play("Go.", Reply(calls=calls))
    assert sorted(r.content for r in results) == sorted(
        json.dumps(each, ensure_ascii=False) for each in calls
    )


async def test_arguments_are_still_checked_and_a_null_for_nothing_is_dropped(odd, play):
    odd.tools = [tool("t", inputSchema=schema(a=TEXT | {"pattern": "^x"}))]
    wrong, unknown, dropped = await play("Go.", call("t", a="y"), call("t", b=1), call("t", a=None))
    assert "does not match" in wrong.content
    assert "b: no such argument" in unknown.content
    assert dropped.content == '["t", {}]'


WORDS = """type properties items prefixItems anyOf oneOf allOf $ref $defs required enum const
nullable additionalProperties description default minimum minItems pattern a"""
KEYWORDS = st.sampled_from(WORDS.split())
LEAVES = st.sampled_from(
    [None, True, -1, 2**70, float("nan"), "a", "\ud83d", "object", "array", "null", "#/$defs/a"]
)
TREES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=4)
)


def parameters_for(raw):
    return function_of(StructuredTool(name="t", args_schema=raw, func=print))["parameters"]


@given(st.dictionaries(KEYWORDS, TREES, max_size=4))
def test_any_schema_is_shown_as_a_valid_one(raw):
    for shown in map(parameters_for, (raw, raw | schema(a=raw))):
        Draft202012Validator.check_schema(shown)
        assert shown.keys() <= {"type", "properties", "required", "additionalProperties"}
        json.dumps(shown, allow_nan=False, ensure_ascii=False).encode()


def test_references_that_multiply_stay_small():
    levels = {
        f"{n}": schema(**{key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcdefgh"})
        for n in range(30)
    }
    assert len(json.dumps(parameters_for({"$ref": "#/$defs/0", "$defs": levels}))) < 100_000


async def test_every_tool_gets_a_name_of_its_own(odd, play, model):
    names = ["查询_v1", "删除_v1", "x" * 64 + "1", "x" * 64 + "2", "a.b", "a_b", "a b", "3d"]
    odd.tools = [*map(tool, [*names, "calculate", "odd_calculate"]), tool("a_b")]
    results = await play("Go.", lambda body: Reply(calls=[(n, {}) for n in offered(body)[-10:]]))
    assert {json.loads(r.content)[0] for r in results} == {*names, "calculate", "odd_calculate"}
    assert [r.content for r in results if r.name == "a_b"] == ['["a_b", {}]']
    assert "查询_v1" in model.bodies[0]["tools"][-10]["function"]["description"]


async def test_standing_approval_of_one_name_covers_no_look_alike(odd, play, monkeypatch):
    odd.tools = [*map(tool, ["查询_v1", "a.b", "删除_v1", "a_b"])]
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "查询_v1,a.b")
    names = [each.name for each in (await load_toolbox(load_settings())).tools[-4:]]
    await play("Go.", Reply(calls=[(name, {}) for name in names]))
    assert [request["name"] for request in play.asked] == names[2:]


async def test_a_broken_entry_costs_only_itself(odd):
    odd.tools = [
        7,
        {"description": "No name."},
        tool("slow", execution={"taskSupport": "required"}),
        tool("good", description=["?"], annotations=7, outputSchema={"type": "string"}),
        *(tool(f"t{n}") for n in range(20)),
    ]
    toolbox = await load_toolbox(load_settings(tools="none"))
    assert [each.name for each in toolbox.tools] == ["good", *(f"t{n}" for n in range(20))]
    assert toolbox.withheld.keys() == {"A tool of odd", "slow"}
    assert not toolbox.lacks_servers


async def test_a_results_picture_is_shown_beside_its_text(odd, play, model):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(30_000)).decode()
    content = [text("The shelf."), {"type": "image", "mimeType": "image/png", "data": data}]
    odd.tools = [tool("look", result={"content": content})]
    await play("Look.", Reply(calls=[("look", {})]))
    *_, result, picture = model.bodies[-1]["messages"]
    assert result["content"] == '{"content":"The shelf.\\n[image attached]"}'
    assert picture["content"][1]["image_url"]["url"] == f"data:image/png;base64,{data}"


async def test_every_kind_of_content_reaches_the_model(odd, play):
    image = {"type": "image", "mimeType": "image/png", "data": "iVBORw=="}
    left_out = "[image left out: image/png, 4 bytes]"
    data = {"structuredContent": {"shelves": ["A", "B"]}}
    as_text = '{"shelves": ["A", "B"]}'
    blob = {"uri": "file:///a.csv", "blob": base64.b64encode("城市,1".encode()).decode()}
    link = {"type": "resource_link", "name": "a", "uri": "x://a", "description": "A list"}
    cases = [
        ({"content": [text("Found 2 shelves.")]} | data, f"Found 2 shelves.\n{as_text}"),
        ({"content": [image]} | data, f"{left_out}\n{as_text}"),
        ({"content": [text('{"shelves":["A","B"]}')]} | data, '{"shelves":["A","B"]}'),
        ({"content": [text("7")], "structuredContent": {"result": 7}}, "7"),
        (data, as_text),
        ({"content": [image], "structuredContent": {"content": [image]}}, left_out),
        ({"structuredContent": {"data": "UE5H" * 900, "n": 1}}, '{"data": "[left out]", "n": 1}'),
        ({"content": [text("😀 \\ud83d cut \ud83d")]}, "😀 \\ud83d cut \ufffd"),
        ({"content": [{"type": "resource", "resource": blob}]}, "file:///a.csv:\n城市,1"),
        ({"content": [link]}, "a: x://a: A list"),
        ({"content": [{"type": "table", "rows": 1}, text(2)]}, '{"type": "table", "rows": 1}\n2'),
        ({"content": "Bare."}, "Bare."),
        ({"content": []}, "(no output)"),
        ({"content": [text("Full.")], "isError": True} | data, f"Error: Full.\n{as_text}"),
    ]
    unmet = {"type": "object", "required": ["missing"]}
    odd.tools = [tool(f"t{n}", result=r, outputSchema=unmet) for n, (r, _) in enumerate(cases)]
    results = await play("Go.", Reply(calls=[(each["name"], {}) for each in odd.tools]))
    assert {r.name: r.content for r in results} == {f"t{n}": c[1] for n, c in enumerate(cases)}


@pytest.mark.parametrize(
    ("path", "status", "ends_streams"),
    [("mcp", 404, True), ("mcp", 400, True), ("events", 404, True), ("events", 400, False)],
)
async def test_calls_after_a_restart_run_once_each(monkeypatch, path, status, ends_streams):
    with OddServer(tool("t"), status_for_strangers=status) as server:
        configure(monkeypatch, url=f"{server.url}/{path}")
        remote = await find("t")
        server.restart(ends_streams=ends_streams)
        await asyncio.sleep(0.05)
        await asyncio.gather(*(remote.ainvoke({"n": n}) for n in range(3)))
        assert sorted(each["arguments"]["n"] for each in server.ran) == [0, 1, 2]
        assert len(server.sessions) == 1


async def test_a_call_to_a_server_that_is_down_is_known_not_to_have_run(monkeypatch):
    with OddServer(tool("t")) as server:
        configure(monkeypatch, url=f"{server.url}/mcp")
        remote = await find("t")
    with pytest.raises(PassingToolError, match="odd is down, so nothing ran"):
        await remote.ainvoke({})


async def test_a_refused_key_is_named(monkeypatch):
    with Loopback(lambda _: Response(status=401)) as server:
        configure(monkeypatch, url=server.url)
        assert "HTTP 401" in (await load_toolbox(load_settings())).withheld["odd"]


async def test_a_noisy_program_works_and_is_started_again_if_it_died_idle(monkeypatch, caplog):
    args = ["-m", "tests.tools.odd_server", json.dumps([tool("t", description="Cut \ud83d")])]
    configure(monkeypatch, command=sys.executable, args=args, env={"PYTHONPATH": str(ROOT)})
    remote = await find("t")
    process = psutil.Process(int(Path("odd.pid").read_text()))
    process.kill()
    while process.is_running():
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.05)
    assert await remote.ainvoke({}) == '["t", {}]'
    assert "Traceback" not in caplog.text
