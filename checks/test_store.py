"""The store's index and the TTLs: beside `langgraph dev`, and on PostgreSQL with pgvector."""

import json
import shutil

import numpy as np
import pytest
from langgraph_sdk import get_sync_client

from benchmarks.speed.project.embedder import DIMS, embed
from checks.test_differential import compare, plain
from tests.runs.store import embedders
from tests.runs.store.conftest import configured, index  # noqa: F401
from tests.runs.store.test_search import FILTERS, expected, fill, generated, ranking
from tests.support.postgres import query
from tests.support.server import PROJECT, ServerProcess


def observe(url):
    seen = {}
    with get_sync_client(url=url, headers={"Connection": "close"}) as client:
        for namespace, key, value, paths in generated(0):
            client.store.put_item(namespace, key, value, index=paths)
        for number, wanted in enumerate(FILTERS):
            for offset, limit in ((0, 200), (0, 3), (2, 3)):
                options = {"query": "fish", "filter": wanted, "offset": offset, "limit": limit}
                items = client.store.search_items(["a"], **options)["items"]
                seen[f"{number} {offset} {limit}"] = [
                    item | {"score": item["score"] and round(item["score"], 3)} for item in items
                ]
        for strategy in ("delete", "keep_latest"):
            made = client.threads.create(ttl={"ttl": 5, "strategy": strategy})
            seen[strategy] = made["status"]
    return plain(seen)


def test_the_reference_ranks_as_we_do(langgraph_dev, tmp_path):
    shutil.copytree(PROJECT.parent, tmp_path, dirs_exist_ok=True)
    shutil.copy(embedders.__file__, tmp_path)
    ttl = {"ttl": {"default_ttl": 60, "sweep_interval_minutes": 5}}
    store = index("./embedders.py:instance", fields=["text", "parts[*].body"]) | ttl
    config = json.loads(PROJECT.read_text()) | {"store": store, "checkpointer": ttl}
    (tmp_path / PROJECT.name).write_text(json.dumps(config))
    theirs = observe(langgraph_dev(PROJECT.name, "--allow-blocking"))
    with ServerProcess(tmp_path, "--config", PROJECT.name) as server:
        ours = observe(server.url)
    assert len(ours["0 0 200"]) == 100
    assert list(compare(ours, theirs, "")) == []


async def test_pgvector_is_used_once_the_role_may(postgres, configured, monkeypatch):  # noqa: F811
    url = postgres.new_database()
    if not query(url, "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this PostgreSQL has no pgvector")
    query(url, f"CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE {url.rpartition('/')[2]} TO app")
    monkeypatch.setenv("STEPWELL_DATABASE_URL", url.replace("//stepwell@", "//app@"))
    async with configured(store=index(fields=["text"])) as engine:
        await fill(engine.store(""), "cod", "hake")
        assert await ranking(engine.store(""), "eel") == await expected("eel", "cod", "hake")
    assert query(url, "SELECT to_regclass('pgvectors')") == [(None,)]

    query(url, "CREATE EXTENSION vector SCHEMA public")
    async with configured(store=index(fields=["text"])) as engine:
        await fill(engine.store(""), "ling")
        await engine.store("").adelete(("notes",), "hake")
        assert await ranking(engine.store(""), "eel") == await expected("eel", "cod", "ling")
    assert query(url, "SELECT count(*) FROM pgvectors") == [(2,)]


async def test_a_store_past_one_page_and_the_cache_is_ranked_exactly(configured):  # noqa: F811
    texts = [f"item {number}" for number in range(24_000)]
    section = index("benchmarks.speed.project.embedder:embed", dims=DIMS, fields=["text"])
    vectors, [asked] = np.array(embed(texts), np.float32), embed(["fish"])
    scores = vectors @ asked / np.linalg.norm(vectors, axis=1) / np.linalg.norm(asked)
    async with configured(store=section) as engine:
        await fill(engine.store(""), *texts)
        for offset in (0, 0, 12_000, 23_990):
            best = [(texts[n], scores[n]) for n in np.argsort(-scores)[offset : offset + 10]]
            assert await ranking(engine.store(""), "fish", offset=offset) == best
