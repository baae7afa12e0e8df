"""Memory and schedules

Recall, notes and schedules are timed as tools, routes and commands. Large is 10,000 messages in 100
threads, with 15 notes and 15 schedules.
"""

import functools
import itertools
import statistics

from benchmarks.speed import timings
from benchmarks.speed.errors import Failure
from benchmarks.speed.load import for_each, median_ms
from benchmarks.speed.timings.commands import run_command
from benchmarks.speed.timings.inputs import Scale, prose

table = timings.table

TOOLS = {"recall", "remember", "forget", "schedule", "manage_schedules"}
"""They work only inside a run, so they are timed here."""

_USER = {"user": "local", "timezone": "Asia/Shanghai"}
_LARGE_LIST = 15
_MESSAGE_CHARS = 500
_RARE = "quince"
_CALLS = 3


async def measure(lab, sheet):
    for end in timings.ENDS:
        async with lab.started("stepwell", "lent") as server:
            user = _User(server)
            await user.prepare(Scale.of(end, lab.sizes))
            for name, timing in (*user.routes(), *user.tools(), *user.commands()):
                await timings.record(sheet, name, end, timing())


class _User:
    """Each entry is a name, and a function that times it."""

    def __init__(self, server):
        self._server = server
        self._numbers = itertools.count()

    async def prepare(self, scale):
        text = prose(scale.page * scale.turns * _MESSAGE_CHARS)
        said = [text[at : at + _MESSAGE_CHARS] for at in range(0, len(text), _MESSAGE_CHARS)]
        said[0] += f" {_RARE}"
        self._query = f"{_RARE} {text[:40]}"
        threads = ({"messages": said[n :: scale.page]} for n in range(scale.page))
        await for_each(threads, self._run)
        for _ in range(min(scale.page, _LARGE_LIST)):
            await self._note()
            await self._schedule()

    def routes(self):
        search = f"/messages?query={self._query.replace(' ', '+')}"
        yield "`GET /messages`, the first, which indexes", self._route("GET", search, seconds=0)
        yield "`GET /messages`", self._route("GET", search)
        yield "`GET /memory`", self._route("GET", "/memory?user=local")
        yield "`GET /schedules`", self._route("GET", "/schedules")
        yield "`DELETE /memory/{id}`", self._route("DELETE", "/memory/{}?user=local", self._note)
        yield "`DELETE /schedules/{id}`", self._route("DELETE", "/schedules/{}", self._schedule)

    def tools(self):
        note, task = {"text": "Likes tea."}, {"task": "Say the weather.", "when": "0 8 * * *"}
        yield "`recall`", self._tool("recall", {"query": self._query}, _RARE)
        yield "`remember`", self._tool("remember", note, "kept", calls=1)
        yield "`forget`", self._tool("forget", note, "deleted", calls=1)
        yield "`schedule`", self._tool("schedule", task, "next_at")
        yield "`manage_schedules`", self._tool("manage_schedules", {}, "weather")

    def commands(self):
        yield "`threads search`", self._command("threads", "search", _RARE)
        yield "`memory`", self._command("memory")
        yield "`memory delete`", self._command("memory", "delete", before=self._note)
        yield "`schedules`", self._command("schedules")
        yield "`schedules cancel`", self._command("schedules", "cancel", before=self._schedule)

    def _route(self, method, path, before=None, seconds=None):
        async def request(*given):
            reply = await self._server.client.request(method, path.format(*given))
            if method == "GET" and not reply.json():
                raise Failure(f"{path} found nothing")

        return self._timed(request, before, seconds)

    def _command(self, *words, before=None):
        def run(*given):
            return run_command(self._server, *words, *given, "--config", "langgraph.json")

        return self._timed(run, before)

    def _timed(self, action, before, seconds=None):
        seconds = self._server.lab.sizes.sample_seconds if seconds is None else seconds
        return functools.partial(median_ms, action, seconds, before)

    def _tool(self, name, arguments, expected, calls=_CALLS):
        async def timing():
            done = [await self._call(name, **arguments) for _ in range(calls)]
            if expected not in (result := str(done[-1]["result"])):
                raise Failure(f"the result lacks {expected!r}: {result[:200]}")
            return statistics.median(state["ms"] for state in done)

        return timing

    async def _note(self):
        await self._call("remember", text=f"Fact {next(self._numbers)}: {prose(100)}")
        return (await self._server.client.get("/memory?user=local"))[-1]["id"]

    async def _schedule(self):
        made = await self._call("schedule", task=f"Task {next(self._numbers)}", when="in 30 days")
        return made["result"]["id"]

    async def _call(self, tool, **arguments):
        return await self._run({"tool": tool, "arguments": arguments})

    async def _run(self, given):
        order = {"assistant_id": "lent", "input": given, "context": _USER}
        thread = await self._server.new_thread()
        state = await self._server.client.post(f"/threads/{thread}/runs/wait", order)
        if "__error__" in state:
            raise Failure(f"a run ended with {state}")
        return state
