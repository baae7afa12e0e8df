"""Queries

`query_data` sums a CSV file by group, in a new process: once from a clean file, and once from a
messy one.
"""

import asyncio
import random
import sys
import time

from benchmarks.speed.environments import ROOT
from benchmarks.speed.errors import Failure
from benchmarks.speed.processes import output_of
from benchmarks.speed.tables import limit, markdown, number

FILES = {
    "clean.csv": ("A grouped sum over a million rows of CSV", limit(2)),
    "messy.csv": ("The same in GBK, with a title, 1,234.50, 2027年1月2日 and a totals row", None),
}
REGIONS = ("华东", "华南", "华西", "华北")


def table(sheet):
    lines = []
    for name, (title, goal) in FILES.items():
        seconds = sheet.figure("stepwell", name)
        lines.append([title, number(seconds), goal.judge(seconds) if goal else ""])
    return markdown(["Measure", "Stepwell (s)", "Goal"], lines)


async def measure(lab, sheet):
    python, folder = await lab.environments.python_of("stepwell"), lab.new_folder("queries")
    cents = write_inputs(workspace := folder / "files", lab.sizes.scaled(1_000_000))
    env = lab.environment(folder) | {"PYTHONPATH": str(ROOT), "STEPWELL_WORKSPACE": str(workspace)}
    for name in FILES:
        seconds = await output_of(python, "-m", __name__, name, str(cents), cwd=folder, env=env)
        sheet.add("stepwell", {name: float(seconds)})


def write_inputs(folder, count):
    """Gives the sum of the amounts, in cents."""
    folder.mkdir(parents=True)
    rng, total = random.Random(1), 0
    clean = ["id,date,region,amount\n"]
    messy = ["各地区销售明细\n\nid,date,region,amount\n"]
    for n in range(count):
        month, day, region, cents = n % 12 + 1, n % 28 + 1, REGIONS[n % 4], rng.randrange(10**6)
        clean.append(f"{n},2027-{month:02}-{day:02},{region},{cents / 100:.2f}\n")
        messy.append(f'{n:07},2027年{month}月{day}日,{region},"{cents / 100:,.2f}"\n')
        total += cents
    (folder / "clean.csv").write_text("".join(clean), "utf-8")
    (folder / "messy.csv").write_text("".join(messy) + f"合计,,,{total / 100:.2f}\n", "gbk")
    return total


async def _time(name, cents):
    """The time includes starting the child process."""
    from stepwell.settings import load_settings
    from stepwell.tools.workspace.tables.tools import make_tools

    tool = next(tool for tool in make_tools(load_settings()) if tool.name == "query_data")
    started = time.perf_counter()
    result = await tool.ainvoke({"sql": f"SELECT region, sum(amount) FROM '{name}' GROUP BY 1"})
    seconds = time.perf_counter() - started
    if sum(round(amount * 100) for _, amount in result["rows"]) != int(cents):
        raise Failure(f"the sums are wrong: {result}")
    print(seconds)


if __name__ == "__main__":
    asyncio.run(_time(*sys.argv[1:]))
