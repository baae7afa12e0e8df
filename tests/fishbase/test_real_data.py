import csv
import html
import json
import re

import pytest

from stepwell.settings import Settings
from stepwell.tools.fishbase.page import parse_page
from tests.fishbase.conftest import Fish
from tests.support.docs import examples
from tests.support.shared import DATA, needs_data

pytestmark = needs_data

FOLDER = DATA / "fishbase"
STARTS = {
    "classification": r"(Teleostei|Actinopterygii) .*idae",
    "environment": r"Marine; .*(ropical|Temperate|Deep-water)",
    "distribution": r".*(Atlantic|Circum|Cosmopolitan|Worldwide)",
    "size": r".*Max length : [\d.]+ cm",
    "conservation": r"IUCN Red List: .*; CITES: .*; CMS: ",
    "human_uses": r"Fisheries: [^|]*$",
    "threat_to_humans": r"(Harmless|Reports of ciguatera poisoning|Venomous|Traumatogenic)$",
    "model_estimates": r".*Phylogenetic diversity.*Trophic [lL]evel.*Price category",
}
# The pages' own comments mark these sections, which is evidence apart from their headings.
MARKS = {
    "description": "start Morphology",
    "biology": "Start Biology",
    "life_cycle": "start Reproduction",
}


def letters(text):
    text = html.unescape(re.sub(r"<[a-zA-Z/][^<>]*>", "", text))
    return re.sub(r"Refs?|[^a-zA-Z]", "", text)


def test_every_full_page_parses_into_the_right_sections():
    with (FOLDER / "html" / "index.csv").open(encoding="utf-8") as file:
        listed = list(csv.DictReader(file))
    assert len(listed) == len(list(FOLDER.glob("html/20*/*.html"))) > 0
    for row in listed:
        data = (FOLDER / row["file"]).read_bytes()
        page = parse_page(data)
        names, sections = page["names"], page["sections"]
        assert (names["name"], names["id"]) == (row["name"], int(row["SpecCode"]))
        assert re.fullmatch(r"\(?\D+, \d{4}\)?", names["author"]), row["file"]
        assert ("description" in sections) == (row["has_short_description"] == "True")
        for section, start in STARTS.items():
            assert re.match(start, sections[section]), (row["file"], section)
        for section, mark in MARKS.items():
            marked = data.decode(errors="replace").split(mark)[1].split("</p>")[0]
            marked = re.split("<!-- Start Biology", marked)[0].partition('"smallSpace">')[2]
            marked = re.sub("<!--.*?-->", "", marked, flags=re.DOTALL)
            assert letters(sections.get(section, "")) == letters(marked), (row["file"], section)
        assert not re.search(r"\(Ref\. \d+\)|</|&nbsp", " ".join(sections.values())), row["file"]


@pytest.fixture(scope="module")
def real(tmp_path_factory, nowhere):
    fish = Fish(Settings(home=tmp_path_factory.mktemp("real"), fishbase_url=nowhere.url))
    about = fish.sync(FOLDER)
    assert (about.species, sorted(about.lacked)) == (34_060, ["comnames", "country", "synonyms"])
    return fish


async def test_a_known_species_comes_out_right(real):
    result = await real.lookup("aaptosyax grypus Rainboth, 1991")
    assert (result["id"], result["english_name"]) == (16239, "Giant salmon carp")
    assert "Mekong River" in result["distribution"]
    assert result["countries"] == "native in Cambodia, Laos, Thailand"
    assert result["size"] == "max length 130 cm SL (standard length); max weight 30 kg"
    assert "potamodromous" in result["environment"]
    assert "(CR)" in result["conservation"]
    assert "Cyprinidae" in result["classification"]
    assert "trophic level 4.5" in result["model_estimates"]


async def test_other_names_lead_to_their_species(real):
    codes = {"Salmo gairdneri": 239, "草魚": 79, "大西洋蓝鳍金枪鱼": 147, "atlantic cod": 69}
    assert (await real.lookup("Starksia y-lineata Gilbert, 1965"))["found"]
    assert {name: (await real.lookup(name))["id"] for name in codes} == codes
    assert (await real.lookup("Aaptosyax gripus"))["candidates"][0].startswith("Aaptosyax grypus")


async def test_a_long_list_of_countries_is_cut_unless_it_is_the_topic(real):
    assert "more; topic distribution lists all" in (await real.lookup("草鱼"))["countries"]
    assert "Thailand" in (await real.lookup("草鱼", topic="distribution"))["countries"]


async def test_the_manuals_search_finds_the_mekong_giants(real):
    result = await real.find(**json.loads(examples("docs/fishbase.md", "json")[0]))
    assert result["total"] > 500
    assert {"Pangasianodon gigas", "Catlocarpio siamensis"} < {r["name"] for r in result["species"]}
