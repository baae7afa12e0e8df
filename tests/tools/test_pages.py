"""Private addresses are tested on the rule alone. Requests go only to this file's own server."""

import gzip
import re
from contextlib import nullcontext
from ipaddress import ip_address

import pytest

from stepwell.errors import SettingsError, ToolError
from stepwell.settings import load_settings
from stepwell.tools.web import pages
from stepwell.tools.web.addresses import is_public
from tests.support.loopback import Loopback, Response
from tests.tools.conftest import use

STORY = "湄公河全长约4900公里，流经六个国家，是东南亚最长的河流。" * 12


def page(story=STORY, head=""):
    return (
        f"<!doctype html><html><head>{head}<title>The river</title><script>track()</script></head>"
        f"<body><nav><a href='/'>Menu</a></nav><article><p>{story}</p></article></body></html>"
    )


def html(body, kind="text/html", **headers):
    return Response(body, headers={"Content-Type": kind, **headers})


def redirect(location):
    return Response(status=302, headers={"Location": location})


@pytest.fixture
def site():
    with Loopback(lambda _: html(page().encode())) as server:
        yield server


def reader():
    return pages.make_tool(load_settings(private_hosts="127.0.0.1,localhost"))


def row(cell):
    return f"<table><tr><th>Of</th><th>Is</th></tr><tr><td>Size</td><td>{cell}</td></tr></table>"


@pytest.mark.parametrize(
    ("reply", "story"),
    [
        (html(page().encode()), STORY),
        (html(page().encode("gbk"), "text/html; charset=GB2312"), STORY),
        (html(page().encode("utf-16")), STORY),
        (html(page("臺灣" * 200, '<meta charset="big5">').encode("big5")), "臺灣" * 200),
        (html(page("Дон" * 99).encode("koi8-r"), "text/html; charset=koi8-r"), "Дон" * 99),
        (html(gzip.compress(page().encode()), **{"Content-Encoding": "gzip"}), STORY),
    ],
    ids=range(6),
)
async def test_only_the_readable_text_is_returned_in_any_encoding(site, reply, story):
    site.handle = lambda _: reply
    result = await reader().ainvoke({"url": site.url})
    assert result == {"sources": [{"title": "The river", "url": site.url}], "content": story}


@pytest.mark.parametrize("kind", ["text/html", "text/html; charset=nonsense"])
async def test_a_guessed_encoding_is_named(site, kind):
    site.handle = lambda _: html(page().encode("gbk"), kind)
    result = await reader().ainvoke({"url": site.url})
    assert (result["content"], result["note"]) == (STORY, "the encoding gbk is a guess")


async def test_a_long_text_continues_from_an_offset(site):
    site.handle = lambda _: html(b"<b>" * 10_000, "text/plain")
    first = await reader().ainvoke({"url": site.url})
    rest = await reader().ainvoke({"url": site.url, "offset": first["next_offset"]})
    assert (first["cut"], first["content"] + rest["content"]) == (True, "<b>" * 10_000)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Response(status=404), "HTTP 404"),
        (html(b"%PDF", "application/pdf"), "not text, but application/pdf"),
        (html(b"<script>app()</script>"), "no readable text"),
        (html(b""), "no readable text"),
        (html(gzip.compress(b" " * 10**7), **{"Content-Encoding": "gzip"}), "more than the limit"),
        (redirect("/again"), "redirects more than 10"),
        (redirect("file:///notes.txt"), "Only http"),
    ],
    ids=range(7),
)
async def test_what_cannot_be_read_is_explained(site, reply, words):
    site.handle = lambda _: reply
    with pytest.raises(ToolError, match=words):
        await reader().ainvoke({"url": site.url})


def test_the_rule_allows_only_public_addresses():
    inner = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.99
        224.0.0.1 255.255.255.255 ::1 :: fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1
        ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1"""
    outer = "93.184.215.14 2606:2800::1 ::ffff:93.184.215.14 64:ff9b::5db8:d70e"
    assert [text for text in f"{inner} {outer}".split() if is_public(ip_address(text))] == (
        outer.split()
    )


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
async def test_by_default_this_machine_is_never_contacted(site, host):
    with pytest.raises(ToolError, match=r"private or local|not found"):
        await use("read_page", url=site.url.replace("127.0.0.1", host))
    assert site.requests == []


async def test_each_redirect_is_checked_again(site, monkeypatch):
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", site.url.removeprefix("http://"))
    with Loopback(lambda _: html(page().encode())) as unlisted:
        site.handle = lambda _: redirect(unlisted.url)
        with pytest.raises(ToolError, match="private or local"):
            await use("read_page", url=site.url)
    assert (len(site.requests), unlisted.requests) == (1, [])


async def test_the_checked_address_is_the_one_requested(site, caplog):
    caplog.set_level("INFO")
    site.handle = lambda r: html(page().encode()) if r.path == "/new" else redirect("new")
    named = site.url.replace("127.0.0.1", "localhost")
    result = await reader().ainvoke({"url": f"{named}/old"})
    assert result["sources"][0]["url"] == f"{named}/new"
    assert f"GET {site.url}/new" in caplog.text
    assert site.requests[-1].headers["Host"] == named.removeprefix("http://")


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>10<sup>6</sup> cells of H<sub>2</sub>O</p>", "10<sup>6</sup> cells of H<sub>2</sub>O"),
        ("<p>Only $19<sup>99</sup></p>", "$19<sup>99</sup>"),
        ("<p>Now <del>80</del><ins>60</ins></p>", "~~80~~ 60"),
        ("<p>Now <s><b>$80</b></s>$60</p>", "~~$80~~ $60"),
        ('<p>Now <span style="text-decoration: line-through">80</span>60</p>', "~~80~~ 60"),
        ('<p>Only $<span class="a">19</span><span class="b">99</span></p>', "$19 99"),
        ("<p>In <span>20</span><span>27</span> and <b>1</b>5</p>", "In 2027 and 15"),
        ("<p>2*3*4 in __init__.py at C:\\me\\.x</p>", "2*3*4 in __init__.py at C:\\me\\.x"),
        ("<p>Due <time>2 May</time>, <label>size 4</label>.</p>", "Due 2 May, size 4."),
        ("<p><ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>字</p>", "漢(kan)字"),
        ("<p>Add <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> cup</p>", "Add (1/2) cup"),
        ('<ol start="4"><li>Mix it</li><li><p>Bake it</p></li></ol>', "4. Mix it\n- 5. Bake it"),
        ("<pre><code>if a:\n    b()</code></pre>", "if a:\n    b()"),
        (row("<ul><li>12</li><li>34</li></ul>"), "| Size | 12; 34 |"),
        ("<p>A\x0b  b&#12;  c&#x1;<sup>2\x01</sup></p>", "A b c <sup>2 </sup>"),
        ('<p>See <a href="//a.example/b c#d">it</a>.</p>', "See [it](http://a.example/b%20c)."),
        ('<p>Now <b class="line-through">80</b><b class="on:line-through">60</b></p>', "~~ 60"),
        (
            "<form><p>Price: $42.00</p><p>In stock</p><input name=n></form>",
            "$42.00\nIn stock",
        ),
        ("<form><fieldset><legend>Price</legend><b>$42</b></fieldset></form>", "$42"),
        ("<form>Price: <span>$42</span><input name=n></form>", "Price: $42"),
        ("<p>Is <span hidden>sold out</span>in stock</p>", "Is in stock"),
        ('<p>Is <b style="DISPLAY : none">sold out</b>in stock</p>', "Is in stock"),
        ('<p>Is <b style="visibility:hidden">sold out</b>in stock</p>', "Is in stock"),
        ("<p>Is <template>sold out</template>in stock</p>", "Is in stock"),
        ('<p hidden="until-found">Fee: 25</p>', "Fee: 25"),
        ('<div role="tabpanel" hidden><p>Fee: 25</p></div>', "Fee: 25"),
        (row("<span hidden>7003</span>1,200"), "| Size | 1,200 |"),
        (row("12<br>345"), "| Size | 12; 345 |"),
        (row("<div>12</div><div>34</div>"), "| Size | 12; 34 |"),
        (row('<img alt="Yes" src="tick.png">'), "| Size | Yes |"),
        (row("5 m<sup>2</sup>"), "| Size | 5 m<sup>2</sup> |"),
    ],
)
@pytest.mark.parametrize("story", [STORY, "Short."], ids=["long", "short"])
async def test_the_meaning_of_markup_survives(site, story, markup, text):
    site.handle = lambda _: html(page(story).replace("</article>", f"{markup}</article>").encode())
    assert text in (await reader().ainvoke({"url": site.url}))["content"]


@pytest.mark.parametrize(
    "wrapper", ["<body hidden>{}", '<div style="display:none">{}</div>Wait', "<form>{}</form>"]
)
async def test_a_page_that_is_wrapped_whole_is_read(site, wrapper):
    site.handle = lambda _: html(wrapper.format(f"<p>{STORY}<b hidden>No</b></p>").encode())
    content = (await reader().ainvoke({"url": site.url}))["content"]
    assert (STORY in content, "No" in content) == (True, False)


@pytest.mark.parametrize(
    "links",
    [
        "<ul><li><a href=/1>One</a></li><li><a href=/2>Two</a></li></ul>",
        "<p><a href=/1>One</a></p><div><a class=button href=/2>Two</a></div>",
        "<h2><a href=/1>One</a></h2><h2><a href=/2>Two</a></h2>",
        "<p><a href=/1>One</a></p><nav><a rel=next href=/2>Two</a></nav>",
        "<ul class=pagination><li><a href=/1>One</a></li><li><a href=/2>Two</a></li></ul>",
    ],
    ids=range(5),
)
@pytest.mark.parametrize(
    "layout",
    [f"<article><p>{STORY}</p>{{}}</article>", f"<p>{STORY}</p>{{}}", "<h1>Index</h1>{}"],
    ids=["article", "plain", "index"],
)
async def test_a_page_keeps_its_links_but_not_its_menus(site, layout, links):
    menus = "<header><ul><li><a href=/m>Menu</a></ul></header><nav><a href=/n>Menu</a></nav>"
    site.handle = lambda _: html(f"<body>{menus}{layout.format(links)}</body>".encode())
    content = (await reader().ainvoke({"url": site.url}))["content"]
    found = re.findall(r"\[(\w+)\]\((.*?)\)", content)
    assert found[-2:] == [("One", f"{site.url}/1"), ("Two", f"{site.url}/2")]
    # A page with next to no text may be given whole.
    assert "Menu" not in content or STORY not in layout


@pytest.mark.parametrize(
    ("listed", "host", "is_opened"),
    [
        ("wiki.example, LocalHost.:{port}", "LOCALHOST", True),
        ("127.0.0.1:{port}", "127.0.0.1", True),
        ("127.0.0.1:80", "127.0.0.1", False),
        ("127.0.0.1", "localhost", False),
        ("::1", "127.0.0.1", False),
    ],
)
async def test_a_private_host_opens_as_it_is_listed(site, monkeypatch, listed, host, is_opened):
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", listed.format(port=site.url.split(":")[2]))
    with nullcontext() if is_opened else pytest.raises(ToolError, match="STEPWELL_PRIVATE_HOSTS"):
        await use("read_page", url=site.url.replace("127.0.0.1", host))
    assert len(site.requests) == is_opened


def test_private_hosts_have_one_spelling(monkeypatch):
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", "FD00:0::1, [fd00::0:2]:080，Büro.example")
    assert load_settings().private_hosts == ("[fd00::1]", "[fd00::2]:80", "xn--bro-hoa.example")


@pytest.mark.parametrize(
    "entry", ["http://wiki", "wiki/a", "*.corp", "10.0.0.0/8", "wiki:x", "wiki:70000", "a b", "[x]"]
)
def test_a_wrong_private_host_is_named(monkeypatch, entry):
    monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", f"wiki,{entry}")
    with pytest.raises(SettingsError, match=f"PRIVATE_HOSTS.*{re.escape(entry)} as host or host:"):
        load_settings()
