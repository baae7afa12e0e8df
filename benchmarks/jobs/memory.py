"""How much of the labelled evidence `recall` brings to the model, and how long it takes.

    python -m benchmarks.jobs.memory DATA

DATA holds one conversation a line: `{set, id, turns, questions}`. A turn is `{id, role, text}`,
perhaps with `speaker` and `date`, and a question is `{question, evidence}`, with the ids of turns.
The scripted model passes each question to `recall` unchanged.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import uuid
from collections import Counter
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.speed.postgres import Postgres
from stepwell.graphs.agent import build_agent
from stepwell.runs.engine import Engine
from stepwell.runs.records import RunSpec
from stepwell.settings import Settings
from tests.support.model import ModelServer, call

SMALL_WINDOW = 8192
THREAD_MESSAGES = 100
TIMED_QUESTIONS = 40


def reply(body):
    last = body["messages"][-1]
    return "Done." if last["role"] == "tool" else call("recall", query=last["content"])


class Bench:
    """An engine with the real agent, and a graph that only stores what it is sent."""

    def __init__(self, model, folder, **options):
        settings = Settings(
            home=folder,
            workspace=folder / "workspace",
            model_url=model.url,
            model="deepseek-flash",
            tool_timeout_seconds=600,
            **options,
        )
        keep = StateGraph(MessagesState).add_node("keep", lambda state: {}).add_edge(START, "keep")
        graphs = {"agent": build_agent(settings=settings), "keep": keep.compile()}
        self.engine, self._model = Engine(settings, graphs), model

    async def _run(self, graph, user, messages, thread_id):
        spec = RunSpec(
            graph, {"messages": messages}, context={"user": user}, if_not_exists="create"
        )
        run = await self.engine.runs.create("", thread_id, spec)
        outcome = await self.engine.runs.join("", run["thread_id"], run["run_id"])
        if outcome.error:
            raise RuntimeError(outcome.error["message"])
        return outcome.values["messages"]

    async def store(self, user, turns):
        messages = [{"role": turn["role"], "content": text_of(turn)} for turn in turns]
        await self._run("keep", user, messages, str(uuid.uuid4()))

    async def ask(self, user, question, thread_id=None):
        """The result as the model was sent it, and the call's seconds."""
        self._model.requests.clear()
        result = (await self._run("agent", user, [("user", question)], thread_id))[-2]
        if result.status != "success" and "common words" not in result.content:
            raise RuntimeError(result.content)
        return self._model.bodies[-1]["messages"][-1]["content"], result.artifact["seconds"]


def text_of(turn):
    date = f"[{turn['date']}] " if "date" in turn else ""
    return date + (f"{turn['speaker']}: " if "speaker" in turn else "") + turn["text"]


async def evidence(bench, conversations):
    """For each set and each conversation: the share of each question's turns that came whole."""
    shares = {}
    for each in conversations:
        await bench.store(each["id"], each["turns"])
        texts = {turn["id"]: turn["text"].strip() for turn in each["turns"]}
        for question in each["questions"]:
            shown, _ = await bench.ask(each["id"], question["question"])
            wanted = [
                json.dumps(texts[key], ensure_ascii=False)[1:-1] for key in question["evidence"]
            ]
            share = statistics.mean(text in shown for text in wanted)
            for name in (each["set"], f"{each['set']} / {each['id']}"):
                shares.setdefault(name, []).append(share)
    return shares


async def report_evidence(model, conversations):
    print("| Window | Set | Questions | Evidence shown | All of it | Any of it |")
    print("|---|---|---|---|---|---|")
    for window in (None, SMALL_WINDOW):
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(model, Path(folder), **{"context_tokens": window} if window else {})
            async with bench.engine:
                shares = await evidence(bench, conversations)
        for name, some in sorted(shares.items()):
            means = (statistics.mean(map(f, some)) for f in (float, lambda s: s == 1, bool))
            cells = [window or "default", name, len(some), *(f"{mean:.1%}" for mean in means)]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


async def timings(bench, conversations, count):
    """Each case's seconds. Every question is a further turn of one thread, which is indexed too."""
    turns = cycle(turn for each in conversations for turn in each["turns"])
    for _ in range(0, count, THREAD_MESSAGES):
        await bench.store("many", islice(turns, THREAD_MESSAGES))
    await bench.store("one", conversations[0]["turns"])
    questions = [question["question"] for each in conversations for question in each["questions"]]
    questions = questions[:: max(len(questions) // TIMED_QUESTIONS, 1)]
    cases = {
        "first call, which makes the index": ("many", questions[:1]),
        "questions": ("many", questions),
        "the ten commonest terms": ("many", [commonest(conversations)] * 10),
        "a user with one thread": ("one", questions),
    }
    for name, (user, asked) in cases.items():
        yield name, [(await bench.ask(user, question, user))[1] for question in asked]


def commonest(conversations):
    from stepwell.words import terms

    texts = (text_of(turn) for each in conversations for turn in each["turns"])
    return " ".join(term for term, _ in Counter(t for x in texts for t in terms(x)).most_common(10))


async def report_times(model, conversations, count, databases):
    print(f"\n| Among {count:,} messages | Set | Case | Median ms | Slowest ms |")
    print("|---|---|---|---|---|")
    for database in databases:
        for name in dict.fromkeys(each["set"] for each in conversations):
            some = [each for each in conversations if each["set"] == name]
            with ExitStack() as stack:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                options = {}
                if database == "postgres":
                    options["database_url"] = await stack.enter_context(
                        Postgres()
                    ).create_database()
                bench = Bench(model, folder, **options)
                async with bench.engine:
                    async for case, seconds in timings(bench, some, count):
                        times = (f"{f(seconds) * 1000:.0f}" for f in (statistics.median, max))
                        print("|", " | ".join([database, name, case, *times]), "|", flush=True)


async def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["evidence", "sqlite", "postgres"])
    parser.add_argument("--messages", type=int, default=100_000)
    options = parser.parse_args(arguments)
    lines = options.data.read_text(encoding="utf-8-sig").split("\n")
    conversations = [json.loads(line) for line in lines if line.strip()]
    with ModelServer(reply) as model:
        if options.only in (None, "evidence"):
            await report_evidence(model, conversations)
        if databases := [name for name in ("sqlite", "postgres") if options.only in (None, name)]:
            await report_times(model, conversations, options.messages, databases)


if __name__ == "__main__":
    asyncio.run(main())
