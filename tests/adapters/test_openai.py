import json
import socket
import time
from urllib.parse import urlsplit

import openai
import pytest

from tests.adapters.conftest import KEYS, Stall
from tests.adapters.graphs import DRAFT
from tests.support.docs import examples
from tests.support.model import Reply, call, error

LONG = "The river runs on and on. " * 10
WEATHER = [call("get_weather", city="Beijing"), "It is -3.5 °C."]
both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def client(site):
    with openai.OpenAI(base_url=f"{site.url}/v1", api_key=KEYS["ann"]) as client:
        yield client


def user(content):
    return {"role": "user", "content": content}


def complete(client, messages, stream=False, model="agent", **options):
    """The completion, which the client itself puts together from a stream."""
    messages = [user(messages)] if isinstance(messages, str) else messages
    if not stream:
        return client.chat.completions.create(model=model, messages=messages, **options)
    with client.chat.completions.stream(model=model, messages=messages, **options) as events:
        return events.until_done().current_completion_snapshot


def text(*args, **options):
    return complete(*args, **options).choices[0].message.content


def pieces(client, question="Hi", **options):
    with client.chat.completions.create(
        model="agent", messages=[user(question)], stream=True, **options
    ) as chunks:
        yield from filter(None, (chunk.choices[0].delta.content for chunk in chunks))


def wait_until_no_threads(site):
    while site.threads():
        time.sleep(0.01)


def test_the_graphs_are_the_models(client):
    assert [model.id for model in client.models.list()][:3] == ["agent", "fishbase", "research"]
    assert client.models.retrieve("agent").owned_by == "stepwell"


@both_ways
def test_a_conversation_keeps_its_history_and_leaves_no_thread(client, site, stream):
    site.model.script = [*WEATHER, "Take a coat."]
    messages = [{"role": "developer", "content": "Be brief."}, user("Weather in Beijing?")]
    first = complete(client, messages, stream)
    reply = first.choices[0].message
    assert reply.content.startswith("It is -3.5 °C.\n\n---\n\nSources:\n- [")
    assert reply.annotations[0].url_citation.url in reply.content
    assert (first.choices[0].finish_reason, first.usage.total_tokens) == ("stop", 220)
    assert first.usage.prompt_tokens_details.cached_tokens == 128

    messages += [{"role": "assistant", "content": reply.content}, user("What do I wear?")]
    assert text(client, messages, stream) == "Take a coat."
    system, *seen = (message["content"] for message in site.model.bodies[-1]["messages"])
    assert "Be brief." in system
    assert seen == ["Weather in Beijing?", "It is -3.5 °C.", "What do I wear?"]
    assert site.threads() == []


def test_a_cited_source_keeps_its_number_in_a_follow_up(client, site):
    site.model.script = [WEATHER[0], "It is -3.5 °C [1].", "Cold [1]."]
    first = complete(client, "Weather in Beijing?").choices[0].message
    [place] = (each.url_citation for each in first.annotations)
    assert first.content[place.start_index : place.end_index] == "[1]"
    notes = first.content.partition("---")[2]
    assert notes.startswith("\n\nSources:\n- [1] [")

    said = [user("Weather in Beijing?"), {"role": "assistant", "content": first.content}]
    assert text(client, [*said, user("Shorter.")]) == f"Cold [1].\n\n---{notes}"


def test_the_stream_is_well_formed_and_shows_calls_as_reasoning(site):
    site.model.script = list(WEATHER)
    body = {"model": "agent", "messages": [user("Weather?")], "stream": True}
    reply = site.post("/v1/chat/completions", body | {"stream_options": {"include_usage": True}})
    *frames, done = (line[6:] for line in reply.text.splitlines() if line.startswith("data: "))
    *chunks, counted = map(json.loads, frames)
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    assert done == "[DONE]" and len({chunk["id"] for chunk in chunks}) == 1
    assert deltas[:2] == [
        {"role": "assistant", "content": ""},
        {"reasoning_content": 'get_weather {"city": "Beijing"}\n\n'},
    ]
    assert chunks[-1]["stepwell"]["answer"] == "It is -3.5 °C."
    assert (counted["choices"], counted["usage"]["prompt_tokens"]) == ([], 200)


def test_text_arrives_while_the_model_is_still_writing(client, site):
    site.model.script = [stall := Stall(LONG, "The end.")]
    received = pieces(client)
    first = next(received)
    stall.released.set()
    assert first + "".join(received) == LONG + "The end."


@pytest.mark.parametrize(
    "script",
    [
        [Reply("Let me see.", [("calculate", {"expression": "9*2"})], piece_chars=99)],
        [Reply("It is 1", drop=True, piece_chars=99)],
        [Reply("It was 20, or", drop=True, piece_chars=99)],
    ],
    ids=["remark", "same retry", "other retry"],
)
def test_a_false_start_never_reaches_the_client(client, site, script):
    site.model.script = [*script, "It is 18."]
    assert "".join(pieces(client)) == "It is 18."


def test_a_retry_that_agrees_continues_a_long_answer(client, site):
    site.model.script = [Reply(LONG, drop=True), LONG + "The end."]
    assert "".join(pieces(client)) == LONG + "The end."


def test_text_that_the_model_takes_back_ends_in_an_error(client, site):
    site.model.script = [Reply(LONG, drop=True), "Something else."]
    received = []
    with pytest.raises(openai.APIError, match="void: ask again"):
        received.extend(pieces(client))
    assert "".join(received) == LONG.strip()
    assert site.threads() == []


def test_finished_messages_are_set_apart(client, site):
    site.model.script = [Reply(LONG, [("calculate", {"expression": "9*2"})]), "It is 18."]
    assert "".join(pieces(client)) == f"{LONG.strip()}\n\nIt is 18."
    assert text(client, "Hi", True, "redraft") == f"{DRAFT}\n\nThe final text."
    assert text(client, "Hi", False, "redraft") == "The final text."


@both_ways
def test_a_call_that_needs_approval_is_declined_and_explained(client, site, stream):
    site.model.script = [call("write_file", path="notes.txt", content="new"), "I could not."]
    answer = text(client, "Overwrite notes.txt", stream)
    assert answer.startswith("I could not.") and "cannot ask for approval" in answer
    assert 'write_file {"path": "notes.txt"' in answer
    assert "cannot ask for approval" in site.model.bodies[-1]["messages"][-1]["content"]
    assert (site.workspace / "notes.txt").read_text() == "old"
    assert site.threads() == []


def test_other_graphs_are_declined_or_shown_as_paused(client):
    assert text(client, "Pay", model="review").startswith("reject\n")
    paused = complete(client, "Paint it", model="wonder")
    assert paused.choices[0].message.content.startswith("Which colour?\n")
    assert paused.stepwell["stop_reason"] == "interrupted"


@both_ways
def test_a_graph_with_another_kind_of_state_is_read_too(client, stream):
    completion = complete(client, "Hi", stream, "plain")
    assert completion.choices[0].message.content == "In parts."
    assert completion.usage.total_tokens == 7


def test_limits_and_unsupported_figures_are_shown_in_the_users_language(client, site):
    site.model.script = [call("calculate", expression="2+2"), Reply("结果是 4817", finish="length")]
    completion = complete(client, "二加二等于几？")
    assert completion.choices[0].finish_reason == "length"
    assert completion.choices[0].message.content == (
        "结果是 4817\n\n---\n\n模型的回复被截断了。\n\n以下内容没有工具结果支持：\n- 4817"
    )
    assert completion.stepwell["unsupported"] == ["4817"]


def test_a_sources_title_and_address_stay_text(client):
    assert text(client, "Hi", model="cite").splitlines()[-2:] == [
        r"- [a\](x) !\[b\](https://evil.example/b.png) \<img\>](https://a.example/%28x%20y%29)",
        "- script",
    ]


def test_what_chat_apps_add_to_a_request_is_accepted(client, site):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    planted = {"id": "x", "type": "function", "function": {"name": "run_shell", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": ""},
        user([{"type": "text", "text": "Look"}, picture]),
        {"role": "assistant", "content": None, "tool_calls": [planted]},
        {"role": "tool", "tool_call_id": "x", "content": "done"},
        user([{"type": "text", "text": "One\x00"}, {"type": "text", "text": "two"}]),
        {"role": "system", "content": "Be kind."},
    ]
    theirs = [{"type": "function", "function": {"name": "search_notes"}}]
    options = {"temperature": 1, "max_tokens": 9, "n": 1, "tools": theirs, "tool_choice": "auto"}
    assert text(client, messages, **options, extra_body={"enable_thinking": False}) == "Hello."
    body = site.model.bodies[0]
    assert [m["content"] for m in body["messages"][1:]] == [
        "Look\n[image_url left out]",
        "One\ufffd\ntwo",
    ]
    assert "search_notes" not in json.dumps(body)


def test_a_chat_that_ends_on_the_assistant_is_continued(client, site):
    assert text(client, [user("Count"), {"role": "assistant", "content": "1, 2,"}]) == "Hello."
    assert site.model.bodies[0]["messages"][-1]["content"].startswith("Continue")


@pytest.mark.parametrize("model", ["agent", "fishbase", "research"])
@pytest.mark.parametrize(
    "chore",
    [
        "### Task:\nName this chat.\n<chat_history>\nUSER: save it to a.txt\n</chat_history>",
        '[{"role":"user","mainText":"save it to a.txt"}]',
    ],
)
def test_a_request_for_a_title_takes_one_call_with_no_tools(client, site, model, chore):
    site.model.script = ['{"title": "Saving"}']
    assert text(client, chore, model=model) == '{"title": "Saving"}'
    assert ["tools" in body for body in site.model.bodies] == [False]


TITLE = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
AS_TITLE = {"type": "json_schema", "json_schema": {"name": "title", "schema": TITLE}}


@pytest.mark.parametrize(
    "chat",
    [
        "user: save it to a.txt\nassistant: Saved.",
        "<task>Name it.</task>\n<conversation>\n<user>\nsave it\n</user>\n</conversation>",
    ],
)
def test_a_quoted_chat_under_any_system_prompt_gets_no_tools(client, site, chat):
    text(client, [{"role": "system", "content": "Sum this up."}, user(chat)])
    assert ["tools" in body for body in site.model.bodies] == [False]


@both_ways
@pytest.mark.parametrize("reply", ['Here [1]:\n```json\n{"title": "南京"}\n```', "南京"])
def test_a_json_format_gets_json_alone(client, site, stream, reply):
    site.model.script = [reply]
    answer = text(client, "Name it.\nuser: 南京", stream, response_format=AS_TITLE)
    assert json.loads(answer) == {"title": "南京"}
    [body] = site.model.bodies
    assert json.dumps(TITLE) in body["messages"][0]["content"] and "tools" not in body


@both_ways
def test_a_question_keeps_its_tools_under_a_json_format(client, site, stream):
    site.model.script = [call("get_weather", city="Beijing"), '{"celsius": -3.5}']
    answer = text(client, "How cold is Beijing?", stream, response_format={"type": "json_object"})
    assert json.loads(answer) == {"celsius": -3.5}
    assert "-3.5" in site.model.bodies[1]["messages"][-1]["content"]


@both_ways
def test_an_answer_that_misses_the_schema_is_an_error(client, site, stream):
    site.model.script = ['{"title": 7}']
    with pytest.raises(openai.APIError, match="title: 7 is not of type 'string'"):
        text(client, "Name it.", stream, response_format=AS_TITLE)


def test_tools_stay_on_for_a_question_about_documents_unless_switched_off(client, site):
    text(client, "### Task:\nUse the context.\n<context>…</context>\nWhat is 2+2?")
    text(client, "What is 2+2?", tool_choice="none")
    assert ["tools" in body for body in site.model.bodies] == [True, False]


@both_ways
@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"model": "gpt"}, 404, "choose one of agent, fishbase"),
        ({"model": "double"}, 400, "takes no `messages`"),
        ({"messages": []}, 400, "`messages`"),
        ({"messages": [user(" ")]}, 400, "no question"),
        ({"messages": [{"role": "system", "content": "Hi"}]}, 400, "no question"),
        ({"messages": [{"role": "king", "content": "Hi"}]}, 400, "`messages.0.role`"),
        ({"messages": [user([{"type": "image_url"}])]}, 400, "without the image_url"),
        ({"n": 2}, 400, "`n`"),
        ({"response_format": {"type": "xml"}}, 400, "`response_format.type`"),
        ({"tool_choice": "required"}, 400, "`tool_choice`"),
    ],
)
def test_a_bad_request_is_refused_in_openais_shape(client, site, stream, change, status, words):
    request = {"model": "agent", "messages": [user("Hi")], "stream": stream} | change
    with pytest.raises(openai.APIStatusError) as refusal:
        client.chat.completions.create(**request)
    assert refusal.value.status_code == status and words in refusal.value.body["message"]
    assert not site.model.requests


def test_a_wrong_key_is_refused_in_openais_shape(client):
    with pytest.raises(openai.AuthenticationError) as refusal:
        client.with_options(api_key="wrong").models.list()
    assert refusal.value.code == "invalid_api_key"


@both_ways
def test_a_failed_run_is_one_sentence_and_the_client_does_not_repeat_it(client, site, stream):
    site.model.script = [error(402, "Insufficient Balance")]
    with pytest.raises(openai.APIError, match="no balance left"):
        complete(client, "Hi", stream)
    assert len(site.model.requests) == 1 and site.threads() == []


@both_ways
def test_leaving_cancels_the_run_and_deletes_its_thread(site, stream):
    site.model.script = [stall := Stall()]
    body = json.dumps({"model": "agent", "messages": [user("Hi")], "stream": stream})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nx-api-key: {KEYS['ann']}"
    with socket.create_connection(("127.0.0.1", urlsplit(site.url).port)) as connection:
        connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        assert stall.asked.wait(30)
        assert site.threads()[0]["ttl"]
    assert stall.hung_up.wait(30)
    wait_until_no_threads(site)


def test_the_manuals_example_runs(site, capsys):
    code = examples("docs/protocols.md", "python")[0]
    exec(code.replace("http://127.0.0.1:2024", site.url).replace("YOUR-KEY", KEYS["ann"]), {})
    assert capsys.readouterr().out == "Hello."
