"""A made-up release with the official tables' columns and quirks, and a made-up summary page."""

import duckdb


def species_row(code, name, english=None, **columns):
    genus, epithet = name.split()
    return {"SpecCode": code, "Genus": genus, "Species": epithet, "FBname": english, **columns}


def rows(columns, *values):
    return [dict(zip(columns.split(), row, strict=True)) for row in values]


RIVER = {"Fresh": -1, "Brack": 0, "Saltwater": 0, "FamCode": 1, "DemersPelag": "benthopelagic"}
SEA = {"Fresh": 0, "Brack": 0, "Saltwater": 1, "FamCode": 2}

TABLES = {
    "species": [
        species_row(1, "Genus sp"),
        species_row(
            10,
            "Rivulana magna",
            "Giant brook carp",
            **RIVER,
            GenCode=5,
            Author="(Müller, 1901)",
            Length=130.300003051758,
            LTypeMaxM="SL",
            Weight=30000.0,
            LongevityWild=21.0,
            DepthRangeShallow=0,
            DepthRangeDeep=30,
            Importance="commercial",
            GameFish=-1,
            Dangerous="Harmless",
            Comments="Eats  <i>Rivulana parva</i> of <10 cm (Ref. 123, 456). Shy.",
        ),
        species_row(11, "Rivulana parva", "Dwarf carp", **RIVER, GenCode=5, Length=4.5, Weight=2.0),
        species_row(12, "Rivulana ignota", **RIVER, GenCode=5),
        species_row(
            20,
            "Pelagia errans",
            "Wanderer",
            **SEA | {"Fresh": 1},
            DemersPelag="pelagic-oceanic",
            Length=100.0,
            LTypeMaxM="TL",
            LengthFemale=250.0,
            LTypeMaxF="FL",
            Weight=9000.0,
            DepthRangeDeep=900,
        ),
        species_row(
            21, "Pelagia picta", "Painter's eel", **SEA, DemersPelag="reef-associated", Length=9.0
        ),
    ],
    "genera": rows("GenCode GenName FamCode Etymology", (5, "Rivulana", 3, "Latin, brook")),
    "families": rows(
        "FamCode Family CommonName Order Class",
        (1, "Olimidae", None, "Rivuliformes", "Teleostei"),
        (2, "Pelagiidae", "Wanderers", "Pelagiiformes", "Teleostei"),
        (3, "Rivulanidae", "Brook carps", "Rivuliformes", "Teleostei"),
    ),
    "stocks": rows(
        "StockCode SpecCode Level StockDefs IUCN_Code CITES_Code",
        (1, 10, "cultured strain", "Ponds.", "N.E.", None),
        (2, 10, "Species in general", "Asia:  Long River (Ref. 9).", "CR", "Appendix II"),
        (3, 11, "species in general", "Asia: one spring.", "EN", None),
        (4, 20, "species in general", "All oceans.", "LR/nt", None),
    ),
    "ecology": rows("SpecCode StockCode FeedingType", (10, 1, "pellets"), (10, 2, "hunting")),
    "estimate": rows(
        "SpecCode Troph seTroph", (10, 4.5, 0.800000011920929), (11, float("nan"), 0.1)
    ),
    "reproduc": rows("SpecCode StockCode AddInfos", (10, 2, "Spawns in floods.")),
    "morphdat": rows("Speccode StockCode AddChars Araymin Araymax", (10, 2, "No barbels.", 7, 9)),
    "comnames": rows(
        "SpecCode ComName Language UnicodeText PreferredName Misspelling",
        (10, "大溪鲤", "Mandarin Chinese", None, 0, 0),
        (10, "巨溪鲤", "Mandarin Chinese", None, -1, 0),
        (11, "???", "Mandarin Chinese", "&#23567;&#28330;&#39881;", 0, 0),
        (10, "Brook carp", "English", None, 0, 0),
        (11, "brook carp", "English", None, 0, 0),
        (10, "River king", "English", None, 0, 0),
        (10, "Rivver kink", "English", None, 0, -1),
        (21, "Wanderer", "English", None, 0, 0),
        (21, "Brochet", "French", None, 0, 0),
        (0, "Nobody", "English", None, 0, 0),
    ),
    "isscaap": rows(
        "SpecCode DB Scientific English Chinese",
        (20, "FB", "Pelagia errans", "Wanderer(=Ocean tramp)", "漫游鱼(远洋客)"),
        (21, "SLB", "Cancer fictus", "False crab", "假蟹"),
        (None, "FB", "Rivulanidae", "Brook carps nei", "溪鲤科"),
    ),
    "synonyms": rows(
        "SpecCode SynGenus SynSpecies Status",
        (10, "Barbus", "magnus", "synonym"),
        (11, "Barbus", "magnus", "misapplied name"),
        (11, "Barbus", "magnus minor", "Synonym"),
        (11, "Rivulana", "magna", "misapplied name"),
        (10, "Barbus", "dubius", "synonym"),
        (11, "Barbus", "dubius", "ambiguous synonym"),
        (12, "Barbus", "falsus", "misapplied name"),
        (21, "Novella", "picta", "accepted name"),
        (0, "Barbus", "nullus", "synonym"),
    ),
    "countref": rows(
        "C_Code PAESE GSI_Name ISO2Alpha ISO3Alpha",
        ("764", "Thailand", "Thailand", "TH", "THA"),
        ("156", "China", "China", "CN", "CHN"),
        ("156A", "Chinese Taipei", "Taiwan", "TW", "TWN"),
        ("036", "Australia", None, "AU", "AUS"),
        ("408", "Korea (North)", "North Korea", "KP", "PRK"),
        ("410", "Korea (South)", "South Korea", "KR", "KOR"),
    ),
    "country": rows(
        "SpecCode Stockcode C_Code Status CurrentPresence",
        (10, 1, "764", "introduced", "present"),
        (10, 2, "764", "Native", "Present"),
        (10, 2, "156A", "introduced", "present"),
        (10, 2, "156", "extirpated", "absent"),
        (10, 2, "036", "misidentification", "absent"),
        (10, 2, "410", "native", "possible"),
        (11, 3, "764", "endemic", "present"),
        (12, 5, "764", "questionable", "present"),
        (20, 4, "764", "native", "present"),
        (20, 4, "036", None, None),
        (21, 6, "764", "native", "present"),
    ),
}


def write_tables(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as db:
        for name, table in tables.items():
            columns = list(dict.fromkeys(column for row in table for column in row))
            names = ", ".join(f'"{column}"' for column in columns)
            marks = ", ".join([f"({', '.join('?' * len(columns))})"] * len(table))
            values = [row.get(column) for row in table for column in columns]
            db.execute(f"CREATE TABLE {name} AS FROM (VALUES {marks}) AS given({names})", values)
            db.execute(f"COPY {name} TO '{folder / name}.parquet'")
    return folder


PAGE = """<html><head><meta charset="utf-8"><script>var x = "<h1>";</script></head><body>
<div id="ss-sciname"><h1><span class='sciname'><a>Rivulana</a></span>
<span class='sciname'><a>magna</a></span> (<span>Müller</span>, 1901)</h1>
<span class='sheader2'> Giant brook carp </span></div><div id="ss-main">
<form><div><h1 class='slabel'> Biology <span>Glossary</span></h1></div></form>
<div class="smallSpace"><span>Shy, even in São Tomé (Ref. <a>1</a>, Ref. <a>2</a>).</span></div>
<h1 class='slabel'>Distribution <a href='/ComNames/CommonNamesList.php?ID=10&x=y'>Countries</a></h1>
<div class="smallSpace">Asia:<br>Long River.<!-- no --></div>
<h1 class='slabel'>Tools</h1><div class="smallSpace">Quiz</div>
<h1 class='slabel'>Length at first maturity / Size / Weight / Age</h1>
<div class="smallSpace">Max length : 130 cm SL; (Ref. <a>3</a>)</div>
<div><h1 class='slabel'>IUCN Red List Status</h1><div class="smallSpace">Endangered (EN)</div></div>
<h1 class='slabel'>Human uses</h1><div class="smallSpace">Fisheries: commercial</div>
<div class="smallSpace">FAO links</div>
<h1 class='slabel'>Estimates of some properties based on models</h1>
<div class="smallSpace">Warm.<div class="smallSpace">Trophic level: 4.5</div></div>
</div></body></html>"""
