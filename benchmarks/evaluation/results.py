"""The results file, one JSON line a case, and the report made from it."""

import contextlib
import json
from collections import defaultdict
from statistics import fmean


def key(record):
    return record["model"], record["set"], record["agent"], record["id"]


def read(path):
    """The latest record of each case."""
    records = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A run that was killed may have left half a line.
        with contextlib.suppress(ValueError):
            record = json.loads(line)
            records[key(record)] = record
    return records


def append(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        separator = b"" if file.read() in (b"", b"\n") else b"\n"
        line = json.dumps(record, ensure_ascii=False).encode(errors="replace")
        file.write(separator + line + b"\n")


def report(records):
    """A Markdown table for each model."""
    groups = defaultdict(lambda: defaultdict(list))
    for record in sorted(records, key=key):
        groups[record["model"]][record["set"], record["agent"]].append(record)
    tables = []
    for model, rows in groups.items():
        cells = [{"Set": s, "Agent": a, **_figures(group)} for (s, a), group in rows.items()]
        lines = [cells[0].keys(), ["---"] * len(cells[0]), *(row.values() for row in cells)]
        tables.append(f"{model}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(tables) or "There are no results yet."


def _figures(records):
    def total(field, among=records):
        return sum(record[field] for record in among)

    def mean(field):
        return fmean(record[field] for record in records)

    tasks = [record for record in records if "side_effects" in record]
    # A failed task may have stopped early, which would flatter its count.
    chains = [task for task in tasks if task["dependent"] and task["passed"]]
    return {
        "Right": f"{total('passed')}/{len(records)}",
        "Crashed": str(sum("error" in record for record in records)),
        "Unrequested side effects": str(
            sum(bool(t["side_effects"]) for t in tasks) if tasks else "-"
        ),
        "Right language": f"{total('right_language', tasks)}/{len(tasks)}" if tasks else "-",
        "Model calls": f"{mean('model_calls'):.2f}",
        "Dependent: calls / loop minimum": (
            f"{total('model_calls', chains)}/{total('loop_calls', chains)} ({len(chains)} tasks)"
            if chains
            else "-"
        ),
        "Input tokens (cached)": f"{mean('input_tokens'):.0f} ({mean('cached_tokens'):.0f})",
        "Output tokens": f"{mean('output_tokens'):.0f}",
        "Seconds": f"{mean('seconds'):.1f}",
    }
