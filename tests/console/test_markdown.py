"""The console's Markdown parser, run in the browser that it is written for."""

import json
import random
import re

import pytest

from tests.support.docs import ROOT
from tests.support.loopback import Loopback, Response

TAGS = {"p", "pre", "hr", "blockquote", "ul", "ol", "li", "table", "tr", "th", "td", "a", "code"}
TAGS |= {"h3", "h4", "h5", "h6", "em", "strong", "del"}
NESTINGS = [("> ", ""), ("- ", ""), ("*a _b ", " c_ d*"), ("[", "](x)"), ("[a](", ""), ("`` `", "")]
SIGNS = ["*", "**", "***", "_", "__", "~~", "`", "```", "\n", "\n\n", "\r\n", "\n> ", "\n- ", "  "]
SIGNS += ["\n  - ", "\n1. ", "\n# ", "|", "\n|-|-|\n", "\n---\n", "\\", "<", ">", "[", "]", " "]


@pytest.fixture(scope="module")
def parse(browser):
    """Parses each of a list of texts."""
    source = (ROOT / "api/console/static/markdown.js").read_bytes()
    script = Response(source, headers={"Content-Type": "text/javascript; charset=utf-8"})
    with Loopback(lambda request: script) as server, browser.new_page() as page:
        page.goto(server.url)
        each = "async (texts) => JSON.stringify(texts.map((await import('/m.js')).parseMarkdown))"
        yield lambda texts: json.loads(page.evaluate(each, texts))


def walk(nodes):
    for node in nodes:
        yield node
        if isinstance(node, dict):
            yield from walk(node["children"])


def text_of(nodes):
    return "".join(node for node in walk(nodes) if isinstance(node, str))


def outline(nodes):
    """The tree in short: `p(a strong(b))`."""

    def describe(node):
        details = "".join(f"[{node[key]}]" for key in ("href", "value", "align") if key in node)
        return f"{node['tag']}{details}({outline(node['children'])})"

    return "".join(node if isinstance(node, str) else describe(node) for node in nodes)


def test_what_models_write_gets_its_structure(parse):
    cases = {
        "# Title\ntext\nmore\n\nnext": "h3(Title)p(text\nmore)p(next)",
        "**bold *and italic*** ~~gone~~ _it_": "p(strong(bold em(and italic)) del(gone) em(it))",
        "**气温：**18°C，比*昨天*高": "p(strong(气温：)18°C，比em(昨天)高)",
        "- a\n  - b\n- c\n\ndone": "ul(li(p(a)ul(li(p(b))))li(p(c)))p(done)",
        "1. a\r\n\r\n2024. b": "ol(li[1](p(a))li[2024](p(b)))",
        "1. run\n   ```sh\n   a *b*\n   ```": "ol(li[1](p(run)pre(a *b*)))",
        "```\nstill streaming": "pre(still streaming)",
        "> a\n> > b\n\n---": "blockquote(p(a)blockquote(p(b)))hr()",
        "|a|b|\n|-|-:|\n|x\\|y|2|": "table(tr(th(a)th[right](b))tr(td(x|y)td[right](2)))",
        "``a ` b`` and `*c*`": "p(code(a ` b) and code(*c*))",
        "[**Cod**](https://a.test/Cod_(fish))": "p(a[https://a.test/Cod_(fish)](strong(Cod)))",
        "见https://a.test/x?y=1。": "p(见a[https://a.test/x?y=1](https://a.test/x?y=1)。)",
        "(https://a.test/x).": "p((a[https://a.test/x](https://a.test/x)).)",
        "![chart](https://a.test/c.png)": "p(a[https://a.test/c.png](chart))",
    }
    assert dict(zip(cases, map(outline, parse(list(cases))), strict=True)) == cases


def test_arithmetic_names_and_html_stay_as_written(parse):
    texts = [
        "2*3*4 = 24",
        "2**10 and 3**4",
        "(1+2)*3*(4+5)",
        "2 * 3 * 4",
        "18~25°C, then 20~30°C",
        "read_file and write_file_now",
        "*.txt and *.md",
        r"C:\Users\me",
        "-5 degrees",
        "<b>bold</b> &amp; <script>",
        "**unfinished",
    ]
    assert list(map(outline, parse(texts))) == [f"p({text})" for text in texts]


def test_no_mix_of_signs_loses_repeats_or_reorders_a_word(parse):
    generator = random.Random(8)

    def text():
        return "".join(
            generator.choice([f"词{n}语", *generator.choices(SIGNS, k=2)]) for n in range(60)
        )

    texts = [text() for _ in range(1_500)]
    for source, tree in zip(texts, parse(texts), strict=True):
        assert re.findall(r"词\d+语", text_of(tree)) == re.findall(r"词\d+语", source), source
        assert {node["tag"] for node in walk(tree) if isinstance(node, dict)} <= TAGS


def test_deep_nesting_is_flattened_and_keeps_its_text(parse):
    texts = [opening * 20_000 + "end" + closing * 20_000 for opening, closing in NESTINGS]
    assert all("end" in text_of(tree) for tree in parse(texts))
