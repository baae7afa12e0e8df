"""`edit_file`, the diffs in approvals, and the files that a turn reports."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.graphs import build_agent, build_research
from stepwell.tools.workspace.editing import diff_of
from tests.support.model import Reply, call

THREAD = {"configurable": {"thread_id": "t"}}
ASK = {"messages": [{"role": "user", "content": "Do it."}]}


@pytest.fixture
def file():
    Path("workspace").mkdir()
    return Path("workspace/a.txt")


@pytest.fixture
def agent(model):
    return build_agent(checkpointer=InMemorySaver())


def shown(output):
    return output["__interrupt__"][0].value["action_requests"][0]["description"]


@pytest.mark.parametrize(
    ("start", "encoding", "end"),
    [
        ("", "utf-8", "\n"),
        ("\ufeff", "utf-16-le", "\r\n"),
        ("", "gbk", "\r\n"),
        ("", "utf-8", "\r"),
    ],
)
async def test_an_edit_changes_one_passage_and_no_other_byte(
    agent, model, file, start, encoding, end
):
    def spelt(middle):
        lines = f"{start}这是我们今年的销售报告，数字都已经核对过了。 \n{end}{middle}{end}最后一行"
        return lines.encode(encoding)

    file.write_bytes(spelt(f"价格 10{end}数量 2"))
    model.script = [call("edit_file", path="a.txt", old="10\n数量", new="12\n折扣\n数量"), "Done."]
    paused = await agent.ainvoke(ASK, THREAD)
    assert shown(paused).startswith("This edits a.txt.\n@@")
    assert "\n-价格 10\n+价格 12\n+折扣\n 数量 2" in shown(paused)
    output = await agent.ainvoke(Command(resume="approve"), THREAD)
    assert file.read_bytes() == spelt(f"价格 12{end}折扣{end}数量 2")
    assert output["files"] == ["a.txt"]


@pytest.mark.parametrize(
    ("data", "old", "cause"),
    [
        (b"one\ntwo\none\n", "one", "several times (lines 1, 3)"),
        (b"aaa", "aa", "several times"),
        (b"one", "One", "does not hold"),
        (b"one", "", "old"),
        (b"%PDF-1.4 one", "one", "not a text file"),
        (b"one\0\1\2\3\4", "one", "not a text file"),
    ],
)
async def test_an_edit_that_cannot_be_made_asks_nobody(agent, model, file, data, old, cause):
    file.write_bytes(data)
    model.script = [call("edit_file", path="a.txt", old=old, new="x"), "No."]
    output = await agent.ainvoke(ASK, THREAD)
    assert cause in output["messages"][2].content
    assert (file.read_bytes(), output["files"]) == (data, [])


async def test_an_overwrite_shows_a_diff_and_asks_again_if_the_file_changed(agent, model, file):
    file.write_text("keep\nold\n")
    model.script = [call("write_file", path="a.txt", content="keep\nnew\n"), "Done."]
    diff = "This overwrites a.txt.\n@@ -1,2 +1,2 @@\n keep\n-old\n+new"
    assert shown(await agent.ainvoke(ASK, THREAD)) == diff
    file.write_text("keep\nprecious\n")
    assert "-precious" in shown(await agent.ainvoke(Command(resume="approve"), THREAD))


@pytest.mark.parametrize(
    ("old", "new", "diff"),
    [
        ("a\nb\nc\n", "x", "@@ -1,3 +1,1 @@\n-a\n-b\n-c\n+x"),
        ("a", "x\n", "@@ -1,1 +1,1 @@\n-a\n+x"),
        ("a\n\n", "a\n", "@@ -1,2 +1,1 @@\n a\n-"),
        ("a\n", "a", "\\ The line break at the end of the file is removed."),
    ],
)
async def test_a_final_line_break_is_not_shown_as_a_line(agent, model, file, old, new, diff):
    file.write_text(old)
    model.script = [call("write_file", path="a.txt", content=new)]
    assert shown(await agent.ainvoke(ASK, THREAD)) == f"This overwrites a.txt.\n{diff}"


async def test_a_diff_of_a_long_file_is_short_and_shows_the_change(agent, model, file):
    file.write_text("row\n" * 200_000 + "x" * 5_000 + "typo" + "y" * 5_000)
    model.script = [call("edit_file", path="a.txt", old="typo", new="type")]
    diff = shown(await agent.ainvoke(ASK, THREAD))
    assert len(diff) < 1_000
    assert all(part in diff for part in ("@@ -199998,4", "xtypoy", "xtypey"))


@given(*[st.lists(st.sampled_from("abc"), min_size=1, max_size=30)] * 2)
def test_a_diff_leads_from_the_old_lines_to_the_new(old, new):
    result, place = [], 0
    for line in diff_of("\n".join(old), "\n".join(new)).splitlines():
        if line.startswith("@@"):
            start = int(line[4:].partition(",")[0]) - 1
            result, place = result + old[place:start], start
            continue
        if line[0] != "+":
            assert old[place] == line[1:]
            place += 1
        result += [line[1:]] * (line[0] != "-")
    assert result + old[place:] == new


async def test_a_turn_names_the_files_that_it_read_and_wrote(agent, model, file):
    Path("workspace/报 告.txt").write_text("text")
    calls = [("read_file", {"path": "报 告.txt"}), ("write_file", {"path": "b", "content": "x"})]
    model.script = [Reply(calls=calls), call("run_shell", command="echo 1 > c"), "Done.", "Hello."]
    await agent.ainvoke(ASK, THREAD)
    output = await agent.ainvoke(Command(resume="approve"), THREAD)
    assert output["files"] == ["b", "c"]
    [source] = output["sources"]
    assert (source["title"], source["url"]) == ("报 告.txt", "/files/%E6%8A%A5%20%E5%91%8A.txt")
    assert (await agent.ainvoke(ASK, THREAD))["files"] == []


async def test_research_names_the_files_of_its_parts(model):
    part = call("research_part", question="Save it.")
    model.script = [part, call("write_file", path="r.md", content="x"), "Done."]
    assert (await build_research().ainvoke(ASK))["files"] == ["r.md"]
