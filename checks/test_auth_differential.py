"""The same requests, as two users under one `auth`, on Stepwell and on `langgraph dev`."""

import json
import shutil
import uuid

import httpx

from tests.api.conftest import say
from tests.auth.conftest import PROJECT, signed
from tests.support.docs import ROOT
from tests.support.server import ServerProcess

DIFFERENCES = {
    "Studio": {"None POST /threads/count": (401, (200, 0))},
    "A graph's own assistant": {
        f"{name} GET /assistants/echo/graph": ((200, None), 404) for name in ("ann", "bo")
    },
    "Hidden runs": {
        f"{name} GET /threads/{{thread}}/runs/{{run}}/stream": (404, (200, False))
        for name in ("ann", "bo")
    },
    "Pruning": {"bo POST /threads/prune thread_ids": ((200, 0), 404)},
    "Namespaces": {"bo POST /store/namespaces": ((200, []), (200, [["bo", "notes"]]))},
}
"""By topic: each request, with our reply and then theirs."""

THREAD, MADE, ASSISTANT = (str(uuid.UUID(int=number, version=4)) for number in (1, 2, 3))
RUN = {"assistant_id": "echo", "input": say("hi")}
CRON = RUN | {"schedule": "0 0 1 1 *"}
ITEM = {"namespace": ["notes"], "key": "k"}


def gist(reply):
    """The status, with whose each thing is, or whether a stream or a run gave any values."""
    if reply.status_code >= 300 or not reply.content:
        return reply.status_code
    if "event-stream" in reply.headers["content-type"]:
        return reply.status_code, "event: values" in reply.text
    found = reply.json()
    if isinstance(found, dict) and "__error__" in found:
        return reply.status_code, "error"
    return reply.status_code, whose(found)


def whose(found):
    if isinstance(found, list):
        return sorted(map(whose, found), key=str)
    if not isinstance(found, dict):
        return found
    if "metadata" in found and "parent_checkpoint" not in found:
        return found["metadata"].get("owner")
    listed = [found[key] for key in ("items", "namespaces", "namespace") if key in found]
    return whose(listed[0]) if listed else found.get("pruned_count")


def observe(url):
    seen = {}

    def ask(name, route, body=None, **headers):
        method, path = route.split()
        headers |= {"connection": "close", **(signed(name) if name else {})}
        label = f"{name} {route} {' '.join(body or ())}".strip()
        reply = httpx.request(method, url + path.format(**ids), json=body, headers=headers)
        seen[label] = gist(reply)
        return reply

    ids = {"thread": THREAD, "made": MADE, "assistant": ASSISTANT}
    for path in ("ok", "info", "docs", "metrics", "threads/{thread}"):
        seen[path] = httpx.get(f"{url}/{path.format(**ids)}").status_code
    ask(None, "POST /threads/count", {}, **{"x-auth-scheme": "langsmith"})
    ask("ann", "POST /threads", {"thread_id": THREAD})
    ask("ann", "POST /assistants", {"assistant_id": ASSISTANT, "graph_id": "echo"})
    ids["run"] = ask("ann", "POST /threads/{thread}/runs", RUN).json()["run_id"]
    ask("ann", "POST /threads/{made}/runs/wait", RUN | {"if_not_exists": "create"})
    ids["cron"] = ask("ann", "POST /runs/crons", CRON).json()["cron_id"]
    ask("ann", "PUT /store/items", ITEM | {"value": {"n": 1}})
    for name in ("bo", "ann"):
        for route, body in requests():
            ask(name, route, body)
    return seen


def requests():
    at = "/threads/{thread}"
    for path in ("/runs/{run}/join", "", "/state", "/history?limit=1", "/runs", "/runs/{run}"):
        yield f"GET {at}{path}", None
    yield "GET /threads/{made}", None
    yield "POST /threads", {"thread_id": THREAD, "if_exists": "do_nothing"}
    for kind in ("threads", "assistants", "runs/crons"):
        yield f"POST /{kind}/search", {}
        yield f"POST /{kind}/count", {}
    yield f"PATCH {at}", {"metadata": {"topic": "cod"}}
    yield f"POST {at}/state", {"values": say("edit"), "as_node": "node"}
    yield f"POST {at}/copy", None
    yield f"POST {at}/runs/wait", RUN
    yield f"POST {at}/runs/wait", RUN | {"if_not_exists": "create"}
    yield f"POST {at}/runs/stream", RUN
    yield f"POST {at}/runs/crons", CRON
    yield "POST /runs/wait", RUN
    yield "POST /runs/wait", {"input": say("hi"), "assistant_id": ASSISTANT}
    yield "POST /assistants", {"assistant_id": ASSISTANT, "graph_id": "echo", "if_exists": "raise"}
    for path in ("{assistant}", "{assistant}/graph", "echo/graph"):
        yield f"GET /assistants/{path}", None
    yield "PATCH /assistants/{assistant}", {"name": "new"}
    yield "GET /store/items?namespace=notes&key=k", None
    yield "POST /store/items/search", {"namespace_prefix": []}
    yield "POST /store/namespaces", {}
    yield "PATCH /runs/crons/{cron}", {"enabled": False}
    yield "POST /threads/prune", {"thread_ids": [MADE]}
    for path in ("/runs/crons/{cron}", "/assistants/{assistant}", at + "/runs/{run}", at):
        yield f"DELETE {path}", None
    yield f"GET {at}/runs/{{run}}/stream", None


def test_under_auth_we_differ_from_the_reference_only_on_purpose(langgraph_dev, tmp_path):
    shutil.copy(PROJECT / "rules.py", tmp_path)
    graph = (PROJECT / "user_graphs.py").read_text(encoding="utf-8")
    (tmp_path / "graph.py").write_text(graph.replace("from stepwell", "# "), encoding="utf-8")
    config = {"dependencies": ["."], "graphs": {"echo": "./graph.py:echo"}}
    config["auth"] = {"path": "./rules.py:uniform"}
    (tmp_path / "langgraph.json").write_text(json.dumps(config))
    with ServerProcess(tmp_path, "--config", "langgraph.json") as server:
        ours = observe(server.url)
    theirs = observe(langgraph_dev("langgraph.json", "--allow-blocking"))
    different = {
        label: (ours[label], theirs[label]) for label in ours if ours[label] != theirs[label]
    }
    listed = {label: pair for of in DIFFERENCES.values() for label, pair in of.items()}
    assert different == listed, "\n".join(map(str, different.items()))


def test_the_manual_lists_each_difference_under_auth():
    page = (ROOT / "docs" / "auth.md").read_text(encoding="utf-8")
    assert [topic for topic in DIFFERENCES if f"\n| {topic} |" not in page] == []
