"""Routes

Each request is repeated for 0.1 s and the median is shown, so a slow one is timed once. Small is
one of everything, with texts of 100 characters and an upload of 4 kB. Large is 2,000 threads, 100
turns in the thread that is used, 1,000 each of assistants, crons, store items and files, 100
results or runs at a time, texts of 100,000 characters and an upload of 4 MB.
"""

import functools

from benchmarks.speed import timings
from benchmarks.speed.errors import Failure
from benchmarks.speed.load import for_each, median_ms
from benchmarks.speed.timings.inputs import Scale, fill, prose

table = timings.table

_CRON = {"assistant_id": "agent", "schedule": "0 0 29 2 *", "input": {"messages": ["Hello"]}}


async def measure(lab, sheet):
    for end in timings.ENDS:
        async with lab.started("stepwell", "agent") as server:
            routes = _Routes(server, Scale.of(end, lab.sizes))
            await routes.prepare()
            for name, timing in routes.entries():
                await timings.record(sheet, name, end, timing())


class _Routes:
    """Each entry is a name, and a function that times it. Reads go first, on data of known size."""

    def __init__(self, server, scale):
        self._server = server
        self._scale = scale
        self._request = server.client.request
        self._seconds = server.lab.sizes.sample_seconds
        self._text = prose(scale.chars)

    async def prepare(self):
        post = self._server.client.post
        self._thread = f"/threads/{await fill(self._server, self._scale)}"

        async def add(number):
            item = {"namespace": ["notes", f"n{number}"], "key": "k", "value": {"n": number}}
            await self._request("PUT", "/store/items", item)
            await post("/runs/crons", _CRON)
            await post("/assistants", {"graph_id": "agent", "metadata": {"n": number}})

        await for_each(range(self._scale.records), add)
        self._item = {"namespace": ["big"], "key": "k", "value": {"text": self._text}}
        await self._request("PUT", "/store/items", self._item)
        await for_each(
            range(self._scale.records), lambda n: self._request("PUT", f"/files/{n}.txt", b"")
        )
        [run] = await self._server.client.get(f"{self._thread}/runs?limit=1")
        self._run = f"{self._thread}/runs/{run['run_id']}"

    def entries(self):
        return (*self.reads(), *self.writes(), *self.runs(), *self.files())

    def reads(self):
        page, thread = {"limit": self._scale.page}, self._thread
        for path in ("/ok", "/ready", "/info", "/metrics", "/openapi.json", "/", "/v1/models"):
            yield self._plain("GET", path)
        for path in ("", "/graph", "/schemas", "/subgraphs"):
            yield self._plain("GET", f"/assistants/agent{path}")
        for kind in ("/assistants", "/threads", "/runs/crons"):
            yield self._plain("POST", f"{kind}/search", page)
            yield self._plain("POST", f"{kind}/count", {})
        yield self._plain("POST", "/threads/search", {"values": {"answer": "none"}}, "by state")
        for path in (thread, f"{thread}/state", f"{thread}/runs?limit={self._scale.page}"):
            yield self._plain("GET", path)
        yield self._plain("POST", f"{thread}/history", {"limit": 10})
        yield self._plain("GET", f"{thread}/branches")
        yield "`GET /threads/{id}/branches/{id}`", self._timed(self._branch, self._head)
        answer = self._text.replace("\n", " **21.5**\n\n- ")[: self._scale.chars]
        yield self._plain("POST", "/console/markdown", {"answers": [{"text": answer}]})
        for path in ("", "/join", "/stream"):
            yield self._plain("GET", f"{self._run}{path}")
        yield self._plain("GET", "/store/items?namespace=big&key=k")
        yield self._plain("POST", "/store/items/search", {"namespace_prefix": ["notes"], **page})
        search = {"namespace_prefix": ["notes"], "filter": {"n": 0}}
        yield self._plain("POST", "/store/items/search", search, "by value")
        yield self._plain("POST", "/store/namespaces", page)

    def writes(self):
        metadata = {"metadata": {"text": self._text}}
        yield self._plain("PUT", "/store/items", self._item)
        yield self._plain("POST", "/assistants", {"graph_id": "agent", **metadata})
        yield self._plain("POST", "/runs/crons", _CRON | {"input": {"messages": [self._text]}})
        yield self._plain("POST", "/threads", metadata)
        yield self._plain("PATCH", self._thread, {"metadata": {"title": "Weather"}})
        yield self._plain("POST", f"{self._thread}/copy")
        yield "`DELETE /threads/{id}`", self._timed(self._delete, self._copy)
        yield "`POST /threads/prune`", self._timed(self._prune, self._copy)
        yield "`POST /threads/{id}/state`", self._timed(self._update, self._copy)

    def runs(self):
        order = self._server.order

        def chat(text, **more):
            return {"model": "agent", "messages": [{"role": "user", "content": text}], **more}

        def call(text):
            params = {"name": "agent", "arguments": {"question": text}}
            return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

        yield self._asking("/runs/wait", order)
        yield self._asking("/runs/stream", order)
        yield self._asking("/v1/chat/completions", chat)
        yield self._asking("/mcp", call)
        yield "`POST /threads/{id}/runs/wait`", self._timed(self._turn, self._copy)
        yield (
            "`POST /threads/{id}/commands`, with its events",
            self._timed(self._events, self._copy),
        )
        yield "`POST /threads/{id}/runs/{id}/cancel`", self._timed(self._cancel, self._delayed)
        yield self._plain(
            "POST", "/runs/batch", [order("Hi", after_seconds=3600)] * self._scale.page
        )

    def files(self):
        path, content = "/files/notes.txt", self._text.encode() * 40

        def upload():
            return self._request("PUT", path, content)

        yield f"`PUT {path}`", self._timed(upload)
        yield self._plain("GET", path)
        yield self._plain("GET", "/files")
        yield f"`DELETE {path}`", self._timed(lambda _: self._request("DELETE", path), upload)

    def _timed(self, action, before=None):
        async def timing():
            # The first use of a route can import something.
            await median_ms(action, 0, before)
            return await median_ms(action, self._seconds, before)

        return timing

    def _plain(self, method, path, body=None, note=""):
        shown = path.replace(self._run, "/threads/{id}/runs/{id}").partition("?")[0]
        name = f"`{method} {shown.replace(self._thread, '/threads/{id}')}` {note}".strip()
        return name, self._timed(functools.partial(self._request, method, path, body))

    def _asking(self, path, body_for):
        async def ask():
            job = self._server.lab.model.job(plan="chat")
            reply = await self._request("POST", path, body_for(f"{job.question}\n{self._text}"))
            if job.answer.encode() not in reply.body:
                raise Failure(f"the reply lacks the answer: {reply.body[-200:]!r}")

        return f"`POST {path}`", self._timed(ask)

    async def _copy(self):
        return (await self._server.client.post(f"{self._thread}/copy", None))["thread_id"]

    async def _delete(self, thread):
        await self._request("DELETE", f"/threads/{thread}")

    async def _prune(self, thread):
        body = {"thread_ids": [thread], "strategy": "keep_latest"}
        await self._request("POST", "/threads/prune", body)

    async def _update(self, thread):
        body = {"values": {"messages": ["Thank you."]}, "as_node": "summarise"}
        await self._request("POST", f"/threads/{thread}/state", body)

    async def _turn(self, thread):
        await self._server.run(thread=thread, plan="chat")

    async def _events(self, thread):
        job = self._server.lab.model.job(plan="chat")
        command = {"id": 1, "method": "run.start", "params": self._server.order(job.question)}
        started = await self._server.client.post(f"/threads/{thread}/commands", command)
        since = started["meta"]["applied_through_seq"]
        wanted = {"channels": ["messages", "values", "lifecycle"], "since": since}
        path = f"/threads/{thread}/stream/events"
        reply = await self._request("POST", path, wanted, until=b'"completed"')
        if job.answer.encode() not in reply.body:
            raise Failure(f"the events lack the answer: {reply.body[-200:]!r}")

    async def _head(self):
        return (await self._server.client.get(f"{self._thread}/branches"))[-1]["checkpoint_id"]

    async def _branch(self, checkpoint):
        await self._request("GET", f"{self._thread}/branches/{checkpoint}")

    async def _delayed(self):
        order = self._server.order("Hi", after_seconds=3600)
        return (await self._server.client.post(f"{self._thread}/runs", order))["run_id"]

    async def _cancel(self, run):
        await self._request("POST", f"{self._thread}/runs/{run}/cancel?wait=true")
