"""Tools

Tools are called directly, on small and on large input. Outside services are stand-ins on loopback,
so the times include no network.
"""

import asyncio
import dataclasses
import functools
import itertools
import json
import sys

from benchmarks.speed import timings
from benchmarks.speed.environments import ROOT
from benchmarks.speed.errors import Failure
from benchmarks.speed.load import median_ms
from benchmarks.speed.processes import output_of
from benchmarks.speed.results import Sheet
from benchmarks.speed.sizes import Sizes
from benchmarks.speed.timings import memory
from benchmarks.speed.timings.inputs import Scale, prose, write_fish_tables
from tests.support.loopback import Loopback, Response
from tests.support.services import Services

table = timings.table


async def measure(lab, sheet):
    """The tools are called in a process of Stepwell's environment, which runs `_time_all`."""
    python, folder = await lab.environments.python_of("stepwell"), lab.new_folder("tools")
    env = lab.environment(folder) | {"PYTHONPATH": str(ROOT)}
    sizes = json.dumps(dataclasses.asdict(lab.sizes))
    printed = await output_of(python, "-m", __name__, sizes, cwd=folder, env=env)
    sheet.samples, sheet.failures = json.loads(printed)


async def _time_all(sizes):
    from stepwell.scope import CallScope, current_call

    current_call.set(CallScope(approved=True))
    sheet = Sheet("tools")
    for end in timings.ENDS:
        chars = 100 if end == "small" else sizes.scaled(4_000_000)
        text = prose(chars)
        with Services() as services, _site(text) as site:
            tools = await _prepare(services, end, Scale.of(end, sizes), text)
            entries = list(_entries(end == "large", sizes, text, site.url))
            with sheet.attempt("stepwell", "coverage"):
                if missing := tools.keys() - memory.TOOLS - {name for name, *_ in entries}:
                    raise Failure(f"no entry times {', '.join(sorted(missing))}")
            for name, note, arguments, expected in entries:
                call = functools.partial(_call, tools[name], arguments, expected, itertools.count())
                await timings.record(sheet, f"`{name}`: {note}", end, _warm_ms(call, sizes))
        check = functools.partial(_check_figures, _with_figures(text[: chars // 10]))
        await timings.record(
            sheet, "The figure check: 10 bytes, 400 kB", end, _warm_ms(check, sizes)
        )
    print(json.dumps([sheet.samples, sheet.failures]))


def _entries(is_large, sizes, text, url):
    """Each is a tool, its small and large input in words, arguments, and a part of the result."""
    terms, days, limit = (sizes.scaled(400), 16, 20) if is_large else (1, 1, 1)
    size = "100 bytes, 4 MB"
    expression = "+".join(["(1/3*3)"] * terms)
    yield "calculate", "1 term, 400 terms", {"expression": expression}, str(terms)
    yield "get_weather", "1 day, 16 days", {"city": "Nanjing", "days": days}, "5.6"
    yield "web_search", "1 result, 100 long ones", {"query": "rivers"}, "River 0"
    places = {"query": "barbecue", "near": "Austin", "limit": limit}
    yield "search_places", "the first place, all 4", places, "Seoul Garden"
    yield "read_page", f"a page of {size}", {"url": url}, text[:20]
    yield "read_page", f"with a query, {size}", {"url": url, "query": text[:20]}, text[:10]
    species = "among 100 species, 36,000"
    yield "lookup_fish", species, {"name": "Baba baba"}, "sources"
    yield "lookup_fish", f"misspelt, {species}", {"name": "Baba babba"}, "candidates"
    yield "find_fish", species, {"habitat": "freshwater", "limit": limit}, "sources"
    yield "list_files", "1 file, 10,000", {"path": "many"}, ".txt"
    yield "read_file", size, {"path": "text.txt"}, text[:20]
    yield "search_files", size, {"query": text[:20], "path": "text.txt"}, "line 1"
    yield "write_file", size, {"path": "new/{n}.txt", "content": text}, "new/"
    yield "edit_file", size, {"path": "draft.txt", "old": "END", "new": "END."}, "draft.txt"
    yield "copy_file", size, {"source": "text.txt", "destination": "copies/{n}.txt"}, "copies/"
    rows, total = "1 row, 100,000", "SELECT region, sum(amount) FROM 'sales.csv' GROUP BY 1"
    yield "query_data", rows, {"sql": total}, "North"
    yield "draw_chart", rows, {"sql": total, "kind": "bar", "path": "charts/{n}.svg"}, "charts/"
    yield "run_shell", f"printing {size}", {"command": "cat text.txt"}, text[:20]


async def _prepare(services, end, scale, text):
    from stepwell.settings import load_settings
    from stepwell.tools.fishbase.sync import sync
    from stepwell.tools.toolbox import load_toolbox

    given = {name.lower().removeprefix("stepwell_"): value for name, value in services.env.items()}
    given["private_hosts"] = "127.0.0.1"
    settings = load_settings(home=f"home-{end}", workspace=f"workspace-{end}", **given)
    (many := settings.workspace / "many").mkdir(parents=True)
    for number in range(scale.page**2):
        (many / f"{number}.txt").touch()
    (settings.workspace / "text.txt").write_text(text, encoding="utf-8")
    (settings.workspace / "draft.txt").write_text(f"{text}END", encoding="utf-8")
    sales = "region,amount\n" + "North,1.5\n" * max(len(text) // 40 - 1, 1)
    (settings.workspace / "sales.csv").write_text(sales, encoding="utf-8")
    tables = write_fish_tables(settings.workspace.with_name(f"tables-{end}"), scale.species)
    sync(settings, str(tables), lambda progress: None)
    services.searches["rivers"] = {
        "organic_results": [
            {"title": f"River {n}", "link": f"https://rivers.example/{n}", "snippet": text[:2000]}
            for n in range(scale.page)
        ]
    }
    return {tool.name: tool for tool in (await load_toolbox(settings)).tools}


def _site(text):
    paragraphs = "".join(f"<p>{text[n : n + 810]}</p>" for n in range(0, len(text), 810))
    page = f"<html><title>Notes</title><body><article>{paragraphs}</article></body></html>".encode()
    return Loopback(lambda request: Response(page, headers={"Content-Type": "text/html"}))


async def _call(tool, arguments, expected, numbers):
    # Each call that makes a file gets a new name.
    names = {key: arguments[key] for key in ("path", "destination") if key in arguments}
    names = {key: name.format(n=next(numbers)) for key, name in names.items()}
    if expected not in (result := str(await tool.ainvoke(arguments | names))):
        raise Failure(f"the result lacks {expected!r}: {result[:200]}")


def _with_figures(text):
    return "".join(f"{line} {n},{n % 1000:03} km.\n" for n, line in enumerate(text.splitlines()))


async def _check_figures(result):
    from stepwell.grounding import find_unsupported

    # A figure that nothing supports makes the check read everything.
    if (found := find_unsupported("It weighs 7.654321 kg.", [result])) != ["7.654321"]:
        raise Failure(f"the check found {found}")


async def _warm_ms(call, sizes):
    await call()
    return await median_ms(call, sizes.sample_seconds)


if __name__ == "__main__":
    asyncio.run(_time_all(Sizes(**json.loads(sys.argv[1]))))
