"""An edit of a thread's state that replaces values, where an ordinary one merges them."""

import operator
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from pydantic import SecretStr

from stepwell.api import create_app
from stepwell.settings import Settings
from tests.api.conftest import connect
from tests.support.server import serving


@dataclass
class Login:
    since: date
    password: SecretStr
    share: float


class State(MessagesState):
    log: Annotated[list[str], operator.add]
    best: Annotated[int | None, lambda old, new: max(old, new)]
    logins: dict[str, Login]
    report: str


def begin(state):
    login = Login(date(2024, 1, 1), SecretStr("open sesame"), 0.5)
    return {"messages": [("ai", "one"), ("ai", "two")], "log": ["begin"], "logins": {"a": login}}


def finish(state):
    login, said = state["logins"]["a"], [message.content for message in state["messages"]]
    return {"report": f"{login.since:%b} {login.password.get_secret_value()} {login.share} {said}"}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    graph = StateGraph(State).add_node(begin).add_node(finish)
    graph.add_node("work", lambda name: {"log": [name]}).add_edge("work", "finish")
    graph.add_conditional_edges("begin", lambda state: [Send("work", "x"), Send("work", "y")])
    graphs = {"g": graph.add_edge(START, "begin").compile()}
    app = create_app(Settings(home=tmp_path_factory.mktemp("home")), graphs=graphs)
    with serving(app) as url, connect(url) as http:
        yield http


@pytest.fixture
def paused(http):
    thread = f"/threads/{http.post('/threads', json={}).json()['thread_id']}"
    run = {"assistant_id": "g", "input": {}, "interrupt_before": ["work"]}
    return thread, http.post(f"{thread}/runs/wait", json=run).json()


def test_replaced_values_keep_their_types_and_the_same_tasks_run_next(http, paused):
    thread, values = paused
    values["logins"]["a"] |= {"since": "2024-03-01", "share": 1}
    messages = [values["messages"][1] | {"content": "2"}, {"role": "user", "content": "3"}]
    edit = {"messages": messages, "log": ["edited"], "best": 4, "logins": values["logins"]}
    assert http.post(f"{thread}/state", json={"values": edit, "replace": True}).status_code == 200
    assert http.get(f"{thread}/state").json()["metadata"]["source"] == "update"
    final = http.post(f"{thread}/runs/wait", json={"assistant_id": "g"}).json()
    assert (final["log"], final["best"]) == (["edited", "x", "y"], 4)
    assert final["report"] == "Mar open sesame 1.0 ['2', '3']"


@pytest.mark.parametrize(
    ("values", "cause"),
    [({"lgo": []}, "no key 'lgo'"), ([1], "give an object"), ({"messages": [7]}, "not valid")],
)
def test_a_replacement_that_the_state_cannot_take_changes_nothing(http, paused, values, cause):
    thread, _ = paused
    before = http.get(f"{thread}/state").json()
    reply = http.post(f"{thread}/state", json={"values": values, "replace": True})
    assert reply.status_code == 422 and cause in reply.json()["detail"]
    assert http.get(f"{thread}/state").json() == before
