"""Asking the model for a turn's next move, and turning its reply into a state update."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from langchain_core.messages import BaseMessage
from langgraph.graph.message import push_message

from stepwell.errors import ModelError, redacted
from stepwell.model.live_text import LiveText
from stepwell.model.parsing import Reply
from stepwell.model.plan import PlanFormat
from stepwell.model.recovery import Exchange, OutOfTime
from stepwell.model.request import Objection, Request
from stepwell.nodes import limits
from stepwell.nodes.consulting import notices, small_model
from stepwell.nodes.consulting.refusals import Suspects
from stepwell.nodes.consulting.stopped import keeping_words
from stepwell.nodes.kit import Kit
from stepwell.notes import ReplyNotes, details_of
from stepwell.state import Source, StopReason, TurnOutcome, Update, Usage, total_usage, with_outcome
from stepwell.turns import latest_turn, results_in, seconds_spent, withheld_in

_LAST_WORD = (
    "No more tool calls can be made. Answer my request now, in my language, from the results"
    " above, and say what is still missing."
)


async def consult(
    messages: Sequence[BaseMessage],
    kit: Kit,
    spent: Usage,
    *,
    stop: StopReason | None = None,
    is_streamed: bool = True,
) -> Update:
    """Add the model's next message. Unless it makes calls, it comes with the turn's outcome.

    With `stop`, the model may only save its work, once, or answer. The turn ends for that reason.
    """
    is_streamed = is_streamed and not kit.only_source
    live_text = LiveText(partial(push_message, state_key=None) if is_streamed else None)
    async with keeping_words(live_text):
        exchange, reply, stop = await _ask(messages, kit, stop, live_text)
    usage = total_usage(spent, exchange.usage)
    outcome = TurnOutcome()
    if messages[-1].type == "human":
        outcome = TurnOutcome(intent=reply.intent, keywords=reply.keywords)
    if reply.calls:
        reply = replace(reply, text="") if kit.only_source else reply
        message = exchange.message(reply, with_outcome(ReplyNotes(kind="tool_calls"), outcome))
        return with_outcome(Update(messages=[message], usage=usage), outcome)
    if stop in (None, "answered"):
        stop = "truncated" if reply.is_cut else "answered"
    answer, checks = _conclude(reply.text, messages, kit, stop, exchange.withheld)
    answer += exchange.notice()
    outcome |= {**checks, "stop_reason": stop, "usage": usage}
    is_grounded = bool(results_in(latest_turn(messages))) and not checks["unsupported"]
    notes = with_outcome(ReplyNotes(kind="turn_answer", grounded=is_grounded), outcome)
    message = exchange.message(Reply(answer), notes)
    return with_outcome(Update(messages=[message], answer=answer), outcome)


async def _ask(
    messages: Sequence[BaseMessage], kit: Kit, stop: StopReason | None, live_text: LiveText
) -> tuple[Exchange, Reply, StopReason | None]:
    """The reply is empty where the model failed in a turn that is ending anyway."""
    suspects = Suspects()
    while True:
        offer, request = kit.offer, _request(messages, kit, stop)
        exchange = Exchange(request, live_text)
        try:
            reply = offer.unwrap(await exchange.ask())
        except ModelError as error:
            if kit.offer.on_demand > offer.on_demand:  # The window proved smaller.
                continue
            if left_out := suspects.after(error, offer):
                kit = replace(kit, suspects=left_out)
                continue
            if isinstance(error, OutOfTime) and request.seconds < kit.profile.timeout_seconds:
                stop = stop or "time_limit"
            if stop in (None, "answered"):
                raise ModelError(redacted(error, kit.settings.redact)) from None
            return exchange, Reply(), stop
        kit.catalogue.note_refused(kit.suspects)
        return exchange, reply, stop


def _request(messages: Sequence[BaseMessage], kit: Kit, stop: StopReason | None) -> Request:
    settings = kit.settings
    left = max(settings.max_seconds - seconds_spent(latest_turn(messages)), 0)
    # Past the limit there must still be time to write an answer.
    grace = max(settings.max_seconds / 4, 5)
    is_small = kit.profile.is_small
    return Request(
        kit.model,
        kit.profile,
        kit.offer.wrap(messages),
        [dict(function) for function in kit.offer.sent],
        kit.instructions,
        settings.history_turns,
        seconds=min(kit.profile.timeout_seconds, left + grace),
        form=small_model.GuidedFormat(kit) if is_small else PlanFormat(),
        must_call=bool(kit.only_source) and messages[-1].type == "human",
        last_word=_LAST_WORD if stop else "",
        objection=partial(_object, messages, kit, stop),
        demand=small_model.early_nudge(messages, kit) if is_small and not stop else None,
        last_round=limits.last_round(latest_turn(messages), kit) if stop else None,
        reminders=limits.reminders(latest_turn(messages), kit),
        history_tools=kit.history_tools,
    )


def _object(
    messages: Sequence[BaseMessage], kit: Kit, stop: StopReason | None, reply: Reply
) -> Objection | None:
    """Give the model one chance to mend a reply that is evidently not backed or not finished."""
    turn = latest_turn(messages)
    if kit.profile.is_small and not stop and (nudge := small_model.nudge(reply, messages, kit)):
        return nudge
    if reply.calls or not kit.only_source:
        return None
    if not results_in(turn):
        return Objection(f"Look it up in {kit.only_source} first. Do not answer from memory.")
    if _sources(turn, ()) and (strays := kit.unsupported_in(reply.text, messages)):
        return Objection(
            f"Answer again without {', '.join(strays)}, which the results do not hold."
        )
    return None


def _conclude(
    text: str, messages: Sequence[BaseMessage], kit: Kit, stop: StopReason, withheld: Sequence[str]
) -> tuple[str, TurnOutcome]:
    turn = latest_turn(messages)
    sources = _sources(turn, withheld)
    unsupported = kit.unsupported_in(text, messages) if results_in(turn) else []
    if not text:
        text = notices.results_so_far(turn, stop)
    elif kit.only_source and (unsupported or not sources):
        text = notices.do_not_know(turn, kit.only_source, has_sources=bool(sources))
        unsupported = []
    files = (path for result in results_in(turn) for path in details_of(result).get("files", ()))
    return text, {
        "sources": sources,
        "files": list(dict.fromkeys(files)),
        "unsupported": unsupported,
    }


def _sources(turn: Sequence[BaseMessage], withheld: Sequence[str]) -> list[Source]:
    hidden = withheld_in(turn).union(withheld)
    read = (result for result in results_in(turn) if result.id not in hidden)
    by_url: dict[str, Source] = {}
    for source in (source for result in read for source in details_of(result).get("sources", ())):
        by_url.setdefault(source["url"], source)
    return list(by_url.values())
