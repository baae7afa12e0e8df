"""Searching the store by meaning

Searches go over HTTP to SQLite. Vectors have 1,536 dimensions, and the embedder takes no time. The
goal is 50 ms for 10,000 items.
"""

import asyncio
import copy
import functools
import itertools
import json

from benchmarks.speed import timings
from benchmarks.speed.errors import Failure
from benchmarks.speed.load import for_each, median_ms
from benchmarks.speed.tables import growth

ITEMS = {"small": 10_000, "large": 40_000}
_INDEX = {"dims": 1536, "embed": "./embedder.py:embed", "fields": ["text"]}
_ENTRIES = {
    "plain": "The best 10",
    "written": "Right after a write",
    "text": "Filtered by a string that 1 in 100 has",
    "number": "Filtered by a range that 1 in 100 is in",
    "first": "A second process: its first search",
    "second": "A second process: right after a write by the first",
}


def table(sheet):
    heads = [f"{count:,} items (ms)" for count in ITEMS.values()]
    return growth(sheet, heads, [(name, title, None) for name, title in _ENTRIES.items()])


async def measure(lab, sheet):
    async with lab.started("stepwell", "agent") as server:
        await server.stop()
        config = server.folder / "langgraph.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"store": {"index": _INDEX}}))
        await server.start()
        stored = 0
        for end, count in ITEMS.items():
            await for_each(range(stored, lab.sizes.scaled(count)), functools.partial(_put, server))
            stored = lab.sizes.scaled(count)
            await _time_all(server, functools.partial(_record, sheet, end))


async def _record(sheet, end, name, timing):
    await timings.record(sheet, name, end, timing)


async def _time_all(server, record):
    seconds, changes = server.lab.sizes.sample_seconds * 10, itertools.count()

    async def write():
        return await _put(server, 0, f"changed {next(changes)}")

    search = functools.partial(_search, server)
    await record("plain", median_ms(lambda: search("item 1"), seconds))
    await record("written", median_ms(search, seconds, write))
    await record("text", median_ms(lambda: search("item 1", kind="k1"), seconds))
    await record("number", median_ms(lambda: search("item 1", n={"$gt": 0, "$lt": 2}), seconds))
    second = copy.copy(server)
    await second.start()
    try:
        await asyncio.sleep(seconds)
        await record("first", median_ms(lambda: _search(second, "item 1"), 0))
        await record("second", median_ms(functools.partial(_search, second), seconds, write))
    finally:
        await second.stop()


async def _put(server, number, text=None):
    value = {"text": text or f"item {number}", "kind": f"k{number % 100}", "n": number % 100}
    item = {"namespace": ["notes"], "key": str(number), "value": value}
    await server.client.request("PUT", "/store/items", item)
    return value["text"]


async def _search(server, text, **wanted):
    body = {"namespace_prefix": ["notes"], "query": text, "filter": wanted}
    best = (await server.client.post("/store/items/search", body))["items"][0]
    if best["value"]["text"] != text:
        raise Failure(f"a search for {text!r} found {best}")
