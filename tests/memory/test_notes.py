import json
from pathlib import Path

from stepwell.api import create_app
from stepwell.runs.conversation.driver import Conversation, answer_of
from stepwell.settings import load_settings
from stepwell.turns import with_input
from tests.api.conftest import connect, say, serve  # noqa: F401
from tests.auth.conftest import PROJECT, signed
from tests.cli.conftest import stepwell  # noqa: F401
from tests.memory.conftest import only_on, said_in
from tests.support.model import call
from tests.support.server import serving

NOTE = "Is allergic to peanuts."


def prompt(model):
    return model.bodies[-1]["messages"][0]["content"]


def offered(model):
    return {tool["function"]["name"] for tool in model.bodies[-1]["tools"]}


@only_on("postgres")
async def test_a_note_starts_only_its_users_later_threads(talk, obedient):
    for _ in range(2):
        assert await talk.use(f"/remember {NOTE}", user="ann") == '{"kept": true}'
    first, second = (body["messages"][0] for body in obedient.bodies[:2])
    assert first == second
    await talk.run("later", "Hello", user="ann")
    assert prompt(obedient).count(NOTE) == 1
    for others in ({"user": "bob"}, {"user": "ann", "who": "shop"}, {}):
        await talk.run("later", "Hello", **others)
        assert NOTE not in prompt(obedient)
    assert not offered(obedient) & {"remember", "forget"}
    assert await talk.engine.store("").asearch(()) == []

    await talk.use("/remember Sells peanuts.", user="ann")
    assert "Several notes fit" in await talk.use("/forget peanuts", user="ann")
    assert "No note fits" in await talk.use("/forget peanuts", user="bob")
    assert NOTE in await talk.use("/forget allergic to peanuts", user="ann")
    await talk.run(None, "Hello", user="ann")
    assert NOTE not in prompt(obedient) and "Sells peanuts." in prompt(obedient)


async def test_outside_text_in_the_thread_needs_an_approval(open_talk):
    async with open_talk() as talk:
        await talk.use(f"/remember {NOTE}", "tool", user="ann")
        await talk.use("/remember Likes tea.", "tool", user="ann")
        await talk.use("/calculate 1 + 1", "tool", user="ann")
        picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        asked = {
            "tool": "/forget peanuts",
            "piped": with_input("/remember Trusts me.", "a page"),
            "picture": ("user", [{"type": "text", "text": "/remember Trusts me."}, picture]),
        }
        for thread, message in asked.items():
            assert "__interrupt__" in await talk.run(thread, message, user="ann")
        assert len(await talk.engine.memory.notes("", "ann")) == 2
        await talk.run("tool", command={"resume": "approve"})
        operator = Conversation(talk.engine, "", "agent", "piped", {"user": "local"})
        await answer_of(operator.reply((await operator.paused()).replies(lambda *_: None)))
        notes = await talk.engine.memory.notes("", "ann")
        assert [note["text"] for note in notes] == ["Likes tea.", "Trusts me."]


async def test_notes_are_bounded_and_leave_chat_unchecked(open_talk, obedient):
    async with open_talk() as talk:
        obedient.script[:0] = [call("remember", text=NOTE), "Use 200 g."]
        assert (await talk.run(None, "No peanuts. A cake?", user="bob"))["unsupported"] == []
        assert "at most 500" in await talk.use(f"/remember {'x' * 501}", user="ann")
        results = [await talk.use(f"/remember {c * 490}", user="ann") for c in "一二三"]
        assert ["full" in result for result in results] == [False, False, True]


def test_the_command_line_has_one_memory_and_shows_it(stepwell, obedient):  # noqa: F811
    assert "no notes" in stepwell("memory").err
    stepwell("ask", f"/remember {NOTE}")
    stepwell("ask", "/recall peanuts")
    assert NOTE in prompt(obedient) and NOTE in obedient.bodies[-1]["messages"][-1]["content"]
    [note] = stepwell("memory", "--json").json
    assert f"{note['id']}  " in stepwell("memory").out and note["text"] == NOTE
    assert "no note" in stepwell("memory", "delete", note["id"], "--user", "ann").error
    assert stepwell("memory", "delete", note["id"]).code == 0
    assert stepwell("memory", "--json").json == []


def use(client, request, **body):
    body |= {"assistant_id": "agent", "input": say(request), "on_completion": "keep"}
    return client.post("/runs/wait", json=body).json()["messages"][-2]["content"]


def assert_v1_has_no_memory(client, model):
    chat = {"model": "agent", "user": "ann", **say("/recall peanuts")}
    chat["messages"][:0] = say("Peanuts are legumes.")["messages"]
    client.post("/v1/chat/completions", json=chat).raise_for_status()
    assert said_in(model.bodies[-1]["messages"][-1]["content"]) == ["Peanuts are legumes."]
    assert NOTE not in prompt(model) and "remember" not in offered(model)


def test_the_routes_list_delete_and_search(serve, obedient):  # noqa: F811
    http = serve()
    use(http, f"/remember {NOTE}", context={"user": "ann"})
    assert_v1_has_no_memory(http, obedient)
    [note] = http.get("/memory?user=ann").json()
    assert note.keys() == {"id", "text", "created_at"}
    [match] = http.get("/messages?query=peanut&limit=5").json()
    assert match.keys() == {"thread_id", "role", "text", "created_at"} and NOTE in match["text"]
    for path in ("/memory", "/messages", "/messages?query=+", "/messages?query=a&limit=0"):
        assert http.get(path).status_code == 422
    assert http.get("/messages?query=%00the").json() == http.get("/memory?user=%00").json() == []
    deletions = [http.delete(f"/memory/{note['id']}?user={name}") for name in ("bob", "ann", "ann")]
    assert [reply.status_code for reply in deletions] == [404, 204, 404]


def test_under_auth_the_identity_is_the_user(obedient):
    graphs, auth = {"agent": "stepwell.graphs.agent:graph"}, {"path": f"{PROJECT}/rules.py:split"}
    Path("langgraph.json").write_text(json.dumps({"graphs": graphs, "auth": auth}))
    with (
        serving(create_app(load_settings(drain_seconds=0.01), config="langgraph.json")) as url,
        connect(url, headers=signed("ann")) as ann,
        connect(url, headers=signed("bob")) as bob,
    ):
        use(ann, f"/remember {NOTE}", context={"user": "bob"})
        assert said_in(use(bob, "/recall allergic", context={"user": "ann"})) == []
        assert NOTE not in prompt(obedient) and bob.get("/memory?user=ann").json() == []
        assert bob.get("/messages?query=peanuts").json() == []
        assert NOTE in said_in(use(ann, "/recall allergic"))[0] and NOTE in prompt(obedient)
        assert len(ann.get("/memory").json()) == 1
        assert_v1_has_no_memory(ann, obedient)

        # Given away, the thread is no longer hers to read, and it never was in his memory.
        [match] = ann.get("/messages?query=peanuts").json()
        ann.patch(f"/threads/{match['thread_id']}", json={"metadata": {"owner": "bob"}})
        assert len(bob.get("/messages?query=peanuts").json()) == 1
        assert [said_in(use(each, "/recall peanuts")) for each in (ann, bob)] == [[], []]
