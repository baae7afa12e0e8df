"""Sixty cases from BFCL and ACEBench. Only the calls in the model's first reply count.

The data is from `bfcl-eval` 2026.3.23 and `chenchen0103/ACEBench` at 56dd66cf. Under `--data`, each
of `FILES` ends in `.jsonl`, and has its answers in `possible_answer/` beside it.
"""

import json
import random
import re
from dataclasses import dataclass

from langchain_core.tools import StructuredTool

from benchmarks.evaluation import rules
from stepwell.errors import SettingsError
from stepwell.tools.contract import read_only

SEED = 2027
CASES = 60
# The draw is from the head of each file, so a fuller copy of the data gives the same cases.
HEAD_LINES = 20
FILES = (
    "bfcl/BFCL_v4_simple_python",
    "bfcl/BFCL_v4_multiple",
    "bfcl/BFCL_v4_parallel",
    "bfcl/BFCL_v4_parallel_multiple",
    "bfcl/BFCL_v4_irrelevance",
    "acebench_zh/data_normal_single_turn_single_function",
    "acebench_zh/data_normal_single_turn_parallel_function",
    "acebench_zh/data_special_irrelevant",
)
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@dataclass(frozen=True)
class Case:
    id: str
    benchmark: str
    question: str
    functions: list
    expected: list

    async def run(self, contender):
        tools = [_tool(function) for function in self.functions]
        calls = await contender.first_calls(tools, self.question)
        return {"passed": self.accepts(calls), "calls": calls, "expected": self.expected}

    def accepts(self, calls):
        schemas = {function["name"]: function["parameters"] for function in self.functions}
        is_bfcl = self.benchmark == "bfcl"
        match = rules.bfcl_arguments_match if is_bfcl else rules.acebench_arguments_match
        return rules.calls_match(calls, self.expected, schemas, match)


def draw_cases(folder):
    pool = [case for file in FILES for case in read_cases(folder / f"{file}.jsonl")]
    return random.Random(SEED).sample(pool, min(CASES, len(pool)))


def read_cases(path):
    has_answers = "irrelevan" not in path.name
    rows = _rows(path.parent / "possible_answer" / path.name) if has_answers else ()
    answers = {row["id"]: row["ground_truth"] for row in rows}
    return [
        _case(path.parent.name, row, answers[row["id"]] if has_answers else [])
        for row in _rows(path)
    ]


def _rows(path):
    try:
        return [json.loads(line) for line in path.read_bytes().splitlines()[:HEAD_LINES]]
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read {path} ({error}): check --data.") from error


def _case(benchmark, row, answer):
    functions = [
        function
        | {"name": _api_name(function["name"]), "parameters": _schema(function["parameters"])}
        for function in row["function"]
    ]
    if benchmark == "bfcl":
        question = row["question"][0][0]["content"]
        expected = [(_api_name(name), args) for call in answer for name, args in call.items()]
    else:
        question = f"{row.get('time', '')}\n{row['question'].removeprefix('user:').strip()}".strip()
        names = {function["name"] for function in functions}
        # Repeated calls of one function are numbered.
        expected = [
            (name if name in names else re.sub(r"_\d+$", "", name), args)
            for name, args in ((_api_name(key), value) for key, value in dict(answer).items())
        ]
    return Case(row["id"], benchmark, question, functions, expected)


def _api_name(name):
    """The OpenAI protocol allows no dot in a tool's name."""
    return name.replace(".", "_")


def _schema(schema):
    """BFCL names its types as Python does."""
    schema = dict(schema)
    if "type" in schema:
        schema["type"] = _JSON_TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        schema["items"] = _schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: _schema(s) for name, s in schema["properties"].items()}
    return schema


def _tool(function):
    def never_run(**_):
        raise AssertionError("a public case ends at the first reply")

    tool = StructuredTool(
        name=function["name"],
        description=function["description"],
        args_schema=function["parameters"],
        func=never_run,
    )
    return read_only(tool)
