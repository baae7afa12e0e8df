"""The end-to-end tasks: real tools, a fresh workspace, and checks on what the user is left with.

Each turn has the keys of `checks.faults`, and `right` and `wrong` answers for the tests. Its
`files` hold such a check, or `copy_of`, for each file that it should change.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from langchain_core.messages import convert_to_openai_messages

from benchmarks.evaluation import checks
from benchmarks.evaluation.world import open_world


@dataclass(frozen=True)
class Task:
    id: str
    language: str
    turns: list
    rounds: int = 0
    """Where calls depend on each other: the length of the longest chain."""
    given: dict = field(default_factory=dict)

    async def run(self, contender):
        turns = []
        async with open_world(self.given) as world:
            before = world.read_files()
            questions = [turn["ask"].replace("{site}", world.site) for turn in self.turns]
            async for messages in contender.converse(world.tools, questions):
                after = world.read_files()
                answer = messages[-1].text if messages[-1].type == "ai" else ""
                verdict = self.judge(self.turns[len(turns)], answer, before, after)
                turns.append(verdict | {"messages": convert_to_openai_messages(messages)})
                before = after
                world.memory.begin_turn()
        return {
            "passed": not any(turn["faults"] for turn in turns),
            "side_effects": [path for turn in turns for path in turn["side_effects"]],
            "right_language": all(turn["right_language"] for turn in turns),
            "dependent": self.rounds > 1,
            "loop_calls": self.rounds + 1,
            "turns": turns,
        }

    def judge(self, turn, answer, before, after):
        """`before` and `after` map the workspace's paths to their text."""
        faults = [f"the answer {fault}" for fault in checks.answer_faults(answer, turn)]
        wanted = turn.get("files", {})
        for path, check in wanted.items():
            if path not in after:
                faults.append(f"{path} is missing")
            elif "copy_of" in check:
                faults += [f"{path} differs"] if after[path] != before[check["copy_of"]] else []
            else:
                faults += [f"{path} {fault}" for fault in checks.faults(after[path], check)]
        changed = {path for path, _ in before.items() ^ after.items()}
        return {
            "answer": answer,
            "faults": faults,
            "side_effects": sorted(changed - wanted.keys()),
            "right_language": checks.is_in_language(answer, self.language),
        }


def read_tasks(name):
    text = Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")
    return [Task(id=id, **task) for id, task in tomllib.loads(text).items()]
