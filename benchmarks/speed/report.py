"""The results as Markdown, for the terminal and for the manual."""

import dataclasses
import inspect
import re

from benchmarks.speed import chart, headline
from benchmarks.speed.environments import PEERS
from benchmarks.speed.errors import Failure
from benchmarks.speed.sections import (
    agent,
    endurance,
    long_thread,
    many_threads,
    postgres,
    servers,
    storage,
    streams,
)
from benchmarks.speed.sizes import TINY, Sizes
from benchmarks.speed.tables import LABELS
from benchmarks.speed.timings import commands, documents, memory, queries, routes, search, tools

SECTIONS = {
    "servers": servers,
    "agent": agent,
    "postgres": postgres,
    "storage": storage,
    "streams": streams,
    "endurance": endurance,
    "long-thread": long_thread,
    "many-threads": many_threads,
    "commands": commands,
    "routes": routes,
    "search": search,
    "tools": tools,
    "memory": memory,
    "documents": documents,
    "queries": queries,
}
"""Each module has `measure(lab, sheet)` and `table(sheet)`. Its docstring is title and method."""

UNTIMED = ("storage", "streams", "endurance")
"""These measure only bytes, so they can share the machine."""

METHOD = """\
### Method

This and the notes above the tables describe the default sizes, which `sizes.py` lists.

A run creates a thread and asks one question. LangChain's `create_agent`, with `ChatOpenAI`, calls
two tools in parallel, then a third, and answers in 100 tokens: three model calls. The scripted
model answers at once, differently for each question, and sends each token as its own HTTP chunk.
Each run's tool results, number of model calls and answer are checked.

Every server has an environment of its own, with the same Python, LangGraph, LangChain, uvloop and
httptools. They listen on loopback, have telemetry off, and inherit none of your settings or keys.

- Stepwell has its defaults: SQLite, with each step committed before the next. Its dependencies
  include NumPy, which LangChain then imports, and that counts towards its memory and its start.
- `langgraph dev` keeps its data in memory, and saves it to files now and then. It is started with
  `--no-reload --allow-blocking --n-jobs-per-worker 256`.
- Aegra uses PostgreSQL. It asks for Redis with several processes, but this work needs none, so it
  is spared that cost.
- skeino uses SQLite, and saves a run only at its end. It streams no tokens in the
  `messages-tuple` mode, so it has no streaming figures.

The peers log only warnings. "× 2" means two worker processes, which only Stepwell and Aegra offer.

There are three rounds. Each starts every server anew on empty storage, one at a time and in a
different order, and a figure is the median of the rounds. A ratio compares Stepwell with the peer
that is best at that measure, each with its best number of processes. Under load, each client starts
run after run for three seconds, and all runs are waited for. The clients and the model are one
process, which shares the machine with the server.

CPU is the user and system time of the server's processes and of its PostgreSQL. Memory is the
resident size of the server's processes, without PostgreSQL."""

BUSY_PERCENT = 20
_VERSIONS_IN_MANUAL = {"Python", "langgraph", *(package for package, _ in PEERS.values())}
_CHARTED = {"servers": "", "storage": "", "agent": "Agent: ", "postgres": "PostgreSQL: "}
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def tables(results, names):
    sheets = _sheets(results, names)
    parts = [_conditions(sheets, results.versions), METHOD]
    for sheet in sheets:
        section = SECTIONS[sheet.name]
        parts += [f"### {inspect.getdoc(section)}", section.table(sheet), "\n".join(_notes(sheet))]
    return "\n\n".join(filter(None, parts))


def panels(results, names):
    """What the chart shows: every measure with a goal against a peer."""
    found = []
    for name, prefix in _CHARTED.items():
        sheet = results.sheets.get(name) if name in names else None
        for row in SECTIONS[name].ROWS if sheet else ():
            if row.goal and row.goal.is_ratio and row.ours_and_ratio(sheet)[1] is not None:
                figures = {k: v for k, v in row.figures(sheet).items() if k != "floor"}
                hint = "More is better" if row.more_is_better else "Less is better"
                found.append((prefix + row.title_in(sheet), hint, figures))
    return found


def write_page(results, page):
    """Replace the headline figures on the manual's page, and draw the chart beside it."""
    text, picture = page.read_text(encoding="utf-8"), ""
    if not _FIGURES.search(text):
        raise Failure(f"{page} lacks the two comments that mark where the figures go")
    if drawn := panels(results, SECTIONS):
        page.with_suffix(".svg").write_text(chart.draw(drawn), encoding="utf-8")
        picture = f"![Bar charts of Stepwell and its peers]({page.stem}.svg)"
    figures = _summary(results, picture)
    page.write_text(_FIGURES.sub(lambda _: f"\n{figures}\n\n", text), encoding="utf-8")


def _summary(results, picture):
    sheets = _sheets(results, SECTIONS)
    versions = {k: v for k, v in results.versions.items() if k in _VERSIONS_IN_MANUAL}
    parts = [
        headline.figures(sheets),
        _conditions(sheets, versions),
        "\n".join(dict.fromkeys(note for sheet in sheets for note in _notes(sheet))),
        picture,
        "### Missed goals",
        headline.missed_goals({sheet.name: SECTIONS[sheet.name].table(sheet) for sheet in sheets}),
    ]
    return "\n\n".join(filter(None, parts))


def _sheets(results, names):
    return [results.sheets[name] for name in SECTIONS if name in results.sheets and name in names]


def _conditions(sheets, versions):
    dates, machines = (
        " and ".join(sorted({sheet.conditions[key] for sheet in sheets}))
        for key in ("date", "machine")
    )
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"Measured on {dates}, on {machines}.\nVersions: {listed}."


def _notes(sheet):
    if (busy := sheet.conditions["busy_percent"]) > BUSY_PERCENT and sheet.name not in UNTIMED:
        yield f"- **Other work was using {busy:.0f}% of the machine, so these times are unsound.**"
    usual, sizes = dataclasses.asdict(Sizes()), sheet.conditions["sizes"]
    if sizes == dataclasses.asdict(TINY):
        yield "- These are tiny sizes, whose figures mean nothing."
    elif changed := [f"`{name}={n}`" for name, n in sizes.items() if n != usual.get(name)]:
        yield f"- Sizes other than the defaults: {', '.join(changed)}."
    for subject, failures in sheet.failures.items():
        for step, reason in failures.items():
            yield f"- {LABELS.get(subject, subject)} failed at {step}: `{reason.replace('`', '')}`"
