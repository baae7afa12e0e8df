import pytest
from pydantic import ValidationError

from stepwell.errors import ToolError


@pytest.mark.parametrize(
    ("filters", "epithets"),
    [
        ({}, "errans magna picta parva ignota"),
        ({"sort": "Smallest"}, "parva picta magna errans ignota"),
        ({"sort": "heaviest", "limit": 3}, "magna errans parva"),
        ({"sort": "oldest", "limit": 1}, "magna"),
        ({"sort": "deepest", "limit": "2"}, "errans magna"),
        ({"family": "rivulanidae", "sort": "name"}, "ignota magna parva"),
        ({"family": "溪鯉科"}, "magna parva ignota"),
        ({"family": "Wanderers"}, "errans picta"),
        ({"family": "Pelagia"}, "errans picta"),
        ({"family": "PELAGIIFORMES"}, "errans picta"),
        ({"country": "THAILAND"}, "errans magna picta parva"),
        ({"country": "泰國", "habitat": "淡水鱼"}, "errans magna parva"),
        ({"country": "th", "habitat": "Freshwater only"}, "magna parva"),
        ({"country": "台湾"}, "magna"),
        ({"country": "澳大利亚"}, "errans"),
        ({"habitat": "pelagic"}, "errans"),
        ({"habitat": "marine, freshwater"}, "errans"),
        ({"habitat": "coral reef or benthopelagic"}, "magna picta parva ignota"),
        ({"threat": "threatened"}, "magna parva"),
        ({"threat": "Endangered"}, "parva"),
        ({"threat": "Critically Endangered (CR)"}, "magna"),
        ({"threat": "極危或近危"}, "errans magna"),
        ({"min_length_cm": 9, "max_length_cm": 200}, "magna picta"),
        ({"family": None, "country": "", "habitat": "any", "limit": 1}, "errans"),
    ],
)
async def test_filters_and_orders(fish, filters, epithets):
    result = await fish.find(**filters)
    assert [row["name"].split()[1] for row in result["species"]] == epithets.split()


async def test_the_result_has_the_total_the_filters_and_a_link_for_each_species(fish):
    assert await fish.find(country="泰国", habitat="fresh water", limit=1) == {
        "found": True,
        "filters": "found in Thailand; freshwater",
        "total": 3,
        "next_offset": 1,
        "order": "longest first",
        "release": "FishBase 26.06",
        "species": [
            {
                "name": "Pelagia errans",
                "english_name": "Wanderer",
                "chinese_name": "漫游鱼",
                "max_length": "250 cm FL (fork length)",
                "max_weight": "9 kg",
                "water": "freshwater, marine",
            }
        ],
        "sources": [
            {"title": "FishBase: Pelagia errans", "url": "https://www.fishbase.se/summary/20"}
        ],
    }


@pytest.mark.parametrize(
    ("filters", "candidate"),
    [
        ({"country": "Korea"}, "South Korea"),
        ({"country": "Tailand"}, "Thailand"),
        ({"family": "Rivulanidea"}, "Rivulanidae"),
        ({"habitat": "freshwater caves"}, "freshwater"),
        ({"threat": "not threatened"}, "least concern"),
    ],
)
async def test_an_unknown_value_is_never_ignored(fish, filters, candidate):
    result = await fish.find(**filters)
    assert result["found"] is False
    assert "sources" not in result
    assert candidate in result["candidates"]


async def test_an_unknown_filter_is_refused(fish):
    with pytest.raises(ValidationError, match="colour"):
        await fish.find(colour="red")


@pytest.mark.parametrize("country", ["China", "South Korea"])
async def test_a_species_that_is_gone_or_only_possible_does_not_count(fish, country):
    result = await fish.find(country=country)
    assert (result["found"], result["total"], result.get("sources")) == (False, 0, None)


async def test_with_no_index_it_says_to_sync(unsynced):
    with pytest.raises(ToolError, match="stepwell fishbase sync"):
        await unsynced.find(country="Thailand")


@pytest.mark.parametrize("sort", ["longest", "oldest", "name"])
async def test_pages_give_each_species_once_and_in_order(fish, sort):
    pages = [await fish.find(sort=sort, limit=2)]
    while "next_offset" in pages[-1]:
        pages.append(await fish.find(sort=sort, limit=2, offset=pages[-1]["next_offset"]))
    whole = await fish.find(sort=sort, limit=50)
    assert len(pages) == 3
    assert [row for page in pages for row in page["species"]] == whole["species"]
    with pytest.raises(ToolError, match="past the end: 5 species"):
        await fish.find(offset=5)
