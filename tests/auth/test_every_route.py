"""Bob tries every route on Alice's things. A new route fails here until `tries` has it."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import httpx
import pytest

from tests.api.conftest import say
from tests.auth.conftest import PROJECT

SECRET = "rosebud"
OPEN = {"GET /ok", "GET /ready", "GET /info", "GET /metrics"}
REPLY_ANYWAY = {
    f"POST /threads/{{thread_id}}/{end}" for end in ("copy", "commands", "stream/events")
} | {"PUT /files/{path}"}
"""Routes that name one of Alice's things, yet answer with another status than 404."""

AS_ALICE = {"metadata": {"owner": "alice"}}
AS_BOB = {"metadata": {"owner": "bob"}}
NEVER = "0 0 1 1 *"


def fill(alice):
    """Give Alice one of everything, each with the secret in it."""

    def post(path, **body):
        return alice.post(path, json=body).raise_for_status().json()

    def start(words, path):
        return post(path, assistant_id="echo", input=say(f"{SECRET} {words}"), **marked)

    marked = {"metadata": {"note": SECRET}}
    threads = [post("/threads", **marked)["thread_id"] for _ in range(3)]
    runs = [
        start(w, f"/threads/{t}/runs") for w, t in zip(("", "ask", "hang"), threads, strict=True)
    ]
    runs += [start("", "/runs"), start("hang", "/runs")]
    for run, status in zip(runs, ["success"] * 2 + ["running", "success", "running"], strict=True):
        while alice.get(run_path(run)).json()["status"] != status:
            time.sleep(0.01)
    assistant = post("/assistants", graph_id="echo", name=SECRET)["assistant_id"]
    alice.patch(f"/assistants/{assistant}", json={"description": SECRET}).raise_for_status()
    cron = {"assistant_id": "echo", "schedule": NEVER, "input": say(SECRET)}
    crons = [post(f"{at}/runs/crons", **cron)["cron_id"] for at in ("", f"/threads/{threads[0]}")]
    item = {"namespace": ["alice", SECRET], "key": "key", "value": {"note": SECRET}}
    for each in (item, item | {"namespace": ["alice"]}):
        alice.put("/store/items", json=each).raise_for_status()
    alice.put("/files/notes.txt", content=SECRET).raise_for_status()
    alice.put(f"/files/{SECRET}", content="").raise_for_status()
    state = alice.get(f"/threads/{threads[1]}/state").json()
    return SimpleNamespace(
        threads=threads, runs=runs, assistant=assistant, crons=crons, paused=state
    )


def run_path(run):
    return f"/threads/{run['thread_id']}/runs/{run['run_id']}"


def everything(alice, hers):
    searches = ["threads", "assistants", "runs/crons"]
    paths = [f"/{each}/search" for each in searches] + [f"/assistants/{hers.assistant}/versions"]
    paths += [f"/threads/{thread}/history" for thread in hers.threads]
    found = [alice.post(path, json={"limit": 100}) for path in paths]
    found.append(alice.post("/store/items/search", json={"namespace_prefix": ["alice"]}))
    found += [alice.get(f"/threads/{thread}/runs") for thread in hers.threads]
    found += [alice.get(run_path(run)) for run in hers.runs]
    found += [alice.get("/files"), alice.get("/messages", params={"query": SECRET})]
    return [reply.raise_for_status().json() for reply in found]


def tries(hers):
    """For each route, the bodies to send it. A string is a query."""
    run = {"assistant_id": "echo", "input": say("mine")}
    with_hers = run | {"assistant_id": hers.assistant}
    stateless = [run, with_hers, run | {"config": {"configurable": {"thread_id": hers.threads[0]}}}]
    on_thread = [
        run,
        run | AS_BOB | {"if_not_exists": "create"},
        run | {"multitask_strategy": "rollback"},
        {"assistant_id": "echo", "command": {"resume": "yes"}},
    ]
    search = [{}, AS_ALICE, {"metadata": {"note": SECRET}}]
    thread_search = [*search, {"status": "busy"}, {"values": {"messages": [{"type": "human"}]}}]
    items = [{"namespace": place, "key": "key"} for place in (["alice"], ["alice", "alice"])]
    run_ids = [each["run_id"] for each in hers.runs]
    reuse = [AS_BOB | {"if_exists": choice} for choice in ("raise", "do_nothing")]
    seeded = {"supersteps": [{"updates": [{"values": say("mine"), "as_node": "node"}]}]}
    answer = {"interrupt_id": hers.paused["interrupts"][0]["id"], "response": "yes"}
    plain = [None]
    return {
        **dict.fromkeys(OPEN, plain),
        "POST /threads": [
            each | extra | {"thread_id": thread}
            for thread in hers.threads
            for each in reuse
            for extra in ({}, seeded)
        ],
        "POST /threads/search": [*thread_search, {"ids": hers.threads}],
        "POST /threads/count": thread_search,
        "POST /threads/prune": [
            {"thread_ids": hers.threads, "strategy": how} for how in ("keep_latest", "delete")
        ],
        "GET /threads/{thread_id}": plain,
        "PATCH /threads/{thread_id}": [AS_BOB, {"ttl": {"ttl": 1}}],
        "DELETE /threads/{thread_id}": plain,
        "POST /threads/{thread_id}/copy": plain,
        "GET /threads/{thread_id}/stream": plain,
        "POST /threads/{thread_id}/stream/events": [{"channels": ["values", "lifecycle", "input"]}],
        "POST /threads/{thread_id}/commands": [
            {"id": 1, "method": "run.start", "params": run | AS_BOB},
            {"id": 1, "method": "run.start", "params": run | {"multitaskStrategy": "rollback"}},
            {"id": 1, "method": "input.respond", "params": answer},
        ],
        "GET /threads/{thread_id}/state": plain,
        "GET /threads/{thread_id}/state/{checkpoint_id}": plain,
        "POST /threads/{thread_id}/state/checkpoint": [{"checkpoint": hers.paused["checkpoint"]}],
        "POST /threads/{thread_id}/state": [{"values": say("mine"), "as_node": "node"}],
        "GET /threads/{thread_id}/history": plain,
        "GET /threads/{thread_id}/branches": plain,
        "GET /threads/{thread_id}/branches/{checkpoint_id}": plain,
        "POST /threads/{thread_id}/history": [{}],
        "GET /threads/{thread_id}/runs": plain,
        "POST /threads/{thread_id}/runs": on_thread,
        "POST /threads/{thread_id}/runs/wait": on_thread,
        "POST /threads/{thread_id}/runs/stream": on_thread,
        "GET /threads/{thread_id}/runs/{run_id}": plain,
        "DELETE /threads/{thread_id}/runs/{run_id}": plain,
        "POST /threads/{thread_id}/runs/{run_id}/cancel": ["", "action=rollback&wait=1"],
        "GET /threads/{thread_id}/runs/{run_id}/join": ["cancel_on_disconnect=1"],
        "GET /threads/{thread_id}/runs/{run_id}/stream": ["cancel_on_disconnect=1"],
        "GET /runs/{run_id}/stream": plain,
        "POST /runs": stateless,
        "POST /runs/wait": stateless,
        "POST /runs/stream": stateless,
        "POST /runs/batch": [[run], [run, with_hers]],
        "POST /runs/cancel": [
            {"status": "all"},
            {"run_ids": run_ids},
            {"thread_id": hers.threads[2], "run_ids": run_ids},
        ],
        "POST /runs/crons": [with_hers | {"schedule": NEVER}],
        "POST /threads/{thread_id}/runs/crons": [run | {"schedule": "* * * * * *"}],
        "POST /runs/crons/search": [*search, {"thread_id": hers.threads[0]}],
        "POST /runs/crons/count": search,
        "GET /runs/crons/{cron_id}": plain,
        "PATCH /runs/crons/{cron_id}": [AS_BOB, {"enabled": False}],
        "DELETE /runs/crons/{cron_id}": plain,
        "GET /schedules": ["", f"thread_id={hers.threads[0]}"],
        "DELETE /schedules/{schedule_id}": plain,
        "POST /assistants": [
            each | {"graph_id": "echo", "assistant_id": hers.assistant} for each in reuse
        ],
        "POST /assistants/search": [*search, {"name": SECRET}],
        "POST /assistants/count": search,
        "GET /assistants/{assistant_id}": plain,
        "PATCH /assistants/{assistant_id}": [AS_BOB],
        "DELETE /assistants/{assistant_id}": ["delete_threads=1"],
        "POST /assistants/{assistant_id}/versions": [{}],
        "POST /assistants/{assistant_id}/latest": [{"version": 1}],
        "GET /assistants/{assistant_id}/graph": plain,
        "GET /assistants/{assistant_id}/schemas": plain,
        "GET /assistants/{assistant_id}/subgraphs": plain,
        "GET /assistants/{assistant_id}/subgraphs/{namespace}": plain,
        "GET /store/items": ["namespace=alice&key=key", "namespace=alice.alice&key=key"],
        "PUT /store/items": [item | {"value": {}} for item in items],
        "DELETE /store/items": items,
        "POST /store/items/search": [{}, {"namespace_prefix": ["alice"]}],
        "POST /store/namespaces": [{}, {"prefix": ["alice"]}, {"prefix": ["*"]}],
        "GET /files": plain,
        **{f"{method} /files/{{path}}": plain for method in ("GET", "DELETE", "PUT")},
        "GET /memory": ["user=alice"],
        "DELETE /memory/{note_id}": ["user=alice"],
        "GET /messages": [f"query={SECRET}"],
        "GET /v1/models": plain,
        "GET /v1/models/{model}": plain,
        "POST /v1/chat/completions": [
            {"model": model, "stream": stream, "user": "alice", **say("mine")}
            for model in ("echo", hers.assistant)
            for stream in (False, True)
        ],
        "POST /mcp": [
            {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            for thread in hers.threads
            for call in [{"name": "echo", "arguments": {"question": "mine", "thread_id": thread}}]
        ],
    }


def paths_for(template, hers, own_thread):
    """The path with each of Alice's ids, and with her runs under a thread of Bob's own."""
    places = [{}]
    if "{run_id}" in template:
        places = [*hers.runs, *(run | {"thread_id": own_thread} for run in hers.runs)]
    elif "{thread_id}" in template:
        places = hers.runs
    elif "{cron_id}" in template:
        places = [{"cron_id": cron} for cron in hers.crons]
    fixed = {"assistant_id": hers.assistant, "model": hers.assistant, "namespace": "node"}
    fixed |= {"checkpoint_id": hers.paused["checkpoint_id"], "path": "notes.txt"}
    fixed |= {"note_id": "0"}
    fixed |= {"schedule_id": hers.crons[1]}
    return sorted({template.format_map(fixed | place) for place in places})


def send(client, method, path, given, **headers):
    """The status and the text. A stream that stays open is read until it falls silent."""
    options = {"params": given} if isinstance(given, str) else {"json": given}
    headers |= {"last-event-id": "-", "accept": "application/json, text/event-stream"}
    text = ""
    with client.stream(method, path, headers=headers, **options) as reply:
        if path.endswith("/stream/events"):
            # Only now, since the status may be slow to come.
            reply.request.extensions["timeout"]["read"] = 0.15
        try:
            for part in reply.iter_text():
                text += part
        except httpx.ReadTimeout:
            text += "(still open)"
    return reply.status_code, text


@pytest.mark.parametrize(
    ("database", "rules"), [("sqlite", "uniform"), ("postgres", "split")], indirect=["database"]
)
def test_a_second_user_finds_and_changes_nothing_of_the_first(database, serve, rules):
    user = serve(f"{PROJECT}/rules.py:{rules}")
    walk(user("alice"), user("bob"), user())


def walk(alice, bob, stranger, left_out=()):
    """`left_out` holds the starts of paths that the project shares among its users, or lacks."""
    hers = fill(alice)
    before, known = everything(alice, hers), tries(hers)
    assert all(SECRET in str(each) for each in before)
    paths = stranger.get("/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == known.keys()

    own_thread = bob.post("/threads").json()["thread_id"]
    her_ids = [*hers.threads, *hers.crons, hers.assistant, *(run["run_id"] for run in hers.runs)]

    def attempt(route, path, given):
        method, template = route.split()
        status, text = send(bob, method, path, given)
        about = f"{method} {path} {given}: {status} {text[:300]}"
        # A request that was malformed would prove nothing.
        is_decided = status in (200, 204, 403, 404, 409) or "The handler of" in text
        assert is_decided and "no route" not in text, about
        assert status == 404 or "{" not in template or route in REPLY_ANYWAY, about
        assert not re.search(f"{SECRET}|alice-token", text), about
        assert [i for i in her_ids if i in text and i not in f"{path}{given}"] == [], about
        if route.endswith("/count"):
            assert int(text) == len(bob.post(f"{path[:-5]}search", json=given).json())

    for route, bodies in known.items():
        method, template = route.split()
        if template.startswith(left_out):
            continue
        cases = list(product(paths_for(template, hers, own_thread), bodies))
        # Together, so that the streams which stay open fall silent at the same time.
        with ThreadPoolExecutor() as pool:
            for outcome in [pool.submit(attempt, route, *case) for case in cases]:
                outcome.result()
        status, _ = send(stranger, method, *cases[-1], **{"x-auth-scheme": "langsmith"})
        assert status == (200 if route in OPEN else 401), route
    assert everything(alice, hers) == before
