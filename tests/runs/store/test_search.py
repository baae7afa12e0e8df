"""Searching the store by meaning."""

import asyncio
import itertools
import random
import shutil
from pathlib import Path

import pytest
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import Send

from stepwell.errors import ModelError, SettingsError
from stepwell.runs.records import RunSpec
from tests.runs.graphs import Work
from tests.runs.steps import finish, row_counts, select, until
from tests.runs.store import embedders
from tests.runs.store.conftest import index

NOTES = ("notes",)


async def fill(store, *texts):
    await store.abatch([PutOp(NOTES, text, {"text": text}) for text in texts])


async def ranking(store, query, prefix=NOTES, **options):
    found = await store.asearch(prefix, query=query, **options)
    return [(item.key, item.score and pytest.approx(item.score, abs=1e-5)) for item in found]


async def expected(query, *texts, dims=embedders.DIMS):
    embed = lambda texts: list(map(embedders.vector_of, texts))  # noqa: E731
    reference = InMemoryStore(index={"dims": dims, "embed": embed, "fields": ["text"]})
    await fill(reference, *texts)
    return [(item.key, item.score) for item in await reference.asearch(NOTES, query=query)]


def generated(seed):
    choose, words = random.Random(seed), (f"w{number}é" for number in itertools.count())
    for number in range(150):
        value = {
            "n": choose.choice([number % 9, str(number % 12), number / 20]),
            "kind": choose.choice(["a", "b", 'c"é\n', None]),
            "meta": {"title": next(words), "odd": number % 2 == 1},
            "parts": [{"body": next(words)} for _ in range(choose.randrange(4))],
            "tags": [next(words) for _ in range(choose.randrange(3))],
        }
        if choose.random() < 0.7:
            value["text"] = "zero" if number == 40 else next(words)
        paths = [None, None, None, False, ["meta"], ["tags[-1]", "{text,meta.title}"], ["absent"]]
        namespace = [("a", "x"), ("a", "y"), ("ab",)][number // 50]
        yield namespace, f"k{choose.random()}", value, choose.choice(paths)


FILTERS = [
    None,
    {"kind": "a"},
    {"kind": 'c"é\n', "meta": {"odd": True}},
    {"n": {"$gt": 3, "$lte": "10"}},
    {"kind": {"$ne": None}, "tags": ()},
    {"kind": "nothing"},
]


@pytest.mark.parametrize("fields", [None, ["text", "parts[*].body"]])
async def test_it_ranks_as_langgraphs_own_store_does(database, configured, fields):
    section = index(fields=fields)
    reference = InMemoryStore(index=section["index"] | {"embed": embedders.function})
    async with configured(store=section) as engine:
        store = engine.store("")
        await fill(engine.store("another"), "elsewhere")
        puts = [PutOp(*put) for put in generated(len(fields or ()))]
        await store.abatch(puts)
        await reference.abatch(puts)

        async def compare(prefix, wanted):
            found = await reference.asearch(prefix, query="fish", filter=wanted, limit=1000)
            whole = [(item.key, item.score) for item in found]
            # Past the last score, LangGraph gives the same unscored items on every page.
            for offset, limit in ((0, 1000), (0, 3), (5, 10), (max(len(whole) - 4, 0), 3)):
                options = {"filter": wanted, "offset": offset, "limit": limit}
                assert await ranking(store, "fish", prefix, **options) == whole[offset:][:limit]

        cases = itertools.product([(), ("a",), ("a", "y")], FILTERS)
        await asyncio.gather(*itertools.starmap(compare, cases))


async def test_a_query_with_no_index_is_ignored(engine):
    store = engine.store("")
    await store.aput(NOTES, "cod", {"text": "cod"}, ["text"])
    assert await ranking(store, "hake") == [("cod", None)]


@pytest.mark.parametrize(
    "form",
    ["coroutine", "instance", "Model", "factory", "array", "./own.py:function", "own:instance"],
)
async def test_an_embedder_may_take_any_usual_form(configured, form):
    shutil.copy(embedders.__file__, "own.py")
    async with configured(store=index(form, fields=["text"])) as engine:
        await fill(engine.store(""), "cod", "hake")
        best, _ = await ranking(engine.store(""), "hake")
        assert best == ("hake", 1)


async def test_a_provider_without_its_key_fails_only_at_use(configured, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    for name, cause in (("openai:text-embedding-3-small", "OPENAI_API_KEY"), ("x:y", "'x'")):
        async with configured(store=index(name)) as engine:
            store = engine.store("")
            await store.aput(NOTES, "plain", {}, False)
            assert len(await store.asearch(NOTES)) == 1
            with pytest.raises(SettingsError, match=f"{name}.*did not load.*{cause}"):
                await store.asearch(NOTES, query="cod")


async def test_an_embedder_whose_package_is_missing_fails_only_at_use(configured):
    Path("needy.py").write_text("import no_such_package")
    async with configured(store=index("./needy.py:embed")) as engine:
        with pytest.raises(SettingsError, match=r"no_such_package.*install it"):
            await fill(engine.store(""), "cod")


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (index("too_few"), "one list of numbers for each text"),
        (index("not_numbers"), "one list of numbers for each text"),
        (index(dims=3), "gives 8 dimensions, not 3"),
    ],
)
async def test_vectors_of_the_wrong_shape_are_refused(configured, section, cause):
    async with configured(store=section) as engine:
        with pytest.raises((ModelError, SettingsError), match=cause):
            await fill(engine.store(""), "cod")
    assert row_counts() == {}


async def test_a_failed_embedding_changes_nothing(database, configured):
    async with configured(store=index(fields=["text"])) as engine:
        store = engine.store("")
        await fill(store, "cod")
        with pytest.raises(ModelError, match="too long"):
            await store.aput(NOTES, "cod", {"text": "refused"})
        assert (await store.aget(NOTES, "cod")).value == {"text": "cod"}
        assert await ranking(store, "cod") == [("cod", 1)]


async def test_a_search_sees_what_another_process_has_changed(database, configured):
    section = index(fields=["text"])
    async with configured(store=section) as one, configured(store=section) as other:
        async with configured() as plain:
            reader, writer = one.store(""), other.store("")
            await fill(writer, "cod", "hake", "ling", "sole", "eel")
            assert (await ranking(reader, "cod"))[0] == ("cod", 1)
            await writer.aput(NOTES, "cod", {"text": "cod"}, False)
            await writer.aput(NOTES, "hake", {"text": "cod"})
            await writer.adelete(NOTES, "ling")
            await writer.aput(NOTES, "eel", {"text": "cod"}, ttl=-1)
            await plain.store("").aput(NOTES, "sole", {"text": "cod"})
            assert await ranking(reader, "cod") == [("hake", 1), ("sole", 1), ("cod", None)]
        await until(lambda: row_counts() == {"items": 3, "vectors": 2})


async def test_items_are_embedded_again_for_a_new_index(database, configured, monkeypatch):
    texts = [f"fish {number}" for number in range(70)]
    async with configured() as engine:
        await fill(engine.store(""), *texts)
        await engine.store("").aput(("private",), "k", {"text": "never embedded"}, False)
    for model, dims in (("first", 8), ("same name and size", 8), ("same name and size", 5)):
        monkeypatch.setenv("MODEL", model)
        monkeypatch.setenv("DIMS", str(dims))
        async with configured(store=index(fields=["text"], dims=dims)) as engine:
            assert await ranking(engine.store(""), "cod") == await expected("cod", *texts)
    assert "never embedded" not in Path("embedded").read_text()
    Path("embedded").unlink()
    async with configured(store=index(fields=["text"], dims=5)) as engine:
        await ranking(engine.store(""), "cod")
    assert sorted(Path("embedded").read_text().splitlines()) == ["cod", "fish 0", "fish 69"]


async def test_older_items_are_embedded_with_no_search_and_around_a_refused_one(configured):
    async with configured() as engine:
        await fill(engine.store(""), "cod", "refused", "hake")
    async with configured(store=index(fields=["text"])) as engine:
        await until(lambda: select("SELECT count(*) FROM vectors") == [(2,)])
        ranked = await expected("cod", "cod", "hake")
        assert await ranking(engine.store(""), "cod") == [*ranked, ("refused", None)]


async def test_older_items_wait_for_an_embedder_that_is_down(configured, caplog):
    async with configured() as engine:
        await fill(engine.store(""), "cod")
    Path("down").touch()
    async with configured(store=index(fields=["text"])) as engine:
        await until(lambda: "the service is down" in caplog.text)
        Path("down").unlink()
        assert await ranking(engine.store(""), "cod") == [("cod", 1)]


def remember(name):
    get_store().put((name,), name, {"text": name})
    return {"log": [round(get_store().search((name,), query=name)[0].score, 4)]}


@pytest.mark.parametrize("form", ["instance", "coroutine"])
async def test_more_synchronous_nodes_than_threads_can_search_at_once(configured, form):
    builder = StateGraph(Work).add_node(remember)
    builder.add_conditional_edges(
        START, lambda state: [Send("remember", c) for c in state["calls"]]
    )
    spec = RunSpec("g", input={"calls": [f"n{n}" for n in range(40)]}, if_not_exists="create")
    async with configured({"g": builder}, store=index(form, fields=["text"])) as engine:
        assert (await finish(engine, "t", spec)).values["log"] == [1] * 40


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"store": {"index": {"embed": "a:b"}}}, '"store.index.dims" is missing'),
        ({"store": {"index": {"dims": 3, "embed": "small"}}}, "must be provider:model"),
        ({"store": index("./absent.py:embed")}, "no such file"),
        ({"store": index(fields="text")}, "store.index.fields"),
        ({"store": {"ttl": 5}}, '"store.ttl" must be an object'),
        ({"store": {"ttl": {"default_ttl": 0}}}, "greater than 0"),
        ({"checkpointer": {"ttl": {"stratgy": "keep_latest"}}}, "stratgy.*not a known key"),
        ({"checkpointer": {"ttl": {"strategy": "keep"}}}, "'delete' or 'keep_latest'"),
    ],
)
async def test_a_wrong_section_stops_the_start(configured, sections, cause):
    with pytest.raises(SettingsError, match=cause):
        async with configured(**sections):
            pass
