import asyncio
import json
import operator
import random
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, TypedDict

from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.base import id as checkpoint_ids
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.jobs import memory as benchmark
from stepwell.graphs.agent import build_agent
from stepwell.runs.transfer import copy_to_postgres
from stepwell.settings import load_settings
from stepwell.tools.memory.passages import pieces
from stepwell.turns import with_input
from tests.memory.conftest import only_on, said_in
from tests.runs.test_upgrade import restore_sqlite

ALLERGY = "I am allergic to peanuts."
LONG = "All is well. " * 900
"""Enough for its index to be stored."""


@only_on("sqlite")
async def test_a_thread_finds_its_own_words_in_english_and_chinese(talk, no_clock_strikes):
    filler = [f"Line {number} is about the weather." for number in range(80)]
    await talk.run("t", ALLERGY, *filler, "我對花生過敏。", *filler[:9])
    today = datetime.now().date()
    result = json.loads(await talk.use("/recall Which allergy?", "t"))
    assert result["said"][:2] == [f"On {today}:", f"user: {ALLERGY}"]
    assert (await talk.recall("过敏", "t"))[0] == "我對花生過敏。"
    assert await talk.recall("submarine", "t") == []
    assert "common words" in await talk.use("/recall what is it", "t")


@only_on("postgres")
async def test_only_the_users_own_threads_are_searched(talk):
    await talk.keep("hers", ALLERGY, user="ann")
    await talk.keep("his", "Peanuts are my favourite.", user="Ann")
    await talk.keep("nobodys", "Peanuts grow underground.")
    await talk.keep("other key", "Peanuts cost little.", user="ann", who="shop")
    await talk.keep(None, "Peanuts leave no thread.", user="ann")
    await talk.engine.threads.update("", "his", metadata={"user": "ann", "user_key": "ann"})
    assert sorted(await talk.search("peanuts")) == ["hers", "his", "nobodys"]
    assert await talk.recall("peanuts", user="ann") == [ALLERGY]
    assert await talk.recall("peanuts", config={"configurable": {"user": "ann"}}) == [ALLERGY]
    assert await talk.recall("peanuts", user="ann", who="shop") == ["Peanuts cost little."]
    for stranger in (None, "", "bob"):
        assert await talk.recall("peanuts", user=stranger) == []
    assert await talk.recall("peanuts", "hers") == [ALLERGY]
    assert await talk.recall("peanuts", "nobodys") == ["Peanuts grow underground."]


@only_on("sqlite")
async def test_a_thread_of_two_users_is_in_neithers_memory(talk):
    await talk.keep("private", "My code is red.", user="ann")
    await talk.keep("shared", "The door code is blue.", user="ann")
    copy = (await talk.engine.threads.copy("", "private"))["thread_id"]
    assert len(await talk.recall("code", user="ann")) == 2
    assert await talk.recall("code", "shared", user="bob") == ["The door code is blue."]
    await talk.keep(copy, "His code is green.", user="bob")
    assert await talk.recall("code", user="ann") == ["My code is red."]
    assert await talk.recall("code", user="bob") == []

    await talk.engine.threads.copy("", "private")
    await talk.engine.threads.delete("", "private")
    assert await talk.recall("code", user="ann") == ["My code is red."]


@only_on("postgres")
async def test_projects_share_no_memory(database, open_talk):
    async with open_talk(project="one") as one, open_talk(project="two") as two:
        await one.keep("t", ALLERGY, user="ann")
        await one.use("/remember Likes tea.", user="ann")
        assert await one.recall("peanuts", user="ann") == [ALLERGY]
        assert await two.recall("peanuts", user="ann") == await two.search("peanuts") == []
        assert await two.engine.memory.notes("", "ann") == []


@only_on("sqlite")
async def test_edits_and_branches_change_what_is_found(talk):
    states = talk.engine.states
    await talk.keep("t", {"role": "user", "content": "My cat is Tom.", "id": "1"}, user="ann")
    fork = (await states.get("", "t"))["checkpoint"]
    await talk.keep("t", "My dog is Rex.", user="ann")
    assert (await talk.recall("dog", user="ann"))[0] == "My dog is Rex."
    assert await talk.recall("dog", "t", user="ann", checkpoint=fork) == []
    assert await talk.recall("Rex", user="ann") == []

    await states.update("", "t", {"messages": [HumanMessage("My cat is Kit.", id="1")]})
    assert await talk.search("Tom") == []
    assert (await talk.recall("cat", user="ann"))[0] == "My cat is Kit."
    await states.update("", "t", {"messages": [RemoveMessage("1")]})
    assert await talk.recall("cat", user="ann") == []


async def test_a_deleted_or_expired_thread_leaves_no_word_behind(talk):
    for name in ("kept", "deleted", "expired"):
        await talk.keep(name, f"The {name} word is zq{name}.", user="ann")
    await talk.keep("long", LONG, user="ann")
    assert len(await talk.recall("word", user="ann")) == 3

    async def is_indexed():
        rows = await talk.engine.services.database.reader.all("SELECT data FROM postings")
        return any(b"zqd" in row["data"] for row in rows)

    assert await is_indexed()
    await talk.keep("later", "Another word.", user="ann")
    assert len(await talk.recall("word", user="ann")) == 4
    for name in ("deleted", "later"):
        await talk.engine.threads.delete("", name)
    assert not await is_indexed()
    await talk.engine.threads.update("", "expired", ttl_minutes=1e-9)
    while "expired" in await talk.search("word"):
        talk.engine.services.database.signals.wake("expiry")
        await asyncio.sleep(0.01)
    assert await talk.recall("word", user="ann") == ["The kept word is zqkept."]


async def test_two_servers_that_index_at_once_miss_nothing(database, open_talk):
    choose = random.Random(1).choice
    async with open_talk() as one, open_talk() as two:
        alive = set()
        for step in range(8):
            alive.add(name := choose("abcde"))
            await one.keep(name, *[f"needle {step} {n}" for n in range(step * 5 + 1)], user="ann")
            if step % 4 == 3:
                alive.remove(gone := choose(sorted(alive)))
                await two.engine.threads.delete("", gone)
            for found in await asyncio.gather(one.search("needle"), two.search("needle")):
                assert set(found) == alive


async def test_each_passage_has_its_own_day_in_the_users_zone(open_talk, monkeypatch):
    monkeypatch.setattr(checkpoint_ids, "_last_v6_timestamp", None)
    async with open_talk() as talk:
        for day, city in ((3, "Oslo"), (9, "Lima"), (20, "Oslo")):
            moment = int(datetime(2024, 5, day, 20, tzinfo=UTC).timestamp() * 1e9)
            monkeypatch.setattr(checkpoint_ids, "time", SimpleNamespace(time_ns=lambda t=moment: t))
            await talk.keep("t", f"I flew to {city}.", user="ann")
        zone = {"configurable": {"timezone": "Asia/Shanghai"}}
        said = json.loads(await talk.use("/recall flew", user="ann", config=zone))["said"]
    assert dict(zip(said[::2], said[1::2], strict=True)) == {
        f"On 2024-05-{day:02}:": f"user: I flew to {city}."
        for day, city in ((4, "Oslo"), (10, "Lima"), (21, "Oslo"))
    }


async def test_what_the_first_release_stored_is_found(open_talk):
    restore_sqlite()
    async with open_talk() as talk:
        asked = (await talk.engine.threads.get("", "approval"))["values"]["messages"][0].content
        assert "approval" in await talk.search(asked)
        await talk.run("approval", "Never mind.", user="ann")
        assert (await talk.recall(asked, user="ann"))[0] == asked


async def test_a_copied_database_keeps_its_notes_and_its_index(open_talk, request):
    async with open_talk() as talk:
        await talk.keep("t", LONG, user="ann")
        await talk.use(f"/remember {ALLERGY}", "t", user="ann")
        assert await talk.search("peanuts") == ["t"]
    request.getfixturevalue("on_postgres")
    await copy_to_postgres(load_settings())
    async with open_talk() as talk:
        assert len(await talk.engine.memory.notes("", "ann")) == 1
        await talk.keep("u", "Peanuts again.", user="ann")
        assert sorted(await talk.search("peanuts")) == ["t", "u"]


async def test_the_benchmark_reports_the_share_of_evidence(capsys):
    turns = [{"id": "a", "role": "user", "text": ALLERGY}]
    questions = [
        {"question": words, "evidence": ["a"]} for words in ("Which nut or peanut?", "Cat")
    ]
    conversation = {"set": "own", "id": "1", "turns": turns, "questions": questions}
    Path("data.jsonl").write_text(json.dumps(conversation))
    await benchmark.main(["data.jsonl", "--only", "evidence"])
    assert "| 8192 | own | 2 | 50.0% |" in capsys.readouterr().out


async def test_attachments_and_results_are_not_what_was_said(open_talk):
    async with open_talk() as talk:
        await talk.run("t", SystemMessage("secret"), with_input("Sum it up.", "secret"))
        await talk.use("/calculate 777 + 111", "t")
        assert await talk.recall("secret 888", "t") == []


async def test_a_long_message_gives_the_part_that_matters(open_talk, monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOL_RESULT_CHARS", "1000")
    async with open_talk() as talk:
        await talk.keep("t", f"{LONG}{ALLERGY} {LONG}", user="ann")
        result = await talk.use("/recall peanuts", user="ann")
        assert ALLERGY in said_in(result)[0] and len(result) <= 1000
        [match] = await talk.engine.memory.search("", "peanuts")
        assert ALLERGY in match["text"] and len(match["text"]) <= 300


async def test_a_small_window_gives_half_of_its_room_to_what_is_found(open_talk, obedient):
    async with open_talk({"agent": build_agent(settings=load_settings(context_tokens=8192))}) as t:
        await t.keep("t", *[f"Peanut {n} {'is fine ' * 10}" for n in range(80)], user="ann")
        await t.use("/recall peanut", user="ann")
    assert obedient.bodies[-1]["messages"][-1]["content"].count("Peanut") > 45


async def test_any_graph_with_messages_is_searched_by_whole_words(open_talk):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    plain = StateGraph(Plain).add_node("n", lambda state: {}).add_edge(START, "n").compile()
    async with open_talk({"plain": plain}) as talk:
        odd = [7, {"no": "role"}, None]
        await talk.run("t", {"role": "assistant", "content": "花生很香"}, *odd, graph="plain")
        await talk.keep("u", "学生很多")
        [match] = await talk.engine.memory.search("", "花生")
        assert (match["thread_id"], match["role"], match["text"]) == ("t", "assistant", "花生很香")
        assert (datetime.now(UTC) - datetime.fromisoformat(match["created_at"])).seconds < 60


async def test_an_agent_that_another_graph_invokes_has_its_memory(open_talk):
    agent = build_agent()

    def delegate(state):
        return agent.invoke({"messages": state["messages"][-1:]})

    outer = StateGraph(MessagesState).add_node("n", delegate)
    async with open_talk({"outer": outer.add_edge(START, "n").compile()}) as talk:
        await talk.keep("t", ALLERGY, user="ann")
        assert await talk.recall("peanuts", user="ann", graph="outer") == [ALLERGY]
        assert await talk.recall("peanuts", "t", graph="outer") == [ALLERGY]
        await talk.use("/remember Likes tea.", user="ann", graph="outer")
        assert len(await talk.engine.memory.notes("", "ann")) == 1


async def test_with_no_engine_the_threads_own_messages_are_searched(obedient):
    messages = [ALLERGY, AIMessage("Noted."), "/recall peanut"]
    output = await build_agent().ainvoke({"messages": messages}, context={"user": "ann"})
    assert said_in(output["messages"][-2].content) == [ALLERGY, "Noted."]
    offered = {tool["function"]["name"] for tool in obedient.bodies[0]["tools"]}
    assert offered & {"recall", "remember", "forget"} == {"recall"}


@given(st.text("ab 。字\n.", max_size=600), st.integers(4, 200))
def test_pieces_lose_no_character_and_keep_to_their_size(text, size):
    found = list(pieces(text, size))
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(0 < len(piece.encode()) <= size for piece in found)
