"""Who wrote a link. One that the model wrote could carry the thread's secrets to any server.

A model can respell and split its text at will, so no comparison with what it wrote can clear a
link. Only a text that it had no hand in can: the user's words, or an independent tool's links.
"""

import json
import re
import string
from collections.abc import Iterator, Sequence
from enum import Enum
from urllib.parse import quote, unquote

import httpx2
from langchain_core.messages import BaseMessage, ToolMessage

from stepwell.grounding.links import address_of, links_in
from stepwell.notes import TextNotes, details_of, text_notes_of
from stepwell.turns import (
    exchanges_in,
    given_text,
    is_independent,
    results_in,
    text_of,
    values_in,
    waiting_calls,
)

# Only closing punctuation may follow, so that example.co is not found in example.com.
URL_END = r"/?(?=#|[.,;:!?)*'\]]*(?:[^!-~]|[\"<>`\\|]|\]\(|~~|$))"
# People also run one link into the next. After "=", the second is a value in the first.
NEXT_URL = r"/?(?i:(?<!=)[.,;:!?)+&]*https?://|[,;][\w-]+\.[a-z])"


class Origin(Enum):
    OUTSIDE = "outside"
    UNKNOWN = "unknown"
    """It is in a result that the model's text can reach, such as a file."""
    MODEL = "model"


def origin_of(url: httpx2.URL, written: str, messages: Sequence[BaseMessage], tool: str) -> Origin:
    """`written` is the URL as the model spelt it, in a call to `tool`."""
    pattern = "|".join(map(_pattern, _spellings(url, written)))
    typed = re.compile(rf"(?a)(?:://|(?<![\w.@/-]))(?:{pattern})(?:{URL_END}|{NEXT_URL})")
    if any(typed.search(given_text(m)) for m in messages if m.type in ("human", "system")):
        return Origin.OUTSIDE
    linked = re.compile(rf"://(?:{pattern}){URL_END}")
    passed_on = (link for m in messages for link in text_notes_of(m).get("passed_on", ()))
    origin, is_own = Origin.UNKNOWN if any(map(linked.search, passed_on)) else Origin.MODEL, False
    for args, result in exchanges_in(messages):
        said = " ".join(map(str, values_in(args)))
        # What this tool opened was cleared before, so it is no echo of the model's.
        is_cleared = result.name == tool and is_independent(result)
        # This can only lower the trust in a link, so a spelling that it misses gains nothing.
        is_own = is_own or (not is_cleared and _holds(said, url))
        if is_independent(result) and any(map(linked.search, _link_texts(result))):
            if not is_own or (is_cleared and _is_source(url, result)):
                return Origin.OUTSIDE
            origin = Origin.UNKNOWN
        elif not is_own and result.status == "success" and linked.search(text_of(result)):
            origin = Origin.UNKNOWN
    return origin


def as_delegated(message: BaseMessage, thread: Sequence[BaseMessage]) -> BaseMessage:
    """A message that came to an agent through a call by the model of `thread`."""
    said = [given_text(m) for m in thread if m.type in ("human", "system")]
    if message.type not in ("human", "system") or given_text(message) in said:
        return message
    own = str([call["args"] for call in waiting_calls(thread)])
    found = "\n".join(text_of(each) for each in results_in(thread) if each.status == "success")
    links = [link for link in links_in(text_of(message)) if link in found or link not in own]
    notes = TextNotes(user_said="\n".join(said[-100:]), passed_on=links)
    return message.model_copy(update={"additional_kwargs": message.additional_kwargs | notes})


def _is_source(url: httpx2.URL, result: ToolMessage) -> bool:
    return any(source["url"] == str(url) for source in details_of(result).get("sources", ()))


def _link_texts(result: ToolMessage) -> Iterator[str]:
    """Where an independent result has its links. Any other field may repeat the call."""
    yield from (source["url"] for source in details_of(result).get("sources", ()))
    try:
        # A note may follow the object.
        fields = json.JSONDecoder().raw_decode(text_of(result))[0]
        yield str(fields["content"])
        yield str(fields["passages"])
    except (ValueError, LookupError, TypeError):
        return


def _holds(said: str, url: httpx2.URL) -> bool:
    """Whether a call's arguments spell out the link, or a link that it starts with."""
    link = _letters(address_of(str(url)))
    starts = (address_of(each) for each in links_in(said) if "?" in each)
    return link in _letters(said) or any(link.startswith(_letters(each)) for each in starts)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", unquote(text)).casefold()


def _spellings(url: httpx2.URL, written: str) -> set[str]:
    spellings = {written.strip(), str(url)}
    if quote(readable := unquote(str(url)), safe=string.punctuation) == str(url):
        spellings.add(readable)
    return spellings


def _pattern(url: str) -> str:
    rest = url.split("://", 1)[-1].partition("#")[0].removesuffix("/")
    host, slash, path = rest.partition("/") if "/" in rest else rest.partition("?")
    return f"(?i:{re.escape(host)}){re.escape(slash + path)}"
