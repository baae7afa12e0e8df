import json
from datetime import UTC, datetime

import pytest

from stepwell.runs.engine import Engine
from stepwell.runs.records import Page, RunSpec, timestamp
from stepwell.runs.streaming.signals import CLOCK
from stepwell.settings import load_settings
from tests.runs.conftest import database, on_postgres  # noqa: F401
from tests.support.loopback import Loopback, Response
from tests.support.model import call, error

MORNING = "0 8 * * *"


def obey(body):
    """A message such as `schedule {"task": …}` is a call. Its result is the answer."""
    last = body["messages"][-1]
    name, _, args = last["content"].partition(" ")
    if last["role"] == "tool":
        return last["content"]
    if name == "fail":
        return error(402, "Insufficient Balance")
    return call(name, **json.loads(args)) if args.startswith("{") else f"Done: {last['content']}"


def order(name, /, **args):
    return f"{name} {json.dumps(args, ensure_ascii=False)}"


@pytest.fixture
def obedient(model):
    model.script = [obey]
    return model


@pytest.fixture
def phone(monkeypatch):
    """Where STEPWELL_NOTIFY points."""
    with Loopback(lambda request: Response({})) as server:
        monkeypatch.setenv("STEPWELL_NOTIFY", server.url.replace("http", "json") + "/secret-path")
        yield server


def serve(role="server", **settings):
    """With a short timeout, the engine looks at its schedules often."""
    quick = {"drain_seconds": 0.01} | ({} if load_settings().database_url else QUICK)
    return Engine(load_settings(**quick | settings), role=role)


QUICK = {"worker_timeout_seconds": 0.25}


class Chat:
    def __init__(self, engine, thread="t", who="", **context):
        self.engine, self.thread, self.who, self.context = engine, thread, who, context

    async def run(self, **fields):
        spec = RunSpec("agent", if_not_exists="create", **fields)
        run = await self.engine.runs.create(self.who, self.thread, spec)
        return (await self.engine.runs.join(self.who, run["thread_id"], run["run_id"])).values

    async def say(self, text, **fields):
        return await self.run(input={"messages": [("user", text)]}, context=self.context, **fields)

    async def approve(self):
        """As most clients do, with no context."""
        return await self.run(command={"resume": "approve"})

    async def schedule(self, task, when=MORNING):
        state = await self.say(order("schedule", task=task, when=when))
        assert "__interrupt__" in state, state["answer"]
        return json.loads((await self.approve())["answer"])

    async def listed(self):
        state = await self.say(order("manage_schedules"))
        return [each["task"] for each in json.loads(state["answer"])["schedules"]]

    async def said(self):
        thread = await self.engine.threads.get(self.who, self.thread)
        return [message.content for message in thread["values"]["messages"]]

    async def scheduled_runs(self):
        runs = await self.engine.runs.list(self.who, self.thread, Page(100))
        return [run for run in runs if "cron_id" in run["metadata"]]


async def make_due(engine, seconds_ago=0):
    """Time passes."""

    async def work(sql):
        await sql.run("UPDATE crons SET due_at = ?", timestamp(-seconds_ago))
        sql.signal(CLOCK)

    await engine.services.database.write(work)


def is_ahead(schedule):
    return datetime.fromisoformat(schedule["next_at"]) > datetime.now(UTC)


def asked(state):
    return state["__interrupt__"][0]["value"]["action_requests"][0]
