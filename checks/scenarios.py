"""SDK calls that cover every route and stream mode. Each scenario runs on both servers.

`see(label, call)` records what a call returned or how it failed, with the statuses behind it.
"""

import asyncio
import uuid
from contextlib import aclosing

from langgraph_sdk import get_client

LOG = {"log": ["x"]}
HANG = {"log": ["hang"]}
CHAT = {"messages": [{"role": "user", "content": "hi", "id": "question"}]}
YEARLY = "0 0 1 1 *"
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


async def new_thread(client):
    return (await client.threads.create())["thread_id"]


async def hanging_run(client, thread):
    """A run that has finished its first node and will never finish its second."""
    run = await client.runs.create(thread, "slow", input=HANG, stream_resumable=True)
    while list((await client.threads.get_state(thread))["next"]) != ["nap"]:
        await asyncio.sleep(0.1)
    return run["run_id"]


@scenario
async def assistants(client, see):
    api, mark = client.assistants, {"mark": "assistants"}
    made = await see("create", api.create("steps", context={"word": "w"}, metadata=mark))
    key = made["assistant_id"]
    await see("create again", api.create("steps", assistant_id=key))
    await see("create if absent", api.create("steps", assistant_id=key, if_exists="do_nothing"))
    await see("create of no graph", api.create("nothing"))
    await see("get", api.get(key))
    await see("get by graph id", api.get("steps"))
    await see("update", api.update(key, name="Wordy", metadata={"more": 1}, context={"word": "v"}))
    await see("run", client.runs.wait(None, key, input=LOG))
    await see("versions", api.get_versions(key))
    await see("search", api.search(name="ordy", select=["name", "version"]))
    await see("search system", api.search(graph_id="chat", metadata={"created_by": "system"}))
    page = {"limit": 2, "sort_by": "graph_id", "sort_order": "asc", "select": ["graph_id"]}
    await see("page", api.search(**page, response_format="object"))
    await see("count", api.count(metadata=mark))
    await see("set latest", api.set_latest(key, 1))
    await see("set unknown version", api.set_latest(key, 9))
    await see("delete", api.delete(key))
    await see("get deleted", api.get(key))


@scenario
async def shapes(client, see):
    for graph in ("steps", "chat", "nested"):
        [assistant] = await client.assistants.search(graph_id=graph, name=graph)
        key = assistant["assistant_id"]
        await see(f"{graph} graph", client.assistants.get_graph(key))
        await see(f"{graph} xray", client.assistants.get_graph(key, xray=True))
        await see(f"{graph} schemas", client.assistants.get_schemas(key))
        await see(f"{graph} subgraphs", client.assistants.get_subgraphs(key, recurse=True))
        await see(f"{graph} subgraph", client.assistants.get_subgraphs(key, "inner"))


@scenario
async def threads(client, see):
    api, mark = client.threads, {"mark": "threads"}
    thread = (await see("create", api.create(metadata=mark)))["thread_id"]
    await see("create again", api.create(thread_id=thread))
    await see("create if absent", api.create(thread_id=thread, if_exists="do_nothing"))
    await see("create named", api.create(thread_id="a-name"))
    await see("empty state", api.get_state(thread))
    await see("empty history", api.get_history(thread))
    await see("update state with no graph", api.update_state(thread, LOG))
    await see("update", api.update(thread, metadata={"more": 1}))
    await see("update quietly", api.update(thread, metadata={"more": 2}, return_minimal=True))
    await client.runs.wait(thread, "steps", input={"log": ["threads"]})
    await see("get", api.get(thread))
    await see("search", api.search(metadata=mark, status="idle"))
    values = {"log": ["threads", "plain", "second"]}
    await see("search values", api.search(ids=[thread], values=values, select=["thread_id"]))
    paths = {"last": "values.log[-1]", "none": "metadata.absent"}
    await see("extract", api.search(ids=[thread], select=["status"], extract=paths))
    await see("count", api.count(metadata=mark))
    copy = (await see("copy", api.copy(thread)))["thread_id"]
    await see("copied history", api.get_history(copy, limit=2))
    await see("keep latest", api.prune([copy], strategy="keep_latest"))
    await see("prune", api.prune([copy]))
    await see("delete", api.delete(thread))
    await see("get deleted", api.get(thread))
    await see("delete deleted", api.delete(thread))
    await see("state of deleted", api.get_state(thread))


@scenario
async def supersteps(client, see):
    steps = [{"updates": [{"values": LOG, "as_node": "first"}]}]
    thread = await client.threads.create(graph_id="steps", supersteps=steps)
    await see("state", client.threads.get_state(thread["thread_id"]))
    await see("go on", client.runs.wait(thread["thread_id"], "steps"))


@scenario
async def time_travel(client, see):
    api, thread = client.threads, await new_thread(client)
    await client.runs.wait(thread, "steps", input=LOG, metadata={"turn": 1})
    history = await see("history", api.get_history(thread))
    middle = history[1]["checkpoint"]
    await see("history by GET", client.http.get(f"/threads/{thread}/history?limit=1"))
    await see("history before", api.get_history(thread, before={"configurable": middle}, limit=1))
    await see("history before id", api.get_history(thread, before=middle["checkpoint_id"]))
    await see("history where", api.get_history(thread, metadata={"source": "input"}))
    await see("state at", api.get_state(thread, checkpoint=middle))
    await see("state by id", api.get_state(thread, checkpoint_id=middle["checkpoint_id"]))
    await see("state selected", api.get_state(thread, select=["next"]))
    fork = await see("copy", api.update_state(thread, None, as_node="__copy__", checkpoint=middle))
    await see("run again", client.runs.wait(thread, "steps", checkpoint=fork["checkpoint"]))
    await see("edit", api.update_state(thread, {"log": ["edit"]}, as_node="first"))
    await see("edited", api.get_state(thread))
    await see("go on", client.runs.wait(thread, "steps"))
    await see("replay", client.runs.wait(thread, "steps", checkpoint_id=middle["checkpoint_id"]))


@scenario
async def runs(client, see):
    api, thread = client.runs, await new_thread(client)
    run = (await see("create", api.create(thread, "steps", input=LOG, metadata={"n": 1})))["run_id"]
    await see("join", api.join(thread, run))
    await see("get", api.get(thread, run))
    await see("list", api.list(thread, status="success", select=["run_id", "status"]))
    await see("cancel ended", api.cancel(thread, run))
    await see("join ended stream", api.join_stream(thread, run))
    await see("delete", api.delete(thread, run))
    await see("get deleted", api.get(thread, run))
    await see("no thread", api.create(str(uuid.uuid4()), "steps", input=LOG))
    await see("new thread", api.wait(str(uuid.uuid4()), "steps", input=LOG, if_not_exists="create"))
    await see("no graph", api.create(thread, "nothing"))
    await see("no assistant", api.create(thread, str(uuid.uuid4())))


@scenario
async def stateless(client, see):
    api = client.runs
    await see("wait", api.wait(None, "steps", input=LOG, context={"word": "context"}))
    await see("config", api.wait(None, "steps", input=LOG, config={"configurable": {"word": "c"}}))
    await see("stream", api.stream(None, "steps", input=LOG))
    await see("no input", api.wait(None, "steps", raise_error=False))
    await see("resume", api.wait(None, "asking", command={"resume": "yes"}, raise_error=False))
    kept = await see("create", api.create(None, "steps", input=LOG, on_completion="keep"))
    await see("join", api.join(kept["thread_id"], kept["run_id"]))
    await see("batch", api.create_batch([{"assistant_id": "steps", "input": LOG}] * 2))


@scenario
async def failure(client, see):
    thread = await new_thread(client)
    await see("wait", client.runs.wait(thread, "failing", input=LOG, raise_error=False))
    await see("thread", client.threads.get(thread))
    await see("state", client.threads.get_state(thread))
    await see("runs", client.runs.list(thread, select=["status"]))
    await see("stream", client.runs.stream(None, "failing", input=LOG))


@scenario
async def interrupts(client, see):
    api, thread = client.runs, await new_thread(client)
    await see("pause", api.wait(thread, "nested", input=LOG))
    await see("thread", client.threads.get(thread))
    await see("runs", api.list(thread, select=["status"]))
    state = await see("state", client.threads.get_state(thread))
    await see("state with subgraphs", client.threads.get_state(thread, subgraphs=True))
    inner = state["tasks"][0]["checkpoint"]
    await see("inner state", client.threads.get_state(thread, checkpoint=inner))
    await see("inner history", client.threads.get_history(thread, checkpoint=inner, limit=2))
    answer = {state["interrupts"][0]["id"]: "yes"}
    await see("resume", api.stream(thread, "nested", command={"resume": answer}))
    command = {"update": {"log": ["update"]}, "goto": "second"}
    await see("goto", api.wait(thread, "nested", command=command))
    await see(
        "send", api.wait(thread, "nested", command={"goto": {"node": "second", "input": LOG}})
    )


@scenario
async def breakpoints(client, see):
    api, thread, modes = client.runs, await new_thread(client), ["values", "updates"]
    stop = {"interrupt_before": ["second"], "stream_mode": modes}
    await see("before", api.stream(thread, "steps", input=LOG, **stop))
    await see("thread", client.threads.get(thread))
    await see("go on", api.stream(thread, "steps", stream_mode=modes))
    await see("after", api.wait(thread, "steps", input=LOG, interrupt_after="*"))


@scenario
async def cancelling(client, see):
    api, thread = client.runs, await new_thread(client)
    run = await hanging_run(client, thread)
    await see("reject", api.create(thread, "slow", input=LOG, multitask_strategy="reject"))
    await see("update state", client.threads.update_state(thread, LOG))
    await see("busy", client.threads.search(ids=[thread], select=["status"]))
    queued = await api.create(thread, "slow", input=LOG)
    await see("cancel many", api.cancel_many(thread_id=thread, run_ids=[queued["run_id"]]))
    await see("cancel", api.cancel(thread, run, wait=True))
    await see("join", api.join(thread, run))
    await see("runs", api.list(thread, select=["status"]))
    await see("thread", client.threads.search(ids=[thread], select=["status", "values"]))
    events = await see("replay", api.join_stream(thread, run, last_event_id="-1"))
    await see("rejoin", api.join_stream(thread, run, last_event_id=events[1].id))


def _second_message(strategy):
    async def run(client, see):
        api, thread = client.runs, await new_thread(client)
        first = await hanging_run(client, thread)
        second = await api.create(thread, "slow", input={"log": ["b"]}, multitask_strategy=strategy)
        if strategy == "enqueue":
            await see("cancel", api.cancel(thread, first))
        await see("join", api.join(thread, second["run_id"]))
        await see("runs", api.list(thread, select=["status", "multitask_strategy"]))

    return run


@scenario
async def thread_stream(client, see):
    thread = await new_thread(client)

    async def until_done():
        modes = {"stream_modes": "run_modes,lifecycle"}
        async with aclosing(await client.threads.join_stream(thread, params=modes)) as events:
            async for event in events:
                yield event
                if event.data.get("status") == "run_done":
                    return

    await client.runs.create(thread, "steps", input=LOG, after_seconds=3)
    await see("background", until_done())
    other = get_client(url=str(client.http.client.base_url), api_key=None)
    async with other, asyncio.TaskGroup() as group:
        group.create_task(other.runs.wait(thread, "steps", input=LOG, after_seconds=3))
        await see("awaited", until_done())


@scenario
async def crons(client, see):
    api, mark, thread = client.crons, {"mark": "crons"}, await new_thread(client)
    cron = (await see("create", api.create("steps", schedule=YEARLY, metadata=mark)))["cron_id"]
    zone = {"schedule": YEARLY, "timezone": "Asia/Shanghai"}
    await see("on thread", api.create_for_thread(thread, "steps", input=LOG, **zone))
    await see("bad schedule", api.create("steps", schedule="often"))
    await see("update", api.update(cron, enabled=False, input=LOG))
    await see("get", client.http.get(f"/runs/crons/{cron}"))
    await see("search", api.search(thread_id=thread, select=["schedule", "enabled"]))
    await see("count", api.count(metadata=mark))
    await see("delete", api.delete(cron))
    await see("delete deleted", api.delete(cron))


@scenario
async def store(client, see):
    api = client.store
    await see("put", api.put_item(["sea", "north"], "cod", {"kg": 3}))
    await see("put another", api.put_item(["sea", "south"], "hake", {"kg": 1}))
    await see("put nowhere", api.put_item([], "cod", {}))
    await see("get", api.get_item(["sea", "north"], "cod"))
    await see("search", api.search_items(["sea"], filter={"kg": {"$gt": 2}}))
    await see("search by meaning", api.search_items(["sea", "north"], query="fish"))
    await see("namespaces", api.list_namespaces(prefix=["sea"]))
    await see("short namespaces", api.list_namespaces(suffix=["north"], max_depth=1))
    await see("delete", api.delete_item(["sea", "north"], "cod"))
    await see("get deleted", api.get_item(["sea", "north"], "cod"))
    await client.runs.wait(None, "storing", input=LOG)
    await see("written by a graph", api.get_item(["notes"], "last"))


@scenario
async def system(client, see):
    await see("ok", client.http.get("/ok"))
    await see("info", client.http.get("/info"))
    await see("metrics", client.http.client.get("/metrics"))


def _streaming(mode):
    async def run(client, see):
        for graph, given in (("asking", LOG), ("nested_chat", CHAT)):
            for subgraphs in (False, True):
                options = {"input": given, "stream_mode": mode, "stream_subgraphs": subgraphs}
                events = client.runs.stream(await new_thread(client), graph, **options)
                await see(f"{graph}{' with subgraphs' * subgraphs}", events)

    return run


MODES = ["values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints"]
MODES += ["debug", "events", "tools", "lifecycle"]
SCENARIOS |= {f"mode_{mode}": _streaming(mode) for mode in MODES}
SCENARIOS["mode_several"] = _streaming(["values", "updates", "messages-tuple", "custom", "tasks"])
SCENARIOS |= {f"second_{s}": _second_message(s) for s in ("enqueue", "interrupt", "rollback")}
