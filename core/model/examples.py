"""Worked plans. A small model follows an example far better than it follows a rule."""

import json
from collections.abc import Set
from typing import Any, NamedTuple


class Example(NamedTuple):
    said: str
    intent: str
    keywords: list[str]
    calls: list[tuple[str, dict[str, Any]]]
    answer: str = ""

    def __str__(self) -> str:
        steps = [
            {"id": f"call{number}", "tool": name, "args": args}
            for number, (name, args) in enumerate(self.calls, 1)
        ]
        reply = {"calls": steps} if steps else {"answer": self.answer}
        plan = {"intent": self.intent, "keywords": self.keywords, **reply}
        return f"User: {self.said}\n{json.dumps(plan, ensure_ascii=False)}"


_WITHOUT_TOOLS = [
    Example("你好，一年有几个季节？", "常识问答", ["季节"], [], "一年有四个季节。"),
    Example(
        "Water my plants. (No tool does that.)",
        "water plants",
        ["plants"],
        [],
        "I cannot water plants, as I have no tool for that.",
    ),
]
_WITH_TOOLS = [
    Example(
        "Who is the mayor of Lyon now?",
        "search the web",
        ["Lyon"],
        [("web_search", {"query": "mayor of Lyon"})],
    ),
    Example(
        "What does https://example.org/faq say about refunds?",
        "read a page",
        ["refunds"],
        [("read_page", {"url": "https://example.org/faq"})],
    ),
    Example("I fancy a bagel", "find places", ["bagel"], [("search_places", {"query": "bagel"})]),
    Example("带鱼吃什么？", "查一种鱼", ["带鱼"], [("lookup_fish", {"name": "带鱼"})]),
    Example(
        "Which reef fishes of Fiji weigh the most?",
        "rank fishes",
        ["Fiji"],
        [("find_fish", {"country": "Fiji", "habitat": "reef", "sort": "heaviest"})],
    ),
    Example("看看目录里有什么", "列出文件", [], [("list_files", {})]),
    Example(
        "Put a line of thanks to Ana in card.txt",
        "write a file",
        ["card.txt"],
        [("write_file", {"path": "card.txt", "content": "Thank you for your help, Ana!"})],
    ),
    Example(
        "给 a.csv 做个副本 b.csv",
        "复制 a.csv",
        ["a.csv", "b.csv"],
        [("copy_file", {"source": "a.csv", "destination": "b.csv"})],
    ),
    Example(
        "What is a third of the gap between the temperatures in Oslo and Rome?",
        "subtract two temperatures, divide by 3",
        ["Oslo", "Rome"],
        [
            ("get_weather", {"city": "Oslo"}),
            ("get_weather", {"city": "Rome"}),
            ("calculate", {"expression": "abs({{call1}} - {{call2}}) / 3"}),
        ],
    ),
    Example(
        "把 48 的 15% 存到 tip.txt",
        "计算并保存",
        ["tip.txt"],
        [
            ("calculate", {"expression": "48 * 15%"}),
            ("write_file", {"path": "tip.txt", "content": "{{call1}}"}),
        ],
    ),
]
_ANY_TOOL = Example(
    "(Anything that a tool below can do.)", "...", ["..."], [("its_name", {"argument": "value"})]
)


def examples_for(tools: Set[str]) -> list[str]:
    """Those whose tools are all on offer."""
    fitting = [each for each in _WITH_TOOLS if all(name in tools for name, _ in each.calls)]
    return [str(each) for each in (*_WITHOUT_TOOLS, *(fitting or [_ANY_TOOL]))]
