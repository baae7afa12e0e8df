"""Assistants, threads, state, crons and the store, through the official client."""

from datetime import UTC, datetime

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from tests.api.conftest import LOG, say


def test_an_assistant_keeps_its_versions_and_runs_with_the_chosen_one(client, mark):
    api = client.assistants
    key = api.create("steps", context={"word": "one"}, metadata=mark)["assistant_id"]
    assert api.update(key, context={"word": "two"}, name="Wordy")["version"] == 2
    assert client.runs.wait(None, key, input=LOG)["log"][1] == "two"
    assert [version["version"] for version in api.get_versions(key)] == [2, 1]
    assert api.search(metadata=mark, select=["name"]) == [{"name": "Wordy"}]
    api.set_latest(key, 1)
    assert client.runs.wait(None, key, input=LOG)["log"][1] == "one"
    with pytest.raises(ConflictError):
        api.create("steps", assistant_id=key)
    api.delete(key)
    assert api.count(metadata=mark) == 0


def test_pages_say_whether_another_follows(client, mark):
    for name in "abcd":
        client.assistants.create("steps", name=name, metadata=mark)
    query = {"metadata": mark, "limit": 2, "sort_by": "name", "sort_order": "asc"}
    query |= {"select": ["name"], "response_format": "object"}
    assert [client.assistants.search(offset=offset, **query) for offset in (0, 2)] == [
        {"assistants": [{"name": "a"}, {"name": "b"}], "next": "2"},
        {"assistants": [{"name": "c"}, {"name": "d"}], "next": None},
    ]


@pytest.mark.parametrize(("xray", "is_open"), [(False, False), (0, False), (True, True), (1, True)])
def test_a_drawing_opens_subgraphs_when_asked(client, xray, is_open):
    nodes = {node["id"] for node in client.assistants.get_graph("nested", xray=xray)["nodes"]}
    assert ("inner:ask" in nodes, "inner" in nodes) == (is_open, not is_open)


def test_schemas_describe_a_graph_and_its_subgraphs(client):
    schemas = client.assistants.get_schemas("steps")
    assert schemas["context_schema"]["properties"]["word"]["default"] == "plain"
    assert schemas["state_schema"]["properties"]["log"]["type"] == "array"
    assert client.assistants.get_subgraphs("nested")["inner"]["input_schema"]["required"] == ["log"]


def test_a_thread_can_have_any_printable_name(client):
    name, created = "北京 trip?#1", []
    client.runs.wait(
        name, "steps", input=LOG, if_not_exists="create", on_run_created=created.append
    )
    assert client.threads.get(name)["values"]["log"][0] == "x"
    assert client.runs.get(name, created[0]["run_id"])["thread_id"] == name


def test_a_search_returns_the_parts_asked_for(client, mark):
    thread = client.threads.create(metadata=mark)["thread_id"]
    client.runs.wait(thread, "chat", input=say("hi"))
    paths = {
        "last": "values.messages[-1].content",
        "past": "values.messages[9]",
        "no": "config.a.b",
    }
    assert client.threads.search(metadata=mark, select=["status"], extract=paths) == [
        {"status": "idle", "extracted": {"last": "It is four", "past": None, "no": None}}
    ]
    assert client.threads.count(metadata=mark, status="busy") == 0


def test_a_thread_is_copied_pruned_and_deleted(client, thread):
    api = client.threads
    values = client.runs.wait(thread, "steps", input=LOG)
    assert api.update(thread, metadata={"a": 1}, ttl=5, return_minimal=True) is None
    copy = api.copy(thread)["thread_id"]
    assert api.prune([thread], strategy="keep_latest") == {"pruned_count": 1}
    assert [state["values"] for state in api.get_history(thread)] == [values]
    api.delete(thread)
    with pytest.raises(NotFoundError):
        api.get_state(thread)
    assert len(api.get_history(copy)) == 4
    assert api.get(copy)["metadata"]["a"] == 1


def test_a_thread_starts_from_supersteps_or_not_at_all(client, mark):
    def create(node):
        steps = [{"updates": [{"values": LOG, "as_node": node}]}]
        return client.threads.create(graph_id="steps", metadata=mark, supersteps=steps)

    with pytest.raises(UnprocessableEntityError):
        create("nowhere")
    assert client.threads.count(metadata=mark) == 0
    assert client.runs.wait(create("first")["thread_id"], "steps") == {"log": ["x", "second"]}


def test_history_pages_back_from_any_clients_cursor(client, thread):
    client.runs.wait(thread, "steps", input=LOG)
    latest, previous = client.threads.get_history(thread, limit=2)
    point = latest["checkpoint"]
    for before in (point["checkpoint_id"], point, {"configurable": point}):
        assert client.threads.get_history(thread, limit=1, before=before) == [previous]
    assert client.threads.get_state(thread, previous["checkpoint"]) == previous
    assert client.threads.get_state(thread, checkpoint_id=previous["checkpoint_id"]) == previous
    assert client.threads.get_state(thread, select=["next", "values.other"]) == {
        "next": [],
        "values": {},
    }


def test_a_cron_is_changed_field_by_field(client, mark):
    api, end = client.crons, datetime(2999, 1, 1, tzinfo=UTC)
    options = {"schedule": "0 8 1 1 *", "timezone": "Asia/Shanghai", "end_time": end}
    cron = api.create("steps", input=LOG, metadata=mark, **options)
    assert datetime.fromisoformat(cron["next_run_date"]).astimezone(UTC).hour == 0
    paused = api.update(cron["cron_id"], enabled=False)
    assert (datetime.fromisoformat(paused["end_time"]), paused["payload"]["input"]) == (end, LOG)
    api.update(cron["cron_id"], end_time=None)
    assert api.search(metadata=mark, select=["enabled", "end_time"]) == [
        {"enabled": False, "end_time": None}
    ]
    api.delete(cron["cron_id"])
    assert api.count(metadata=mark) == 0


def test_the_store_keeps_items_by_namespace(client, mark):
    api, top = client.store, mark["mark"]
    api.put_item([top, "north"], "cod", {"kg": 3})
    api.put_item([top, "south"], "hake", {"kg": 1})
    heavy = api.search_items([top], filter={"kg": {"$gt": 2}})["items"]
    assert [item["key"] for item in heavy] == ["cod"]
    assert api.list_namespaces(prefix=[top], max_depth=1) == {"namespaces": [[top]]}
    api.delete_item([top, "north"], "cod")
    assert api.get_item([top, "north"], "cod") is None
    assert api.get_item([top, "south"], "hake")["value"] == {"kg": 1}


def test_operators_can_ask_for_health_and_metrics(http, client):
    client.runs.wait(None, "steps", input=LOG)
    assert http.get("/ready").json() == http.get("/ok?check_db=1").json() == {"ok": True}
    assert "# TYPE stepwell_" in http.get("/metrics").text
