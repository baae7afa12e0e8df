"""What the tests of the engine do again and again."""

import asyncio
import inspect
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from stepwell.runs.records import RunSpec
from stepwell.runs.storage.schema import TABLES
from stepwell.settings import load_settings
from tests.support.postgres import query


def work(*calls, **options):
    options = {"if_not_exists": "create"} | options
    return RunSpec("work", input={"calls": list(calls)} if calls else None, **options)


def say(text, graph="chat", **options):
    message = {"role": "user", "content": text}
    return RunSpec(graph, input={"messages": [message]}, if_not_exists="create", **options)


async def join(engine, run, owner=""):
    return await engine.runs.join(owner, None, run["run_id"])


async def finish(engine, thread_id, spec, owner=""):
    return await join(engine, await engine.runs.create(owner, thread_id, spec), owner)


async def events(engine, run, **options):
    """The run's events to its end, as (id, name, data)."""
    return [
        (event.id, event.name, json.loads(event.data))
        async for batch in engine.runs.stream("", None, run["run_id"], **options)
        for event in batch
    ]


async def status(engine, run):
    return (await engine.runs.get("", None, run["run_id"]))["status"]


async def log(engine, thread_id):
    return (await engine.states.get("", thread_id))["values"].get("log", [])


async def until(condition):
    """Wait for something that only a file or another process can tell."""
    async with asyncio.timeout(60):
        while not (await met if inspect.isawaitable(met := condition()) else met):
            await asyncio.sleep(0.01)


def ledger():
    return Path("ledger").read_text().splitlines() if Path("ledger").exists() else []


async def started(name, times=1):
    await until(lambda: ledger().count(f"start {name}") >= times)


async def stored(engine, thread_id, name):
    """Wait until a call's result is durable."""

    async def is_stored():
        return name in await log(engine, thread_id)

    await until(is_stored)


def open_gate(name):
    Path(name).touch()


def select(statement):
    """Look into the database behind the engine's back."""
    settings = load_settings()
    if settings.database_url:
        return query(settings.database_url.get_secret_value(), statement)
    with closing(sqlite3.connect(settings.home / "stepwell.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def row_counts():
    counts = select("SELECT " + ", ".join(f"(SELECT count(*) FROM {table})" for table in TABLES))
    return {table: count for table, count in zip(TABLES, counts[0], strict=True) if count}
