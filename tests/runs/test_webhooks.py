"""Webhooks, sent to receivers on loopback. Every other address is refused before it is reached."""

import asyncio
import json
import threading
from pathlib import Path

import pytest

from stepwell.errors import SettingsError
from stepwell.runs.catalog import read_config
from stepwell.runs.engine import Engine
from stepwell.runs.errors import Invalid
from stepwell.settings import load_settings
from tests.api.conftest import serve  # noqa: F401
from tests.runs.graphs import GRAPHS
from tests.runs.processes import kill
from tests.runs.steps import finish, select, started, until, work
from tests.support.loopback import Loopback, Response

NEW = {"if_not_exists": "create"}


@pytest.fixture(autouse=True)
def receiver(monkeypatch):
    """Answers with each of `replies` and then with 200. At /slow it first waits for `gate`."""

    def handle(request):
        if request.path == "/slow":
            server.gate.wait(60)
        return server.replies.pop(0) if server.replies else {}

    with Loopback(handle) as server:
        server.replies, server.gate = [], threading.Event()
        monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", server.url.removeprefix("http://"))
        yield server
        server.gate.set()


async def received(receiver, count=1):
    await until(lambda: len(receiver.requests) >= count)
    return [request.json for request in receiver.requests]


async def settled():
    await until(lambda: not select("SELECT 1 FROM deliveries"))


def configured(http=None, **section):
    config = {"graphs": {"work": "tests.runs.graphs:work"}, "webhooks": section, "http": http}
    Path("langgraph.json").write_text(json.dumps(config))
    return Engine(load_settings(drain_seconds=0.01), GRAPHS, config=read_config("langgraph.json"))


async def test_a_run_reports_its_end_however_that_comes(engine, receiver):
    async def start(thread_id, call, **options):
        spec = work(call, webhook=receiver.url, metadata={"call": call}, **NEW, **options)
        run = await engine.runs.create("", thread_id, spec)
        if "hold" in call:
            await started(call)
        return run["run_id"]

    run_id = await start(None, "plain")
    await start("f", "fail")
    await start("a", "ask")
    await engine.runs.cancel("", "c", await start("c", "hold-cancel"))
    await engine.runs.cancel("", "r", await start("r", "hold-undo"), action="rollback")
    await engine.runs.cancel("", "w", await start("w", "later", after_seconds=60))
    await start("d", "hold-delete")
    await engine.threads.delete("", "d")

    sent = {each["metadata"]["call"]: each for each in await received(receiver, 7)}
    assert {k: (v["status"], v.get("error", {}).get("error")) for k, v in sent.items()} == {
        "plain": ("success", None),
        "fail": ("error", "ValueError"),
        "ask": ("success", None),
        "hold-cancel": ("interrupted", "UserInterrupt"),
        "hold-undo": ("rollback", "UserRollback"),
        "later": ("interrupted", "UserInterrupt"),
        "hold-delete": ("interrupted", "UserInterrupt"),
    }
    plain = sent["plain"]
    assert (plain["run_id"], plain["values"]["log"]) == (run_id, ["plain", "closed"])
    assert plain["created_at"] < plain["run_started_at"] < plain["run_ended_at"]
    assert plain["run_ended_at"] < plain["webhook_sent_at"]
    assert sent["ask"]["values"] == {"calls": ["ask"], "log": []}
    assert sent["ask"]["interrupts"][0]["value"] == "ask"
    assert sent["later"]["run_started_at"] is sent["hold-delete"]["values"] is None


async def test_a_retry_outlives_the_server_and_the_thread(database, open_engine, receiver):
    receiver.replies = [Response(status=503)]
    async with open_engine() as engine:
        await finish(engine, "t", work("a", webhook=receiver.url, **NEW))
        await received(receiver)
        await engine.threads.delete("", "t")
    async with open_engine():
        first, second = await received(receiver, 2)
        await settled()
    assert second["values"] == first["values"] == {"calls": ["a"], "log": ["a", "closed"]}


async def test_a_send_that_a_kill_cut_short_is_repeated(children, open_engine, receiver):
    child = children.start((None, work("a", webhook=f"{receiver.url}/slow")))
    await received(receiver)
    kill(child)
    receiver.gate.set()
    async with open_engine():
        first, second = await received(receiver, 2)
    assert first["run_id"] == second["run_id"]


async def test_two_servers_send_each_once_and_wait_for_no_slow_receiver(
    engine, open_engine, receiver
):
    async with open_engine():
        await engine.runs.create_batch("", [work("a", webhook=f"{receiver.url}/slow")] * 8)
        await received(receiver, 8)
        await finish(engine, None, work("b", webhook=receiver.url))
        await received(receiver, 9)
        receiver.gate.set()
        await settled()
    assert len({each.json["run_id"] for each in receiver.requests}) == len(receiver.requests) == 9


@pytest.mark.parametrize("status", [307, 404])
async def test_a_redirect_or_a_refusal_is_final(open_engine, receiver, status, caplog):
    receiver.replies = [Response(status=status, headers={"Location": f"{receiver.url}/on"})]
    async with open_engine() as engine:
        await finish(engine, None, work("a", webhook=f"{receiver.url}/?token=hush"))
        await settled()
    assert len(receiver.requests) == 1
    [facts] = [record.facts for record in caplog.records if "given up" in record.message]
    assert facts["cause"] == f"HTTP {status}"
    assert "hush" not in str(facts)


async def test_the_address_is_checked_again_at_sending(open_engine, receiver, monkeypatch):
    async with open_engine("command") as engine:
        await finish(engine, None, work("a", webhook=receiver.url))
    assert select("SELECT 1 FROM deliveries")
    monkeypatch.delenv("STEPWELL_PRIVATE_HOSTS")
    async with open_engine():
        await settled()
    assert not receiver.requests


def test_every_kind_of_run_takes_a_webhook_and_refuses_an_unlisted_host(serve, receiver):  # noqa: F811
    http = serve(graphs=GRAPHS)
    thread = "/threads/" + http.post("/threads", json={}).json()["thread_id"]
    paths = [f"{on}/runs{how}" for on in ("", thread) for how in ("", "/wait", "/stream", "/crons")]

    def send(path, url):
        body = {"assistant_id": "work", "input": {"calls": ["a"]}, "webhook": url}
        body |= {"schedule": "* * * * * *"} if "crons" in path else {}
        return http.post(path, json=[body] if "batch" in path else body)

    with Loopback(lambda _: {}) as unlisted:
        by_name = receiver.url.replace("127.0.0.1", "localhost")
        with_password = receiver.url.replace("//", "//me:pw@")
        for number, path in enumerate([*paths, "/runs/batch"]):
            for url in (unlisted.url, by_name, with_password, "/done", "file:///done"):
                refused = send(path, url)
                assert (refused.status_code, "`webhook`" in refused.text) == (422, True)
            made = send(path, f"{receiver.url}/{number}")
            assert made.status_code == 200
            if "crons" in path:
                cron = f"/runs/crons/{made.json()['cron_id']}"
                assert http.patch(cron, json={"webhook": unlisted.url}).status_code == 422
        asyncio.run(until(lambda: len({request.path for request in receiver.requests}) == 9))
    assert not unlisted.requests


async def test_the_config_adds_headers_and_limits_fields(receiver, monkeypatch):
    monkeypatch.setenv("LG_WEBHOOK_TOKEN", "hush-1234")
    headers = {"Authorization": "Bearer ${{ env.LG_WEBHOOK_TOKEN }}"}
    rules = {"require_https": False, "allowed_domains": ["127.0.0.1"]}
    async with configured(headers=headers, url=rules, allowed_fields=["status"]) as engine:
        await finish(engine, None, work("a", webhook=receiver.url))
        assert await received(receiver) == [{"status": "success"}]
        files = [file for file in engine.settings.home.glob("stepwell.db*") if file.is_file()]
    assert receiver.requests[0].headers["Authorization"] == "Bearer hush-1234"
    assert files
    assert not any(b"hush" in file.read_bytes() for file in files if file.exists())


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({}, "only https"),
        ({"require_https": False, "allowed_domains": ["*.example.com"]}, "allowed_domains"),
        ({"require_https": False, "allowed_ports": [443]}, "allowed_ports"),
        ({"require_https": False, "disable_loopback": True}, "disables"),
        ({"max_url_length": 10}, "longer than 10"),
    ],
)
async def test_the_config_narrows_the_urls(receiver, rules, cause):
    async with configured(url=rules) as engine:
        with pytest.raises(Invalid, match=cause):
            await engine.runs.create("", None, work("a", webhook=receiver.url))


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"url": {"alowed_domains": []}}, "webhooks.url.alowed_domains"),
        ({"headers": {"A": "${{ env.HOME }}"}}, "named LG_WEBHOOK_"),
        ({"headers": {"A": "${{ env.LG_WEBHOOK_UNSET }}"}}, "not set"),
        ({"headers": {"A": "hush\nB: c"}}, "one line"),
    ],
)
async def test_a_wrong_section_stops_the_start(section, cause):
    with pytest.raises(SettingsError, match=cause) as raised:
        async with configured(**section):
            pass
    assert "hush" not in str(raised.value)


async def test_the_config_can_turn_webhooks_off(receiver):
    async with configured(http={"disable_webhooks": True}) as engine:
        await finish(engine, None, work("a", webhook=receiver.url))
        await settled()
    assert not receiver.requests
