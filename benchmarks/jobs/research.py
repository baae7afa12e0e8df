"""The input tokens of one scripted research job: twelve searches, twelve pages, and a report.

Each 60 kB page is text from the Python reference, with one planted finding and eight sentences that
share its words. The query uses the finding's words, as a real model's may not. The report holds the
findings that the model's last request still shows.

Stepwell has its default settings and all of its tools. The peers get its `web_search` and one page
reader: either Stepwell's, or one that returns the same extracted text uncut. deepagents, which must
be installed, keeps its own tools and prompt, and is given a summary that loses no finding.

Tokens are counted as the model receives them, by DeepSeek's rule of 0.3 for an ASCII character and
0.6 for another. "Not cached" leaves out the start that a request shares with the one before.
"""

import asyncio
import bisect
import importlib.metadata
import json
import random
import tempfile
from functools import partial
from html import escape
from pathlib import Path
from pydoc_data.topics import topics

from stepwell.graphs import build_agent
from stepwell.runs.engine import Engine
from stepwell.runs.records import RunSpec
from stepwell.settings import Settings
from stepwell.state import LOCAL_USER
from stepwell.tools.web import pages, search
from stepwell.tools.workspace import files
from tests.support.loopback import Loopback, Response

PAGE_BYTES = 60_000
REQUEST = "Research the slowest operation in each of the twelve audits, and write report.md."
SUBJECTS = [
    *("attribute lookup", "function call", "class definition", "string method", "import statement"),
    *("exception handler", "dictionary key", "sequence slice", "format specification"),
    *("context manager", "assignment target", "comparison operator"),
]
FINDINGS = [f"took {4173 + 389 * number:,} microseconds" for number in range(len(SUBJECTS))]
# The Python reference, which comes with Python: prose, lists and code on the same subjects.
PARAGRAPHS = [
    each for name in sorted(topics) for each in topics[name].split("\n\n") if each.strip()
]


def page(number, is_dense):
    """The finding stands at another depth in each, among passages that use the same words.

    A dense page has so many of those that they fill whatever room a result has.
    """
    chance, subject, blocks = random.Random(number), SUBJECTS[number], []
    place, size = number * len(PARAGRAPHS) // len(SUBJECTS), 0
    while size < PAGE_BYTES:
        text = escape(PARAGRAPHS[(place + len(blocks)) % len(PARAGRAPHS)], quote=False)
        title, _, rest = text.strip().partition("\n")
        is_heading = rest and not rest.strip("=*-")
        blocks.append(f"<h2>{title}</h2>" if is_heading else f"<p>{' '.join(text.split())}</p>")
        size += len(blocks[-1].encode())
    for other in range(30 if is_dense else 8):
        decoy = f"Part {other + 1} of the audit says how each {subject} was chosen and timed."
        decoy += " The slowest come later." if is_dense else ""
        blocks.insert(chance.randrange(len(blocks)), f"<p>{decoy}</p>")
    finding = f"<p>In this audit the slowest {subject} {FINDINGS[number]}.</p>"
    blocks.insert(len(blocks) * (2 * number + 1) // (2 * len(SUBJECTS)), finding)
    head = f"<head><meta charset=utf-8><title>The {subject} audit</title></head>"
    return f"<!doctype html><html>{head}<body><article>{''.join(blocks)}</article></body></html>"


def web(request, is_dense):
    """A search engine that answers as SerpApi does, and the pages that it finds."""
    site = f"http://{request.headers['Host']}"
    if not (query := request.query.get("q")):
        number = int(request.path.split("/")[2])
        return Response(page(number, is_dense).encode(), headers={"Content-Type": "text/html"})
    number = next(n for n, subject in enumerate(SUBJECTS) if subject in query)
    snippets = (" ".join(each.split())[:160] for each in PARAGRAPHS[number * 99 :] if each[200:])
    hits = [
        {
            "title": f"The {SUBJECTS[number]} audit: methods and results, part {rank + 1}",
            "link": f"{site}/audits/{number}/methods-and-results-{rank + 1}",
            "snippet": next(snippets),
        }
        for rank in range(10)
    ]
    return {"organic_results": hits}


def tokens_in(text):
    """By DeepSeek's published rule of thumb."""
    plain = len(text.encode("ascii", "ignore"))
    return round(0.3 * plain + 0.6 * (len(text) - plain))


class Researcher:
    """The stand-in model. It makes one call a round, and reports only findings that it can see."""

    def __init__(self, site, *, gives_query):
        self.calls = self.tokens = self.fresh_tokens = self.largest = 0
        self._moves = self._script(site, gives_query)
        next(self._moves)
        self._last, self._move, self._ending = "", None, None

    def __call__(self, request):
        if request.method != "POST":
            return Response(status=404)
        body = request.json
        tools = {each["function"]["name"]: each["function"] for each in body.get("tools", ())}
        prompt = json.dumps(list(tools.values())) + "".join(map(_as_read, body["messages"]))
        read, cached = tokens_in(prompt), tokens_in(_shared_start(prompt, self._last))
        self._last, self.calls, self.largest = prompt, self.calls + 1, max(self.largest, read)
        self.tokens, self.fresh_tokens = self.tokens + read, self.fresh_tokens + read - cached
        seen = [finding for finding in FINDINGS if finding in prompt]
        # Stepwell may send a request again with padding, to test the window. That counts too.
        if tools and body["messages"][-1] != self._ending:
            self._move, self._ending = self._moves.send((tools, seen)), body["messages"][-1]
        # A request with no tools asks for a summary, and gets one that loses nothing.
        move = self._move if tools else "; ".join(seen)
        usage = {"prompt_tokens": read, "completion_tokens": 40, "total_tokens": read + 40}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        return {"id": f"r{self.calls}", "choices": [self._choice(move)], "usage": usage}

    def _script(self, site, gives_query):
        yield
        for number, subject in enumerate(SUBJECTS):
            query, url = f"slowest {subject} audit", f"{site}/audits/{number}/methods-and-results-1"
            yield "web_search", {"query": query}
            tools, seen = yield (
                "read_page",
                {"url": url} | ({"query": query} if gives_query else {}),
            )
        is_deep = "file_path" in tools["write_file"]["parameters"]["properties"]
        place = {"file_path": "/report.md"} if is_deep else {"path": "report.md"}
        yield "write_file", place | {"content": "\n".join(f"- One {each}." for each in seen)}
        while True:
            yield "The report is in report.md."

    def _choice(self, move):
        message = {"role": "assistant", "content": move}
        if not isinstance(move, str):
            function = {"name": move[0], "arguments": json.dumps(move[1])}
            call = {"id": f"call_{self.calls}", "type": "function", "function": function}
            message |= {"content": "", "tool_calls": [call]}
        return {"index": 0, "message": message, "finish_reason": "stop"}


def _shared_start(text, other):
    sizes = range(1, len(other) + 1)
    return text[: bisect.bisect(sizes, False, key=lambda size: text[:size] != other[:size])]


def _as_read(message):
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(b.get("text", "") for b in content)
    calls = (each["function"] for each in message.get("tool_calls") or ())
    return f"<{message['role']}>{text}" + "".join(c["name"] + c["arguments"] for c in calls)


def peer(kind, settings, *, has_passages):
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    uncut = pages.make_tool(settings.model_copy(update={"tool_result_chars": 10**6}))

    async def read_page(url: str) -> str:
        """Read a web page."""
        return (await uncut.ainvoke({"url": url}))["content"]

    tools = [
        search.make_tool(settings),
        pages.make_tool(settings) if has_passages else tool(read_page),
    ]
    model = ChatOpenAI(model=settings.model, base_url=settings.model_url, api_key="none")
    if kind == "deepagents":
        from deepagents import create_deep_agent

        return create_deep_agent(model, tools)
    writer = next(each for each in files.make_tools(settings) if each.name == "write_file")
    return create_agent(model, [*tools, writer])


async def served(settings):
    """As from the command line or the console, where memory and schedules add their tools."""
    async with Engine(settings, {"agent": build_agent(settings=settings)}) as engine:
        asked = {"messages": [("user", REQUEST)]}
        spec = RunSpec("agent", asked, context={"user": LOCAL_USER}, if_not_exists="create")
        started = await engine.runs.create("", "job", spec)
        return (await engine.runs.join("", "job", started["run_id"])).values


async def run(kind, *, gives_query=True, is_dense=False, model="deepseek-flash"):
    """The model's counts, and the report that was written."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Loopback(partial(web, is_dense=is_dense)) as site,
    ):
        researcher = Researcher(site.url, gives_query=gives_query)
        with Loopback(researcher) as server:
            settings = Settings(
                model=model,
                model_url=server.url,
                serpapi_url=site.url,
                serpapi_api_key="none",
                private_hosts="127.0.0.1",
                home=Path(folder, "home"),
                workspace=Path(folder, "workspace"),
            )
            if kind == "Stepwell":
                output = await served(settings)
            else:
                agent = peer(kind, settings, has_passages=gives_query)
                output = await agent.ainvoke({"messages": [("user", REQUEST)]})
        report = Path(folder, "workspace", "report.md")
        kept = output["files"].get("/report.md", "") if kind == "deepagents" else ""
        return researcher, report.read_text() if report.exists() else str(kept)


ROWS = [
    ("Stepwell", {}, "`read_page` with `query`"),
    ("Stepwell", {"is_dense": True}, "The same, on pages with more matches than fit"),
    ("Stepwell", {"gives_query": False}, "`read_page` with no `query`"),
    ("`create_agent`", {"gives_query": False}, "The whole page"),
    ("deepagents", {"gives_query": False}, "The whole page"),
    ("`create_agent`", {}, "Stepwell's `read_page`, with `query`"),
    ("deepagents", {}, "Stepwell's `read_page`, with `query`"),
]


async def main():
    print("| Agent | Reads | Input tokens | Not cached | Largest request | Findings reported |")
    print("|---|---|--:|--:|--:|--:|")
    for kind, options, reads in ROWS:
        counts, report = await run(kind, **options)
        figures = (f"{n:,}" for n in (counts.tokens, counts.fresh_tokens, counts.largest))
        found = f"{sum(each in report for each in FINDINGS)} of {len(FINDINGS)}"
        print("|", " | ".join([kind, reads, *figures, found]), "|", flush=True)
    versions = (
        f"{name} {importlib.metadata.version(name)}" for name in ("langchain", "deepagents")
    )
    print(f"\nWith {' and '.join(versions)}.")


if __name__ == "__main__":
    asyncio.run(main())
