import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwell.errors import ToolError
from stepwell.graphs import builtin_graphs
from stepwell.settings import load_settings
from stepwell.tools.fishbase.index import open_index
from stepwell.tools.fishbase.lookup import lookup
from stepwell.tools.fishbase.spelling import fold, plain, tidy
from tests.support.model import call


async def test_one_call_returns_every_section_with_the_most_asked_for_first(fish):
    result = await fish.lookup("Rivulana magna")
    expected = {
        "found": True,
        "name": "Rivulana magna",
        "author": "(Müller, 1901)",
        "english_name": "Giant brook carp",
        "chinese_name": "巨溪鲤",
        "id": 10,
        "release": "FishBase 26.06",
        "distribution": "Asia: Long River.",
        "size": "max length 130.3 cm SL (standard length); max weight 30 kg; max age 21 years",
        "environment": "freshwater; benthopelagic; depth 0 to 30 m",
        "conservation": "IUCN Red List: Critically Endangered (CR); CITES Appendix II",
        "countries": "native in Thailand; extirpated in China; introduced in Taiwan",
        "classification": "class Teleostei; order Rivuliformes; family Rivulanidae (Brook carps); "
        "genus name from: Latin, brook",
        "human_uses": "fisheries: commercial; gamefish",
        "threat_to_humans": "harmless",
        "biology": "Eats Rivulana parva of <10 cm. Shy. Feeding: hunting",
        "description": "No barbels. Anal soft rays 7 to 9",
        "life_cycle": "Spawns in floods.",
        "model_estimates": "trophic level 4.5 ± 0.8 se",
        "sources": [
            {"title": "FishBase: Rivulana magna", "url": "https://www.fishbase.se/summary/10"}
        ],
    }
    assert list(result.items()) == list(expected.items())


@pytest.mark.parametrize(
    ("code", "names"),
    [
        (
            10,
            [
                "RIVULANA MAGNA",
                " *Rivulana  magna* ",
                "Ｒｉｖｕｌａｎａ　ｍａｇｎａ",
                "rivulana_magna",
            ],
        ),
        (10, ["Rivulana magna (Müller, 1901)", "rivulana magna muller", "Rivulana magna M."]),
        (10, ["Rivulana (Alia) magna", "Barbus magnus", "Barbus magnus Smith & de Vries"]),
        (11, ["Barbus magnus minor", "Barbus magnus minor Smith, 1900"]),
        (10, ["giant brook-carp", "Giant brook carps", "river king"]),
        (21, ["painters eel", "Painter’s eel", "Novella picta"]),
        (10, ["巨溪鲤", "巨溪鯉", "大溪鲤", "巨溪鲤鱼", "「巨 溪鲤」"]),
        (11, ["小溪鲤", "小溪鯉"]),
        (20, ["漫遊魚", "远洋客", "Ocean tramp"]),
        (10, ["巨溪鲤（Rivulana magna）", "Rivulana magna的鱼类", "Brook carp (Rivulana magna)"]),
        (10, ["10", 10, "１０", "id: 10", "FB-10", "https://www.fishbase.se/summary/10"]),
    ],
)
async def test_a_species_is_found_by_any_of_its_names(fish, code, names):
    assert {name: (await fish.lookup(name)).get("id") for name in names} == dict.fromkeys(
        names, code
    )


@pytest.mark.parametrize(
    ("name", "candidates"),
    [
        ("Rivulana magan", ["Rivulana magna", "Rivulana parva"]),
        ("Pelagia erans Müller, 1901", ["Pelagia errans"]),
        ("Pelagia pictas", ["Pelagia picta"]),
        ("P. errans", ["Pelagia errans"]),
        ("Pelagia errans unknown", ["Pelagia errans"]),
        ("Rivver kink", ["Rivulana magna"]),
        ("Brook carp", ["Rivulana magna", "Rivulana parva"]),
        ("carp", ["Rivulana magna", "Rivulana parva"]),
        ("溪鯉", ["Rivulana magna", "Rivulana parva"]),
        ("漫游鱼的分布", ["Pelagia errans"]),
        ("Barbus dubius", ["Rivulana magna", "Rivulana parva"]),
        ("Barbus falsus", ["Rivulana ignota"]),
        ("小溪鲤 (Rivulana magna)", ["Rivulana parva", "Rivulana magna"]),
        ("Pelagia", ["Pelagia errans", "Pelagia picta"]),
        *((name, []) for name in ("Fictus inventus", "假蟹", "Nobody", "Brochet", "1", "99", "%")),
    ],
)
async def test_a_doubtful_name_gives_candidates_and_no_sources(fish, name, candidates):
    result = await fish.lookup(name)
    assert result["found"] is False
    assert "sources" not in result
    assert [label.split(" (")[0] for label in result["candidates"]] == candidates


async def test_the_result_says_how_another_name_led_to_the_species(fish):
    assert (await fish.lookup("Barbus magnus"))["note"].startswith("Barbus magnus is a synonym")
    shared = await fish.lookup("wanderer")
    assert (shared["id"], shared["note"]) == (20, "The name has also been used for Pelagia picta.")


async def test_size_counts_both_sexes_and_a_missing_figure_is_left_out(fish):
    assert (await fish.lookup("20"))["size"].startswith("max length 250 cm FL")
    small = await fish.lookup("11")
    assert small["size"] == "max length 4.5 cm (type not given); max weight 2 g"
    assert "model_estimates" not in small


async def test_a_topic_narrows_the_result(fish):
    result = await fish.lookup("10", topic="Size")
    assert {"name", "size", "release", "sources"} <= result.keys()
    assert "biology" not in result
    assert "biology" in await fish.lookup("10", topic="anything else")
    assert (await fish.lookup("12", topic="size"))["size"] == "FishBase has no data on this."


async def test_an_empty_name_is_refused(fish):
    with pytest.raises(ToolError, match="empty"):
        await fish.lookup(' "" ')


WORDS = st.sampled_from(["Rivulana", "magna", "溪", "鯉", "(", ")", " ", "/", "1901", "id", "\0"])


@given(st.lists(WORDS | st.text(max_size=4), max_size=8).map("".join))
def test_any_name_has_sources_exactly_when_it_is_found(fish, name):
    with open_index(fish.settings) as index:
        result = lookup(index, tidy(name), "all")
    assert result["found"] == ("sources" in result)


@given(st.text("aZé 鲤鯉-'Ａ", max_size=12))
def test_folding_ignores_case_and_is_stable(name):
    assert fold(name.upper()) == fold(name) == fold(fold(name))


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("Eats cod. (Ref. 1). Rare (Refs. 2; 3).", "Eats cod. Rare."),
        ("Rare (in winter, Ref. 4).<HR>Shy...", "Rare (in winter). Shy..."),
        ("<I>A.</I> sp. at <5 m and >2&deg;C", "A. sp. at <5 m and >2°C"),
    ],
)
def test_prose_loses_its_markup_and_nothing_else(stored, shown):
    assert plain(stored) == shown


async def test_the_fishbase_graph_answers_with_the_link_in_two_model_calls(fish, model):
    model.script = [call("lookup_fish", name="巨溪鯉"), "It lives in the Long River."]
    graph = builtin_graphs(load_settings(home=fish.settings.home))["fishbase"]
    result = await graph.ainvoke({"messages": [("user", "Where does 巨溪鯉 live?")]})
    assert "Asia: Long River." in model.bodies[1]["messages"][-1]["content"]
    assert [source["url"] for source in result["sources"]] == ["https://www.fishbase.se/summary/10"]
    assert result["usage"]["model_calls"] == 2
