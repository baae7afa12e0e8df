"""What goes with an answer: its sources, the turn's files, and whatever nothing supports."""

from collections.abc import Iterator, Sequence

from langchain_core.messages import BaseMessage, ToolMessage

from stepwell.grounding import EVIDENCE_MESSAGES
from stepwell.grounding.citations import Citations
from stepwell.grounding.documents import statements_in
from stepwell.grounding.figures import figures_in
from stepwell.grounding.marks import without_marks
from stepwell.grounding.numbering import results_by_call
from stepwell.nodes.kit import Kit
from stepwell.notes import details_of, notes_of
from stepwell.state import Source, TurnOutcome
from stepwell.turns import (
    is_chinese,
    latest_turn,
    results_in,
    sourced_answers,
    text_of,
    withheld_in,
)
from stepwell.words import terms

RESTATED_SHARE = 0.3
DRAWN_SHARE = 0.5
RESTATED_ANSWERS = 4
FOLLOW_UP_SHARE = 0.15
LEAST_SUBJECT_WORDS = 3
COMPARED_CHARS = 50_000


def check_answer(
    answer: str, messages: Sequence[BaseMessage], kit: Kit, withheld: Sequence[str] = ()
) -> TurnOutcome:
    turn = latest_turn(messages)
    documents = list(_documents(turn))
    citations = Citations(messages)
    cited = [citations.of(text) for text in (answer, *documents)]
    unsupported: list[str] = []
    if is_held := is_held_to_results(answer, messages, kit):
        stated = [answer, *documents] if _has_looked_up(messages) else [answer]
        unsupported = kit.unsupported_in("\n\n".join(stated), messages)
    if is_held or citations.numbering.by_number:
        unsupported += [mark for each in cited for mark in each.unknown]
    numbers = {number for each in cited for number in each.numbers}
    files = (path for result in results_in(turn) for path in details_of(result).get("files", ()))
    is_recalled = kit.only_source and not results_in(turn) and not _draws_on(messages, answer)
    return {
        "sources": [] if is_recalled else _sources(answer, messages, citations, numbers, withheld),
        "files": list(dict.fromkeys(files)),
        "unsupported": list(dict.fromkeys(unsupported)),
    }


def is_checked(messages: Sequence[BaseMessage]) -> bool:
    """Plain chat is not: it has no results to be held against."""
    return _has_results(latest_turn(messages)) or _has_looked_up(messages)


def is_held_to_results(answer: str, messages: Sequence[BaseMessage], kit: Kit) -> bool:
    """A follow-up is, but not chat that has moved on to a subject that no result speaks of."""
    if kit.only_source or _has_results(latest_turn(messages)):
        return is_checked(messages)
    return _has_looked_up(messages) and not _is_new_subject(answer, messages)


def _is_new_subject(answer: str, messages: Sequence[BaseMessage]) -> bool:
    """In doubt it is not: a bare figure or a translation has no words to go by."""
    recent = messages[-EVIDENCE_MESSAGES:]
    found = [text_of(m) for m in recent if _is_lookup(m) or _is_checked_answer(m)]
    said = _subject_words(answer)
    if len(said) < LEAST_SUBJECT_WORDS or is_chinese(answer) != is_chinese(found[-1]):
        return False
    known = _subject_words("\n".join(found)[-COMPARED_CHARS:])
    return _share(said, known) < FOLLOW_UP_SHARE


def _subject_words(text: str) -> set[object]:
    """Any two texts share small numbers and single Chinese characters."""
    found = terms(without_marks(text))
    return {w for w in found if len(w) > (2 if w.isdigit() else 0 if w.isascii() else 1)}


def _is_checked_answer(message: BaseMessage) -> bool:
    notes = notes_of(message)
    return any(notes.get(name) for name in ("grounded", "unsupported", "sources"))


def _has_results(turn: Sequence[BaseMessage]) -> bool:
    return any("receipt" not in details_of(result) for result in results_in(turn))


def _has_looked_up(messages: Sequence[BaseMessage]) -> bool:
    return any(map(_is_lookup, messages))


def _is_lookup(message: BaseMessage) -> bool:
    if not isinstance(message, ToolMessage) or message.status != "success":
        return False
    details = details_of(message)
    return "saved" not in details and "receipt" not in details and details.get("checked", True)


def _documents(turn: Sequence[BaseMessage]) -> Iterator[str]:
    """What the turn's files state now, without the drafts and passages that it replaced."""
    texts: dict[str, str] = {}
    for details in map(details_of, results_in(turn)):
        if (saved := details.get("saved")) and (files := details.get("files")):
            new, before = str(details["args"][saved["text"]]), texts.get(files[0], "")
            if "in_place_of" in saved:
                old = str(details["args"][saved["in_place_of"]])
                new = before.replace(old, new, 1) if old in before else f"{before}\n\n{new}"
            texts[files[0]] = new
    return (statements_in(path, text) for path, text in texts.items())


def _sources(
    answer: str,
    messages: Sequence[BaseMessage],
    citations: Citations,
    cited: set[int],
    withheld: Sequence[str],
) -> list[Source]:
    """Those that the turn read or cites. One that rewords recent answers has theirs."""
    turn, numbering = latest_turn(messages), citations.numbering
    hidden = withheld_in(turn).union(withheld)
    results = (result for result in results_by_call(turn) if result.id not in hidden)
    read = [source for result in results for source in details_of(result).get("sources", ())]
    if not results_in(turn):
        read = _kept_sources(answer, messages[: -len(turn)])
        cited = cited or {numbering.number_of(s["url"]) or 0 for s in read if s.get("cited")}
    numbers = cited.union(filter(None, (numbering.number_of(source["url"]) for source in read)))
    return [numbering.by_number[n] | {"cited": n in cited} for n in sorted(numbers) if n]


def _kept_sources(answer: str, earlier: Sequence[BaseMessage]) -> list[Source]:
    """An answer is restated by its words, by a source's title, or by figures, as in translation."""
    kept: list[Source] = []
    for message in reversed(sourced_answers(earlier)[-RESTATED_ANSWERS:]):
        sources, text = notes_of(message)["sources"], text_of(message)
        shares = (_share(read(answer), read(text)) for read in (_figures, _words))
        is_restated = any(share >= RESTATED_SHARE for share in shares)
        named = [each for each in sources if len(each["title"]) > 3 and each["title"] in answer]
        kept += sources if is_restated else named
    return kept


def _draws_on(messages: Sequence[BaseMessage], answer: str) -> bool:
    """Whether an answer with no new lookup is made of what earlier ones gave, and not of memory."""
    recent = messages[-EVIDENCE_MESSAGES:]
    fetched: list[BaseMessage] = [r for r in results_in(recent) if details_of(r).get("sources")]
    fetched += sourced_answers(recent)
    if fetched and is_chinese(answer) != is_chinese(text_of(fetched[-1])) and _figures(answer):
        return True
    known = {word for message in fetched for word in _words(text_of(message))}
    return _share(_words(answer), known) >= DRAWN_SHARE


def _figures(text: str) -> set[object]:
    return {figure.value for figure in figures_in(without_marks(text))}


def _words(text: str) -> set[object]:
    return set(terms(without_marks(text)))


def _share(new: set[object], old: set[object]) -> float:
    return len(new & old) / len(new) if new else 0
