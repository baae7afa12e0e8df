"""Event streaming: commands that answer or stop a run, and those that are refused."""

import pytest

from tests.api.conftest import HANG
from tests.api.events.client import phases, said, to_the_end


def test_an_answer_resumes_the_run_once_and_with_its_settings(talk):
    events = talk.run("setting", config={"configurable": {"word": "kept"}})
    [asked] = said(events, "input.requested")
    assert (asked["payload"], phases(events)[-1]) == ("sure?", "interrupted")
    answer = {"interrupt_id": asked["interrupt_id"], "namespace": [], "response": None}
    events = talk.events_of(talk.send("input.respond", **answer, update={"log": ["edit"]}))
    assert said(events, "input.answered") == [{"interrupt_ids": [asked["interrupt_id"]]}]
    assert said(events, "values")[-1] == {"log": ["x", "edit", "None kept"]}
    assert talk.send("input.respond", **answer)["error"] == "no_such_interrupt"


def test_a_subgraphs_question_is_asked_once_and_new_input_answers_it(talk):
    [asked] = [event for event in talk.run("nested") if event["method"] == "input.requested"]
    assert asked["params"]["data"]["payload"] == {"question": "go on?"}
    assert "yes" in said(talk.run("nested", "yes"), "values", [])[-1]["log"]


def test_several_questions_are_answered_together_or_in_turn(talk):
    def answers(events):
        asked = said(events, "input.requested")
        return [{"interrupt_id": each["interrupt_id"], "response": "ok"} for each in asked]

    both = answers(talk.run("two_questions"))
    assert phases(talk.events_of(talk.send("input.respond", responses=both)))[-1] == "completed"
    first, second = answers(talk.run("two_questions"))
    assert answers(talk.events_of(talk.send("input.respond", **first))) == [second]


def test_an_early_answer_waits_for_the_pause(talk):
    talk.start("slow_pause")
    with talk.listen(["tasks"]) as events:
        tasks = (event["params"]["data"] for event in events)
        [asked] = next(task["interrupts"] for task in tasks if task.get("interrupts"))
    reply = talk.send("input.respond", interrupt_id=asked["id"], response="early")
    assert said(talk.events_of(reply), "values")[-1] == {"log": ["x", "early"]}


@pytest.mark.parametrize("strategy", ["interrupt", "rollback"])
def test_a_run_that_is_stopped_ends_as_interrupted(talk, strategy):
    with talk.listen() as events:
        talk.start("slow", HANG)
        next(event for event in events if event["method"] == "updates")
        talk.start("slow", multitaskStrategy=strategy)
        rest = to_the_end(events) + to_the_end(events)
    assert phases(rest) == ["interrupted", "running", "completed"]
    assert [event["seq"] for event in rest] == sorted({event["seq"] for event in rest})


@pytest.mark.parametrize(
    ("method", "params", "error", "words"),
    [
        ("state.get", {}, "unknown_command", "state.get"),
        ("run.start", {}, "invalid_argument", "params.assistant_id"),
        ("run.start", {"assistant_id": "nothing"}, "invalid_argument", "nothing"),
        ("run.start", {"assistant_id": "steps", "colour": 1}, "invalid_argument", "colour"),
        ("input.respond", {"responses": []}, "invalid_argument", "responses"),
        ("input.respond", {"interrupt_id": "x"}, "invalid_argument", "no thread"),
    ],
)
def test_a_command_that_cannot_be_carried_out_says_why(talk, method, params, error, words):
    reply = talk.send(method, **params)
    assert (reply["type"], reply["id"], reply["error"]) == ("error", 7, error)
    assert words in reply["message"]
    assert talk.http.get(talk.path).status_code == 404


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("commands", {"method": "run.start"}, "id"),
        ("stream/events", {}, "channels"),
        ("stream/events", {"channels": ["debug"]}, "channels"),
        ("stream/events", {"channels": ["values"], "since": -1}, "since"),
    ],
)
def test_a_malformed_request_is_400(talk, route, body, words):
    response = talk.http.post(f"{talk.path}/{route}", json=body)
    assert response.status_code == 400
    assert words in response.json()["detail"]
