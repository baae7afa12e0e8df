"""Searches by labels give what reading every record would."""

import asyncio
import itertools
import random
from dataclasses import dataclass

import pytest

from stepwell.runs.matching import contains
from stepwell.runs.records import Page, RunSpec
from stepwell.runs.storage.search.leaves import labels_of, wanted_of
from stepwell.runs.to_json import jsonable
from tests.load.graphs import keep
from tests.runs.steps import join, select, until

SCALARS = [0, 1, 1.0, -0.0, 1.5, 2**70, float(2**70), True, False, None, "", "1", "a", "'a'", "*"]
STALE = "SELECT id FROM threads WHERE output IS NOT NULL AND labelled_at <> state_updated_at"


def some_json(dice, depth=3):
    size = range(dice.randrange(4))
    match dice.randrange(3) if depth else 0:
        case 1:
            return [some_json(dice, depth - 1) for _ in size]
        case 2:
            return {dice.choice(["a", "*", "a''a", ""]): some_json(dice, depth - 1) for _ in size}
    return dice.choice(SCALARS)


def test_labels_miss_no_match_and_are_exact_when_they_say_so():
    dice = random.Random(7)
    documents = [{"k": some_json(dice)} for _ in range(300)]
    documents += [{"k": [[1], [0]]}, {"k": [[1, 0]]}, {"k": [{"a": 1}, {"*": 1}]}]
    documents += [{"k": [{"a": 1, "*": 1}]}]
    labelled = [labels_of("", document) for document in documents]
    for asked in documents:
        wanted = wanted_of("", asked)
        for document, labels in zip(documents, labelled, strict=True):
            has_all, is_match = labels.issuperset(wanted.labels), contains(document, asked)
            assert has_all == is_match or (has_all and not wanted.is_exact), (document, asked)


@pytest.fixture
async def keeper(database, open_engine):
    async with open_engine(graphs={"keep": keep, "other": keep}) as engine:
        yield engine


async def add(engine, thread_id, document, owner="", **metadata):
    steps = [{"updates": [{"values": {"document": document}, "as_node": "echo"}]}]
    metadata |= {"graph_id": "keep"}
    await engine.threads.create(owner, thread_id, metadata=metadata, supersteps=steps)


@dataclass
class Order:
    item: str


async def test_a_search_by_values_finds_what_reading_every_thread_would(keeper):
    for n in range(12):
        lines = [{"sku": n % 2, "count": n % 3}, {"sku": 9, "count": 9}]
        await add(keeper, f"t{n}", {"n": n, "odd": n % 2 == 1, "lines": lines}, team=n % 4)
    await add(keeper, "large", {"n": 3, "all": list(range(3000))})
    await add(keeper, "object", Order("tea"))
    await add(keeper, "theirs", {"n": 3}, owner="other")
    await keeper.threads.create("", "empty")
    documents = [{"n": 3}, {"n": 0.0}, {"odd": True}, {"odd": 1}, {"n": "new"}, {"all": [2999]}]
    documents += [{"lines": [{"sku": 9, "count": 0}]}, {"lines": [{"sku": 1, "count": 0}]}]
    documents += [{"lines": []}, {"item": "tea"}, {}]

    async def check():
        threads = jsonable(await keeper.threads.search("", Page(100)))
        for document, metadata in itertools.product(documents, ({}, {"team": 3})):
            asked = {"values": {"document": document}, "metadata": metadata}
            matches = [t["thread_id"] for t in threads if contains(t, asked)]
            assert await keeper.threads.count("", **asked) == len(matches), asked
            found = await keeper.threads.search("", Page(2, 1), status="idle", **asked)
            assert [t["thread_id"] for t in found] == matches[1:3], asked

    await check()
    await keeper.threads.copy("", "t3")
    await keeper.states.update("", "t3", {"document": {"n": "new"}}, as_node="echo")
    await join(keeper, await keeper.runs.create("", "t0", RunSpec("keep", {"document": {"n": 3}})))
    await keeper.threads.delete("", "t1")
    await check()
    orphans = "SELECT 1 FROM value_labels WHERE thread NOT IN (SELECT id FROM threads)"
    assert not select(orphans)


async def test_threads_are_found_before_they_are_labelled_and_labelled_unasked(keeper):
    await add(keeper, "first", "old")
    assert await keeper.threads.count("", values={"document": "old"}) == 1
    await add(keeper, "source", "new")
    await asyncio.gather(*(keeper.threads.copy("", "source") for _ in range(70)))
    assert await keeper.threads.count("", values={"document": "new"}) == 71
    [found] = await keeper.threads.search("", values={"document": "old"})
    assert found["thread_id"] == "first"
    await asyncio.gather(*(keeper.threads.copy("", "source") for _ in range(70)))
    await until(lambda: len(select(STALE)) < 64)


async def test_a_search_finds_what_reading_every_assistant_would(keeper):
    names = ["Straße 12", "STRASSE 21", "客服 bot", "a\0b", "long " * 300 + "end", "abcXbcd"]
    made = [
        await keeper.assistants.create(
            "",
            "keep" if n % 3 else "other",
            name=names[n % 6],
            metadata={"n": n % 4, "tags": [{"a": n % 2, "b": n % 3}, {"a": 5}], "pad": "x" * 9000},
        )
        for n in range(12)
    ]
    await keeper.assistants.create("other", "keep", name="Straße 12")
    await keeper.assistants.delete("", made.pop()["assistant_id"])
    for changed in made[:2]:
        await keeper.assistants.update("", changed["assistant_id"], name="bot", metadata={"n": 9})
    await keeper.assistants.set_latest("", made[0]["assistant_id"], 1)
    ids = ["keep", "other", *(each["assistant_id"] for each in made)]
    everyone = [await keeper.assistants.get("", key) for key in ids]
    filters = [{"name": name} for name in ("strasse", "E 1", "服", "\0", "g end", "abcd", "o", "")]
    filters += [{"graph_id": "other"}, {"metadata": {"n": 9}}, {"metadata": {"n": 1}, "name": "21"}]
    filters += [{"metadata": {"tags": [tag]}} for tag in ({"a": 5, "b": 1}, {"a": 1, "b": 1})]
    sorts = itertools.cycle(("assistant_id", "graph_id", "name", "created_at", "updated_at"))
    for given in filters:
        rest = {key: value for key, value in given.items() if key != "name"}
        part = given.get("name", "").casefold()
        matches = [a for a in everyone if part in a["name"].casefold() and contains(a, rest)]
        assert await keeper.assistants.count("", **given) == len(matches), given
        for order, sort in zip(("asc", "desc") * 3, sorts, strict=False):
            matches.sort(key=lambda a: (a[sort], a["assistant_id"]), reverse=order == "desc")
            found = await keeper.assistants.search("", Page(4, 1, sort, order), **given)
            assert found == matches[1:5], (given, sort, order)
