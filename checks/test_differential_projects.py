"""A project's own app, its `http` section and its own client, on both servers."""

import json
import re
import shutil

from checks.test_differential import compare, observe
from tests.support.docs import ROOT
from tests.support.server import ServerProcess

SITE = """
from contextlib import asynccontextmanager
from fastapi import FastAPI, Request
from own_graphs import RESOURCES, client

@asynccontextmanager
async def lifespan(app):
    RESOURCES["pool"] = "open"
    yield

app = FastAPI(lifespan=lifespan)

@app.middleware("http")
async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["x-stamp"] = "yes"
    return response

@app.get("/")
@app.get("/ok")
def home():
    return "home"

@app.post("/size")
async def size(request: Request):
    return len(await request.body())

@app.post("/ask")
async def ask():
    return await client.runs.wait(None, "echo", input={})
"""
CONFIG = {
    "dependencies": ["."],
    "graphs": {name: f"own_graphs:{name}" for name in ("echo", "caller", "needy")},
    "auth": {"path": "own_auth:auth"},
    "http": {
        "app": "shared_site:app",
        "configurable_headers": {"includes": ["x-team-*"], "excludes": ["*-secret"]},
        "disable_store": True,
    },
    "package_manager": "uv",
}
ADA = {"Authorization": "ada", "X-Team-Id": "7", "X-Team-Secret": "s", "X-Other": "8"}


async def scenario(client, see):
    async def ask(method, path, **options):
        reply = await client.http.client.request(method, path, **options)
        return [reply.headers.get("x-stamp"), reply.json() if reply.is_success else None]

    await see("home", ask("GET", "/"))
    await see("probe", ask("GET", "/ok"))
    await see("any body", ask("POST", "/size", content=b"\xff\xfe"))
    await see("own client in a route", ask("POST", "/ask"))
    await see("turned off", ask("POST", "/store/namespaces", json={}, headers=ADA))
    for label, graph, options in (
        ("headers", "echo", {}),
        ("lifespan", "needy", {}),
        ("own client in a node", "caller", {"input": {"way": "async"}}),
        ("options for others", "echo", {"config": {"run_id": "r", "more": 1}, "context": {"a": 1}}),
    ):
        await see(label, client.runs.wait(None, graph, headers=ADA, **{"input": {}} | options))
    await see("its thread is the user's", client.threads.count(headers=ADA))
    await see("and no other's", client.threads.count(headers={"Authorization": "bob"}))


async def test_a_projects_own_app_and_client_behave_as_on_the_reference(langgraph_dev, tmp_path):
    shutil.copytree(ROOT / "tests/api/own_project", tmp_path, dirs_exist_ok=True)
    graphs = tmp_path / "own_graphs.py"
    # The reference has no blocking client of its own, and this scenario calls none.
    graphs.write_text(graphs.read_text().replace("\nassert sync_client", "\n# "))
    (tmp_path / "shared_site.py").write_text(SITE)
    (tmp_path / "langgraph.json").write_text(json.dumps(CONFIG))
    reference = langgraph_dev("langgraph.json", "--allow-blocking", "--n-jobs-per-worker", "8")
    theirs = await observe(reference, scenario, set())
    with ServerProcess(tmp_path, "--config", "langgraph.json") as server:
        ours = await observe(server.url, scenario, set())
    # Both are among the listed differences: a stateless run's place, and the host's bookkeeping.
    listed = re.compile(r"location: |^/probe/result/1/services: ")
    assert [line for line in compare(ours, theirs, "") if not listed.search(line)] == []
