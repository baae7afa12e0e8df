"""A search engine's reply of 100 KB, reduced to the 2 KB that hold the answer.

Google adds and renames fields all the time, so this drops what is known to be noise and keeps
everything else, rather than the reverse.
"""

import json
import re
from collections.abc import Iterable, Mapping

from stepwell.tools.contract import Result
from stepwell.tools.shapes import shorten, size_of

DIGEST_BYTES = 2_000
MOST_PAGES = 6
SNIPPETS_CHARS = 1_300
PAGES_CHARS = 1_450
"""Every later round pays for a result again, so the last pages are only named."""
NOISE = re.compile(
    r"(^|_)(links?|urls?|thumbnails?|images?|icon|favicon|logo|token|stick|kgmid|cid|lsig"
    r"|serpapi|indexes|highlighted|also|chart|gps)(_|$)|_id$|^position$"
)
FIRST = ("answer", "result", "title", "to", "price", "snippet", "list", "description")


def digest_google(reply: Mapping[str, object], chars: int) -> Result:
    boxes = _objects(reply.get("answer_box")) + _objects(reply.get("answer_box_list"))
    blocks = {
        "answer": boxes[0] if len(boxes) == 1 else {f"{n}": box for n, box in enumerate(boxes, 1)},
        "sports": reply.get("sports_results"),
        "overview": _inner(reply.get("ai_overview"), "text_blocks"),
        "facts": reply.get("knowledge_graph"),
    }
    result: Result = {"engine": "Google"}
    budget = min(DIGEST_BYTES, chars)
    for name, block in blocks.items():
        if kept := _fitted(block, (budget - _bytes(result)) * 3 // 5):
            result[name] = kept
    graph_source = _objects(_inner(reply.get("knowledge_graph"), "source"))
    credited = [{"title": p.get("title"), "link": p.get("link")} for p in boxes + graph_source]
    stories = _objects(reply.get("top_stories")) + _objects(reply.get("news_results"))
    organic = _objects(reply.get("organic_results"))
    pages = [*stories[:2], *organic, *stories[2:], *_objects(reply.get("related_questions"))]
    digest = with_pages(result, credited + pages, chars)
    # Google adds nearby shops to any word that one sells, so they get only what the pages leave.
    places = _inner(reply.get("local_results"), "places")
    if kept := _fitted(places, budget - _bytes(digest | {"places": ""})):
        digest.pop("found", None)
        digest["places"] = kept
    return digest


def with_pages(result: Result, pages: Iterable[Mapping[str, object]], chars: int) -> Result:
    """Add the first pages that fit as `sources`, the best with their snippets."""
    kept: dict[str, Result] = {}
    for page in pages:
        link = page.get("link") or page.get("url")
        if not isinstance(link, str) or not link or len(kept) == MOST_PAGES:
            continue
        # Google sometimes gives a redirect of its own, with no host.
        url = re.sub("^/", "https://www.google.com/", link.partition("#:~:")[0])
        texts = {name: shorten(_text(page.get(name)), 240) for name in ("title", "date", "snippet")}
        entry = {"url": url} | {name: text for name, text in texts.items() if text}
        whole = list((kept | {url: entry}).values())
        if size_of(whole) > SNIPPETS_CHARS or (kept and _bytes(whole) > chars * 3 // 4):
            entry = kept.get(url) or {name: entry[name] for name in entry if name != "snippet"}
        trial = kept | {url: entry}
        if kept and size_of(list(trial.values())) > PAGES_CHARS:
            continue
        if _bytes(result | {"sources": list(trial.values())}) <= min(DIGEST_BYTES, chars):
            kept = trial
    if not kept and result.keys() <= {"engine", "note"}:
        return result | {"sources": [], "found": "No results. Try other words."}
    return result | {"sources": list(kept.values())}


def _fitted(block: object, room: int) -> Result | str:
    """A block's fields as flat text: the likeliest answers first, and long lists last."""
    if not isinstance(block, dict):
        return _clipped(_text(block), room)
    fields = {name: value for name, value in block.items() if not NOISE.search(name)}
    texts = {name: text for name, value in fields.items() if (text := _text(value))}
    kept: Result = {}
    order = sorted(texts, key=lambda name: (name not in FIRST, len(texts[name]) > 120))
    for position, name in enumerate(order):
        left = room - _bytes(kept | {name: ""})
        # One long field leaves room for the others.
        share = left if position == len(order) - 1 else max(left * 3 // 5, min(left, 120))
        if text := _clipped(texts[name], share):
            is_number = isinstance(fields[name], int | float)
            kept[name] = fields[name] if is_number else text
    return kept


def _text(value: object, depth: int = 0) -> str:
    if value is None or depth > 6:
        return ""
    if isinstance(value, list):
        return "; ".join(filter(None, (_text(item, depth + 1) for item in value[:40])))
    if isinstance(value, dict):
        texts = {k: _text(item, depth + 1) for k, item in value.items() if not NOISE.search(k)}
        bare = ("name", "title", "text", "snippet", "value", "unit", "extensions")
        return ", ".join(t if k in bare else f"{k}: {t}" for k, t in texts.items() if t)
    text = " ".join(str(value).split())
    return "" if text.startswith(("data:", "https://serpapi.com", "https://www.google.")) else text


def _clipped(text: str, room: int) -> str:
    if _bytes(text) <= room:
        return text
    start = text.encode(errors="replace")[: max(room - 8, 0)].decode(errors="ignore")
    # Half of a figure would read as another figure.
    return start.rstrip("0123456789.,") + "…" if len(start) > 20 else ""


def _bytes(value: object) -> int:
    # Bytes follow tokens more closely than characters do, across scripts.
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _inner(block: object, name: str) -> object:
    return block.get(name) if isinstance(block, dict) else block


def _objects(block: object) -> list[dict[str, object]]:
    return [item for item in (block if isinstance(block, list) else [block]) if type(item) is dict]
