"""A secret in the state is real for the graph, and masked wherever a client can look."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any, TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Secret, SecretBytes, SecretStr, v1

from stepwell.api import create_app
from tests.support.server import serving

WORD = "hunter2"
MODES = ["values", "updates", "tasks", "checkpoints", "debug", "events", "custom"]


class Login(BaseModel):
    password: SecretStr


class OldLogin(v1.BaseModel):
    password: v1.SecretStr


@dataclasses.dataclass
class Vault:
    held: Any


class State(TypedDict):
    token: SecretStr
    others: list[Any]
    lengths: list[int]


def sign_in(state, writer):
    class Local(SecretStr):
        pass

    held = Vault((SecretBytes(WORD.encode()), Secret[str](WORD), Local(WORD)))
    writer(held)
    return {
        "token": SecretStr(WORD),
        "others": [Login(password=WORD), OldLogin(password=WORD), held],
    }


def use(state):
    interrupt({"token": state["token"]})
    login, old, vault = state["others"]
    secrets = [state["token"], login.password, old.password, *vault.held]
    assert type(state["token"]) is SecretStr
    return {"lengths": [len(secret.get_secret_value()) for secret in secrets]}


graph = StateGraph(State).add_sequence([sign_in, use]).add_edge(START, "sign_in").compile()


class Account(BaseModel):
    token: SecretStr | None = None
    logins: list[Login] = []
    length: int = 0


def measure(state):
    secrets = [state.token, state.logins[0].password]
    return {"length": sum(len(secret.get_secret_value()) for secret in secrets)}


account = StateGraph(Account).add_node(measure).add_edge(START, "measure").compile()


@contextlib.contextmanager
def client_of(name):
    config = Path("langgraph.json")
    config.write_text(json.dumps({"graphs": {"g": f"{__name__}:{name}"}}))
    with serving(create_app(config=config)) as url, httpx.Client(base_url=url) as http:
        yield http


def test_what_a_client_sends_for_a_secret_field_is_masked_in_the_state():
    with client_of("account") as http:
        thread = "/threads/" + http.post("/threads", json={}).json()["thread_id"]
        given = {"token": WORD, "logins": [{"password": WORD}]}
        ended = http.post(f"{thread}/runs/wait", json={"assistant_id": "g", "input": given})
        http.post(f"{thread}/state", json={"values": {"token": WORD * 2}}).raise_for_status()
        shown = ended.text + http.get(thread).text + http.post(f"{thread}/history", json={}).text
    assert ended.json()["length"] == 2 * len(WORD)
    assert WORD not in shown


def test_secrets_reach_the_graph_and_no_client():
    with client_of("graph") as http:
        thread = "/threads/" + http.post("/threads", json={}).json()["thread_id"]

        def look():
            return [
                http.get(thread),
                http.get(f"{thread}/state"),
                http.post(f"{thread}/history", json={}),
                http.post("/threads/search", json={"extract": {"token": "values.token"}}),
                http.get(f"{thread}/runs/{http.get(f'{thread}/runs').json()[0]['run_id']}/join"),
            ]

        start = {"assistant_id": "g", "input": {"lengths": []}, "stream_mode": MODES}
        replies = [http.post(f"{thread}/runs/stream", json=start), *look()]
        resume = {"assistant_id": "g", "command": {"resume": "go"}}
        ended = http.post(f"{thread}/runs/wait", json=resume)
        replies += [ended, *look()]
        guessed = http.post("/threads/search", json={"values": {"token": WORD}}).json()
    assert [reply.url.path for reply in replies if WORD in reply.text] == []
    assert all('"token":"**********"' in reply.text for reply in replies)
    assert ended.json()["lengths"] == [len(WORD)] * 6
    assert ended.json()["others"][:2] == [{"password": "**********"}] * 2
    assert guessed == []
