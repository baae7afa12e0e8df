"""Public projects start with their `langgraph.json` unchanged, and finish a run.

Clone the repositories below into one folder, and name it in REAL_PROJECTS. REAL_PROJECTS_PYTHON
is a Python 3.12 that has Stepwell and the projects' dependencies. The two projects with OpenAI
embeddings also need `cl100k_base` in TIKTOKEN_CACHE_DIR, since nothing may be downloaded.
"""

import os
import socket
import sys
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import jwt
import pytest
from langgraph_sdk.client import SyncLangGraphClient

from checks.providers import ANSWER, Providers
from tests.support.server import ServerProcess

FOLDER = os.environ.get("REAL_PROJECTS")
PYTHON = os.environ.get("REAL_PROJECTS_PYTHON", sys.executable)
SECRET = "a secret that signs the check's own tokens"
TOKEN = jwt.encode({"aud": "authenticated", "role": "user"}, jwt.Key.load(SECRET, "HS256"))
CHAT = {"messages": [{"role": "user", "content": "I keep bees."}]}
EMAIL = {"author": "a@example.com", "to": "b@example.com", "subject": "Hi", "email_thread": "Tea?"}

pytestmark = pytest.mark.skipif(not FOLDER, reason="REAL_PROJECTS names no folder")


@dataclass
class Project:
    """`calls` are the tools that the model calls, and `fields` the values that it gives."""

    graph: str
    calls: tuple = ()
    fields: dict = field(default_factory=dict)
    request: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    then: object = lambda client, thread: None
    answer: str = ANSWER


def needs_a_login(client, thread):
    assert httpx.get(client.http.client.base_url.join(f"/threads/{thread}")).status_code == 401


def has_a_memory(client, thread):
    [item] = client.store.search_items([], query="bees")["items"]
    assert item["score"] == pytest.approx(1)


def ran_its_second_graph(client, thread):
    [later, _] = client.runs.list(thread)
    client.runs.join(thread, later["run_id"])
    assert client.runs.get(thread, later["run_id"])["status"] == "success"


def has_a_task(client, thread):
    assert client.store.search_items(["todo"])["items"]


def answers(path, text):
    def check(client, thread):
        assert text in client.http.client.get(path).text

    return check


def goes_on_when_approved(client, thread):
    assert client.threads.get(thread)["status"] == "interrupted"
    approval = {"input": {}, "command": {"resume": [{"type": "accept"}]}}
    assert "Email sent" in str(client.runs.wait(thread, "email_assistant_hitl", **approval))


PROJECTS = {
    "custom-auth": Project("agent", then=needs_a_login, env={"SUPABASE_JWT_SECRET": SECRET}),
    "open_deep_research": Project(
        "Deep Researcher", ("ConductResearch", "think_tool"), then=needs_a_login
    ),
    "memory-agent": Project(
        "agent", ("upsert_memory",), request={"context": {"unknown": 1}}, then=has_a_memory
    ),
    "memory-template": Project(
        "chatbot",
        request={"config": {"configurable": {"user_id": "ada", "delay_seconds": 3}}},
        then=ran_its_second_graph,
    ),
    "langchain-academy/module-5/studio": Project(
        "memory_agent",
        ("UpdateMemory",),
        {"update_type": "todo", "deadline": None},
        then=has_a_task,
    ),
    "gemini-fullstack-langgraph-quickstart/backend": Project(
        "agent", then=answers("/app/", "Frontend not built")
    ),
    "open-swe": Project(
        "agent",
        ("ls",),
        {"path": "/"},
        # Its desktop mode works on a folder, and needs neither GitHub nor a sandbox service.
        request={"config": {"configurable": {"source": "desktop", "local_project_path": "."}}},
        env={"SANDBOX_TYPE": "local", "OPEN_SWE_LOCAL_PROJECTS_FILE": "folders.json"},
        then=answers("/health", "healthy"),
    ),
    "with-langgraph-python/apps/agent": Project("sample_agent", ("query_data",)),
    "streaming-cookbook/python/ui-react": Project("agent"),
    "deepagents/examples/deep_research": Project(
        "research", ("task", "think_tool"), {"subagent_type": "research-agent"}
    ),
    "agents-from-scratch": Project(
        "email_assistant_hitl",
        ("write_email", "Done"),
        {"classification": "respond"},
        request={"input": {"email_input": EMAIL}},
        then=goes_on_when_approved,
        answer="write_email",
    ),
    "react-agent": Project("agent", request={"context": {"system_prompt": "Be brief."}}),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_a_public_project_runs_unchanged(name, tmp_path):
    project, config = PROJECTS[name], Path(FOLDER, name, "langgraph.json")
    (tmp_path / "folders.json").write_text('["."]')
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with Providers(project.calls, project.fields) as model:
        # One of them would otherwise call itself at the default port.
        env = model.environment() | project.env | {"LANGGRAPH_URL": f"http://127.0.0.1:{port}"}
        env["TMPDIR"] = str(tmp_path)
        server = ServerProcess(tmp_path, "--config", config, env=env, python=PYTHON)
        server.port = port
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with server, httpx.Client(base_url=server.url, headers=headers, timeout=90) as http:
            try:
                run_once(SyncLangGraphClient(http), project)
            finally:
                print(server.output)
        assert model.requests and not model.calls


def run_once(client, project):
    for assistant in client.assistants.search(limit=100):
        assert client.assistants.get_graph(assistant["assistant_id"])["nodes"]
        assert client.assistants.get_schemas(assistant["assistant_id"])
    thread = client.threads.create()["thread_id"]
    request = {"input": CHAT, "stream_mode": ["values", "messages-tuple"], **project.request}
    parts = list(client.runs.stream(thread, project.graph, stream_subgraphs=True, **request))
    assert [part.data for part in parts if part.event == "error"] == []
    assert project.answer in str(client.threads.get_state(thread, subgraphs=True))
    assert client.threads.get_history(thread)
    project.then(client, thread)
