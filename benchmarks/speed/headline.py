"""What the manual shows of the results: a few figures, and every goal that was missed."""

from benchmarks.speed.servers import KINDS, is_ours, is_peer
from benchmarks.speed.tables import LABELS, MISSED, Row, markdown, number

ROWS = {
    "servers": [
        Row("run_ms", "One run (ms)"),
        Row("first_token_ms", "First token (ms)"),
        Row("rate", "Runs/s", more_is_better=True),
        Row("streamed_rate", "Streamed runs/s", more_is_better=True),
        Row("idle_mb", "Idle memory (MB)"),
    ],
    "agent": [Row("rate", "Streamed runs/s, with our `agent`", more_is_better=True)],
    "postgres": [Row("rate", "Runs/s on PostgreSQL", more_is_better=True)],
    "storage": [Row("stored_mb", "A thread of {turns} turns (MB)")],
}


def figures(sheets):
    lines = [_line(row, sheet) for sheet in sheets for row in ROWS.get(sheet.name, ())]
    return markdown(["Measure", "Stepwell", "Two workers", "Best peer"], lines)


def _line(row, sheet):
    found = row.figures(sheet)
    ours = {KINDS[name].workers: found[name] for name in filter(is_ours, found)}
    best = (max if row.more_is_better else min)(filter(is_peer, found), key=found.get, default=None)
    peer = f"{number(found[best])} ({LABELS[best]})" if best else "–"
    return [row.title_in(sheet), number(ours.get(1)), number(ours.get(2)), peer]


def missed_goals(tables):
    """Read from each section's own table, by its name, so that no kind of goal is overlooked."""
    lines = []
    for name, table in tables.items():
        for line in table.splitlines():
            if MISSED in line:
                title, *_, verdict = line.strip("| ").split(" | ")
                lines.append(f"- `{name}`: {title}. Goal {verdict}.")
    return "\n".join(lines) or "None."
