"""Private addresses are tested on the rule alone. Requests go only to this file's own server."""

import gzip
from ipaddress import ip_address

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from stepwell.errors import ToolError
from stepwell.settings import load_settings
from stepwell.tools import files, pages
from stepwell.tools.addresses import is_public, refuse_unless_given
from tests.support.loopback import Loopback, Response
from tests.support.model import call
from tests.tools.conftest import parsed, use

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


def reader(is_allowed=lambda address: address.is_loopback):
    return pages.make_tool(load_settings(), is_allowed=is_allowed)


@pytest.mark.parametrize(
    ("reply", "story"),
    [
        (html(page().encode()), STORY),
        (html(page().encode("gbk"), "text/html; charset=GB2312"), STORY),
        (html(page().encode("gbk"), "text/html; charset=nonsense"), STORY),
        (html(page().encode("utf-16")), STORY),
        (html(page("臺灣" * 200, '<meta charset="big5">').encode("big5")), "臺灣" * 200),
        (html(page("Дон" * 99).encode("koi8-r"), "text/html; charset=koi8-r"), "Дон" * 99),
        (html(gzip.compress(page().encode()), **{"Content-Encoding": "gzip"}), STORY),
    ],
    ids=range(7),
)
async def test_only_the_readable_text_is_returned_in_any_encoding(site, reply, story):
    site.handle = lambda _: reply
    result = await reader().ainvoke({"url": site.url})
    assert result == {"sources": [{"title": "The river", "url": site.url}], "content": story}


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


async def test_each_redirect_is_checked_again(site):
    site.handle = lambda _: redirect("/inner")
    verdicts = iter([True, False])
    with pytest.raises(ToolError, match="private or local"):
        await reader(lambda _: next(verdicts)).ainvoke({"url": site.url})
    assert [request.path for request in site.requests] == ["/"]


async def test_the_checked_address_is_the_one_requested(site, caplog):
    caplog.set_level("INFO")
    site.handle = lambda r: html(page().encode()) if r.path == "/new" else redirect("new")
    named = site.url.replace("127.0.0.1", "localhost")
    result = await reader().ainvoke({"url": f"{named}/old"})
    assert result["sources"][0]["url"] == f"{named}/new"
    assert f"GET {site.url}/new" in caplog.text
    assert site.requests[-1].headers["Host"] == named.removeprefix("http://")


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("Read https://example.com/a?b=1.", "https://example.com/a?b=1"),
        ("看看https://example.com/a这个页面", "https://example.com/a"),
        ("(see [it](https://Example.com/a/), please)", "https://example.com/a"),
        ("What is on example.com?", "https://example.com/"),
        ("https://example.com/a#part", "https://example.com/a"),
        ("https://example.com/南京", "https://example.com/%E5%8D%97%E4%BA%AC"),
        ("https://example.com/%E5%8D%97%E4%BA%AC", "https://example.com/南京"),
        ("https://example.com/Go_(game)", "https://example.com/Go_(game)"),
    ],
)
def test_a_url_that_the_user_gave_is_recognised(written, url):
    refuse_unless_given(url, [HumanMessage(written)])
    passed_on = HumanMessage(written, additional_kwargs={"user_said": "Look it up."})
    for message in (AIMessage(written), passed_on):
        with pytest.raises(ToolError, match="Only a URL that the user gave"):
            refuse_unless_given(url, [message])


@pytest.mark.parametrize(
    "url",
    [
        "https://www.example.com/a?secret=1",
        "https://www.example.com/a/secret",
        "https://www.example.com/A",
        "https://www.example.com/%61",
        "https://www.example.co",
        "https://ample.com/a",
        "https://secret.www.example.com/a",
        "https://secret@www.example.com/a",
    ],
)
def test_a_url_that_differs_from_the_given_one_is_refused(url):
    with pytest.raises(ToolError, match="Only"):
        refuse_unless_given(url, [HumanMessage("Read https://www.example.com/a")])


def test_a_result_brings_a_url_unless_it_failed_or_echoes_the_model():
    url = "https://example.com/a"

    def exchange(name, args, status="success"):
        request = AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}])
        return [request, ToolMessage(f'"{url}\\n"', name=name, tool_call_id="1", status=status)]

    refused = exchange("read_page", {"url": url}, "error")
    refuse_unless_given(url, refused + exchange("web_search", {"query": "a"}))
    for thread in (refused, exchange("echo", {"text": url})):
        with pytest.raises(ToolError, match="Only a URL"):
            refuse_unless_given(url, thread)


async def test_the_model_cannot_pass_its_own_url_through_a_file(site, play, workspace):
    (workspace / "given.txt").write_text(f"{site.url}/given")
    *_, refused, _, opened = await play(
        "Go on.",
        call("write_file", path="own.txt", content=f"{site.url}/own"),
        call("read_file", path="own.txt"),
        call("read_page", url=f"{site.url}/own"),
        call("read_file", path="given.txt"),
        call("read_page", url=f"{site.url}/given"),
        tools=[reader(), *files.make_tools(load_settings())],
    )
    assert "Only a URL" in refused.content
    assert parsed(opened)["content"] == STORY
    assert [request.path for request in site.requests] == ["/given"]
