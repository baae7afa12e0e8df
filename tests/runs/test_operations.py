"""What docs/operations.md and docs/storage.md tell an operator."""

import asyncio
import json
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest
import typer.main
import yaml

from benchmarks.speed.processes import Family
from stepwell.cli.app import app
from stepwell.settings import load_settings
from tests.runs.steps import events, finish, join, say, select
from tests.support.docs import ROOT, examples
from tests.support.model import call


@pytest.fixture
def calculating(model):
    """A model that makes one call and then answers in 100 words."""

    def reply(body):
        asked = body["messages"][-1]["role"] == "tool"
        return "word " * 100 if asked else call("calculate", expression="2+2")

    model.script = [reply]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
async def test_a_worker_reports_its_health_its_metrics_and_no_message_text(
    on_postgres, open_engine, calculating, monkeypatch
):
    monkeypatch.setenv("STEPWELL_LOG_FORMAT", "json")
    command = [sys.executable, "-m", "stepwell", "worker"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            url = re.search(r"http://[\d.:]+", worker.stderr.readline())[0]
            async with open_engine("gateway", None) as gateway:
                run = await gateway.runs.create("", "t", say("a private question", "agent"))
                assert (await join(gateway, run)).status == "success"
            line = json.loads(worker.stderr.readline())
            with httpx2.Client(base_url=url, trust_env=False) as http:
                statuses = [http.get(path).status_code for path in ("/ok", "/ready", "/info")]
                metrics = http.get("/metrics").text
        finally:
            worker.terminate()
        assert (worker.stderr.read(), worker.wait()) == ("", 0)
    assert statuses == [200, 200, 404]
    assert (line["run_id"], line["status"]) == (run["run_id"], "success")
    assert line.keys() == json.loads(examples("docs/operations.md", "json")[0]).keys()
    assert "stepwell_model_seconds_count 2.0" in metrics
    assert 'stepwell_tool_seconds_count{status="success",tool="calculate"} 1.0' in metrics
    assert re.search(r'stepwell_tokens_total\{kind="output"\} [1-9]', metrics)
    page = (ROOT / "docs/operations.md").read_text(encoding="utf-8")
    assert [name for name in re.findall(r"`(stepwell_\w+)`", page) if name not in metrics] == []


async def test_the_database_work_of_a_run_stays_small(
    postgres, open_engine, calculating, monkeypatch
):
    """Run it with -s to print what one run costs the database."""
    monkeypatch.setenv("STEPWELL_DATABASE_URL", postgres.new_database())
    server = Family(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))

    def read_meters():
        [meters] = select(
            "SELECT txid_snapshot_xmax(txid_current_snapshot()),"
            " (pg_current_wal_insert_lsn() - '0/0') / 1000,"
            " (SELECT sum(pg_total_relation_size(relid)) / 1000 FROM pg_stat_user_tables"
            "  WHERE relname IN ('threads', 'labels', 'runs', 'checkpoints', 'writes', 'parts')),"
            " pg_total_relation_size('events') / 1000"
        )
        return [*map(float, meters), server.cpu_seconds() * 1000]

    async def one_run():
        thread = await engine.threads.create("")
        spec = say("What is 2+2?", "agent", stream_mode=["messages-tuple", "updates"])
        run = await engine.runs.create("", thread["thread_id"], spec)
        assert (await events(engine, run))[-1][1] == "updates"

    async with open_engine(graphs=None) as engine:
        await asyncio.gather(*(one_run() for _ in range(4)))
        for at_once, rounds in ((1, 12), (16, 2)):
            before = read_meters()
            for _ in range(rounds):
                await asyncio.gather(*(one_run() for _ in range(at_once)))
            used = [(b - a) / at_once / rounds for a, b in zip(before, read_meters(), strict=True)]
            names = ("commits", "WAL kB", "kept kB", "events kB", "CPU ms")
            print(at_once, "at once:", {n: round(v, 1) for n, v in zip(names, used, strict=True)})
            assert used[0] < 25 and used[2] < 60


def test_the_documented_and_containerised_commands_are_ones_that_we_have():
    blocks = examples("docs/operations.md", "sh")
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    commands = [line[1:] for line in lines if line[:1] == ["stepwell"]]
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    commands += [services[name]["command"] for name in ("server", "worker")]
    commands += [json.loads((ROOT / "Dockerfile").read_text().rpartition("\nCMD ")[2])]
    for words in commands:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("stepwell", words).args == []


async def test_the_documented_examples_run(open_engine, calculating, capsys):
    [example] = examples("docs/storage.md", "python")
    await asyncio.to_thread(exec, example, {})
    assert "word word" in capsys.readouterr().out
    async with open_engine() as engine:
        await finish(engine, "t", say("hi"))
        select(*examples("docs/operations.md", "sql"))
    with closing(sqlite3.connect("backup.db")) as backup:
        assert backup.execute("SELECT count(*) FROM threads").fetchall() == [(2,)]
    assert (load_settings().home / "stepwell.db").exists()
