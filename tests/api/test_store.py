"""The store's index and the TTLs of a `langgraph.json`, through the SDK."""

import base64
import json
import struct

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.runs.store import embedders
from tests.support.docs import examples
from tests.support.loopback import Loopback, Response
from tests.support.server import ServerProcess

GRAPH = """
from langchain_openai import OpenAIEmbeddings
from langgraph.graph import START, StateGraph
from pydantic import SecretStr

# The check would download a tokenizer.
embeddings = OpenAIEmbeddings(check_embedding_ctx_length=False, max_retries=0)

async def remember(state, runtime):
    await runtime.store.aput(("graph",), "k", {"text": "cod", "key": SecretStr("hunter2")})
    [found] = await runtime.store.asearch(("graph",), query="cod")
    return {"score": found.score, "length": len(found.value["key"].get_secret_value())}

graph = StateGraph(dict).add_node(remember).add_edge(START, "remember").compile()
"""


def embed(request):
    texts = request.json["input"]
    if "refused" in texts:
        return Response({"error": {"message": "too long"}}, status=400)
    packed = [struct.pack("<8f", *embedders.vector_of(text)) for text in texts]
    return Response({"data": [{"embedding": base64.b64encode(each).decode()} for each in packed]})


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Serves the manual's config, with OpenAI's client and a stand-in for its service."""
    folder = tmp_path_factory.mktemp("store")
    (folder / "agent.py").write_text(GRAPH)
    [config] = map(json.loads, examples("docs/storage.md", "json"))
    config["store"]["index"] |= {"dims": 8, "embed": "./agent.py:embeddings"}
    (folder / "langgraph.json").write_text(json.dumps(config))
    with Loopback(embed) as service:
        env = {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": service.url}
        with (
            ServerProcess(folder, "--config", "langgraph.json", env=env) as server,
            get_sync_client(url=server.url) as client,
        ):
            yield client


def test_items_are_ranked_by_the_configs_fields_or_their_own(client):
    for key, paths in (("usual", None), ("own", ["title"]), ("none", False)):
        client.store.put_item(["sea"], key, {"text": "cod", "title": "hake"}, index=paths)
    for query, order in (("cod", ["usual", "own", "none"]), ("hake", ["own", "usual", "none"])):
        items = client.store.search_items(["sea"], query=query)["items"]
        assert [item["key"] for item in items] == order
        assert items[0]["score"] == pytest.approx(1, abs=1e-5)
        assert items[2]["score"] is None


def test_a_graph_searches_and_keeps_a_secret_that_clients_do_not_see(client):
    assert client.runs.wait(None, "agent", input={}) == pytest.approx({"score": 1, "length": 7})
    assert client.store.get_item(["graph"], "k")["value"]["key"] == "**********"


def test_an_embedders_failure_is_named(client):
    with pytest.raises(httpx.HTTPStatusError, match=r"embedder.*too long") as failure:
        client.store.put_item(["failing"], "k", {"text": "refused"})
    assert failure.value.response.status_code == 502


def test_a_thread_has_the_configs_ttl_or_its_own(client):
    def life(thread):
        return thread["ttl"]["ttl_minutes"], thread["ttl"]["strategy"]

    assert life(client.threads.create()) == (43_200, "keep_latest")
    key = client.threads.create(ttl={"ttl": 5, "strategy": "keep_latest"})["thread_id"]
    assert life(client.threads.update(key, metadata={"a": 1})) == (5, "keep_latest")
    assert life(client.threads.copy(key)) == (5, "keep_latest")
    assert life(client.threads.update(key, metadata={}, ttl=9)) == (9, "delete")
