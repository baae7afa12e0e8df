import asyncio
import json
import threading
import time
import zlib

import pytest

from stepwell.errors import PassingToolError, ToolError
from tests.support.loopback import Response
from tests.support.model import Reply
from tests.support.services import City
from tests.support.shared import DATA, needs_data
from tests.tools.conftest import find, parsed, use

PLACES = {
    "北京": ("北京市, 中国", -3.5),
    "北京市": ("北京市, 中国", -3.5),
    "上海市": ("上海, 上海市, 中国", 8.2),
    "江苏省南京市": ("南京市, 江苏, 中国", 5.6),
    "东京": ("東京, 东京都, 日本", 6.8),
    "伦敦": ("倫敦, 英格兰, 英国", 4.4),
    " beijing ": ("Beijing, China", -3.5),
    "London": ("London, England, United Kingdom", 4.4),
    "London，Canada": ("London, Ontario, Canada", -6.1),
    "Paris, Texas, USA": ("Paris, Texas, United States", 12.5),
    "Austin, TX": ("Austin, Texas, United States", 15.2),
    "Paris TX": ("Paris, Texas, United States", 12.5),
    "Paris France": ("Paris, France", 3.9),
}


async def test_the_place_that_a_person_means_is_chosen_and_named(services):
    tool = await find("get_weather")
    results = {city: await tool.ainvoke({"city": city}) for city in PLACES}
    assert {city: (r["place"], r["temperature"]) for city, r in results.items()} == PLACES


def place(names, code, population, kind="PPL", other_names=""):
    spot = zlib.crc32(names.encode())
    names += "|" * (5 - names.count("|"))
    return City(names, code, spot % 80, spot % 17_000 / 100, population, 1, 0, kind, other_names)


NAMESAKES = [
    place("Florida|Camagüey|Cuba", "CU", 63_000, "PPLA2"),
    place("Florida|Florida|Uruguay", "UY", 32_000, "PPLA"),
    place("Texas|Hidalgo|Mexico", "MX", 990),
    place("Texas City|Texas|United States", "US", 47_000),
    place("Alaska|Cordillera|Philippines", "PH", 0),
    place("Wyoming|Michigan|United States", "US", 75_000),
    place("Oklahoma City|Oklahoma|United States", "US", 680_000, "PPLA"),
    place("Ontario|California|United States", "US", 171_000),
    place("Bavaria|Kansas|United States", "US", 60),
    place("Patagonia|Arizona|United States", "US", 900),
    place("Hainan|Sichuan|China|海南|四川|中国", "CN", 0),
    place("Jilin|Jilin|China|吉林市|吉林|中国", "CN", 1_890_000, "PPLA2"),
    place("Georgia||Georgia", "GE", 3_700_000, "PCLI"),
    place("Romania||Romania", "RO", 19_000_000, "PCLI"),
    place("Singapore||Singapore", "SG", 5_600_000, "PCLI"),
    place("Singapore|Central|Singapore", "SG", 3_500_000, "PPLC"),
    place("Rome|Lazio|Italy", "IT", 2_300_000, "PPLC", "it:Roma"),
    place("Roma|Texas|United States", "US", 10_200),
    place("Munich|Bavaria|Germany", "DE", 1_260_000, "PPLA", "de:München"),
    place("München|Brandenburg|Germany", "DE", 0),
    place("Mumbai|Maharashtra|India", "IN", 12_690_000, "PPLA", ":Bombay"),
    place("Bombay|New York|United States", "US", 1_300),
    place("Frankfurt am Main|Hesse|Germany", "DE", 650_000, "PPLA3"),
    place("Salem|Oregon|United States", "US", 175_000, "PPLA"),
    place("Salem|New Hampshire|United States", "US", 29_000),
    place("Washington|District of Columbia|United States", "US", 690_000, "PPLC"),
    place("St. Louis|Missouri|United States", "US", 280_000, "PPLA2"),
    place("Valencia|Carabobo|Venezuela", "VE", 1_600_000, "PPLA"),
    place("Valencia|Valencia|Spain", "ES", 820_000, "PPLA"),
]
MEANT = {
    "Roma": "Rome, Lazio, Italy",
    "Roma TX": "Roma, Texas, United States",
    "Romania": "Romania",
    "Singapore": "Singapore, Central",
    "München": "München, Bavaria, Germany",
    "Londres": "London, England, United Kingdom",
    "Bombay": "Mumbai, Maharashtra, India",
    "Frankfurt": "Frankfurt am Main, Hesse, Germany",
    "Salem New Hampshire": "Salem, New Hampshire, United States",
    "salem new hampshire usa": "Salem, New Hampshire, United States",
    "Salem, N.H. 03079": "Salem, New Hampshire, United States",
    "Sydney Australia": "Sydney, NSW, Australia",
    "Japan, Tokyo": "Tokyo, Japan",
    "Washington DC": "Washington, District of Columbia, United States",
    "Saint Louis MO": "St. Louis, Missouri, United States",
    "New York": "New York, United States",
    "Florida, Uruguay": "Florida, Uruguay",
    "Ontario, CA": "Ontario, California, United States",
    "Patagonia, Arizona, United States": "Patagonia, Arizona, United States",
    "Valencia Spain": "Valencia, Spain",
    "江苏南京": "南京市, 江苏, 中国",
    "日本東京": "東京, 东京都, 日本",
    "吉林": "吉林市, 吉林, 中国",
}
ASKED = {
    **dict.fromkeys(
        ["Florida", "Texas", "texas usa", "Alaska", "Wyoming", "Oklahoma", "Georgia", "佛罗里达"],
        "region of United States.*which city",
    ),
    "Washington State": "region of United States",
    "Ontario": "region of Canada.*Ontario, California",
    "Bavaria": "region of Germany",
    "海南": "region of China",
    "吉林省": "region of China",
    "Patagonia": "Only small places.*Arizona",
    "Valencia": "Venezuela; Valencia, Spain",
    "Frankf": "not found.*Frankfurt",
}


@pytest.mark.parametrize("city", MEANT)
async def test_a_place_is_found_as_people_write_it(services, city):
    services.cities += NAMESAKES
    result = await use("get_weather", city=city)
    assert result["place"] == MEANT[city]
    assert ("note" in result) == (city == "Romania")


@pytest.mark.parametrize("city", ASKED)
async def test_a_region_or_a_doubtful_name_gets_a_question_and_no_namesake(services, city):
    services.cities += NAMESAKES
    with pytest.raises(ToolError, match=ASKED[city]):
        await use("get_weather", city=city)


async def test_a_name_beats_a_larger_place_that_merely_starts_with_it(services):
    services.cities += [
        City("Bathinda|Punjab|India|||", "IN", 30, 75, 285_000, 20, 0, "PPLA2"),
        City("Bath|England|United Kingdom|||", "GB", 51, -2, 94_000, 5, 3, "PPL"),
    ]
    assert (await use("get_weather", city="Bath"))["temperature"] == 5


async def test_a_small_town_with_a_common_name_is_found_by_its_region(services):
    services.cities += [
        City(f"Springfield|{state}|United States|||", "US", n, -72, 90_000 - n, n, 0, "PPL")
        for n, state in enumerate([*(f"State {n}" for n in range(40)), "Vermont"])
    ]
    assert (await use("get_weather", city="Springfield, VT"))["temperature"] == 40


async def test_many_cities_at_once_stay_within_the_services_queue(services):
    answer, queue = services.handle, threading.Semaphore(5)

    def queued(request):
        if request.path == "/v1/forecast":
            if not queue.acquire(blocking=False):
                return Response({"error": True, "reason": "Too many concurrent requests"}, 429)
            time.sleep(0.2)
            queue.release()
        return answer(request)

    services.handle = queued
    tool = await find("get_weather")
    results = await asyncio.gather(*(tool.ainvoke({"city": "Berlin"}) for _ in range(12)))
    assert {result["temperature"] for result in results} == {0.6}


async def test_the_forecast_has_the_days_asked_for(services):
    result = await use("get_weather", city="Shanghai", days=5)
    assert (result["weather"], result["unit"], result["humidity"]) == ("light rain", "°C", "70 %")
    assert [day["high"] for day in result["forecast"]] == [11.2, 12.2, 13.2, 14.2, 15.2]
    assert services.requests[-1].query["timezone"] == "auto"


@pytest.mark.parametrize(
    ("city", "advice"), [("Atlantis", "name alone"), ("", "name alone"), ("Paris, Peru", "Texas")]
)
async def test_an_unknown_place_is_not_found(services, city, advice):
    with pytest.raises(ToolError, match=f"was not found.*{advice}"):
        await use("get_weather", city=city)


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (Response({"error": True, "reason": "Too many"}, 429), PassingToolError, "limit"),
        (Response(b"", 429, {"Retry-After": "2898"}), ToolError, "again in 2898 seconds"),
        (Response({"error": True, "reason": "Bad name"}, 400), ToolError, "Bad name"),
        (Response(b"<html>"), ToolError, "unreadable"),
        (Response(b" " * 6_000_000), ToolError, "more than the limit"),
    ],
)
async def test_a_failing_service_is_named(services, reply, kind, words):
    services.handle = lambda request: reply
    with pytest.raises(ToolError, match=f"Open-Meteo.*{words}") as caught:
        await use("get_weather", city="Paris")
    assert caught.type is kind


def test_one_tool_serves_several_event_loops(services):
    """The connection stays open here, so one that outlived its loop would fail or warn."""
    answer = services.handle
    services.handle = lambda r: Response(answer(r), headers={"Connection": "keep-alive"})
    tool = asyncio.run(find("get_weather"))
    for _ in range(2):
        assert asyncio.run(tool.ainvoke({"city": "Berlin"}))["temperature"] == 0.6


async def test_two_temperatures_and_their_difference_take_two_model_calls(services, play):
    calls = [
        ("get_weather", {"city": "北京"}),
        ("get_weather", {"city": "上海"}),
        ("calculate", {"expression": "{{call2}}-{{call1}}"}),
    ]
    results = await play("北京和上海的温差？", Reply(calls=calls))
    assert parsed(results[-1]) == {"result": "11.7"}
    assert play.state["usage"]["model_calls"] == 2
    assert [source["url"] for source in play.state["sources"]] == ["https://open-meteo.com/"]


@needs_data
@pytest.mark.parametrize(
    "name", ["current_london", "daily_anchorage", "current_hourly_daily_berlin"]
)
async def test_recorded_replies_keep_their_figures_and_units(services, name):
    folder = DATA / "recorded" / "open_meteo"
    files = {"/v1/search": "geocoding_london", "/v1/forecast": name}
    services.handle = lambda request: (folder / f"{files[request.path]}.json").read_bytes()
    recorded = json.loads((folder / f"{name}.json").read_bytes())
    result = await use("get_weather", city="London")
    assert result["place"] == "London, England, United Kingdom"
    assert result.get("temperature") == recorded.get("current", {}).get("temperature_2m")
    highs = recorded["daily"].get("temperature_2m_max", [])
    assert [day["high"] for day in result["forecast"] if highs] == highs[:3]
    assert result["unit"] == ("°C" if "berlin" in name else "°F")
