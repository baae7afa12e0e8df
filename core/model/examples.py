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


def _one(said: str, keyword: str, tool: str, **args: Any) -> Example:
    return Example(said, [keyword], [(tool, args)])


_WITHOUT_TOOLS = [
    Example("一年有几个季节？", ["季节"], [], "一年有四个季节。"),
    Example(
        "Water my plants.", ["plants"], [], "I cannot do that: none of my tools waters plants."
    ),
]
_WITH_TOOLS = [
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
    _one("Look up how deep Lake Baikal is.", "Baikal", "web_search", query="Lake Baikal depth"),
    _one("Who is the mayor of Lyon now?", "Lyon", "web_search", query="Lyon mayor"),
    _one("查一下现在的金价", "金价", "web_search", query="今日金价"),
    _one(
        "What does https://example.org/faq say?", "faq", "read_page", url="https://example.org/faq"
    ),
    _one("http://a.example/t 上写了什么？", "网页", "read_page", url="http://a.example/t"),
    _one("用命令看看 a.csv 占多大空间", "a.csv", "run_shell", command="du -h a.csv"),
    _one("看看目录里有什么", "目录", "list_files"),
    _one(
        "Put a line of thanks to Ana in card.txt",
        "card.txt",
        "write_file",
        path="card.txt",
        content="Thank you for your help, Ana!",
    ),
    _one("带鱼最重有多少斤？", "带鱼", "lookup_fish", name="带鱼", topic="size"),
    _one(
        "Which reef fishes of Fiji grow past 2 m?",
        "Fiji",
        "find_fish",
        country="Fiji",
        habitat="reef",
        min_length_cm=200,
    ),
    _one(
        "日本的海鱼里哪种最长？",
        "日本",
        "find_fish",
        country="Japan",
        habitat="marine",
        sort="longest",
    ),
    _one("巴西有哪些受威胁的鱼？", "巴西", "find_fish", country="巴西", threat="受威胁"),
    _one("What is 12% of 85?", "12%", "calculate", expression="85 * 12%"),
    _one("64 的平方加上 18，再打九折是多少？", "九折", "calculate", expression="(64^2 + 18) * 0.9"),
    _one("西安钟楼附近哪儿有好吃的面馆？", "面馆", "search_places", query="面馆", near="西安钟楼"),
    _one(
        "Where can I find a good bakery in Porto?",
        "bakery",
        "search_places",
        query="bakery",
        near="Porto",
    ),
    _one("I'm in the mood for tacos.", "tacos", "search_places", query="tacos"),
    _one("突然想喝奶茶了", "奶茶", "search_places", query="奶茶"),
    _one("Check today's price of oil.", "oil", "web_search", query="oil price today"),
]
# For tools that are not ours. They show a call to make, and a near miss to leave alone.
_WITH_OTHER_TOOLS = [
    _one("Where is parcel 88?", "parcel", "track_parcel", number=88),
    Example(
        "What does it cost to send a parcel to Peru?",
        ["cost", "Peru"],
        [],
        "I cannot tell: track_parcel only finds parcels, and no tool gives prices.",
    ),
    Example(
        "查一下寄往苏州的 12 号包裹和寄往马德里的 57 号包裹",
        ["包裹"],
        [
            ("track_parcel", {"number": 12, "city": "苏州"}),
            ("track_parcel", {"number": 57, "city": "马德里"}),
        ],
    ),
    Example(
        "我想评估一下仓库的消防风险",
        ["仓库", "消防"],
        [],
        "我做不到：track_parcel 只能查包裹，没有评估消防风险的工具。",
    ),
]


def examples_for(tools: Set[str]) -> str:
    """Those whose tools are all on offer, or else some for a made-up tool."""
    if fitting := [each for each in _WITH_TOOLS if all(name in tools for name, _ in each.calls)]:
        return "\n".join(["Examples:", *map(str, [*_WITHOUT_TOOLS, *fitting])])
    tool = "track_parcel(number: integer, city?: string)"
    heading = f"Examples, from an assistant whose only tool is {tool}:"
    return "\n".join([heading, *map(str, [_WITHOUT_TOOLS[0], *_WITH_OTHER_TOOLS])])
