"""`read_file` and `read_page` on PDF and Office files."""

import io
import json
import os
import zipfile

import pytest

from stepwell.errors import ToolError
from stepwell.scope import current_owner
from tests.support.documents import SCAN, docx, page, paragraph, pdf, pptx, row, run, xlsx
from tests.support.loopback import Loopback, Response
from tests.support.shared import DATA, needs_data
from tests.tools.conftest import find, use

LOCK = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"
REPORT = pdf(page("First page."), page("Second page."))
LETTER = docx(paragraph("Dear Ana"))
BOOK = xlsx({"Sales": row(1, "North", 5)})


@pytest.fixture
def read(workspace):
    async def read(name, data, **args):
        (workspace / name).write_bytes(data)
        return await use("read_file", path=name, **args)

    return read


@needs_data
async def test_every_fact_of_the_real_documents_is_read(read):
    folder = DATA / "documents"
    for name, about in json.loads((folder / "facts.json").read_text("utf-8")).items():
        result = await read(name, (folder / name).read_bytes())
        text = result["content"]
        while "next_offset" in result:
            result = await use("read_file", path=name, offset=result["next_offset"])
            text += result["content"]
        # A PDF breaks its lines anywhere, and puts spaces around figures in Chinese.
        text = "".join(text.split())
        assert [fact for fact in about["says"] if fact.replace(" ", "") not in text] == [], name
        for fact in about["says"]:
            found = await use("search_files", query=fact, path=name)
            assert found["matches"] and "note" not in found, fact


@pytest.mark.parametrize(
    ("name", "data", "content"),
    [
        ("A.PDF", REPORT, "[page 1]\nFirst page.\n[page 2]\nSecond page."),
        ("download", LETTER, "Dear Ana"),
        ("really-a-book.doc", BOOK, "[sheet Sales]\n1: North | 5"),
        ("a.pptx", pptx("One", "", "Three"), "[slide 1]\nOne\n[slide 2]\n[slide 3]\nThree"),
        ("a.xls", "地区\t金额\r\n".encode("utf-16"), "地区\t金额\n"),
        (
            "web.xls",
            b"<table><tr><td colspan=2>a &amp; b<td>c<tr><td>1<br>2<td><td>007</table>",
            "| a & b | ← | c |\n| 1 ¶ 2 |  | 007 |",
        ),
        ("about.txt", b"A PDF starts with %PDF-1.4", "A PDF starts with %PDF-1.4"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
async def test_a_file_is_known_by_its_content(read, name, data, content):
    assert (await read(name, data))["content"] == content


async def test_a_later_offset_says_where_it_starts(read):
    result = await read("a.pdf", REPORT, offset=34)
    assert (result["starts_in"], result["pages"]) == ("page 2", 2)


async def test_a_pdf_keeps_powers_and_mends_broken_words(read):
    power = "BT /F 10 Tf 40 700 Td (About 10) Tj /F 6 Tf 4 Ts (6) Tj /F 10 Tf 0 Ts ( of 106) Tj ET"
    broken = page("A stainless self-locking nut is a stain-", "less and self-", "locking one.")
    content = (await read("a.pdf", pdf(power, broken)))["content"]
    assert "About 10⁶ of 106" in content
    assert "a stainless and self-locking one" in content


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        (("She must re-", "sign with a third-", "party firm."), "re-sign with a third-party firm"),
        (
            ("A parcel, a par-", "cel, to de-", "liver to jo-", "doe@a.org"),
            "deliver to jo-doe@a.org",
        ),
    ],
)
async def test_a_hyphen_is_dropped_only_in_a_pdf_that_splits_words(read, lines, wanted):
    assert wanted in (await read("a.pdf", pdf(page(*lines))))["content"]


async def test_a_partly_scanned_pdf_names_the_pages(read):
    result = await read("a.pdf", pdf(page("Text"), SCAN, SCAN + " " + page("3"), "", SCAN))
    assert "page 2-3, 5: scanned" in result["note"]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("scan.pdf", pdf(SCAN), "every page is scanned"),
        ("locked.pdf", pdf(page("a"), trailer=LOCK), "is encrypted"),
        ("half.pdf", REPORT[:200], "is damaged"),
        ("half.docx", LETTER[:300], "is damaged"),
        ("zeros.xlsx", bytes(500), "is damaged"),
        ("empty.pptx", b"", "it is empty"),
        ("a.doc", rb"{\rtf1 a}", "really an RTF file"),
        ("far.xlsx", xlsx({"S": row(1, 1) + '<row><c r="XFD1048576"><v>1</v></c></row>'}), "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_cannot_be_read_says_why(read, name, data, words):
    with pytest.raises(ToolError, match=f"^{name} .*{words}"):
        await read(name, data)
    assert (await read("next.docx", LETTER))["content"] == "Dear Ana"


async def test_a_zip_bomb_is_refused_unopened(read):
    with zipfile.ZipFile(data := io.BytesIO(LETTER), "a") as archive:
        archive.writestr("word/big.xml", "")
        archive.getinfo("word/big.xml").file_size = 2**30
    with pytest.raises(ToolError, match="expands past the limit of 300 MB"):
        await read("a.docx", data.getvalue())


async def test_a_slow_document_is_refused_and_can_be_tried_again(read, monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOL_TIMEOUT_SECONDS", "0.002")
    with pytest.raises(ToolError, match="takes longer than the limit"):
        await read("a.pdf", pdf(*[page("words") * 50] * 300))
    monkeypatch.delenv("STEPWELL_TOOL_TIMEOUT_SECONDS")
    assert (await use("read_file", path="a.pdf"))["pages"] == 300


async def test_word_keeps_notes_powers_formulas_numbers_and_merged_cells(read):
    def cell(text, settings=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(text)}</w:tc>"

    def clause(text, depth):
        return paragraph(text, f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="1"/></w:numPr>')

    power = run("6", '<w:vertAlign w:val="superscript"/>')
    base, two = (f"<m:r><m:t>{text}</m:t></m:r>" for text in "b2")
    start, rest = '<w:vMerge w:val="restart"/>', "<w:vMerge/>"
    body = (
        f"{clause('Scope', 0)}{clause('Price', 0)}{clause('Tax', 1)}"
        f'<w:p>{run("10")}{power}<w:r><w:footnoteReference w:id="2"/></w:r>'
        f"{run(' 80', '<w:strike/>')}</w:p>"
        f"<w:p><m:oMath><m:sSup><m:e>{base}</m:e><m:sup>{two}</m:sup></m:sSup></m:oMath></w:p>"
        f"<w:tbl><w:tr>{cell('North', start)}{cell('1')}</w:tr>"
        f"<w:tr>{cell('', rest)}{cell('2')}</w:tr></w:tbl>"
    )
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for n, (form, text) in enumerate([("chineseCounting", "第%1条"), ("lowerRoman", "(%2)")])
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    )
    footnotes = f'<w:footnote w:id="2">{paragraph("Roughly.")}</w:footnote>'
    result = await read("a.docx", docx(body, numbering=numbering, footnotes=footnotes))
    assert result["content"].splitlines() == [
        *("第一条 Scope", "第二条 Price", "(i) Tax", "10⁶[^2] ~~80~~", "b^2"),
        *("| North | 1 |", "| ↑ North | 2 |", "[^2]: Roughly."),
    ]


async def test_cells_keep_their_meaning(read):
    formats = ['yyyy"年"m"月"d"日"', "0%", "00000", '"¥"#,##0.00', "[h]:mm"]
    rows = row(3, "North", (46389, 1), (0.125, 2), (12, 3), (-1234.5, 4), (1.5, 5), 0.1 + 0.2)
    rows += '<row r="4"><c r="B4" t="e"><v>#DIV/0!</v></c><c r="C4"><f>C3*2</f><v/></c></row>'
    result = await read("a.xlsx", xlsx({"S": rows}, formats, merged=["A3:A4"]))
    assert result["content"].splitlines()[1:] == [
        "3: North | 2027-01-02 | 12.5% | 00012 | -¥1,234.50 | 36:00:00 | 0.3",
        "4: ↑ North | #DIV/0! | =C3*2 (not worked out)",
    ]


async def test_a_big_sheet_gives_its_shape_and_where_the_other_sheets_are(read):
    rows = "".join(row(n, f"item {n}", n) for n in range(1, 2001))
    result = await read("a.xlsx", xlsx({"Big": rows, "Notes": row(1, "In yuan")}))
    big, notes = result["sheets"]
    assert (big["rows"], big["columns"]) == (2000, 2)
    assert "query_data" in result["note"] and len(result["content"]) < 3000
    later = await use("read_file", path="a.xlsx", offset=notes["offset"])
    assert later["content"] == "[sheet Notes]\n1: In yuan"


async def test_a_document_is_parsed_once_until_it_changes(read, workspace, monkeypatch):
    await read("a.pdf", REPORT)
    with monkeypatch.context() as no_time_to_parse:
        no_time_to_parse.setenv("STEPWELL_TOOL_TIMEOUT_SECONDS", "1e-9")
        later = await use("read_file", path="a.pdf", offset=20, encoding="utf-8")
        assert "Second" in later["content"]
    before = (workspace / "a.pdf").stat()
    (workspace / "a.pdf").write_bytes(REPORT.replace(b"First", b"Fresh"))
    os.utime(workspace / "a.pdf", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Fresh" in (await use("read_file", path="a.pdf"))["content"]


async def test_each_owner_reads_their_own_document_of_a_name(workspace):
    tool = await find("read_file")
    for owner in ("ana", "bo"):
        (workspace / owner).mkdir()
        (workspace / owner / "a.docx").write_bytes(docx(paragraph(owner)))
        token = current_owner.set(owner)
        try:
            assert (await tool.ainvoke({"path": "a.docx"}))["content"] == owner
        finally:
            current_owner.reset(token)


async def test_text_neither_replaces_a_document_nor_poses_as_one(workspace):
    (workspace / "letter").write_bytes(LETTER)
    for name, words in [("letter", "would destroy"), ("new.DOCX", "cannot make")]:
        with pytest.raises(ToolError, match=words):
            await use("write_file", path=name, content="text", approved=True)
    assert [file.read_bytes() for file in workspace.iterdir()] == [LETTER]


async def test_text_is_not_saved_under_the_name_of_a_binary_format(workspace):
    for name in ("x.png", "x.JPEG", "x.tar.gz", "x.mp3", "x.odt"):
        with pytest.raises(ToolError, match="cannot make"):
            await use("write_file", path=name, content="text")
    for name in ("x.png.txt", "x.svg", "x.ts"):
        assert (await use("write_file", path=name, content="text"))["path"] == name


async def test_a_pdf_on_the_web_is_read_whatever_its_server_calls_it(monkeypatch):
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", "127.0.0.1")
    with Loopback(lambda request: Response(REPORT, headers={"Content-Type": "text/html"})) as site:
        result = await use("read_page", url=f"{site.url}/report.pdf")
    assert result["content"].endswith("[page 2]\nSecond page.")
    assert result["sources"][0]["title"] == "report.pdf"
