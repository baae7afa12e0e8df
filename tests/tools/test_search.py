import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.errors import PassingToolError, ToolError
from stepwell.settings import load_settings
from stepwell.tools.web import search
from stepwell.tools.web.digest import digest_google
from tests.support.loopback import Loopback, Response
from tests.support.model import call
from tests.support.services import SERPAPI_KEY
from tests.support.shared import DATA, needs_data
from tests.tools.conftest import parsed, use

ANSWERS = {
    "ai_overview_token_only": ["1969"],
    "answer_box_organic": ["March 2012", "wikipedia.org/wiki/Go_"],
    "answer_box_unit_converter": ["365.0, Day"],
    "answer_box_weather": ['"78"', "Fahrenheit", "Mostly sunny", "Friday"],
    "knowledge_graph_2019": ["The Starry Night", "March 30, 1853", "Post-Impressionist"],
    "organic_only": ["brazoriacountytx.gov/departments/environmental-health/regulations"],
}
PAGE = {"title": "A page", "link": "https://example.com/a", "snippet": "Forty-two."}


def text_of(result):
    return json.dumps(result, ensure_ascii=False)


@needs_data
@pytest.mark.parametrize("name", ANSWERS)
async def test_a_recorded_reply_shrinks_to_2_kb_that_hold_its_answer(services, name):
    services.handle = lambda _: (DATA / f"recorded/serpapi_google/{name}.json").read_bytes()
    result = await use("web_search", query="anything")
    assert [answer for answer in ANSWERS[name] if answer not in text_of(result)] == []
    assert len(text_of(result).encode()) <= 2_000
    assert len(result["sources"]) >= 2
    assert "serpapi.com" not in text_of(result)


@needs_data
async def test_the_recorded_error_is_a_used_up_quota(services):
    services.handle = lambda _: (DATA / "recorded/serpapi_google/error_sample.json").read_bytes()
    with pytest.raises(ToolError, match="quota is used up"):
        await use("web_search", query="anything")


async def test_a_price_reaches_the_model_and_its_page_the_answer(services, play):
    [result] = await play("Tesla's stock price?", call("web_search", query="Tesla stock"))
    assert parsed(result)["answer"]["price"] == 412.37
    assert [source["url"] for source in play.state["sources"]] == ["https://finance.example/tsla"]


@pytest.mark.parametrize(
    "reply",
    [
        {"organic_results": [PAGE]},
        {"top_stories": [PAGE]},
        {"news_results": [PAGE]},
        {"related_questions": [PAGE]},
        {"answer_box": [{"answer": "Forty-two."}]},
        {"answer_box_list": [{"answer": "Six."}, {"answer": "Forty-two."}]},
        {"answer_box": {"type": "new", "rows": ["x" * 90] * 90, "a": {"b": [{"c": "Forty-two."}]}}},
        {"answer_box": {"type": "new", "id": "Forty-two."}},
        {"knowledge_graph": {"description": "Long. " * 900, "height": "Forty-two."}},
        {"ai_overview": {"text_blocks": [{"type": "paragraph", "snippet": "Forty-two."}]}},
        {"local_results": {"places": [{"title": "Forty-two."}]}},
        {"sports_results": {"game": {"score": "Forty-two."}}},
    ],
)
def test_any_block_can_hold_the_answer(reply):
    result = digest_google(reply, 16_000)
    assert "Forty-two." in text_of(result)
    assert "found" not in result


FIELDS = st.sampled_from(
    ["answer_box", "knowledge_graph", "organic_results", "source", "link", "title", "snippet"]
)
LEAVES = st.none() | st.integers() | st.sampled_from(["", "http://[", "/goto", '长"' * 700])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(FIELDS, inner), max_leaves=6
)


@settings(max_examples=50)
@given(st.dictionaries(FIELDS, VALUES), st.sampled_from([500, 2_000]))
def test_a_reply_of_any_shape_fits(reply, chars):
    assert len(text_of(digest_google(reply, chars))) <= chars


async def test_no_results_is_an_answer_and_no_error(services):
    assert (await use("web_search", query="zzz"))["found"].startswith("No results")


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (401, {"error": "Invalid API key."}, ToolError, "check SERPAPI_API_KEY"),
        (429, {"error": "Your account has run out of searches."}, ToolError, "top up"),
        (429, {"error": "Too many searches per hour."}, ToolError, "hourly"),
        (400, {"error": f"Bad q for {SERPAPI_KEY}"}, ToolError, r"Bad q for \[key\]"),
        (502, b"<html>", PassingToolError, "busy or down"),
        (200, b"<html>", ToolError, "unreadable"),
    ],
)
async def test_each_failure_has_its_own_message(services, status, body, kind, words):
    services.handle = lambda _: Response(body, status)
    with pytest.raises(ToolError, match=words) as caught:
        await use("web_search", query="anything")
    assert caught.type is kind


async def test_the_key_reaches_no_error_and_no_log(services, caplog):
    def drop(request):
        raise ConnectionError

    caplog.set_level(logging.DEBUG)
    await use("web_search", query="tesla")
    services.handle = drop
    with pytest.raises(PassingToolError, match="cannot be reached") as caught:
        await use("web_search", query="tesla")
    assert "api_key=[key]" in caplog.text
    assert SERPAPI_KEY not in caplog.text + str(caught.value)


@pytest.mark.parametrize(
    ("question", "locale"),
    [
        ("Tesla's price today?", ("en", "us")),
        ("What is the weather like in 北京 today?", ("en", "us")),
        ("特斯拉今天的股价是多少", ("zh-cn", "cn")),
        ("請問特斯拉的股價", ("zh-tw", "tw")),
        ("テスラの株価は", ("ja", "jp")),
        ("Quel est le cours de Tesla ?", ("fr", "fr")),
    ],
)
async def test_language_and_country_follow_the_question(services, question, locale):
    await use("web_search", query="tesla&num=1", question=question)
    query = services.requests[0].query
    assert (query["hl"], query["gl"], query["q"]) == (*locale, "tesla&num=1")


async def test_with_no_key_wikipedia_is_searched(services, monkeypatch):
    monkeypatch.delenv("SERPAPI_API_KEY")
    result = await use("web_search", query="南京在哪里？")
    assert result["engine"] == "Wikipedia"
    assert result["sources"] == [
        {"url": f"{services.url}/wiki/南京", "title": "南京", "snippet": services.articles["南京"]}
    ]
    assert services.requests[0].headers["User-Agent"].startswith("Stepwell/")
    assert (await use("web_search", query="zzz"))["found"].startswith("No results")


@needs_data
async def test_a_recorded_wikipedia_reply_loses_its_markup(services, monkeypatch):
    monkeypatch.delenv("SERPAPI_API_KEY")
    services.handle = lambda _: (DATA / "recorded/wikipedia/search.json").read_bytes()
    first = (await use("web_search", query="America"))["sources"][0]
    assert first["url"].endswith("/wiki/North_America")
    assert first["snippet"].startswith("North America is a continent")


async def test_a_deepseek_key_searches_there_and_falls_back_openly(services, monkeypatch):
    monkeypatch.delenv("SERPAPI_API_KEY")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-for-tests")
    hit = {"title": "Mekong", "url": "https://example.com/m", "snippet": "A river."}
    with Loopback(lambda _: {"results": [hit]}) as deepseek:
        tool = search.make_tool(load_settings(), deepseek_url=deepseek.url)
        assert await tool.ainvoke({"query": "m" * 200}) == {"engine": "DeepSeek", "sources": [hit]}
        deepseek.handle = lambda _: Response({"error": {}}, 402)
        fallback = await tool.ainvoke({"query": "Mekong"})
    request = deepseek.requests[0]
    assert (request.path, request.json["query"]) == ("/v1/tools/search", "m" * 128)
    assert request.headers["Authorization"] == "Bearer sk-for-tests"
    assert (fallback["engine"], fallback["sources"][0]["title"]) == ("Wikipedia", "Mekong")
    assert "balance is used up" in fallback["note"]
    assert "Authorization" not in services.requests[0].headers


def test_nearby_shops_push_no_page_out():
    pages = [PAGE | {"link": f"https://example.com/{n}", "snippet": "Tea. " * 40} for n in range(9)]
    shops = [{"title": f"Shop {n}", "description": "Cakes and tea. " * 20} for n in range(3)]
    alone = digest_google({"organic_results": pages}, 16_000)
    both = digest_google({"organic_results": pages, "local_results": {"places": shops}}, 16_000)
    assert both["sources"] == alone["sources"] and len(alone["sources"]) == 6
    assert len(text_of(both).encode()) <= 2_000


async def test_the_contact_is_in_the_user_agent(services, play, monkeypatch):
    monkeypatch.setenv("STEPWELL_CONTACT", "ops@example.org")
    monkeypatch.delenv("SERPAPI_API_KEY")
    await play("Go.", call("web_search", query="Mekong"), call("get_weather", city="Beijing"))
    agents = [request.headers["User-Agent"] for request in services.requests]
    assert len(agents) >= 3 and all("; ops@example.org)" in agent for agent in agents)


async def test_wikipedias_limit_is_explained_and_not_retried(services, play, monkeypatch):
    monkeypatch.delenv("SERPAPI_API_KEY")
    services.handle = lambda _: Response(status=429)
    [result] = await play("Go.", call("web_search", query="Mekong"))
    assert "STEPWELL_CONTACT" in result.content and len(services.requests) == 1
