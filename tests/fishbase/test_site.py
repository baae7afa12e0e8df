import asyncio
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.fishbase.page import parse_page
from stepwell.tools.fishbase.site import CACHE_SECONDS, Site
from tests.fishbase.conftest import Fish
from tests.fishbase.release import PAGE
from tests.support.loopback import Loopback, Response

UNKNOWN = b"<html><body>Species name is <b>not in the public\nversion of FishBase</b>.</body>"


@pytest.fixture
def host():
    with Loopback(lambda request: PAGE.encode()) as host:
        yield host


@pytest.fixture
def live(host, tmp_path):
    return Fish(Settings(home=tmp_path / "home", fishbase_url=host.url, tool_timeout_seconds=5))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
async def test_a_page_is_read_by_heading_whatever_its_true_encoding(live, host, encoding):
    host.handle = lambda request: PAGE.encode(encoding)
    result = await live.lookup("rivulana MAGNA (Müller, 1901)")
    assert [request.path for request in host.requests] == ["/summary/Rivulana-magna.html"]
    assert result.pop("release").startswith("FishBase live site, read 20")
    assert result == {
        "found": True,
        "name": "Rivulana magna",
        "author": "(Müller, 1901)",
        "english_name": "Giant brook carp",
        "id": 10,
        "distribution": "Asia: Long River.",
        "size": "Max length : 130 cm SL",
        "conservation": "IUCN Red List: Endangered (EN)",
        "human_uses": "Fisheries: commercial",
        "biology": "Shy, even in São Tomé.",
        "model_estimates": "Warm. Trophic level: 4.5",
        "sources": [
            {"title": "FishBase: Rivulana magna", "url": "https://www.fishbase.se/summary/10"}
        ],
    }


async def test_a_page_is_fetched_once_for_its_id_and_its_name(live, host):
    await live.lookup("10")
    restarted = Fish(live.settings)
    assert (await restarted.lookup("Rivulana magna"))["id"] == 10
    assert [request.path for request in host.requests] == ["/summary/10"]


async def test_the_crawl_delay_holds_across_restarts(live, host):
    await live.lookup("10")
    with pytest.raises(ToolError, match="one page in 10 seconds"):
        await Fish(live.settings).lookup("11")
    assert len(host.requests) == 1


async def test_calls_at_once_take_turns(host, tmp_path):
    site = Site(host.url, tmp_path, patience_seconds=60, crawl_delay_seconds=0.3)
    host.handle = lambda request: UNKNOWN
    start = time.time()
    await asyncio.gather(*(site.lookup(name, "all") for name in ("11", "12")))
    assert time.time() - start >= 0.3
    assert len(host.requests) == 2


@pytest.mark.parametrize("spoil", ["age", "cut"])
async def test_an_old_or_broken_cache_entry_is_fetched_again(host, tmp_path, spoil):
    site = Site(host.url, tmp_path, patience_seconds=60, crawl_delay_seconds=0)
    await site.lookup("10", "all")
    old = json.dumps({"time": time.time() - CACHE_SECONDS, "page": None})
    for file in tmp_path.glob("*.json"):
        file.write_text(old if spoil == "age" else old[:9])
    assert (await site.lookup("10", "all"))["found"]
    assert len(host.requests) == 2


async def test_a_synonym_that_the_site_resolves_is_pointed_out(live):
    assert (await live.lookup("Barbus magnus"))["note"].endswith("for Barbus magnus.")


async def test_an_unknown_name_is_not_found(live, host):
    host.handle = lambda request: UNKNOWN
    result = await live.lookup("Fictus inventus")
    assert (result["found"], result.get("sources")) == (False, None)


@pytest.mark.parametrize("name", ["草鱼", "cod", "rainbow trout", "giant brook carp", "../a b?c"])
async def test_other_names_need_a_sync_and_send_nothing(live, host, name):
    with pytest.raises(ToolError, match="stepwell fishbase sync"):
        await live.lookup(name)
    assert not host.requests


@pytest.mark.parametrize("reply", [Response(status=403), b"<h1>Checking your browser</h1>", b""])
async def test_a_refusal_is_an_error_and_is_not_cached(live, host, reply):
    host.handle = lambda request: reply
    with pytest.raises(ToolError, match="stepwell fishbase sync"):
        await live.lookup("10")
    assert not list(live.settings.home.rglob("*.json"))


@given(st.integers(0, len(PAGE)), st.integers(0, 300), st.binary(max_size=4))
def test_a_broken_page_gives_sections_or_a_tool_error(start, length, junk):
    page = PAGE.encode()
    try:
        parsed = parse_page(page[:start] + junk + page[start + length :])
    except ToolError as error:
        assert "no species page" in str(error)
    else:
        assert all(parsed["sections"].values())
