"""Parts that the state, requests and events share last as long as one of them needs them."""

import asyncio
import json

import orjson
from hypothesis import given
from hypothesis import strategies as st

from stepwell.runs.records import RunSpec
from stepwell.runs.storage.room.erasing import expire_events
from stepwell.runs.storage.thread_rows import get_thread, remove_thread
from stepwell.runs.storage.values.codec import Decoder, Encoder
from stepwell.runs.storage.values.edits import apply_edits, edits_between
from stepwell.runs.storage.values.texts import TextPacker, unpack_text
from tests.load.graphs import keep
from tests.load.steps import SHAPES, noise
from tests.runs.steps import events, finish, row_counts, select

LONG_TEXT = st.builds(
    str.__mul__, st.text('a"\\\n鱼\0😀,', max_size=6), st.sampled_from([1, 3000, 30_000])
)
VALUES = st.recursive(
    LONG_TEXT | st.builds(lambda n: list(range(n)), st.sampled_from([0, 9000])),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(LONG_TEXT, inner, max_size=2),
    max_leaves=4,
)


class Parts:
    def __init__(self, parts):
        self.parts = parts

    async def all(self, query, thread, digests):
        return [{"digest": digest, "data": self.parts[digest]} for digest in digests]


@given(VALUES, st.booleans())
async def test_any_json_comes_back_byte_for_byte(value, has_other_escapes):
    text = json.dumps(value).encode() if has_other_escapes else orjson.dumps(value)
    packer = TextPacker()
    packed, again, mentions = packer.pack(text), packer.pack(text), packer.take()
    parts = Parts({d: mentions.stored_form(d) for d in [*mentions.strings, *mentions.pieces]})
    assert await unpack_text(parts, 0, packed) == await unpack_text(parts, 0, again) == text


@given(st.lists(st.tuples(st.binary(max_size=80), st.binary(max_size=3), st.binary(max_size=3))))
def test_edits_give_the_new_text_exactly(stretches):
    old = b"".join(same + gone for same, gone, _ in stretches)
    new = b"".join(same + added for same, _, added in stretches)
    assert apply_edits(old, edits_between(old, new)) == new


def test_large_values_keep_their_types_and_order():
    value = [b"\xff" * 200_000, "鱼" * 200_000, {(n, "k"): n for n in range(3000, 0, -1)}]
    value += [{str(n): {n} for n in range(3000, 0, -1)}]
    encoder, decoder = Encoder(str), Decoder(None, 0)
    data, decoder.parts = encoder.encode(value), encoder.fresh
    assert repr(decoder.decode(data)) == repr(value)


def large(**given):
    return RunSpec("keep", given, if_not_exists="create", stream_mode=["values", "debug"])


async def test_a_part_goes_with_the_last_that_needs_it(database, open_engine):
    first, rows = noise(100_000), SHAPES["rows"](40_000)["rows"]
    async with open_engine(graphs={"keep": keep}) as engine:
        await finish(engine, "t", large(document=first, rows=rows))
        await finish(engine, "t", large(document=(second := noise(100_000))))
        new, old = await engine.runs.list("", "t")
        told = await events(engine, old)
        await engine.threads.prune("", ["t"], "keep_latest")
        assert await events(engine, old) == told
        await expire_events(engine.services.database, [k for (k,) in select("SELECT id FROM runs")])
        assert [name for _, name, _ in await events(engine, old)] == ["gap"]
        assert await engine.runs.get("", "t", old["run_id"]) == old
        for run in (old, new):
            await engine.runs.delete("", "t", run["run_id"])
        values = (await engine.states.get("", "t"))["values"]
        assert (values["document"], values["rows"]) == (second, rows)
    assert not select("SELECT 1 FROM parts WHERE revision < 0") + select("SELECT 1 FROM holds")
    assert not any(first[:99].encode() in data for (data,) in select("SELECT data FROM parts"))


async def test_a_rollback_spares_what_a_waiting_run_shares_with_it(database, open_engine):
    began = asyncio.Event()

    async def hold(state):
        if state["text"] == "hold":
            began.set()
            await asyncio.Event().wait()

    graph = type(keep)(keep.state_schema).add_node(hold).add_edge("__start__", "hold")
    document = noise(100_000)
    async with open_engine(graphs={"keep": graph}) as engine:
        doomed = await engine.runs.create("", "t", large(document=document, text="hold"))
        await began.wait()
        waiting = await engine.runs.create("", "t", large(document=document))
        await engine.runs.cancel("", "t", doomed["run_id"], action="rollback")
        assert (await engine.runs.join("", "t", waiting["run_id"])).values["document"] == document


async def test_a_deletion_that_was_cut_short_is_finished_by_the_next_process(database, open_engine):
    async def first_step(sql):
        await remove_thread(sql, await get_thread(sql, "", "t", lock=True))

    async with open_engine(graphs={"keep": keep}) as engine:
        await finish(engine, "t", large(document=noise(2_000_000)))
        await engine.drain()
        await engine.services.database.write(first_step)
        assert await engine.threads.search("") == []
        assert row_counts()["parts"] > 30
    async with open_engine(graphs={"keep": keep}), asyncio.timeout(30):
        while row_counts():
            await asyncio.sleep(0.01)
