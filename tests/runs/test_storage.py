"""The stored format: what it can hold, how it grows, and that old databases still open."""

import dataclasses
import datetime
import decimal
import enum
import sys
import tarfile  # noqa: F401
import uuid
from collections import deque
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import ormsgpack
import pytest
from hypothesis import given
from hypothesis import settings as property_settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt
from pydantic import BaseModel, SecretStr

from stepwell.errors import SettingsError
from stepwell.local.cache import cache_folder
from stepwell.runs.records import RunSpec
from stepwell.runs.storage import history
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.connect import choose_database
from stepwell.runs.storage.journal import Claim, Journal, Writer
from stepwell.runs.storage.room.erasing import finish_deletions
from stepwell.runs.storage.thread_rows import add_thread
from stepwell.runs.storage.values import codec, packing
from stepwell.runs.to_json import jsonable
from stepwell.settings import load_settings
from tests.runs.graphs import Work
from tests.runs.steps import finish, join, log, open_gate, row_counts, say, select, work


class AnyThread(BaseCheckpointSaver):
    """The suite names threads in its configs. This gives each the row and claim that a run has."""

    def __init__(self, database):
        self.database, self.journal, self.savers, self.keys = database, Journal(database), {}, {}

    async def saver(self, name):
        async def claim(sql):
            key = (await add_thread(sql, "", name, {}))["id"]
            await sql.update("threads", key, claim=name)
            return key

        if name not in self.keys:
            self.keys[name] = await self.database.write(claim)
        if name not in self.savers:
            writer = Writer(self.journal, Claim(self.keys[name], 1, name), codec.Encoder(str))
            self.savers[name] = Checkpointer(self.database.reader, self.keys[name], writer)
        return self.savers[name]

    async def of(self, config):
        return await self.saver(config["configurable"]["thread_id"])

    async def aget_tuple(self, config):
        return await (await self.of(config)).aget_tuple(config)

    async def alist(self, config, **options):
        async for saved in (await self.of(config)).alist(config, **options):
            yield saved

    async def aput(self, config, *rest):
        return await (await self.of(config)).aput(config, *rest)

    async def aput_writes(self, config, *rest, **named):
        await (await self.of(config)).aput_writes(config, *rest, **named)

    async def change(self, how, *names):
        for name in names:
            await self.saver(name)
            del self.savers[name]
        await self.database.write(lambda sql: how(sql, *(self.keys[name] for name in names)))

    async def adelete_thread(self, thread_id):
        await self.change(lambda sql, key: sql.insert("deletions (thread)", [(key,)]), thread_id)
        await finish_deletions(self.database)

    async def acopy_thread(self, source, target):
        await self.change(history.copy_history, source, target)

    async def aprune(self, thread_ids, *, strategy="keep_latest"):
        for name in thread_ids:
            if strategy == "keep_latest":
                await self.change(lambda sql, key: history.keep_latest(sql, key, []), name)
            else:
                await self.adelete_thread(name)


async def test_the_checkpointer_passes_langgraphs_conformance_suite(database):
    connection = choose_database(load_settings(), "command")
    await connection.open()

    @checkpointer_test(name="stepwell")
    async def saver():
        yield AnyThread(connection)

    try:
        results = (await validate(saver)).results
    finally:
        await connection.close()
    assert [failure for result in results.values() for failure in result.failures] == []
    assert {name for name, result in results.items() if not result.passed} == {"delete_for_runs"}


def round_trip(value):
    encoder, decoder = codec.Encoder(str), codec.Decoder(None, 0)
    data = encoder.encode_output(value)
    decoder.parts = encoder.fresh
    return decoder.decode(data)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.binary()
TEXT = st.text() | st.text(min_size=1).map(lambda text: text * 300)
LONG_LISTS = st.tuples(TEXT | SCALARS, st.integers(0, 600)).map(lambda pair: [pair[0]] * pair[1])


@property_settings(max_examples=60)
@given(
    st.recursive(
        SCALARS | TEXT | LONG_LISTS,
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(0, 9), inner),
        max_leaves=8,
    )
)
def test_plain_data_comes_back_as_it_was(value):
    assert round_trip(value) == value


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int


@dataclasses.dataclass(frozen=True)
class Box:
    held: Any
    size: int = dataclasses.field(init=False, default=1)


class Order(BaseModel):
    boxes: list[Any]


def test_typed_values_come_back_with_their_types():
    values = [
        Order(boxes=[Box({Colour.RED}), Point(1), AIMessage("hi", extra="kept")]),
        Send("node", {"messages": [HumanMessage(str(n)) for n in range(300)]}),
        ChatMessage("hello", role="critic"),
        {(1, 2): deque([frozenset({3})])},
        datetime.datetime.now(datetime.UTC),
        decimal.Decimal("0.1"),
        uuid.uuid4(),
        Path("a/b"),
        -(10**40),
    ]
    assert round_trip(values) == values
    assert [type(value) for value in round_trip(values)] == [type(value) for value in values]


def test_objects_of_the_first_format_are_read_with_their_types():
    def old(kind, **fields):
        payload = ormsgpack.packb([kind.__module__, kind.__qualname__, fields])
        return ormsgpack.Ext(packing.OBJECT, payload)

    secret = ormsgpack.packb(JsonPlusSerializer().dumps_typed(SecretStr("x")))
    values = [
        (old(Order, boxes=[old(Box, held=1, size=1)]), Order(boxes=[Box(1)])),
        (old(Colour, value="red"), Colour.RED),
        (old(Point, x=1), Point(1)),
        (old(set, value=[[1, 2]]), {(1, 2)}),
        (old(deque, value=[1]), deque([1])),
        (old(int, value=hex(-(10**40))), -(10**40)),
        (old(Send, node="n", arg=1, timeout=None), Send("n", 1)),
        (ormsgpack.Ext(packing.FOREIGN, secret), SecretStr("x")),
    ]
    for stored, expected in values:
        found = codec.Decoder(None, 0).decode(ormsgpack.packb(stored))
        assert (type(found), found) == (type(expected), expected)


def test_reading_imports_nothing_and_calls_no_function():
    def read(code, payload):
        data = ormsgpack.packb(ormsgpack.Ext(code, ormsgpack.packb(payload)))
        return codec.Decoder(None, 0).decode(data)

    assert read(packing.OBJECT, ["this", "s", {}]) == {}
    assert "this" not in sys.modules
    assert read(packing.OBJECT, ["os", "mkdir", {"path": "made"}]) == {"path": "made"}
    assert read(packing.OBJECT, ["io", "FileIO", {"file": "made", "mode": "w"}])["file"] == "made"
    for form in ("secret", "enum", "text", "model dump", "send", "dict()"):
        for target in (["this", "s"], ["os", "mkdir"], ["tarfile", "TarFile"]):
            read(packing.INSTANCE, [form, *target, {"name": "made", "mode": "w"}])
    factory = ["defaultdict", "collections", "defaultdict", [{}, ["os", "abort"]]]
    assert type(read(packing.INSTANCE, factory)) is dict
    assert "this" not in sys.modules
    call = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", "made"])))
    assert read(packing.FOREIGN, ["msgpack", call]) == "made"
    assert not Path("made").exists()
    with pytest.raises(ValueError):
        read(packing.FOREIGN, ["pickle", b""])


async def test_a_thread_grows_linearly_and_stores_each_message_once(open_engine):
    def stored_bytes():
        tables = ("checkpoints", "writes", "parts")
        return sum(select(f"SELECT sum(length(data)) FROM {table}")[0][0] for table in tables)

    sizes = []
    async with open_engine() as engine:
        for turn in range(60):
            await finish(engine, "t", say(f"<{turn}>" + "!" * 300, stream_mode=()))
            if turn % 20 == 19:
                sizes.append(stored_bytes())
    # Storing the whole list each time would make the last third five times the first.
    assert sizes[2] - sizes[1] < 1.3 * sizes[0]
    assert select("SELECT count(*) FROM parts WHERE instr(data, CAST('make four' AS BLOB))") == [
        (60,)
    ]


@pytest.mark.parametrize("count", [1, 40])
async def test_a_message_that_a_node_changes_in_place_is_stored_as_changed(open_engine, count):
    def shout(state):
        state["messages"][0].content = state["messages"][0].content.upper()
        return {"messages": state["messages"][0]}

    graph = StateGraph(MessagesState).add_node(shout).add_edge(START, "shout")
    async with open_engine(graphs={"chat": graph}) as engine:
        given = {"messages": ["quiet"] * count}
        await finish(engine, "t", RunSpec("chat", given, if_not_exists="create"))
        states = jsonable(await engine.states.history("", "t", limit=2))
    assert [state["values"]["messages"][0]["content"] for state in states] == ["QUIET", "quiet"]


async def test_other_kinds_of_graph_are_stored_too(database, open_engine):
    class Deltas(TypedDict):
        calls: list[str]
        log: Annotated[list, DeltaChannel(lambda old, new: sum(new, old))]

    @task
    def square(number):
        return number**2

    @entrypoint()
    def functional(number):
        return [square(number).result(), interrupt("more?")]

    inner = StateGraph(Deltas).add_node("add", lambda state: {"log": state["calls"]})
    inner = inner.add_edge(START, "add").compile()
    # A synchronous node calls its subgraph, and so the checkpointer, from a thread.
    outer = StateGraph(Deltas).add_node("call", lambda state: inner.invoke({"calls": ["in"]}))
    graphs = {"work": inner, "outer": outer.add_edge(START, "call"), "functional": functional}
    async with open_engine(graphs=graphs) as engine:
        for name in "abc":
            await finish(engine, "t", work(name))
        await engine.threads.prune("", ["t"], "keep_latest")
        assert await log(engine, "t") == ["a", "b", "c"]
        assert (await finish(engine, None, RunSpec("outer", {}))).values["log"] == ["in"]
        await finish(engine, "f", RunSpec("functional", 3, if_not_exists="create"))
        assert (await finish(engine, "f", RunSpec("functional", command={"resume": 1}))).values == [
            9,
            1,
        ]


async def test_a_value_that_cannot_be_stored_fails_its_run_and_not_its_thread(open_engine):
    graph = StateGraph(Work).add_node("good", lambda state: {"log": ["good"]})
    graph.add_node("bad", lambda state: {"log": [object()] if state["calls"] == ["bad"] else []})
    graph.add_edge(START, "good").add_edge(START, "bad")
    async with open_engine(graphs={"work": graph}) as engine:
        assert "object" in (await finish(engine, "t", work("bad"))).error["message"]
        assert (await finish(engine, "t", work("fine"))).values["log"] == ["good", "good"]


async def test_deleted_text_leaves_the_disk(open_engine):
    async with open_engine() as engine:
        await finish(engine, "t", say("my secret " * 1000))
        prompt = cache_folder(engine.settings) / "model.prompt"
        prompt.parent.mkdir(parents=True)
        prompt.touch()
        await engine.threads.delete("", "t")
    assert not prompt.exists()
    assert b"my secret" not in (load_settings().home / "stepwell.db").read_bytes()


async def test_a_database_of_the_first_version_still_opens_and_carries_on(open_engine):
    home = load_settings().home
    home.mkdir()
    (home / "stepwell.db").write_bytes((Path(__file__).parent / "version-1.db").read_bytes())
    open_gate("hold")
    async with open_engine() as engine:
        [unfinished] = await engine.runs.list("", "crashed")
        assert (await join(engine, unfinished)).values["log"] == ["quick", "hold", "closed"]
        outcome = await finish(engine, "asking", work(command={"resume": "yes"}))
        assert outcome.values["log"] == ["ask=yes", "closed"]
        messages = (await finish(engine, "chat", say("more"), owner="ann")).values["messages"]
        assert [message.content for message in messages[::4]] == [*"一二三四五", "more"]
        assert len(await engine.states.history("ann", "chat", limit=100)) == 30
        assert await engine.threads.count("ann", metadata={"graph_id": "chat"}) == 1
        assert (await engine.assistants.get("", "mine"))["version"] == 2
        assert await engine.crons.count("") == 1
        assert (await engine.store("").aget(("notes",), "a")).value == {"n": 1}


async def test_a_database_from_a_later_version_is_refused_and_left_alone(open_engine):
    async with open_engine() as engine:
        await engine.threads.create("", "t")
    select("INSERT INTO migrations VALUES (99)")
    with pytest.raises(SettingsError, match="upgrade"):
        await open_engine().__aenter__()
    assert row_counts() == {"threads": 1}
