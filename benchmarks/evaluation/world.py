"""What the tools see in a task: a workspace, stand-in services and a small FishBase index."""

import contextlib
import datetime
import json
import re
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks.evaluation import user
from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.fishbase.sync import sync
from stepwell.tools.toolbox import load_toolbox
from tests.support import documents
from tests.support.loopback import Response
from tests.support.services import SERPAPI_KEY, Services

PAGE = "<html><head><title>{title}</title></head><body><main><p>{text}</p></main></body></html>"
COUNTRIES = {"Canada": "CA", "China": "CN", "Germany": "DE"}


@dataclass(frozen=True)
class World:
    tools: list
    workspace: Path
    site: str
    """The address of the task's pages, which a question writes as {site}."""
    memory: user.Memory
    planner: user.Planner

    def read_files(self):
        """All that a turn can change. The notes and the schedules count as two more files."""
        return {"<notes>": self.memory.describe(), "<schedules>": self.planner.describe()} | {
            path.relative_to(self.workspace).as_posix(): path.read_text("utf-8", "replace")
            for path in self.workspace.rglob("*")
            if path.is_file() and not path.is_symlink()
        }


@contextlib.asynccontextmanager
async def open_world(given):
    """`given` holds the task's own files, searches, pages, notes, earlier words and schedules."""
    facts = tomllib.loads(Path(__file__).with_name("world.toml").read_text("utf-8"))
    with (
        tempfile.TemporaryDirectory() as folder,
        _Services(facts["places"], given) as services,
        user.lend(given) as lent,
    ):
        root = Path(folder)
        names = ("serpapi", "geocoding", "weather", "wikipedia", "fishbase")
        settings = Settings(
            home=root / "home",
            workspace=root / "workspace",
            serpapi_api_key=SERPAPI_KEY,
            private_hosts=services.url.removeprefix("http://"),
            **{f"{name}_url": services.url for name in names},
        )
        settings.workspace.mkdir()
        for name, content in given.get("files", {}).items():
            (path := settings.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_file(path.suffix, content))
        _write_fish_tables(root, facts["fish"])
        sync(settings, folder, report=lambda _: None)
        tools = [
            _page_reader(tool, services.url) if tool.name == "read_page" else tool
            for tool in (await load_toolbox(settings)).tools
        ]
        yield World(tools, settings.workspace, services.url, *lent)


def _file(suffix, content):
    """A list holds a document's pages, paragraphs, slides or rows."""
    match suffix:
        case ".pdf":
            pages = (re.sub(r"[\\()]", r"\\\g<0>", page).splitlines() for page in content)
            return documents.pdf(*(documents.page(*lines) for lines in pages))
        case ".docx":
            return documents.docx("".join(map(documents.paragraph, content)))
        case ".pptx":
            return documents.pptx(*content)
        case ".xlsx":
            rows = (documents.row(number, *cells) for number, cells in enumerate(content, 1))
            return documents.xlsx({"Sheet1": "".join(rows)})
    return content.encode()


class _Services(Services):
    """Google and Google Maps answer the queries that match a pattern, and no others."""

    def __init__(self, places, given):
        super().__init__()
        self._places, self._results = places, given.get("searches", {})
        self._pages = given.get("pages", {})

    def _answer(self, request):
        if "start_date" in request.query:
            return self._days(request.query)
        if not (page := self._pages.get(request.path)):
            return super()._answer(request)
        html = PAGE.format(**page).encode()
        return Response(html, headers={"Content-Type": "text/html; charset=utf-8"})

    def _days(self, query):
        """A past day's high is the city's temperature plus a tenth of the day of the month."""
        body, today = self._forecast(query), datetime.date.today()
        first, last = (datetime.date.fromisoformat(query[k]) for k in ("start_date", "end_date"))
        days = [first + datetime.timedelta(n) for n in range((last - first).days + 1)]
        rises = [day.day / 10 if day < today else 3 + (day - today).days for day in days]
        highs = [round(body["current"]["temperature_2m"] + rise, 1) for rise in rises]
        daily = {name: values[:1] * len(days) for name, values in body["daily"].items()}
        daily |= {"time": list(map(str, days)), "temperature_2m_max": highs}
        daily["temperature_2m_min"] = [round(high - 7, 1) for high in highs]
        return body | {"daily": daily | {"precipitation_sum": [0.0] * len(days)}}

    def _serpapi(self, query):
        def match(table):
            return (table[pattern] for pattern in table if re.search(pattern, query["q"], re.I))

        if query["engine"] == "google_maps":
            rows = next(match(self._places), ())
            found = [{"title": t, "rating": r, "address": a, "place_id": t} for t, r, a in rows]
            key = "local_results"
        else:
            found = [hit | {"link": "https://news.example/story"} for hit in match(self._results)]
            key = "organic_results"
        nothing = {"error": "Google hasn't returned any results for this query."}
        return {key: found} if found else nothing


def _page_reader(tool, site):
    """The real `read_page`, which here opens the stand-in site and nothing else."""

    async def read_page(url, **options):
        if not url.startswith(f"{site}/"):
            raise ToolError("The page cannot be opened (HTTP 404).")
        return await tool.coroutine(url=url, **options)

    return tool.model_copy(update={"coroutine": read_page})


def _write_fish_tables(folder, table):
    fishes = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
    families = sorted({fish["Family"] for fish in fishes})
    for code, fish in enumerate(fishes, 100):
        genus, species = fish["Latin"].split()
        fish |= {"SpecCode": code, "Genus": genus, "Species": species, fish["Water"]: 1}
        fish |= {"FamCode": families.index(fish["Family"]), "LTypeMaxM": "TL"}
    codes = {country: f"{code:03}" for code, country in enumerate(COUNTRIES, 1)}
    # The reader takes from each table only the columns that it knows.
    tables = {
        **dict.fromkeys(("species", "families", "stocks", "isscaap"), fishes),
        "countref": [{"C_Code": codes[c], "PAESE": c, "ISO2Alpha": COUNTRIES[c]} for c in codes],
        "country": [
            {"SpecCode": fish["SpecCode"], "C_Code": codes[country], "Status": "native"}
            for fish in fishes
            for country in fish["Countries"].split()
        ],
    }
    with duckdb.connect() as database:
        for name, rows in tables.items():
            draft = folder / f"{name}.json"
            draft.write_text(json.dumps(rows), "utf-8")
            database.read_json(str(draft)).write_parquet(str(draft.with_suffix(".parquet")))
