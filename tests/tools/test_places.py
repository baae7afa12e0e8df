import pytest

from stepwell.errors import ToolError
from tests.support.model import call
from tests.support.shared import DATA, needs_data
from tests.tools.conftest import parsed, use


@pytest.mark.parametrize("near", ["", "near me", "current location", "附近"])
async def test_with_no_place_named_the_top_three_near_home_are_given(services, monkeypatch, near):
    monkeypatch.setenv("STEPWELL_HOME_LOCATION", "Austin, Texas")
    result = await use("search_places", query="Korean BBQ", near=near)
    assert services.requests[0].query["q"] == "Korean BBQ near Austin, Texas"
    assert [place["rating"] for place in result["sources"]] == [4.7, 4.5, 4.4]
    assert {"title", "address", "hours", "url"} < result["sources"][0].keys()


async def test_with_no_home_either_the_user_is_asked(services):
    with pytest.raises(ToolError, match="Ask the user where"):
        await use("search_places", query="Korean BBQ")
    assert services.requests == []


async def test_a_single_place_has_the_shape_of_a_list_of_one(services):
    place = {"title": "Grill", "rating": 4.2, "address": "1 Road", "data_cid": "7"}
    listed = place | {"type": "Cafe", "hours": "Open"}
    single = place | {"type": ["Cafe"], "open_state": "Open", "hours": [{"monday": "9–5"}]}
    results = []
    for reply in ({"local_results": [listed]}, {"place_results": single}):
        services.handle = lambda _, reply=reply: reply
        results.append(await use("search_places", query="Grill", near="Paris"))
    assert results[0] == results[1]
    assert results[0]["sources"][0]["url"] == "https://maps.google.com/?cid=7"


async def test_no_places_is_no_error(services):
    services.handle = lambda _: {"error": "Google hasn't returned any results for this query."}
    assert (await use("search_places", query="zzz", near="Paris"))["sources"] == []


@pytest.mark.parametrize(
    ("question", "args", "place"),
    [
        ("Pizza in NYC?", {"query": "food", "near": "New York City"}, "New York City"),
        ("东京有什么好吃的", {"query": "food", "near": "Tokyo"}, "Tokyo"),
        ("Wo isst man in München?", {"query": "food in Munich"}, "Munich"),
        ("魔都哪里有咖啡", {"query": "food", "near": "上海"}, "上海"),
    ],
)
async def test_a_place_in_the_models_own_words_is_searched_and_named(
    services, play, monkeypatch, question, args, place
):
    monkeypatch.setenv("STEPWELL_HOME_LOCATION", "Austin")
    (result,) = await play(question, call("search_places", **args))
    assert parsed(result)["near"] == place
    assert [request.query["q"] for request in services.requests] == [f"food near {place}"]
    assert len(play.state["sources"]) == 3


@needs_data
async def test_the_recorded_places_keep_rating_address_hours_and_link(services):
    recording = DATA / "recorded/serpapi_maps/local_results_coffee.json"
    services.handle = lambda _: recording.read_bytes()
    first, second = (await use("search_places", query="coffee", near="Chennai"))["sources"]
    assert first["address"].startswith("150/2, PS Siva Swamy Rd")
    assert first["hours"].startswith("Closes soon")
    assert first["url"] == "https://maps.google.com/?cid=12463342877063157741"
    assert 1 <= second["rating"] <= 5
