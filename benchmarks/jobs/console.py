"""How long the console takes to open a long thread, and how evenly an answer streams into it.

    python -m benchmarks.jobs.console [--turns N]

The real agent makes the thread on a real server, with a scripted model: each turn has a tool call,
and an answer with a table, a formula and code. It needs Playwright, and `chromium` on the PATH.
"""

import argparse
import statistics
import tempfile

import httpx
from playwright.sync_api import sync_playwright

from tests.console import chromium
from tests.support.model import ModelServer, Reply, call
from tests.support.server import ServerProcess

THREAD = "long"
OPENINGS = 5
CHUNKS_A_SECOND = 50
STREAM_SECONDS = 10
OPEN_GOAL_MS = 1000
STUTTER_MS = 51
"""A frame is a stutter if it lasts longer than three should at 60 Hz."""

ANSWER = """\
### Square {side}

A square with sides of **{side}** has the area $A = s^2$, which is *{area}*.

| Side | Area |
|---|--:|
| {side} | {area} |

- Measure one side.
- Multiply it by itself, as in `area()`.

```python
def area(side={side}):
    return side * side
```

"""
TIME_OPENING = """(() => {
  const turns = document.getElementsByClassName("turn");
  const tables = document.getElementsByTagName("table");
  window.opening = {};
  const look = () => {
    const last = turns[%(turns)d - 1]?.querySelector("table");
    const isInView = last && last.getBoundingClientRect().top < innerHeight;
    if (isInView) opening.shown ??= performance.now();
    if (isInView && tables.length === %(turns)d) opening.whole = performance.now();
    else requestAnimationFrame(look);
  };
  look();
})()"""
TIME_FRAMES = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const transcript = document.getElementById("transcript");
  while (transcript.ariaBusy !== "true") await frame();
  const gaps = [];
  let before = await frame();
  while (transcript.ariaBusy === "true") {
    const now = await frame();
    gaps.push(now - before);
    before = now;
  }
  return gaps;
}"""


def make_thread(url, model, turns):
    with httpx.Client(base_url=url, timeout=60) as api:
        for side in range(1, turns + 1):
            answer = Reply(ANSWER.format(side=side, area=side**2), piece_chars=1000)
            model.script = [call("calculate", expression=f"{side}*{side}"), answer]
            question = {"role": "user", "content": f"How large is a square with sides of {side}?"}
            run = {"assistant_id": "agent", "input": {"messages": [question]}}
            reply = api.post(f"threads/{THREAD}/runs/wait", json=run | {"if_not_exists": "create"})
            if reply.json().get("answer", "").strip() != answer.text.strip():
                raise SystemExit(f"Turn {side} went wrong: {reply.text[-300:]}")
            model.requests.clear()


def open_thread(browser, url, turns):
    """A page with an empty cache, and the milliseconds until its end, and all of it, is typeset."""
    page = browser.new_page()
    page.add_init_script(TIME_OPENING % {"turns": turns})
    page.goto(f"{url}/#{THREAD}")
    return page, page.wait_for_function("() => opening.whole && opening").json_value()


def stream(page, model):
    """The length of each frame, from the question to the end of the run."""
    text = "".join(ANSWER.format(side=side, area=side**2) for side in range(1, 11))
    piece_chars = len(text) // (CHUNKS_A_SECOND * STREAM_SECONDS)
    model.script = [Reply(text, piece_chars=piece_chars, pause_seconds=1 / CHUNKS_A_SECOND)]
    page.locator("#question").fill("List the first ten.")
    page.evaluate(f"() => {{ window.gaps = ({TIME_FRAMES})() }}")
    page.keyboard.press("Enter")
    gaps = page.evaluate("() => gaps")
    page.locator(".turn").last.locator("table").nth(9).wait_for()
    return gaps


def report(turns, openings, gaps):
    def times(name):
        some = [opening[name] for opening in openings]
        return f"{statistics.median(some):.0f} ms ({min(some):.0f} to {max(some):.0f})"

    centiles = statistics.quantiles(gaps, n=100, method="inclusive")
    stutters = sum(gap > STUTTER_MS for gap in gaps)
    rows = [
        (f"Open {turns} turns, with the last typeset", times("shown"), f"≤ {OPEN_GOAL_MS} ms"),
        ("Until those out of view are typeset too", times("whole"), ""),
        ("Frame: median", f"{centiles[49]:.0f} ms", ""),
        ("Frame: 99th percentile; longest", f"{centiles[98]:.0f} ms; {max(gaps):.0f} ms", ""),
        ("Frames that last longer than three", f"{stutters} of {len(gaps)}", "0"),
    ]
    print("| Measure | Result | Goal |\n|---|--:|--:|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=200, metavar="N")
    turns = parser.parse_args().turns
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer() as model,
        ServerProcess(folder, env=model.env) as server,
        sync_playwright() as playwright,
    ):
        make_thread(server.url, model, turns)
        browser = chromium.launch(playwright)
        openings = []
        for number in range(OPENINGS):
            page, opening = open_thread(browser, server.url, turns)
            openings.append(opening)
            if number < OPENINGS - 1:
                page.close()
        report(turns, openings, stream(page, model))


if __name__ == "__main__":
    main()
