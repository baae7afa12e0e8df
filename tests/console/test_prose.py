"""Answers as the page shows them."""

import pytest

from tests.cli.halves import Halves
from tests.console.driving import PHONE, ask, expect, open_thread, press
from tests.support.model import Reply

RENDERING = "**/console/markdown"
TABLE = """\
| 城市 | 气温 | 天气状况 | 空气质量指数 | 出行建议 |
|---|---|---|---|---|
| 北京 | 18°C | 多云转晴<br>北风三级 | 良 | 早晚温差较大，建议携带外套 |
"""
CODE = "def area(width, height):\n\treturn multiply(width, height, rounding=None, unit='cm')"
SELECT = """(node, word) => {
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  while (!texts.nextNode().data.includes(word));
  const [text, at] = [texts.currentNode, texts.currentNode.data.indexOf(word)];
  getSelection().setBaseAndExtent(text, at, text, at + word.length);
}"""


def show(page, site, *answers, **outcome):
    """Opens a thread that holds these answers."""
    notes = {"stop_reason": "answered", "usage": {"model_calls": 1}, "unsupported": [], **outcome}
    turns = [
        [
            {"type": "human", "content": "Q"},
            {"type": "ai", "content": a, "response_metadata": notes},
        ]
        for a in answers
    ]
    update = {
        "values": {"messages": [each for turn in turns for each in turn]},
        "as_node": "summarise",
    }
    body = {"metadata": {"graph_id": "agent"}, "supersteps": [{"updates": [update]}]}
    open_thread(page, site.api.post("threads", json=body).json()["thread_id"])


@pytest.fixture
def asked(page):
    """The texts of each request for renderings."""
    batches = []

    def note(sent):
        if sent.url.endswith("/markdown"):
            batches.append([answer["text"] for answer in sent.post_data_json["answers"]])

    page.on("request", note)
    yield batches
    page.remove_listener("request", note)


def test_formulas_are_typeset_and_no_sign_is_lost(page, site):
    signs = r"长*宽*高 __init__.py C:\Users\me\.config https://zh.wikipedia.org/wiki/南京 (a.md)"
    show(page, site, signs + "\n\n" + r"$$\begin{aligned}x &= \frac{1}{2}\end{aligned}$$")
    top, bottom = (page.locator("math mfrac mn").nth(n).bounding_box() for n in (0, 1))
    assert top["y"] + top["height"] <= bottom["y"]
    expect(page.locator("math mtd").first).to_have_css("padding-right", "0px")
    expect(page.locator(".prose p")).to_have_text(signs)
    expect(page.locator(".prose a")).to_have_attribute("href", "https://zh.wikipedia.org/wiki/南京")


def test_a_task_has_a_box_in_place_of_its_bullet(page, site):
    show(page, site, "- [x] Done\n- [ ] Open\n- Plain")
    items = page.locator(".prose li")
    expect(items).to_have_text(["☑ Done", "☐ Open", "Plain"])
    expect(items.first).to_have_css("list-style-type", "none")
    expect(items.last).to_have_css("list-style-type", "disc")


def test_on_a_phone_tables_and_code_scroll_sideways_and_code_is_copied(visit, site):
    page = visit(**PHONE, permissions=["clipboard-read"])
    show(page, site, f"{TABLE}\n```python\n{CODE}\n```")
    expect(page.locator(".prose th")).to_have_count(5)
    assert page.locator(".prose th").nth(3).bounding_box()["height"] < 45
    assert page.locator(".prose td").nth(2).inner_text() == "多云转晴\n北风三级"
    is_scrolled = "node => node.scrollWidth > node.clientWidth"
    places = (".prose .wide", ".prose pre", "#scroller")
    assert [page.locator(place).evaluate(is_scrolled) for place in places] == [True, True, False]
    # As on a plain-http origin.
    page.evaluate(
        "() => { window.real = navigator.clipboard; delete Navigator.prototype.clipboard }"
    )
    press(page, "Copy the code")
    assert page.evaluate("real.readText()") == CODE


def test_citations_lead_to_their_sources_and_doubtful_figures_are_marked(page, site):
    sources = [
        {"title": f"Page {n}", "url": f"https://a.example/{n}", "number": n, "cited": n < 3}
        for n in (1, 2, 3, 4)
    ]
    sources.append({"title": "notes.pdf", "url": "/files/notes.pdf", "number": 5, "cited": True})
    text = "In 2012 it grew 12 cm [1, 2]【5】, not [9] or `[1]`."
    show(page, site, text, sources=sources, unsupported=["12"])
    marks = page.locator(".citation a")
    expect(marks).to_have_text(["[1]", "[2]"])
    expect(marks.last).to_have_attribute("href", "https://a.example/2")
    expect(page.locator(".prose")).to_contain_text("not [9] or [1].")
    page.locator(".citation button").click()
    expect(page.locator(".sources li:focus")).to_contain_text("notes.pdf")
    expect(page.locator(".sources a:visible")).to_have_text(["Page 1", "Page 2"])
    page.get_by_text("Other sources (2)").click()
    expect(page.get_by_role("link", name="Page 4")).to_be_visible()

    expect(page.get_by_title("Not found in any tool result")).to_have_text("12")
    page.locator("#language").click()
    expect(page.get_by_title("未见于任何工具结果")).to_have_text("12")
    page.locator("#language").click()


def test_a_file_that_the_turn_wrote_reaches_the_file_view(page):
    text = "![Chart](./out/%E5%9B%BE.svg) [Report](sandbox:/mnt/a.md) [Other](b.md)"
    build = """async (text) => {
      const { prose } = await import("./console/prose.js");
      const fileView = (path, { label, isImage }) => `<${path} ${label} ${isImage}>`;
      document.body.append(prose(text, { files: ["out/图.svg", "a.md"], fileView }));
    }"""
    page.evaluate(build, text)
    shown = page.locator("body > .prose")
    expect(shown).to_have_text("<out/图.svg Chart true> <a.md Report false> Other (b.md)")
    shown.evaluate("node => node.remove()")


def test_a_fast_stream_takes_few_requests_and_leaves_finished_blocks_alone(page, site, asked):
    text = "# Title\n\nFirst **block**.\n\n" + "".join(f"- item {n:02}\n" for n in range(80))
    site.model.script = [Reply(text, piece_chars=10, pause_seconds=0.02)]
    ask(page, "List")
    expect(page.locator(".prose li").first).to_be_visible()
    page.locator(".prose > p").first.evaluate("""(node) => {
      window.touched = 0;
      const everything = { childList: true, characterData: true, subtree: true };
      new MutationObserver(() => window.touched++).observe(node, everything);
    }""")
    page.locator(".prose").evaluate(SELECT, "First")
    expect(page.locator(".usage")).to_be_attached()
    expect(page.locator(".prose li")).to_have_count(80)
    assert page.evaluate("[touched, getSelection().toString()]") == [0, "First"]
    assert 0 < len(asked) < 40


def test_a_selection_in_the_growing_block_outlasts_a_closing_sign(page, site):
    site.model.script = [answer := Halves("It is **very large", " indeed** today.")]
    ask(page, "How large?")
    expect(page.locator(".prose:not(.awaited)")).to_have_text("It is **very large")
    page.locator(".prose").evaluate(SELECT, "large")
    answer.finish()
    expect(page.locator(".prose strong")).to_have_text("very large indeed")
    assert page.evaluate("getSelection().toString()") == "large"


def test_text_shows_plainly_while_the_server_renders_nothing(page, site):
    site.model.script = [answer := Halves("**One**", "\n\n- **two**")]
    ask(page, "Count")
    expect(page.locator(".prose strong")).to_have_text("One")
    page.route(RENDERING, lambda route: route.abort())
    answer.finish()
    expect(page.locator(".prose > *")).to_have_text(["One", "- **two**"])
    page.unroute(RENDERING)
    expect(page.locator(".prose li strong")).to_have_text("two")


def test_a_long_thread_is_rendered_in_batches_from_what_is_in_view(page, site, asked):
    answers = [f"Reply **{number}**." for number in range(200)]
    show(page, site, *answers)
    expect(page.locator(".prose strong")).to_have_count(200)
    assert answers[-1] in asked[0] and answers[0] not in asked[0]
    # How full each batch is depends on how far the drawing has got.
    assert len(asked) <= len(answers) / 4
