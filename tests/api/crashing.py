"""Kills a loaded server at random moments, and checks that nothing is lost, repeated or skipped."""

import asyncio
import contextlib
import itertools
import json
import random
import uuid
from collections import Counter
from pathlib import Path

import httpx
import psutil

from tests.support.model import ModelServer, Reply
from tests.support.server import PROJECT, ServerProcess

CONFIG = PROJECT.with_name("ledger.json")
MODES = ["messages-tuple", "updates", "values"]
VICTIMS = ("one worker", "every worker", "one worker", "the server")
REPLACED = "A worker was replaced."


def reply(body):
    """Three calls at once, then one more, then the answer."""
    messages = body["messages"]
    start = max(index for index, message in enumerate(messages) if message["role"] == "user")
    tag = messages[start]["content"].split()[0]
    match sum(message["role"] == "tool" for message in messages[start:]):
        case 0:
            names = [("look", "a"), ("look", "b"), ("pay", "c")]
            return Reply(calls=[(name, {"tag": f"{tag}.{part}"}) for name, part in names])
        case 3:
            return Reply(calls=[("pay", {"tag": f"{tag}.d"})])
    return Reply(f"All is done for {tag}", pause_seconds=0.005)


async def read_events(response, events):
    """Add each whole event of a stream to the list, as (id, name, data)."""
    fields = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        if line:
            fields[name] = value
        elif "event" in fields:
            events.append((fields.get("id"), fields["event"], json.loads(fields["data"])))
            fields = {}


class Load:
    """Clients that each queue two runs on a thread, follow both, and start over."""

    def __init__(self, http):
        self.http = http
        self.is_up = asyncio.Event()
        self.is_over = False
        self.runs = {}
        self.cut_off = set()

    async def client(self, number):
        for turn in itertools.count():
            if self.is_over:
                return
            thread = f"/threads/client-{number}-{turn // 3}"
            paths = [await self.create(thread) for _ in range(2)]
            await asyncio.gather(*map(self.follow, filter(None, paths)))

    async def create(self, thread):
        tag = uuid.uuid4().hex[:12]
        body = {"assistant_id": "agent", "input": {"messages": [{"role": "user", "content": tag}]}}
        body |= {"if_not_exists": "create", "stream_mode": MODES}
        await self.is_up.wait()
        with contextlib.suppress(httpx.NetworkError, httpx.RemoteProtocolError):
            response = (await self.http.post(f"{thread}/runs", json=body)).raise_for_status()
            path = response.headers["content-location"]
            self.runs[path] = (tag, [])
            return path

    async def follow(self, path):
        _, events = self.runs[path]
        while await self.is_up.wait():
            headers = {"Last-Event-ID": events[-1][0]} if events else {}
            with contextlib.suppress(httpx.NetworkError, httpx.RemoteProtocolError):
                async with self.http.stream("GET", f"{path}/stream", headers=headers) as response:
                    return await read_events(response.raise_for_status(), events)
            if events:
                self.cut_off.add(path)


async def crash_and_check(folder, *, kills, clients, seed, workers=1):
    """Return counts of what happened. Raises AssertionError if a promise was broken."""
    chance = random.Random(seed)
    # Kills this frequent would otherwise make the server give up on an unlucky run.
    env = {"STEPWELL_AUTO_APPROVE": "pay", "STEPWELL_MAX_RUN_ATTEMPTS": str(workers * kills + 1)}
    arguments = ("--config", CONFIG, "--workers", workers)
    with (
        ModelServer(reply) as model,
        ServerProcess(folder, *arguments, env=env | model.env) as server,
    ):
        async with httpx.AsyncClient(base_url=server.url, timeout=90) as http:
            load, victims = Load(http), Counter()
            plan = itertools.cycle(VICTIMS if workers > 1 else VICTIMS[-1:])
            async with asyncio.TaskGroup() as group:
                for number in range(clients):
                    group.create_task(load.client(number))
                for victim in itertools.islice(plan, kills):
                    await _let_work(load, model, chance.randint(1, 6 * clients))
                    await asyncio.sleep(chance.uniform(0, 0.05))
                    await _kill(victim, server, load, chance)
                    victims[f"kills of {victim}"] += 1
                load.is_over = True
                load.is_up.set()
            counts = await _check(load, Path(folder) / "ledger.txt")
    assert "Traceback" not in server.output, server.output
    return counts + victims


async def _kill(victim, server, load, chance):
    if victim == "the server":
        load.is_up.clear()
        server.kill()
        await asyncio.to_thread(server.start)
        return
    # The load goes on meanwhile, on whichever worker lives.
    children = psutil.Process(server.process.pid).children()
    workers = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
    chosen = workers if victim == "every worker" else [chance.choice(workers)]
    replaced = server.output.count(REPLACED) + len(chosen)
    for worker in chosen:
        worker.kill()
    async with asyncio.timeout(90):
        while server.output.count(REPLACED) < replaced:
            await asyncio.sleep(0.05)


async def _let_work(load, model, model_calls):
    # Counting calls, not seconds, puts the kills amid the work on a slow machine too.
    load.is_up.set()
    model.requests.clear()
    async with asyncio.timeout(90):
        while len(model.requests) < model_calls:
            await asyncio.sleep(0.005)


async def _check(load, ledger):
    starts = {}
    for line in ledger.read_text(encoding="utf-8").splitlines():
        tag, receipt = line.split()
        starts.setdefault(tag, []).append(receipt)
    counts = Counter(runs=len(load.runs), resumed=len(load.cut_off))
    positions = {}
    for path, (tag, events) in load.runs.items():
        thread = path.partition("/runs/")[0]
        assert (await load.http.get(path)).json()["status"] == "success", (path, events[-1])
        await _check_stream(load.http, path, tag, events)
        messages = (await load.http.get(f"{thread}/state")).json()["values"]["messages"]
        [position] = [index for index, each in enumerate(messages) if each["content"] == tag]
        assert position > positions.get(thread, -1), "runs keep their order"
        positions[thread] = position
        turn = list(itertools.takewhile(lambda m: m["type"] != "human", messages[position + 1 :]))
        assert turn[-1]["content"] == f"All is done for {tag}"
        counts += _check_calls(turn, events, starts)
    return counts


async def _check_stream(http, path, tag, events):
    replay = []
    async with http.stream("GET", f"{path}/stream", headers={"Last-Event-ID": "-1"}) as response:
        await read_events(response, replay)
    assert events == replay, "what was seen across restarts is what is stored"
    assert [id for id, _, _ in events] == [str(n + 1) for n in range(len(events))]
    assert [data for _, name, data in events if name == "values"][-1]["answer"].endswith(tag)
    chunks = [data[0] for _, name, data in events if name == "messages"]
    # An answer that a kill cut short starts again as a new message.
    text = "".join(chunk["content"] for chunk in chunks if chunk["id"] == chunks[-1]["id"])
    assert text == f"All is done for {tag}"


def _check_calls(turn, events, starts):
    tags = {c["id"]: c["args"]["tag"] for m in turn for c in m.get("tool_calls", ())}
    results = {m["tool_call_id"]: m for m in turn if m["type"] == "tool"}
    assert (
        len(tags) == 4 == sum(m["type"] == "tool" for m in turn) and tags.keys() == results.keys()
    )
    updates = [data.get("execute_tool") or {} for _, name, data in events if name == "updates"]
    streamed = [(m["tool_call_id"], m["content"]) for u in updates for m in u.get("messages", ())]
    assert sorted(streamed) == sorted((id, m["content"]) for id, m in results.items())
    counts = Counter(calls=4)
    for id, result in results.items():
        receipts = starts.get(tags[id], [])
        assert result["name"] == "look" or len(receipts) <= 1, "a side effect was repeated"
        if result["status"] == "success":
            assert receipts[-1] in result["content"], "a finished call was run again"
        else:
            assert result["name"] == "pay" and "unknown" in result["content"], result
            counts["reported unknown"] += 1
    return counts
