"""Commands

A command's time includes starting Python. The sizes are those of `routes`, and the FishBase index
has 100 or 36,000 made-up species. `agentcp` is not timed, because it needs its network.
"""

import asyncio
import functools
import subprocess

import orjson

from benchmarks.speed import timings
from benchmarks.speed.errors import Failure
from benchmarks.speed.load import median_ms
from benchmarks.speed.processes import output_of
from benchmarks.speed.servers import WORKER
from benchmarks.speed.timings.inputs import Scale, fill, prose, write_fish_tables

table = timings.table

_INITIALIZE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


async def measure(lab, sheet):
    for end in timings.ENDS:
        scale = Scale.of(end, lab.sizes)
        async with lab.started("stepwell", "agent") as server:
            thread = await fill(server, scale)
            await server.stop()
            for name, action, before in _entries(server, thread, scale):
                timing = median_ms(action, lab.sizes.sample_seconds, before)
                await timings.record(sheet, name, end, timing)


def _entries(server, thread, scale):
    """Each is a name, what is timed, and what makes its argument beforehand."""
    run, ask = functools.partial(run_command, server), functools.partial(_ask, server)
    tables = write_fish_tables(server.folder / "tables", scale.species)

    def copy(url):
        return run("database", "copy", STEPWELL_DATABASE_URL=url)

    async def duplicate():
        await server.start()
        made = await server.client.post(f"/threads/{thread}/copy", None)
        await server.stop()
        return made["thread_id"]

    yield "`--help`", lambda: run("--help"), None
    yield "`fishbase sync`", lambda: run("fishbase", "sync", "--from", tables), None
    yield "`doctor`", lambda: run("doctor"), None
    yield "`threads`", lambda: run("threads", "--limit", scale.page), None
    yield "`threads show`", lambda: run("threads", "show", thread), None
    yield "`resume`, with nothing left to do", lambda: run("resume", thread), None
    yield "`ask`", lambda: ask("ask", "-", more=prose(scale.chars)), None
    yield "`ask --thread`", lambda: ask("ask", "-", "--thread", thread), None
    yield "`chat --thread`, one turn", lambda: ask("chat", "--thread", thread), None
    yield "`mcp`, until it answers", lambda: _greet_mcp(server), None
    yield "`database copy`", copy, lambda: server.lab.postgres().create_database()
    yield "`threads delete`", lambda doomed: run("threads", "delete", doomed, "--yes"), duplicate
    yield "`serve`, until it answers", lambda _: server.start(), server.stop
    two_workers = f"{server.kind.arguments} --workers 2"
    yield "`serve --workers 2`, until one answers", lambda _: server.start(two_workers), server.stop
    yield "`worker`, until it answers", lambda _: server.start(WORKER), server.stop


async def run_command(server, *arguments, given="", **variables):
    env, seconds = server.env | variables, server.lab.sizes.patience_seconds
    where = {"cwd": server.folder, "env": env, "timeout": seconds}
    return await output_of(server.python, "-m", "stepwell", *arguments, given=given, **where)


async def _ask(server, *arguments, more=""):
    job = server.lab.model.job(plan="chat")
    printed = await run_command(server, *arguments, given=f"{job.question}\n{more}")
    server.lab.model.check(job, printed.strip())


async def _greet_mcp(server):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = server.spawn("-m", "stepwell", "mcp", **pipes)
    greeting = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _INITIALIZE}
    with process.popen.stdin as requests, process.popen.stdout as replies:
        try:
            requests.write(orjson.dumps(greeting) + b"\n")
            async with asyncio.timeout(server.lab.sizes.patience_seconds):
                reply = await asyncio.to_thread(replies.readline)
        finally:
            await process.stop()
    if b'"result"' not in reply:
        raise Failure(f"the greeting was answered with {reply[:200]!r}")
