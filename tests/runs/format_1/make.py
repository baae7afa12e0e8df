"""Makes the fixtures in this folder. Run it from the repository, with the Python of Stepwell 0.1.0:

    /path/to/0.1.0/bin/python -m tests.runs.format_1.make

`stepwell.db.gz` is that release's SQLite file. `postgres.sql.gz` is `pg_dump` of its tables, and of
the rows of Procrastinate's. In each, a server was killed in the middle of a run.
"""

import asyncio
import gzip
import multiprocessing
import os
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from stepwell import __version__
from stepwell.runs.catalog import load_graphs
from stepwell.runs.engine import Engine
from stepwell.runs.records import RunSpec
from stepwell.runs.storage.schema import MIGRATIONS, TABLES
from stepwell.settings import load_settings
from tests.runs.format_1 import shop
from tests.runs.steps import finish, say, until
from tests.support.model import ModelServer, call
from tests.support.postgres import PostgresServer

HERE = Path(__file__).parent.absolute()


def order(wait_for="", assistant="shop", **options):
    return RunSpec(assistant, input={"wait_for": wait_for}, if_not_exists="create", **options)


def open_engine(role):
    settings = load_settings()
    return Engine(settings, load_graphs(settings) | {"shop": shop.graph}, role)


async def work_until_killed():
    Path("workspace").mkdir()
    Path("workspace/notes.txt").write_text("old")
    async with open_engine("server") as engine:
        await finish(engine, "approval", say("Write new in notes.txt.", "agent"))
        await finish(engine, "paused", order("answer"), owner="ann")
        await engine.threads.create("", "empty", metadata={"topic": "tea"})
        await engine.assistants.create("", "shop", assistant_id="mine")
        await engine.assistants.update("", "mine", name="Second")
        await engine.store("").aput(("notes",), "a", {"n": 1})
        await engine.store("").aput(("notes",), "b", {"n": 2})
        await engine.runs.create("", "later", order(after_seconds=30))
        await engine.runs.create("", "killed", order("gate"))
        await engine.runs.create("", "killed", order("behind"))
        await until(Path("waiting").exists)
        os._exit(9)


def serve():
    asyncio.run(work_until_killed())


async def leave_work(on_postgres):
    async with open_engine("command") as engine:
        await engine.threads.create("", "ticking")
        await engine.crons.create("", "ticking", order("tick", "mine"), schedule="* * * * * *")
        await engine.crons.create("", None, order("tock"), schedule="* * * * * *")
    if on_postgres:
        # A run whose job nobody has taken. It is placed before the gateway's first look around.
        engine = await open_engine("gateway").__aenter__()
        for chore in engine._chores:
            chore.cancel()
        await engine.runs.create("", "waiting", order("job"))
        await engine.__aexit__()


def fill(folder, url=""):
    folder.mkdir()
    os.chdir(folder)
    with ModelServer(call("write_file", path="notes.txt", content="new")) as model:
        os.environ.update(model.env, STEPWELL_HOME=str(folder / "home"), STEPWELL_DATABASE_URL=url)
        server = multiprocessing.get_context("fork").Process(target=serve)
        server.start()
        server.join()
    assert server.exitcode == 9
    asyncio.run(leave_work(bool(url)))


def dump(server, url, *options):
    command = [server.programs / "pg_dump", "--inserts", "--no-owner", *options, url]
    text = subprocess.run(command, capture_output=True, check=True).stdout
    return re.sub(rb"(?m)^(\\|--|SELECT pg_catalog.set_config).*\n", b"", text)


def main(folder):
    assert (__version__, len(MIGRATIONS)) == ("0.1.0", 1)
    fill(folder / "sqlite")
    with closing(sqlite3.connect("home/stepwell.db")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (HERE / "stepwell.db.gz").write_bytes(gzip.compress(Path("home/stepwell.db").read_bytes()))
    with PostgresServer("fsync=off") as server:
        fill(folder / "postgres", url := server.new_database())
        ours = [f"--table=stepwell.{table}" for table in (*TABLES, "migrations", "workers")]
        jobs = [f"--table=stepwell.procrastinate_{table}" for table in ("workers", "jobs")]
        text = dump(server, url, *ours) + dump(server, url, "--data-only", *jobs)
    (HERE / "postgres.sql.gz").write_bytes(gzip.compress(text))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
