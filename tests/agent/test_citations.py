"""Sources are numbered where the model reads them, and an answer or a report cites by number."""

import asyncio
import json

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from stepwell.graphs import build_agent, build_research
from stepwell.grounding.marks import marks_in
from stepwell.runs.conversation.answers import Answer
from stepwell.settings import load_settings
from stepwell.tools.contract import read_only
from stepwell.tools.workspace.files import make_tools
from tests.agent.talk import THREAD, last_said, question
from tests.agent.test_notes import old
from tests.support.model import Reply, call


@tool
async def look(names: str, wait: float = 0) -> dict:
    """Gives a page for each letter."""
    await asyncio.sleep(wait)
    pages = [{"title": name.upper(), "url": f"https://{name}.example/"} for name in names]
    return {"sources": pages, "content": "The tower is 330 m tall.[2] It opened in 1889.[41]"}


def agent(*tools, **settings):
    settings = load_settings(**settings)
    offered = [*map(read_only, [look, *tools]), *make_tools(settings)]
    return build_agent(None, offered, InMemorySaver(), settings=settings).with_config(THREAD)


def cited(output):
    return {s["number"]: s["title"] for s in output["sources"] if s["cited"]}


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("So [1]. And [2, 3], [4-6] and [7][8].", [1, 2, 3, 4, 5, 6, 7, 8]),
        ("高330米【1】，建于1889年[2，3]。见［4］【5†source】", [1, 2, 3, 4, 5]),
        ("Paris[1] has a tower[2]. It is 330 m[3] tall[^4], in all[5][6]", [1, 2, 3, 4, 5, 6]),
        ("`a [1]` and\n```py\nb = c [2]\n```\nso [3]", [3]),
        ("Use items[1] or x[2], row_ids[3], sys.argv[1], grid[1][2] and arr[4].", []),
        ("x = [1, 2], f([3]), [0, 1], [2024], [9-2], [1](https://a.example/)", []),
    ],
)
def test_a_citation_is_told_from_code(text, numbers):
    assert [number for mark in marks_in(text) for number in mark.numbers] == numbers


async def test_numbers_follow_the_calls_and_hold_through_the_thread(model, style):
    graph = agent()
    both = style.calls(("look", {"names": "ab", "wait": 0.02}), ("look", {"names": "bc"}))
    model.script = [both, style.answer("330 m [3], says https://www.a.example#top [9].")]
    first = await graph.ainvoke(question())
    assert [(s["number"], s["title"]) for s in first["sources"]] == [(1, "A"), (2, "B"), (3, "C")]
    assert (cited(first), first["unsupported"]) == ({1: "A", 3: "C"}, ["[9]"])
    assert str(model.bodies[1]).count('"cite":"[2]","url": "https://b.example/"') == 2

    model.script = [style.call("look", names="db"), style.answer("See [3-4].")]
    second = await graph.ainvoke(question())
    assert (cited(second), len(second["sources"])) == ({3: "C", 4: "D"}, 3)
    before = model.bodies[1]["messages"]
    assert model.bodies[-1]["messages"][: len(before)] == before


async def test_a_pages_own_footnote_is_no_citation(model):
    answer = "It says: “The tower is 330 m tall.[2] It opened in 1889.[41]” [1]"
    model.script = [call("look", names="ab"), answer]
    output = await agent().ainvoke(question())
    assert (cited(output), output["unsupported"]) == ({1: "A"}, [])


async def test_an_answers_own_list_of_links_decides_what_its_numbers_mean(model):
    model.script = [call("look", names="ab"), "Tall [1].\n\n[1] https://b.example/"]
    assert cited(await agent().ainvoke(question())) == {2: "B"}


@pytest.mark.parametrize(
    ("follow_up", "kept", "unsupported"),
    [
        ("Tall [1].", {1: "A"}, []),
        ("A tall tower.", {2: "B"}, []),
        ("高330米。", {2: "B"}, []),
        ("The tower is 350 m.", {2: "B"}, ["350"]),
        ("You are welcome.", {}, []),
        ("350.", {}, ["350"]),
        ("Whisk 200 grams of flour with 2 eggs.", {}, []),
        ("The tower is drawn by `plot -w 80`, at `350`.", {}, ["350"]),
    ],
)
async def test_a_follow_up_keeps_its_sources_and_is_checked(model, follow_up, kept, unsupported):
    graph = agent()
    model.script = [call("look", names="ab"), "This tower stands 330 m tall [2].", follow_up]
    await graph.ainvoke(question())
    output = await graph.ainvoke(question())
    assert (cited(output), output["unsupported"]) == (kept, unsupported)
    assert bool(output["sources"]) == bool(kept)


async def test_chat_on_another_subject_vouches_for_no_later_figure(model):
    graph = agent()
    model.script = [call("look", names="a"), "Tall.", "Whisk 200 grams of flour.", "It is 200."]
    outputs = [await graph.ainvoke(question()) for _ in range(3)]
    assert [output["unsupported"] for output in outputs] == [[], [], ["200"]]


async def test_the_notes_of_other_protocols_fold_what_is_not_cited(model):
    model.script = [call("look", names="abcde"), "Tall [4]."]
    output = await agent().ainvoke(question())
    notes = Answer.of(output).notes()
    assert notes.endswith("Sources:\n- [4] [D](https://d.example/)\n- and 4 more, not cited")


async def test_plain_chat_is_not_checked(model):
    model.script = ["In 1066 [1]."]
    assert (await agent().ainvoke(question()))["unsupported"] == []


async def test_a_report_is_checked_and_lists_what_it_cites(model, tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    (folder / "notes.txt").write_text("It has 3 floors.")
    report = "330 m [2], 3 floors [3], 77 lifts, 58 stairs [8]."
    model.script = [
        Reply(calls=[("look", {"names": "ab"}), ("read_file", {"path": "notes.txt"})]),
        call("write_file", path="report.md", content=report),
        call("write_file", path="serve.py", content="ports [1] + 8080"),
        call("edit_file", path="report.md", old="77 lifts", new="from 1889 [1]"),
        "Saved.",
    ]
    output = await agent(auto_approve=["edit_file"]).ainvoke(question())
    assert json.loads(last_said(model.bodies[1]))["cite"] == ["[3] notes.txt"]
    assert (folder / "report.md").read_text() == (
        "330 m [2], 3 floors [3], from 1889 [1] (https://a.example/), 58 stairs [8].\n\n"
        "## Sources\n\n- [2] B <https://b.example/>\n- [3] notes.txt\n"
    )
    assert (folder / "serve.py").read_text() == "ports [1] + 8080"
    assert (cited(output), output["unsupported"]) == (
        {1: "A", 2: "B", 3: "notes.txt"},
        ["58", "[8]"],
    )


async def test_another_agents_numbers_become_this_threads(model):
    @tool
    def delegate() -> dict:
        """Asks another agent."""
        source = {"title": "Z", "url": "https://z.example/", "number": 1, "cited": True}
        return {"answer": "It is red [1].", "sources": [source]}

    model.script = [call("look", names="a"), call("delegate"), "It is red [2]."]
    assert cited(await agent(delegate).ainvoke(question())) == {2: "Z"}
    assert json.loads(last_said(model.bodies[-1]))["answer"] == "It is red [2]."


@pytest.mark.parametrize("parts", [["ab", "cb"], ["cb"]])
async def test_the_parts_of_research_share_the_threads_numbers(model, parts):
    def reply(body):
        said, is_part = last_said(body), body["tools"][0]["function"]["name"] == "look"
        if is_part and body["messages"][-1]["role"] == "user":
            return call("look", names=said.split()[-1])
        if is_part:
            return f"Red {json.loads(said)['sources'][0]['cite']}."
        if said.startswith("Ask "):
            return Reply(calls=[("research_part", {"question": q}) for q in said.split()[1:]])
        found = [m["content"] for m in body["messages"] if m["role"] == "tool"]
        return found[-1].splitlines()[-1]

    model.script = [reply]
    graph = build_research(None, [read_only(look)], InMemorySaver()).with_config(THREAD)
    await graph.ainvoke(question("Ask ab"))
    output = await graph.ainvoke(question(f"Ask {' '.join(parts)}"))
    assert (output["answer"], cited(output)) == ("Red [3].", {3: "C"})


async def test_sources_that_an_old_version_stored_get_numbers(model):
    asked, calls, result, answer = old("agent")
    listed = [{"title": "Old", "url": "https://old.example/"}]
    result.artifact["sources"] = answer.response_metadata["sources"] = listed
    model.script = [call("look", names="a"), "Both [1][2]."]
    output = await agent().ainvoke({"messages": [asked, calls, result, answer, ("user", "More?")]})
    assert cited(output) == {1: "Old", 2: "A"}


@pytest.mark.parametrize(
    ("asked", "calls", "keywords"),
    [
        ("What's the weather in New York?", [{"names": "New York"}], ["weather", "New York"]),
        ("Please tell me why the sky is blue.", [], ["sky", "blue"]),
        ("请问上海和北京的温差是多少？", [{"names": "上海"}], ["上海", "北京", "温差"]),
        ("帮我查一下鲤鱼的最大体长", [], ["鲤鱼", "最大体长"]),
    ],
)
async def test_intent_and_keywords_describe_the_question(model, asked, calls, keywords):
    model.script = [*(call("look", **args) for args in calls), "So."]
    output = await agent().ainvoke(question(asked))
    assert (output["intent"], output["keywords"]) == (asked.rstrip(".?？"), keywords)
    assert output["usage"]["model_calls"] == len(calls) + 1


async def test_the_intent_of_a_long_message_is_its_question(model):
    model.script = ["So."]
    output = await agent().ainvoke(question("It rained all day. " * 500 + "Is my roof insured?"))
    assert output["intent"] == "Is my roof insured"
    assert {"roof", "insured"} <= set(output["keywords"])
