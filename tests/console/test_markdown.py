"""The route that reads an answer's Markdown."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

SIGNS = ["*", "**", "***", "_", "__", "~~", "`", "```", "\n", "\n\n", "\r\n", "\n> ", "\n- ", "  "]
SIGNS += ["\n  - ", "\n# ", "|", "\n|-|-|\n", "\n---\n", "\\", "<", ">", "[", "]", " ", "\n\t"]
SIGNS += ["$", "$$", "\\(", "\\)", "\n\\[", "\\]\n", "%", "]: ", "![", "\n===\n", "<br>"]
NESTINGS = [("> ", ""), ("- ", ""), ("*a _b ", " c_ d*"), ("[", "](x)"), ("\\({", "}\\)")]


@pytest.fixture
def render(site):
    def post(texts, **options):
        body = {"answers": [{"text": text, **options} for text in texts]}
        return site.api.post("console/markdown", json=body).raise_for_status().json()

    return post


def text_of(pieces):
    """With what a link or a code block keeps in its attributes."""

    def read(piece):
        kept = piece["attributes"].get
        return kept("language", "") + text_of(piece["children"]) + kept("href", "")

    return "".join(piece if isinstance(piece, str) else read(piece) for piece in pieces)


def outline(pieces):
    """The tree in short: `p(a strong(b))`. A formula shows only its text."""

    def describe(piece):
        details = "".join(f"[{value}]" for value in piece["attributes"].values() if value)
        inside = text_of if piece["tag"] == "math" else outline
        return f"{piece['tag']}{details}({inside(piece['children'])})"

    return "".join(piece if isinstance(piece, str) else describe(piece) for piece in pieces)


def check(render, cases, **options):
    assert dict(zip(cases, map(outline, render(cases, **options)), strict=True)) == cases


def test_what_models_write_gets_its_structure(render):
    cases = {
        "# Title\ntext\n  more\n\nnext": "h1(Title)p(text\n  more)p(next)",
        "**bold *and italic*** ~~gone~~ _it_": "p(strong(bold em(and italic)) s(gone) em(it))",
        "**注意：**这是**“重点”**和**100**元": "p(strong(注意：)这是strong(“重点”)和strong(100)元)",
        "- a\n\t- b\n- c": "ul(li(p(a)ul(li(p(b))))li(p(c)))",
        "- [x] **a**\n- [ ] b [x] c": "ul(li[true](p(☑ strong(a)))li[true](p(☐ b [x] c)))",
        "- [x](y) a\n- `[x] `\n\n[x] b": "ul(li(p(a[y](x) a))li(p(code([x] ))))p([x] b)",
        "Steps:\n\n\t1. a\n\t2. b": "p(Steps:)ol(li[1](p(a))li[2](p(b)))",
        "1. a\r\n\r\n2024. b": "ol(li[1](p(a))li[2024](p(b)))",
        "1. run\n   ```sh\n   a *b*\n   ```": "ol(li[1](p(run)pre[sh](a *b*)))",
        "```\nstill streaming": "pre(still streaming)",
        "Run:\n\n    if a:\n        b": "p(Run:)pre(if a:\n    b)",
        "> a\n> > b\n\n---": "blockquote(p(a)blockquote(p(b)))hr()",
        "m<sup>2</sup>, \\*not\\* 1\\_000, \\[1\\]": "p(msup(2), *not* 1_000, cite[1]([1]))",
        "![chart](图 1.png) ![chart](图1.png)": "p(![chart](图 1.png) img[图1.png](chart))",
    }
    check(render, cases)


def test_a_table_keeps_every_cell(render):
    rows = {
        "|x\\|y|2<br>3|": "td(x|y)td[right](2\n3)",
        "|`a|b`|$|x|$|": "td(code(a|b))td[right](math(|x|))",
        "|1|2|3|": "td(1)td[right](2|3)",
    }
    head = "table(thead(tr(th(a)th[right](b)))"
    check(render, {f"|a|b|\n|-|-:|\n{k}": f"{head}tbody(tr({v})))" for k, v in rows.items()})


def test_formulas_are_typeset_or_shown_as_written(render):
    cases = {
        r"是\(a_1 * b_2\)，$x$ 和 $ y^2 $": "p(是math(a1∗b2)，math(x) 和 math(y2))",
        r"so $$ x $$ and \[ y^2 \].": "p(so math[block](x) and math[block](y2).)",
        "Then\n$$\na\n- b\n=\n\nc\n$$\nends": "p(Then)math[block](a−b=c)p(ends)",
        "- a\n  \\[\n  b\n  + c\n  \\]": "ul(li(p(a)math[block](b+c)))",
        r"\[ 50% + $3 \tag{1} \]": "math[block](50%+$3(1))",
        r"\(\text{a_b & c}\)": "p(math(a_b\xa0&\xa0c))",
        r"\(a \pmod{2}\)": "p(math(a(mod2)))",
        r"\(\def\a{\a}\a\)": r"p(code(\(\def\a{\a}\a\)))",
        r"\(\ce{H2O}\)": r"p(code(\(\ce{H2O}\)))",
        r"`\(x\)`": r"p(code(\(x\)))",
    }
    check(render, cases)


def test_a_bare_link_is_whole_and_ends_where_the_sentence_goes_on(render):
    links = {
        "https://zh.wikipedia.org/wiki/南京": "见{}，然后",
        "https://zh.wikipedia.org/wiki/2008年": "{}",
        "https://ru.wikipedia.org/wiki/Москва": "See {}.",
        "https://ja.wikipedia.org/wiki/東京タワー": "{}。",
        "https://a.test/Cod_(fish)": "({}).",
        "https://a.test/_a_/__init__.py?x=1&copy=2": "{} and",
        "https://a.test/x": "打开{}即可",
    }
    check(render, {s.format(k): f"p({s.format(f'a[{k}]({k})')})" for k, s in links.items()})


def test_signs_that_mean_themselves_stay_as_written(render):
    texts = ["长*宽*高", "2*3*4 = 24", "2**10 and 3**4", "(1+2)*3*(4+5)", "2 * 3 * 4", "a*b*c"]
    texts += ["__init__.py", "read_file and write_file_now", "填空：___是___。", "138****1234"]
    texts += [r"C:\Users\me\.config", r"C:\_work\*.txt", r"\\server\share", r"\d+\.\d+", "D:\\"]
    texts += ["*.txt;*.md", "src/**/*.js and lib/**/*.ts", "18~25°C, then 20~30°C", "-5 degrees"]
    texts += [
        "$5 and $10",
        "$5-$10",
        "售价$5，折后3$",
        "$HOME/$PATH",
        "$dir/$(date)",
        "**unfinished",
    ]
    texts += ["<b>bold</b> &amp; <script>", "[note]: something", "a\n===", "[a](javascript:b)"]
    check(render, {text: f"p({text})" for text in texts})


def test_citations_are_marked_but_not_in_code(render):
    cases = {
        "Cod [3], and [1, 2].": "p(Cod cite[3]([3]), and cite[1 2]([1, 2]).)",
        "鳕鱼【1】": "p(鳕鱼cite[1](【1】))",
        "`a [1]` and x[1] = 2": "p(code(a [1]) and x[1] = 2)",
        "```\nsee [1]\n```": "pre(see [1])",
    }
    check(render, cases)


def test_only_whole_unsupported_figures_are_marked(render):
    cases = {
        "In 2012, 12 cm": "p(In 2012, mark(12) cm)",
        "12.5, 0.12, 12%, A12, 12万, -12": "p(12.5, 0.12, 12%, A12, 12万, -12)",
        "**1,200**元，约１２个": "p(strong(mark(1,200))元，约mark(１２)个)",
        "跌-3.5% [12]": "p(跌mark(-3.5%) cite[12]([12]))",
        "10-12 and 1,200,000": "p(10-mark(12) and 1,200,000)",
    }
    check(render, cases, unsupported=["12", "1,200", "-3.5%"])


def test_no_mix_of_signs_loses_repeats_or_reorders_a_word(render):
    generator = random.Random(8)
    words = [chr(0x4E00 + number) for number in range(60)]

    def text():
        return "".join(generator.choice([word, *generator.choices(SIGNS, k=2)]) for word in words)

    for texts in ([text() for _ in range(200)] for _ in range(3)):
        for source, blocks in zip(texts, render(texts), strict=True):
            kept = re.findall("[一-丿]", text_of(blocks))
            assert kept == re.findall("[一-丿]", source), source


def test_deep_nesting_keeps_its_text(render):
    texts = [opening * 1_000 + "end" + closing * 1_000 for opening, closing in NESTINGS]
    texts += ["$" + "{" * 1_900 + "end" + "}" * 1_900 + "$"]
    texts += ["\0end", "|a" * 200 + "\n" + "|-" * 200 + "\nb" * 200 + "\nend"]
    assert all("end" in text_of(blocks) for blocks in render(texts))


def test_it_needs_a_key_and_refuses_too_much(site):
    body = {"answers": [{"text": "a" * 60_000}] * 2}
    assert httpx.post(f"{site.url}console/markdown", json=body).status_code == 401
    refusal = site.api.post("console/markdown", json=body)
    assert (refusal.status_code, "100,000 characters" in refusal.text) == (413, True)


def test_other_requests_are_answered_while_it_works(site, render):
    def longest_wait_as_share():
        with ThreadPoolExecutor() as pool:
            started, waits = time.monotonic(), []
            work = pool.submit(render, ["![" * 15_000])
            while not work.done():
                waits.append(site.api.get("ok").elapsed.total_seconds())
        assert work.result()
        return max(waits) / (time.monotonic() - started)

    # A busy machine can hold up one try. Work on the event loop would hold up all.
    assert any(longest_wait_as_share() < 0.5 for _ in range(5))
