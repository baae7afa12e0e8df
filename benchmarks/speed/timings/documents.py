"""Documents

`read_file` and markitdown read the same generated PDF and sheet, and `search_files` searches
generated documents. Neither side's time includes starting Python.
"""

import asyncio
import json
import sys
import time

from benchmarks.speed.environments import ROOT
from benchmarks.speed.errors import Failure
from benchmarks.speed.processes import output_of
from benchmarks.speed.tables import at_least, limit, markdown, number, times
from benchmarks.speed.timings.inputs import prose
from tests.support.documents import docx, page, paragraph, pdf, row, xlsx

FILES = {"long.pdf": "A PDF of 300 pages", "long.xlsx": "A sheet of 200,000 rows"}
LAST_WORDS = "the very end"
# Like ours, its time leaves out starting Python and importing the program.
PEER = """
import sys, time, markitdown
reader, started = markitdown.MarkItDown(), time.perf_counter()
assert sys.argv[2] in reader.convert(sys.argv[1]).markdown
print(time.perf_counter() - started)
"""


def table(sheet):
    lines = []
    for name, title in FILES.items():
        ours, theirs = (sheet.figure(subject, name) for subject in ("stepwell", "markitdown"))
        ratio = theirs / ours if ours and theirs else None
        verdict = at_least(10).judge(ours, ratio)
        lines.append([title, number(ours), number(theirs), times(ratio), verdict])
    for name, goal in (("first", None), ("second", limit(1))):
        seconds = sheet.figure("stepwell", f"{name}_search")
        title = f"The {name} search of 1,000 documents, in a new process"
        lines.append([title, number(seconds), "–", "–", goal.judge(seconds) if goal else ""])
    return markdown(["Measure", "Stepwell (s)", "markitdown (s)", "Speed-up", "Goal"], lines)


async def measure(lab, sheet):
    python, folder = await lab.environments.python_of("stepwell"), lab.new_folder("documents")
    _write_inputs(workspace := folder / "files", lab.sizes)
    env = lab.environment(folder) | {"PYTHONPATH": str(ROOT), "STEPWELL_WORKSPACE": str(workspace)}
    search = ("search_files", {"query": LAST_WORDS, "path": "many"})
    calls = {name: ("read_file", {"path": name}) for name in FILES}
    for name, call in (calls | {"first_search": search, "second_search": search}).items():
        seconds = await output_of(python, "-m", __name__, json.dumps(call), cwd=folder, env=env)
        sheet.add("stepwell", {name: float(seconds)})
    for name in FILES if "markitdown" in lab.chosen else ():
        with sheet.attempt("markitdown", name):
            peer = await lab.environments.markitdown()
            seconds = await output_of(peer, "-c", PEER, workspace / name, LAST_WORDS)
            sheet.add("markitdown", {name: float(seconds)})


def _write_inputs(folder, sizes):
    (folder / "many").mkdir(parents=True)
    lines = prose(20_000).splitlines()
    # With fuller pages, markitdown stops at its limit on characters.
    pages = [page(*lines[n % 100 :][:30]) for n in range(sizes.scaled(300) - 1)]
    (folder / "long.pdf").write_bytes(pdf(*pages, page(LAST_WORDS)))
    count = sizes.scaled(200_000)
    rows = (row(n, n, f"item {n}", (45_000 + n % 999, 1), (n / 8, 2)) for n in range(1, count))
    sheets = {"Sales": "".join(rows) + row(count, LAST_WORDS)}
    (folder / "long.xlsx").write_bytes(xlsx(sheets, ["yyyy-mm-dd", "#,##0.00"]))
    kinds = {
        "pdf": pdf(*pages[:5]),
        "docx": docx("".join(map(paragraph, lines))),
        "xlsx": xlsx({"Notes": "".join(row(n, n, line) for n, line in enumerate(lines, 1))}),
    }
    for n in range(sizes.scaled(1000) - 1):
        kind = list(kinds)[n % 3]
        (folder / "many" / f"{n}.{kind}").write_bytes(kinds[kind])
    (folder / "many" / "last.docx").write_bytes(docx(paragraph(LAST_WORDS)))


async def _time(name, arguments):
    """The time includes starting the child process, and parsing the whole file."""
    from stepwell.settings import load_settings
    from stepwell.tools.workspace.files import make_tools

    tool = next(tool for tool in make_tools(load_settings()) if tool.name == name)
    started = time.perf_counter()
    result = await tool.ainvoke(arguments)
    seconds = time.perf_counter() - started
    if offset := result.get("total_chars"):
        result = await tool.ainvoke(arguments | {"offset": offset - 50})
    if LAST_WORDS not in str(result) or "not_read" in result:
        raise Failure(f"the result lacks {LAST_WORDS!r}: {str(result)[:200]}")
    print(seconds)


if __name__ == "__main__":
    asyncio.run(_time(*json.loads(sys.argv[1])))
