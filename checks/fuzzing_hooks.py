"""Points most of Schemathesis's requests at things that exist, so that they get past the 404s."""

import functools
import random

import httpx
import schemathesis

RUN = {"assistant_id": "agent", "input": {"messages": [{"role": "user", "content": "Hello"}]}}
CRON = {"assistant_id": "agent", "schedule": "0 0 1 1 *"}
chance = random.Random(0)


@functools.cache
def connect(url):
    return httpx.Client(base_url=url)


def make(http, names):
    """Real values for the path's parameters, where the API can make such a thing."""
    made = {"namespace": "agent", "model": "agent"}
    if "assistant_id" in names:
        made |= http.post("/assistants", json={"graph_id": "agent"}).json()
    elif "path" in names:
        made |= http.put("/files/a.txt", content=b"text").json()
    elif "cron_id" in names:
        made |= http.post("/runs/crons", json=CRON).json()
    else:
        reply = http.post("/runs/wait", json=RUN | {"on_completion": "keep"})
        _, _, made["thread_id"], _, made["run_id"] = reply.headers["content-location"].split("/")
        if "checkpoint_id" in names:
            made |= http.get(f"/threads/{made['thread_id']}/state").json()
    return {name: made.get(name, drawn) for name, drawn in names.items()}


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict):
        if "assistant_id" in case.body and "/runs" in case.path and chance.random() < 0.8:
            case.body["assistant_id"] = "agent"
        if "graph_id" in case.body and chance.random() < 0.8:
            case.body["graph_id"] = "agent"
        if "schedule" in case.body and chance.random() < 0.8:
            case.body["schedule"] = CRON["schedule"]
        if case.path.endswith(("/wait", "/stream")):
            # The reply would rightly take that long.
            case.body.pop("after_seconds", None)
    if case.path_parameters and chance.random() < 0.8:
        http = connect(case.operation.schema.get_base_url())
        case.path_parameters = make(http, case.path_parameters)
