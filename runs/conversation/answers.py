"""A turn's outcome for a client that speaks another protocol: as fields, and as one text."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast
from urllib.parse import quote

from langchain_core.messages import AIMessage

from stepwell.runs.records import Json
from stepwell.runs.to_json import as_text
from stepwell.state import STOP_NOTES, Source, Usage, total_usage
from stepwell.turns import is_chinese, text_of

SHOWN_CALL_CHARS = 200
MORE_SOURCES = ("and {} more, not cited", "另有 {} 个来源未被引用")

_RULE = "\n\n---\n\n"
_NOTES = {
    "sources": ("Sources:", "来源："),
    "unsupported": ("No tool result supports:", "以下内容没有工具结果支持："),
    "declined": (
        "Not run, because this connection cannot ask for approval (the console can):",
        "此连接无法请求批准（控制台可以），因此未执行：",
    ),
    **STOP_NOTES,
    "interrupted": (
        "The graph paused for an answer that only the HTTP API can give.",
        "图已暂停，只能通过 HTTP API 继续。",
    ),
}
_LISTED = re.compile(r"^- \[(\d{1,6})\] \[(.*)\]\((https?://\S+)\)$", re.M)
_OPENINGS = tuple(text for note in _NOTES.values() for text in note)


@dataclass(frozen=True)
class Answer:
    """How a turn ended. Any graph's state will do: what it does not hold is left empty."""

    text: str
    sources: list[Source]
    files: list[str]
    unsupported: list[str]
    stop_reason: str
    usage: Usage
    declined: list[str]
    """The calls that nobody could be asked about."""
    is_chinese: bool
    state: Json

    @classmethod
    def of(cls, values: object, declined: Sequence[str] = ()) -> Self:
        state: Json = values if isinstance(values, dict) else {}
        asked, replies = _latest_turn(_listed(state, "messages", lambda m: isinstance(m, dict)))
        text, stop_reason = state.get("answer"), state.get("stop_reason") or "answered"
        if paused := state.get("__interrupt__"):
            text, stop_reason = "\n\n".join(_as_words(i["value"]) for i in paused), "interrupted"
        elif not isinstance(text, str):
            text = text_in(replies[-1]) if replies else _as_words(values)
        return cls(
            text,
            list(map(_as_source, _listed(state, "sources", _is_source))),
            _listed(state, "files", lambda path: isinstance(path, str)),
            _listed(state, "unsupported", lambda figure: isinstance(figure, str)),
            str(stop_reason),
            _usage(state.get("usage"), replies),
            list(dict.fromkeys(declined)),
            is_chinese(asked),
            state,
        )

    def notes(self) -> str:
        """Markdown to follow the text, with all else that a reader should know. May be empty."""
        from stepwell.grounding.numbering import worth_showing

        words = {name: note[self.is_chinese] for name, note in _NOTES.items()}
        shown = worth_showing(self.sources)
        folded = len(self.sources) - len(shown)
        more = [MORE_SOURCES[self.is_chinese].format(folded)] if folded else []
        lists = {
            "declined": list(map(escaped, self.declined)),
            "unsupported": list(map(escaped, self.unsupported)),
            "sources": [*map(_link, shown), *more],
        }
        stop = words.get(self.stop_reason, "")
        parts = [] if self.text.startswith(stop) else [stop]
        parts += ["\n- ".join([words[name], *items]) for name, items in lists.items() if items]
        return _RULE + "\n\n".join(parts) if parts else ""

    def fields(self) -> Json:
        """The same for a program."""
        names = ("sources", "files", "unsupported", "stop_reason", "declined", "usage")
        return {"answer": self.text} | {name: getattr(self, name) for name in names}


def without_notes(text: str) -> str:
    """An answer that a client sent back. A model that saw the notes would start to forge them."""
    answer, rule, notes = text.rpartition(_RULE)
    return answer if rule and notes.startswith(_OPENINGS) else text


def sources_in_notes(text: str) -> list[Source]:
    """What such an answer listed, so that its numbers keep their meaning."""
    return [
        Source(title=re.sub(r"\\(.)", r"\1", title), url=url, number=int(number), cited=True)
        for number, title, url in _LISTED.findall(text[len(without_notes(text)) :])
    ]


def describe_call(call: Json) -> str:
    """A tool call on one short line."""
    line = f"{call.get('name')} {json.dumps(call.get('args', {}), ensure_ascii=False)}"
    return line if len(line) <= SHOWN_CALL_CHARS else f"{line[:SHOWN_CALL_CHARS]}…"


def text_in(message: Json) -> str:
    """The text of a message in its JSON form."""
    content = message.get("content") or ""
    return text_of(AIMessage(content)) if isinstance(content, list) else str(content)


def _latest_turn(messages: list[Json]) -> tuple[str, list[Json]]:
    """The last question and the replies to it. Messages may be in OpenAI's form."""
    replies: list[Json] = []
    for message in reversed(messages):
        role = message.get("role") or message.get("type")
        if role in ("user", "human"):
            return text_in(message), replies[::-1]
        if role in ("assistant", "ai"):
            replies.append(message)
    return "", replies[::-1]


def _as_words(value: object) -> str:
    return value if isinstance(value, str) else as_text(value)


def _listed(state: Json, name: str, fits: Callable[[object], bool]) -> list[Any]:
    items = state.get(name)
    return list(filter(fits, items)) if isinstance(items, list) else []


def _is_source(item: object) -> bool:
    return isinstance(item, dict) and all(isinstance(item.get(k), str) for k in ("title", "url"))


def _as_source(item: Json) -> Source:
    """Another graph's may hold anything beside a title and a link."""
    source = Source(title=item["title"], url=item["url"])
    if isinstance(item.get("number"), int) and isinstance(item.get("cited"), bool):
        source["number"], source["cited"] = item["number"], item["cited"]
    return source


def _usage(counted: object, replies: Sequence[Json]) -> Usage:
    if isinstance(counted, dict) and counted.keys() >= Usage.__required_keys__:
        return total_usage(cast(Usage, counted))
    reported = [reply.get("usage_metadata") or {} for reply in replies]
    return Usage(
        model_calls=len(replies),
        input_tokens=sum(each.get("input_tokens", 0) for each in reported),
        cached_tokens=sum(
            each.get("input_token_details", {}).get("cache_read", 0) for each in reported
        ),
        output_tokens=sum(each.get("output_tokens", 0) for each in reported),
    )


def escaped(text: str) -> str:
    """A page's title is a stranger's text, and must not become an image, a link or a tag."""
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", " ".join(text.split()))


def _link(source: Source) -> str:
    title, url = escaped(source["title"] or source["url"]), source["url"]
    number = f"[{source['number']}] " if "number" in source else ""
    if not url.lower().startswith(("http://", "https://")):
        return number + title
    return f"{number}[{title}]({quote(url, safe='%/:?#@!$&*+,;=')})"
