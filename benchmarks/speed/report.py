"""The results as Markdown, for the terminal and for the manual."""

import dataclasses
import re

from benchmarks.speed import chart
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
"""Each module has a title as its docstring, `measure(lab, sheet)` and `table(sheet)`."""

UNTIMED = ("storage", "streams", "endurance")
"""These measure only bytes, so they can share the machine."""

BUSY_PERCENT = 20
_CHARTED = {"servers": "", "storage": "", "agent": "Agent: ", "postgres": "PostgreSQL: "}
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def tables(results, names):
    sheets = [results.sheets[name] for name in SECTIONS if name in results.sheets and name in names]
    parts = [_conditions(sheets, results.versions)]
    for sheet in sheets:
        section = SECTIONS[sheet.name]
        parts += [f"### {section.__doc__}", section.table(sheet), "\n".join(_notes(sheet))]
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
    """Replace the figures on the manual's page, and draw the chart beside it."""
    text, figures = page.read_text(encoding="utf-8"), tables(results, SECTIONS)
    if not _FIGURES.search(text):
        raise Failure(f"{page} lacks the two comments that mark where the figures go")
    if drawn := panels(results, SECTIONS):
        picture = page.with_suffix(".svg")
        picture.write_text(chart.draw(drawn), encoding="utf-8")
        figures = f"![Bar charts of the tables below]({picture.name})\n\n{figures}"
    page.write_text(_FIGURES.sub(lambda _: f"\n{figures}\n\n", text), encoding="utf-8")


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
