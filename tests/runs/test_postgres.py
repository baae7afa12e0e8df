"""What only several processes on PostgreSQL can show."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from stepwell.errors import SettingsError
from stepwell.runs.errors import Conflict, Unavailable
from stepwell.runs.storage.schema import TABLES
from stepwell.runs.to_json import jsonable
from stepwell.settings import load_settings
from tests.runs.graphs import chat, note
from tests.runs.processes import kill, needs_signals, place
from tests.runs.steps import (
    events,
    finish,
    join,
    ledger,
    log,
    open_gate,
    row_counts,
    say,
    select,
    started,
    status,
    until,
    work,
)
from tests.support.postgres import query


@pytest.fixture
async def gateway(on_postgres, open_engine):
    async with open_engine("gateway") as engine:
        yield engine


async def note_lost_runs(engine):
    def on_record(record):
        if "taken from this process" in record.getMessage():
            note(f"let go {os.getpid()}")

    logging.getLogger("stepwell.runs").addFilter(on_record)
    await place(engine)


async def start_worker(children, script=place):
    child = children.start(script=script)
    await until(lambda: f"up {child.pid}" in ledger())
    return child


async def test_a_run_is_streamed_approved_and_cancelled_through_any_server(
    gateway, open_engine, children
):
    await start_worker(children)
    async with open_engine("gateway") as other:
        run = await gateway.runs.create("", "t", work("ask", stream_mode=["updates"]))
        assert "__interrupt__" in (await events(other, run))[-1][2]
        assert (await finish(other, "t", work(command={"resume": 1}))).values["log"][0] == "ask=1"
        run = await gateway.runs.create("", "t", work("hold"))
        await started("hold")
        await other.runs.cancel("", "t", run["run_id"])
        assert (await join(gateway, run)).status == "interrupted"


@needs_signals
async def test_a_frozen_worker_that_wakes_late_writes_nothing_and_frees_nothing(gateway, children):
    frozen = await start_worker(children, script=note_lost_runs)
    names = ("hold-1", "hold-2", "c")
    runs = [await gateway.runs.create("", "t", work(name)) for name in names]
    await started("hold-1")
    os.kill(frozen.pid, signal.SIGSTOP)
    successor = await start_worker(children)
    open_gate("hold-1")
    await started("hold-2")
    before = row_counts()
    os.kill(frozen.pid, signal.SIGCONT)
    await until(lambda: f"let go {frozen.pid}" in ledger())
    assert row_counts() == before
    assert [await status(gateway, run) for run in runs] == ["success", "running", "pending"]
    kill(successor)
    open_gate("hold-2")
    assert (await join(gateway, runs[-1])).values["log"][::2] == list(names)


async def test_only_a_run_that_must_reach_another_process_gets_a_job(gateway, children):
    for name in ("a", "hold", "c"):
        await gateway.runs.create("", "t", work(name))
    jobs = "SELECT runs.spec FROM procrastinate_jobs JOIN runs ON runs.id = (args ->> 'run')::int"
    assert ['"a"' in spec for (spec,) in select(jobs)] == [True]
    await start_worker(children)
    await started("hold")
    await until(lambda: not select(jobs))


async def test_a_worker_with_every_slot_busy_still_rescues_runs(gateway, open_engine, children):
    doomed = await start_worker(children)
    run = await gateway.runs.create("", "t", work("hold-1"))
    await started("hold-1")
    await gateway.drain()
    async with open_engine("command") as watcher, open_engine(concurrent_runs=1) as full:
        kill(doomed)
        await full.runs.create("", "other", work("hold-2"))
        await started("hold-2")

        async def is_rescued():
            return await status(watcher, run) == "pending"

        await until(is_rescued)
        open_gate("hold-1")
        open_gate("hold-2")
        assert (await join(full, run)).status == "success"


async def test_a_worker_listens_again_after_it_could_not_reconnect(
    on_postgres, postgres, open_engine
):
    ((database,),) = select("SELECT current_database()")
    listeners = f"pg_stat_activity WHERE datname = '{database}' AND query LIKE 'LISTEN%procrast%'"

    def administer(statement):
        return query(postgres.url(), statement)

    def refusals():
        return (postgres.folder / "log").read_text().count("not currently accepting")

    async with open_engine():
        await until(lambda: administer(f"SELECT 1 FROM {listeners}"))
        before = refusals()
        administer(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
        try:
            administer(f"SELECT pg_terminate_backend(pid, 5000) FROM {listeners}")
            await until(lambda: refusals() > before)
        finally:
            administer(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
        await until(lambda: administer(f"SELECT 1 FROM {listeners}"))


async def test_a_worker_beats_again_after_a_heartbeat_failed(on_postgres, postgres, open_engine):
    async with open_engine():
        ((now,),) = select("SELECT now()")
        beats = f"SELECT last_heartbeat FROM procrastinate_workers WHERE last_heartbeat > '{now}'"
        await until(lambda: select(beats))
        select("ALTER TABLE procrastinate_workers ADD CONSTRAINT no_beat CHECK (false) NOT VALID")
        try:
            await until(lambda: 'constraint "no_beat"' in (postgres.folder / "log").read_text())
            before = select(beats)
        finally:
            select("ALTER TABLE procrastinate_workers DROP CONSTRAINT no_beat")
        await until(lambda: select(beats) != before)


async def test_a_run_and_its_job_are_written_together_or_not_at_all(gateway):
    select("ALTER TABLE procrastinate_jobs ADD CONSTRAINT broken CHECK (false)")
    try:
        with pytest.raises(Unavailable):
            await gateway.runs.create("", "t", work("a"))
    finally:
        select("ALTER TABLE procrastinate_jobs DROP CONSTRAINT broken")
    assert row_counts() == {}


async def test_a_lost_job_is_replaced(gateway, children):
    run = await gateway.runs.create("", "t", work("a"))
    select("DELETE FROM procrastinate_jobs")
    await start_worker(children)
    assert (await join(gateway, run)).status == "success"


@pytest.mark.parametrize("fault", ["dropped connections", "a restart"])
async def test_a_run_outlives_database_faults_and_the_worker_carries_on(
    on_postgres, postgres, open_engine, fault
):
    async with open_engine() as engine:
        run = await engine.runs.create("", "t", work("hold", stream_mode=["updates"]))
        following = asyncio.create_task(events(engine, run))
        await started("hold")
        if fault == "a restart":
            await asyncio.to_thread(postgres.stop)
            open_gate("hold")
            with pytest.raises(Unavailable):
                await engine.check_ready()
            await asyncio.to_thread(postgres.start)
        else:
            ours = "application_name LIKE 'server%'"
            select(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}")
            open_gate("hold")
        assert [list(data) for _, _, data in await following][1:] == [["plan"], ["call"], ["close"]]
        assert (await finish(engine, "t", work("b"))).values["log"][::2] == ["hold", "b"]
    assert ledger() == ["start hold", "start b"]


async def test_processes_that_start_together_migrate_once_and_fire_each_tick_once(
    postgres, open_engine, children, monkeypatch
):
    monkeypatch.setenv("STEPWELL_DATABASE_URL", postgres.new_database())
    workers = [children.start() for _ in range(3)]
    async with open_engine("gateway") as engine:
        await until(lambda: all(f"up {worker.pid}" in ledger() for worker in workers))
        await engine.crons.create("", None, work("tick"), schedule="* * * * * *")
        await started("tick", 2)
    assert select("SELECT version FROM migrations ORDER BY 1") == [(1,), (2,)]
    ticks = Counter(created[:19] for (created,) in select("SELECT created_at FROM runs"))
    assert set(ticks.values()) == {1}


async def test_a_worker_is_given_only_runs_of_graphs_that_it_has(gateway, open_engine):
    waiting = await gateway.runs.create("", None, work("a"))
    async with open_engine(graphs={"chat": chat}):
        assert (await finish(gateway, None, say("hi"))).status == "success"
    assert await status(gateway, waiting) == "pending"


async def test_the_doctor_can_tell_whether_workers_share_the_workspace(on_postgres, open_engine):
    from stepwell.runs.storage.postgres.workspace import ask_workers

    async with open_engine(), open_engine(workspace="elsewhere"):
        answers = await ask_workers(load_settings())
    assert sorted(shared for _, shared in answers) == [False, True]
    assert list(Path("workspace").iterdir()) == []


async def test_an_installation_is_copied_whole_and_only_once(postgres, open_engine, monkeypatch):
    from stepwell.runs.transfer import copy_to_postgres

    url = postgres.new_database()
    async with open_engine() as engine:
        await finish(engine, "chat", say("你好\x00"), owner="ann")
        run = await engine.runs.create("", "t", work("ask"))
        await join(engine, run)
        await engine.assistants.create("", "work")
        await engine.crons.create("", "t", work("a"), schedule="0 0 1 1 *")
        await asyncio.gather(
            *(engine.store("").aput(("n",), f"é{n}", {}, ttl=9) for n in range(600))
        )
        before = jsonable(await engine.states.history("ann", "chat")), await events(engine, run)
        with pytest.raises(Conflict, match="in use"):
            await copy_to_postgres(load_settings(database_url=url))
    counts = row_counts()
    monkeypatch.setenv("STEPWELL_DATABASE_URL", url)
    command = [sys.executable, "-m", "stepwell", "database", "copy"]
    assert "found equal" in subprocess.run(command, capture_output=True, text=True).stdout
    assert row_counts() == counts
    # A new table is to be filled above, or named here.
    unfilled = "deletions deliveries holds notes postings segments spans value_labels vectors"
    assert sorted(TABLES.keys() - counts.keys()) == unfilled.split()
    with pytest.raises(Conflict, match="already holds"):
        await copy_to_postgres(load_settings())
    async with open_engine() as engine:
        assert (
            jsonable(await engine.states.history("ann", "chat")),
            await events(engine, run),
        ) == before
        await finish(engine, "t", work(command={"resume": 1}))
        assert await log(engine, "t") == ["ask=1", "closed"]
        assert (await finish(engine, "new", work("a"))).status == "success"


async def test_a_wrong_address_is_named_without_its_password(postgres, open_engine):
    absent = postgres.url("absent").replace("stepwell@", "stepwell:hunter2@")
    for url, error in (
        (absent, Unavailable),
        (f"{absent}?hunter2", SettingsError),
        ("mysql://me:hunter2@127.0.0.1/db", SettingsError),
    ):
        with pytest.raises(error) as raised:
            await open_engine(database_url=url).__aenter__()
        assert "hunter2" not in str(raised.value)
