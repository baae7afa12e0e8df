"""`read_page` with a query, and the first look at a long page."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.graphs import build_agent
from stepwell.tools.web.passages import passages_on, weight_of
from tests.agent.talk import question, results
from tests.support.loopback import Loopback
from tests.support.model import call
from tests.support.shared import DATA, needs_data
from tests.tools.test_pages import html, reader

FILLER = "".join(
    f"<p>Paragraph {n} is about the weather. It rained for days.</p>" for n in range(400)
)
ROWS = "".join(f"<tr><td>Town{n}</td><td>{1000 + n}</td></tr>" for n in range(200))
LONG = (
    f"<article><h1>The valley</h1>{FILLER}<h2>Bridges</h2><p>The oldest span was opened in 1871;"
    f" see <a href='/plans'>the plans</a>.</p><h2>Towns</h2><table><tr><th>Name</th>"
    f"<th>People</th></tr>{ROWS}</table><h2>河流</h2><p>{'今天天气很好。' * 300}"
    f"湄公河全长约4900公里。{'明天也许下雨。' * 300}</p></article>"
)


@pytest.fixture(scope="module")
def site():
    with Loopback(lambda _: html(LONG.encode())) as server:
        yield server


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("When did the oldest bridge open?", ["## Bridges", "1871", "/plans)"]),
        ("Town150", ["## Towns", "| Name | People |", "| Town150 | 1150 |"]),
        ("湄公河有多長", ["## 河流", "湄公河全长约4900公里。"]),
        ("oldest span, Town7", ["1871", "| Town7 | 1007 |"]),
    ],
)
async def test_passages_come_with_their_headings_headers_and_links(site, query, wanted):
    result = await reader().ainvoke({"url": site.url, "query": query})
    assert [text for text in wanted if text not in result["content"]] == []
    assert len(json.dumps(result, ensure_ascii=False)) <= 3_000


async def test_a_passage_can_be_read_on_from_its_offset(site):
    found = await reader().ainvoke({"url": site.url, "query": "oldest span"})
    offset = int(re.match(r"\[offset (\d+)\]", found["content"])[1])
    onward = await reader().ainvoke({"url": site.url, "offset": offset})
    assert onward["content"].startswith("## Bridges") and "Town199" in onward["content"]


async def test_with_no_match_the_start_is_given_and_that_is_said(site):
    result = await reader().ainvoke({"url": site.url, "query": "zebra"})
    assert result["content"].startswith("# The valley") and "No passage" in result["note"]
    assert "zebra" not in str(result)


@pytest.mark.parametrize("args", [{"query": "oldest span"}, {}])
async def test_a_link_in_a_passage_opens_without_asking(model, site, monkeypatch, args):
    """With no query, a long page is searched for the user's own question."""
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", "127.0.0.1")
    onward = call("read_page", url=f"{site.url}/plans", query="Town3")
    model.script = [call("read_page", url=site.url, **args), onward, "Done."]
    output = await build_agent().ainvoke(question(f"Which is the oldest span? See {site.url}"))
    first, second = results(output)
    assert "1871" in first and len(first) < 3_100
    assert "1003" in second


async def test_a_link_that_is_only_in_the_query_stays_shut(model, site, monkeypatch):
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", "127.0.0.1")
    own = f"{site.url}/secret"
    model.script = [call("read_page", url=site.url, query=own), call("read_page", url=own), "No."]
    output = await build_agent().ainvoke(question(site.url))
    assert "Only a URL that the user gave" in results(output)[1]


@needs_data
@pytest.mark.parametrize(
    ("name", "query", "wanted"),
    [
        ("fishbase/html/2019/Gadus-morhua.html", "maximum weight", ["96.0 kg"]),
        ("documents/two-columns.pdf", "elastic stop nut", ["[page 1]", "fiber insert"]),
    ],
)
async def test_real_pages_and_pdfs_give_their_passages(name, query, wanted):
    with Loopback(lambda _: html((DATA / name).read_bytes())) as server:
        result = await reader().ainvoke({"url": server.url, "query": query})
    assert [text for text in wanted if text not in result["content"]] == []
    assert result["content"].startswith("[offset ")


def test_a_table_with_no_bars_keeps_its_header_as_in_a_pdf():
    rows = [f"Town{n} {1000 + n} 4.{n} -{n}%" for n in range(200)]
    text = "\n".join(["[page 3]", "Words.\n" * 99, "Table 2", "Name People Area Growth", *rows])
    found = passages_on(text, "Town150", 2_500)
    assert all(line in found for line in ("[page 3]", "Name People Area Growth", rows[150]))


PIECES = [
    "fish",
    " ",
    "\n",
    "# ",
    "|",
    "。",
    "鱼",
    '"',
    "[a](http://e.org/a.B)",
    "1,234.5",
    "x" * 90,
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=60), st.integers(200, 3_000))
def test_passages_fit_and_are_the_texts_own_words(pieces, room):
    text = "".join(pieces) * 20
    found = passages_on(text, "fish 鱼", room)
    assert weight_of(found) <= room
    assert all(line in text for line in found.split("\n") if not line.startswith("[offset"))
    assert found.count("](http") == found.count("[a](http://e.org/a.B)")


async def test_a_comment_is_no_heading_and_a_heading_comes_with_its_text():
    page = (
        f"<article><h1>News</h1>{FILLER}<p>The quota doubled.</p>{FILLER}"
        "<pre># a comment\nx = 1</pre><h2>Questions</h2><h3>Will it run?</h3><p>On most.</p>"
        f"<h2>More</h2>{FILLER}</article>"
    )
    with Loopback(lambda _: html(page.encode())) as site:
        found = await reader().ainvoke({"url": site.url, "query": "doubled questions"})
    assert "On most." in found["content"] and "a comment" not in found["content"]


@pytest.mark.parametrize(
    "part",
    [
        "<ul><li><p><a href='#more'>Ten a day</a></p></li></ul>",
        "<div class='line-block'><div class='line'>Ten a day</div></div>",
        "<section id='limits-related-to-cookies'><h2>Limits</h2><p>Ten a day</p></section>",
        "<aside class='footnote' role='note'><p>Ten a day</p></aside>",
    ],
)
async def test_no_part_of_a_pages_main_text_is_taken_for_clutter(part):
    page = f"<nav>Home</nav><main><h1>News</h1>{FILLER[:1500]}</p>{part}<p>The end.</p></main>"
    with Loopback(lambda _: html(page.encode())) as site:
        content = (await reader().ainvoke({"url": site.url}))["content"]
    assert "Ten a day" in content and "Home" not in content


async def test_a_turns_first_page_gets_more_room_than_its_further_ones(model, site, monkeypatch):
    reads = (
        call("read_page", url=site.url, query=words) for words in ("weather", "rained", "天气")
    )
    model.script = [*reads, "Done."]
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", "127.0.0.1")
    output = await build_agent().ainvoke(question(f"Read {site.url}"))
    first, *further = (len(m.content.encode()) for m in output["messages"] if m.type == "tool")
    assert first > 2_400 and all(1_000 < size < 2_400 for size in further)


def test_words_in_one_sentence_outrank_the_same_words_apart():
    apart = "The ferry left. Its cost rose. The annual fair was held. Nobody came to it at all."
    text = "\n".join([apart] * 60)
    text += "\nThe annual cost of the ferry was 7 euros, as its owners said in the spring.\n" + text
    assert "7 euros" in passages_on(text, "ferry annual cost", 700)
