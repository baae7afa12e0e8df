"""`search_files`."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.errors import ToolError
from stepwell.graphs import build_agent
from stepwell.tools.workspace.documents.matching import Phrase, squeeze
from tests.support.documents import SCAN, docx, page, paragraph, pdf, pptx, row, xlsx
from tests.support.model import call
from tests.tools.conftest import use


async def places(query, **args):
    result = await use("search_files", query=query, **args)
    return [(match["path"], match["place"]) for match in result["matches"]]


async def test_a_phrase_is_found_in_every_kind_of_file(workspace):
    files = {
        "a.pdf": pdf(page("Nothing"), page("the late", "FEE is due")),
        "b.docx": docx(paragraph("Terms", '<w:outlineLvl w:val="0"/>') + paragraph("A late fee")),
        "c.xlsx": xlsx({"Costs": row(1, "a") + row(7, 1, "Ｌａｔｅ　ｆｅｅ")}),
        "d.pptx": pptx("", "late fee"),
        "e.txt": "一\r\n逾期的费用称为 late fee，按日计算。".encode("gbk"),
        "f.txt": "late fee".encode("utf-16-le"),
        "g.txt": b"latefee, and a fee that is late",
    }
    for name, data in files.items():
        (workspace / name).write_bytes(data)
    assert await places("Late fee") == [
        *(("a.pdf", "page 2"), ("b.docx", "section Terms"), ("c.xlsx", "sheet Costs, row 7")),
        *(("d.pptx", "slide 2"), ("e.txt", "line 2"), ("f.txt", "line 1")),
    ]
    [match] = (await use("search_files", query="按日计算"))["matches"]
    page_there = await use("read_file", path="e.txt", offset=match["offset"])
    assert page_there["content"] == match["passage"]


@pytest.mark.parametrize(
    ("text", "query", "is_found"),
    [
        ("不宜超过 3.4 公\n顷", "不宜超过3.4公顷", True),
        ("合 同 编 号：１２", "合同编号:12", True),
        ("the ﬁrm’s Straße", "firm's STRASSE", True),
        ("a stain-\nless selflocking nut", "stainless self-locking", True),
        ("owes 1,234.50", "1234.5", True),
        ("Ouch[^1] it hurts", "ouch it", True),
        ("rooms 1 2 and 1-2", "12", False),
        ("a.c", "a.*", False),
    ],
)
async def test_layout_does_not_hide_a_phrase(workspace, text, query, is_found):
    (workspace / "a.txt").write_text(text, "utf-8")
    assert bool(await places(query)) == is_found


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.text("aB ß-|\n中１ﬁ.(", min_size=1, max_size=12), st.integers(3990, 4010))
def test_any_phrase_is_found_where_it_stands(query, offset):
    text = "㎏" * 9 + "x" * (offset - 9) + query
    if (phrase := Phrase(query)).squeezed:
        assert phrase.squeezed in squeeze(text)
        assert offset <= next(phrase.offsets_in(text)) < len(text)


async def test_a_passage_ends_with_its_sheet(workspace):
    (workspace / "a.xlsx").write_bytes(xlsx({"A": row(1, "late fee"), "B": row(1, "other")}))
    [match] = (await use("search_files", query="late fee"))["matches"]
    assert "late fee" in match["passage"] and "other" not in match["passage"]


async def test_words_that_are_apart_are_found_only_where_the_phrase_is_not(workspace):
    (workspace / "a.txt").write_text("The fee is late.")
    result = await use("search_files", query="late fee")
    assert "exact phrase" in result["note"] and result["files_matching"] == 1


async def test_a_cut_result_says_so_and_shows_every_file(workspace):
    (workspace / "a.txt").write_text("fee\n" * 5000)
    (workspace / "z.txt").write_text("fee")
    result = await use("search_files", query="fee")
    assert result["cut"] and result["matches"][-1]["path"] == "z.txt"


async def test_what_was_not_searched_is_named(workspace):
    files = {"scan.pdf": pdf(SCAN), "part.pdf": pdf(page("fee"), SCAN), "a.bin": bytes(99)}
    for name, data in files.items():
        (workspace / name).write_bytes(data)
    for _ in range(2):
        result = await use("search_files", query="fee")
        reasons = {name: group["reason"] for group in result["not_read"] for name in group["files"]}
        assert reasons.keys() == files.keys() and "page 2: scanned" in reasons["part.pdf"]


async def test_a_search_that_runs_out_of_time_says_so(workspace, monkeypatch):
    (workspace / "a.txt").write_text("fee")
    monkeypatch.setenv("STEPWELL_TOOL_TIMEOUT_SECONDS", "1e-9")
    result = await use("search_files", query="fee")
    assert result["cut"] and "search again" in result["not_read"][0]["reason"]


async def test_changes_are_seen_and_a_deleted_files_text_is_dropped(workspace, tmp_path):
    for text in ("old secret", "new secret"):
        (workspace / "a.txt").write_text(text)
        assert await places(text) == [("a.txt", "line 1")]

    def copies():
        return [f for f in tmp_path.rglob("documents/*/*") if b"secret" in f.read_bytes()]

    assert copies()
    (workspace / "a.txt").unlink()
    assert await places("secret") == copies() == []


@pytest.mark.skipif(os.name != "posix", reason="needs links")
async def test_a_search_stays_in_the_workspace_and_out_of_keys(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_API_KEYS", "ana:" + "k" * 32)
    (workspace / "ana").mkdir()
    for file in (tmp_path / "outside.txt", workspace / ".env", workspace / "ana" / "a.txt"):
        file.write_text("secret")
    (workspace / "link.txt").symlink_to(tmp_path / "outside.txt")
    assert await places("secret") == []
    with pytest.raises(ToolError, match="outside the workspace"):
        await places("secret", path="..")


async def test_the_files_that_match_are_the_answers_sources(workspace, model):
    (workspace / "a.txt").write_text("abcdefghijk " * 20 + "late fee")
    (workspace / "b.txt").write_text("nothing")
    model.script = [call("search_files", query="late fee"), "In a.txt."]
    output = await build_agent().ainvoke({"messages": [("user", "Where?")]})
    assert [source["title"] for source in output["sources"]] == ["a.txt"]
    assert '"passage": "abcdefghijk ' in output["messages"][2].content
