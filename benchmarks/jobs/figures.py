"""How often the figure check flags a right answer, and how often it catches a wrong one.

    python -m benchmarks.jobs.figures DATA

DATA holds one answer a line: `{set, question, context, answer, wrong_figures}`. The real agent is
asked the question, a tool returns the context, and a scripted model gives the answer. A right
answer has no `wrong_figures`. A wrong one is caught when a flag holds one of them.
"""

import argparse
import asyncio
import json
import tempfile
from collections import defaultdict
from pathlib import Path

from langchain_core.tools import tool

from stepwell.graphs.agent import build_agent
from stepwell.settings import Settings
from stepwell.tools.contract import read_only
from tests.support.model import ModelServer, Reply, call

# The sets of each group, the most false flags, and the fewest catches.
GOALS = {
    "RAGTruth": (("ragtruth",), 0.03, 0.76),
    "TAT-QA": (("tatqa-span", "tatqa-derived", "tatqa-scale"), 0.05, 0.90),
    "Chinese": (("uhgeval", "cmrc"), 0.04, 0.88),
}


def read(path):
    """The rows of the sets that have a goal."""
    scored = {name for sets, *_ in GOALS.values() for name in sets}
    with path.open(encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if row["set"] in scored]


async def flags_of(rows):
    """Each row's `unsupported`."""

    @tool
    def look_up() -> str:
        """Returns the material."""
        return row["context"]

    flags = []
    with ModelServer() as model, tempfile.TemporaryDirectory() as home:
        settings = Settings(home=Path(home), model_url=model.url, model="deepseek-flash")
        agent = build_agent(tools=[read_only(look_up)], settings=settings)
        for row in rows:
            model.script = [call("look_up"), Reply(row["answer"], piece_chars=10_000)]
            output = await agent.ainvoke({"messages": [("user", row["question"])]})
            flags.append(output["unsupported"])
            model.requests.clear()
    return flags


def verdicts(rows, flags):
    """For each group: whether each right answer was flagged, and each wrong one caught."""
    groups = {name: group for group, (sets, *_) in GOALS.items() for name in sets}
    found = defaultdict(lambda: ([], []))
    for row, flagged in zip(rows, flags, strict=True):
        right, wrong = found[groups[row["set"]]]
        if figures := row["wrong_figures"]:
            wrong.append(any(figure in flag for figure in figures for flag in flagged))
        else:
            right.append(bool(flagged))
    return found


def share(hits):
    return f"{sum(hits) / len(hits):.1%} ({sum(hits)} of {len(hits)})" if hits else "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA", help="a JSON Lines file")
    rows = read(parser.parse_args().data)
    found = verdicts(rows, asyncio.run(flags_of(rows)))
    print("| Data | False flags | Goal | Wrong figures caught | Goal |\n|---|---|---|---|---|")
    for group, (_, most, fewest) in GOALS.items():
        right, wrong = map(share, found[group])
        print(f"| {group} | {right} | ≤ {most:.0%} | {wrong} | ≥ {fewest:.0%} |")


if __name__ == "__main__":
    main()
