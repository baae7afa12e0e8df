"""Worked plans. A small model follows an example far better than it follows a rule.

It also copies from the nearest one. So each intent restates its request, which makes the model
restate the user's, and the formulas differ.
"""

from collections.abc import Set
from typing import Any, NamedTuple

from stepwell.model.plan import write_plan


class Example(NamedTuple):
    said: str
    keywords: list[str]
    calls: list[tuple[str, dict[str, Any]]]
    answer: str = ""

    def __str__(self) -> str:
        steps = [(f"call{n}", name, args) for n, (name, args) in enumerate(self.calls, 1)]
        opening = {"intent": self.said.rstrip(".?？"), "keywords": self.keywords}
        return f"User: {self.said}\n{write_plan(opening, steps, self.answer)}"


_WITHOUT_TOOLS = [
    Example("一年有几个季节？", ["季节"], [], "一年有四个季节。"),
    Example(
        "Water my plants.", ["plants"], [], "I cannot do that: none of my tools waters plants."
    ),
]
_WITH_TOOLS = [
    Example("Who is the mayor of Lyon now?", ["Lyon"], [("web_search", {"query": "Lyon mayor"})]),
    Example("查一下现在的金价", ["金价"], [("web_search", {"query": "今日金价"})]),
    Example(
        "What does https://example.org/faq say?",
        ["faq"],
        [("read_page", {"url": "https://example.org/faq"})],
    ),
    Example(
        "Which reef fishes of Fiji weigh the most?",
        ["Fiji"],
        [("find_fish", {"country": "Fiji", "habitat": "reef", "sort": "heaviest"})],
    ),
    Example("看看目录里有什么", ["目录"], [("list_files", {})]),
    Example(
        "Put a line of thanks to Ana in card.txt",
        ["card.txt"],
        [("write_file", {"path": "card.txt", "content": "Thank you for your help, Ana!"})],
    ),
    Example(
        "带鱼和鲈鱼分别吃什么？",
        ["带鱼", "鲈鱼"],
        [("lookup_fish", {"name": "带鱼"}), ("lookup_fish", {"name": "鲈鱼"})],
    ),
    Example(
        "Add up the temperatures in Oslo and Rome.",
        ["Oslo", "Rome", "sum"],
        [
            ("get_weather", {"city": "Oslo"}),
            ("get_weather", {"city": "Rome"}),
            ("calculate", {"expression": "{{call1}} + {{call2}}"}),
        ],
    ),
    Example(
        "查下利马的气温，算算离 25 度差多少，记到 gap.txt",
        ["利马", "相减", "gap.txt"],
        [
            ("get_weather", {"city": "利马"}),
            ("calculate", {"expression": "25 - {{call1}}"}),
            ("write_file", {"path": "gap.txt", "content": "{{call2}}"}),
        ],
    ),
    Example(
        "Halve the product of the numbers in x.txt and y.txt.",
        ["x.txt", "y.txt", "product", "half"],
        [
            ("read_file", {"path": "x.txt"}),
            ("read_file", {"path": "y.txt"}),
            ("calculate", {"expression": "({{call1}} * {{call2}}) / 2"}),
        ],
    ),
    Example("What is 12% of 85?", ["12%", "85"], [("calculate", {"expression": "85 * 12%"})]),
    Example("I'm in the mood for tacos.", ["tacos"], [("search_places", {"query": "tacos"})]),
    Example("Check today's price of oil.", ["oil"], [("web_search", {"query": "oil price today"})]),
]
_ANY_TOOL = Example(
    "(Two things that a tool below can do.)",
    ["..."],
    [("its_name", {"argument": "one"}), ("its_name", {"argument": "two"})],
)


def examples_for(tools: Set[str]) -> list[str]:
    """Those whose tools are all on offer."""
    fitting = [each for each in _WITH_TOOLS if all(name in tools for name, _ in each.calls)]
    return [str(each) for each in (*_WITHOUT_TOOLS, *(fitting or [_ANY_TOOL]))]
