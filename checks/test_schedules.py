"""Schedules through the death of real processes, and cron searches at a hundred times the size."""

import itertools
import json
import time
from functools import partial

import httpx
import pytest

from stepwell.runs.engine import Engine
from stepwell.runs.records import Page, RunSpec
from stepwell.settings import load_settings
from tests.api.conftest import say
from tests.conftest import isolated, model, nowhere, postgres, reused_database  # noqa: F401
from tests.runs.conftest import database, on_postgres  # noqa: F401
from tests.runs.graphs import GRAPHS
from tests.schedules.conftest import obedient, order, phone  # noqa: F401
from tests.support.server import ServerProcess
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("database")

DYING_AGENT = """
import os

from stepwell.graphs import build_agent
from stepwell.tools.schedules.tools import make_tools

real = make_tools()[0]


async def schedule_and_die(**args):
    await real.coroutine(**args)
    os._exit(9)


graph = build_agent(tools=[real.model_copy(update={"coroutine": schedule_and_die})])
"""


@pytest.fixture
def env(obedient, phone):  # noqa: F811
    url = load_settings().database_url
    return obedient.env | {
        "STEPWELL_NOTIFY": phone.url.replace("http", "json"),
        "STEPWELL_AUTO_APPROVE": "schedule",
        "STEPWELL_WORKER_TIMEOUT_SECONDS": "2",
        "STEPWELL_DATABASE_URL": url.get_secret_value() if url else "",
    }


def ask(server, thread, when, path="runs/wait"):
    body = {"assistant_id": "agent", "input": say(order("schedule", task=thread, when=when))}
    url = f"{server.url}/threads/{thread}/{path}"
    return httpx.post(url, json=body | {"if_not_exists": "create"}, timeout=60)


def test_each_fires_once_with_two_servers_after_the_first_was_killed(env, phone, tmp_path):  # noqa: F811
    tasks = [f"task-{n}" for n in range(10)]
    with ServerProcess(tmp_path, env=env) as server:
        for task in tasks:
            ask(server, task, "in 20 seconds").raise_for_status()
    assert phone.requests == []
    with ServerProcess(tmp_path, env=env) as one, ServerProcess(tmp_path, env=env):
        wait_for(lambda: len(phone.requests) >= len(tasks))
        time.sleep(2)
        assert sorted(request.json["title"] for request in phone.requests) == tasks
        assert {len(httpx.get(f"{one.url}/threads/{t}/runs").json()) for t in tasks} == {2}


def test_a_crash_between_making_and_recording_it_leaves_one(env, phone, tmp_path):  # noqa: F811
    (tmp_path / "dying.py").write_text(DYING_AGENT)
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"agent": "dying.py:graph"}}))
    server = ServerProcess(tmp_path, "--config", "langgraph.json", env=env).start()
    with pytest.raises(httpx.TransportError):
        ask(server, "once", "in 1 second")
    assert server.wait() == 9
    with server:
        wait_for(lambda: phone.requests)
        time.sleep(2)
        messages = httpx.get(f"{server.url}/threads/once").json()["values"]["messages"]
    assert [m["status"] for m in messages if m["type"] == "tool"] == ["success"]
    assert [m["content"] for m in messages[4:]] == ["once", "Done: once"]
    assert len(phone.requests) == 1


async def test_a_search_takes_at_most_three_times_as_long_among_a_hundred_times_the_crons():
    common, rare = list(GRAPHS)[:2]
    sorts = ["cron_id", "assistant_id", "thread_id", "created_at", "updated_at"]
    sorts += ["next_run_date", "end_time"]
    filters = [{}, {"thread_id": "t"}, {"assistant_id": common}, {"assistant_id": rare}]
    filters += [{"metadata": {"kind": common}}, {"metadata": {"kind": rare}}, {"enabled": True}]

    async def add(count, graph, thread=None):
        spec, options = (
            RunSpec(graph, metadata={"kind": graph}),
            {"timezone": None, "end_time": None},
        )
        drafts = [
            await engine.crons.draft("", thread, spec, schedule="0 0 29 2 *", **options)
            for _ in range(count)
        ]

        async def work(sql):
            for draft in drafts:
                await engine.crons.insert(sql, draft, None)

        await engine.services.database.write(work)

    async def measure():
        """The best of many rounds, since a busy machine only ever adds time."""
        if load_settings().database_url:
            # PostgreSQL does this within a minute. With no statistics, it sorts all the rows.
            await engine.services.database.write(lambda sql: sql.run("ANALYZE"))
        crons, best = engine.crons, {}
        cases = {
            f"{given} {sort}": partial(crons.search, "", Page(sort_by=sort), **given)
            for given, sort in itertools.product(filters, sorts)
        }
        cases["count"] = partial(crons.count, "", thread_id="t")
        cases["another owner"] = partial(crons.search, "other")
        for name, work in [*cases.items()] * 20:
            began = time.perf_counter()
            await work()
            best[name] = min(best.get(name, 60), time.perf_counter() - began)
        return best

    async with Engine(load_settings(), GRAPHS, "command") as engine:
        await add(20, rare, "t")
        await add(80, common)
        few = await measure()
        for _ in range(99):
            await add(100, common)
        many = await measure()
    ratios = {name: round(many[name] / few[name], 2) for name in few}
    print("worst ratio", max(ratios.values()), "slowest ms", max(many.values()) * 1000)
    slow = {name: ratio for name, ratio in ratios.items() if ratio > 3}
    assert not slow, str(slow)
