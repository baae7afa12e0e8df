"""Asking the model for a turn's next move, and turning its reply into a state update."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from langchain_core.messages import BaseMessage
from langgraph.graph.message import push_message

from stepwell.errors import ModelError, redacted
from stepwell.grounding.numbering import numbered
from stepwell.model.live_text import LiveText
from stepwell.model.parsing import Reply
from stepwell.model.plan import PlanFormat
from stepwell.model.recovery import Exchange, OutOfTime
from stepwell.model.request import Objection, Request
from stepwell.nodes import limits
from stepwell.nodes.consulting import notices
from stepwell.nodes.consulting.checks import check_answer, is_checked, is_held_to_results
from stepwell.nodes.consulting.question import intent_of, keywords_of
from stepwell.nodes.consulting.refusals import Suspects
from stepwell.nodes.consulting.small_model import nudges
from stepwell.nodes.consulting.small_model.form import GuidedFormat
from stepwell.nodes.consulting.stopped import keeping_words
from stepwell.nodes.kit import Kit
from stepwell.notes import ReplyNotes
from stepwell.state import Source, StopReason, TurnOutcome, Update, Usage, total_usage, with_outcome
from stepwell.turns import latest_turn, results_in, seconds_spent, text_of

# Checking an answer against more than this would hold up other runs.
CHECKED_INLINE_CHARS = 30_000

_CITE = (
    "In answers and reports, cite a source by its number, as in [2], after what it supports. The"
    " list of sources is added for you. State the figures that a result comes from."
)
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
        outcome = _described(text_of(messages[-1]), reply)
    if reply.calls:
        reply = replace(reply, text="") if kit.only_source else reply
        message = exchange.message(reply, with_outcome(ReplyNotes(kind="tool_calls"), outcome))
        return with_outcome(Update(messages=[message], usage=usage), outcome)
    if stop in (None, "answered"):
        stop = "truncated" if reply.is_cut else "answered"
    conclude = partial(_conclude, reply.text, messages, kit, stop, exchange.withheld)
    is_long = sum(len(result.content) for result in results_in(messages)) > CHECKED_INLINE_CHARS
    answer, checks = await asyncio.to_thread(conclude) if is_long else conclude()
    answer += exchange.notice()
    if nudges.is_left_undone(exchange.form.actions, latest_turn(messages), kit):
        answer += notices.nothing_done(latest_turn(messages))
    outcome |= {**checks, "stop_reason": stop, "usage": usage}
    is_grounded = not checks["unsupported"] and is_held_to_results(answer, messages, kit)
    notes = with_outcome(ReplyNotes(kind="turn_answer", grounded=is_grounded), outcome)
    message = exchange.message(Reply(answer), notes)
    return with_outcome(Update(messages=[message], answer=answer), outcome)


def _described(question: str, reply: Reply) -> TurnOutcome:
    return TurnOutcome(
        intent=reply.intent or intent_of(question),
        keywords=reply.keywords or keywords_of(question, reply.calls),
    )


async def _ask(
    messages: Sequence[BaseMessage], kit: Kit, stop: StopReason | None, live_text: LiveText
) -> tuple[Exchange, Reply, StopReason | None]:
    """The reply is empty where the model failed in a turn that is ending anyway."""
    suspects = Suspects()
    while True:
        is_small = kit.profile.is_small
        form = await asyncio.to_thread(GuidedFormat, kit, messages) if is_small else PlanFormat()
        offer, request = kit.offer, _request(messages, kit, stop, form)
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


def _request(
    messages: Sequence[BaseMessage], kit: Kit, stop: StopReason | None, form: PlanFormat
) -> Request:
    settings = kit.settings
    left = max(settings.max_seconds - seconds_spent(latest_turn(messages)), 0)
    # Past the limit there must still be time to write an answer.
    grace = max(settings.max_seconds / 4, 5)
    is_small = kit.profile.is_small
    # Told to write any file that is due, a small model makes one up.
    may_save = not is_small or any(name in form.actions for name in kit.saving_tools)
    return Request(
        kit.model,
        kit.profile,
        kit.offer.wrap(numbered(messages)),
        [dict(function) for function in kit.offer.sent],
        kit.instructions if is_small else (_CITE, *kit.instructions),
        settings.history_turns,
        seconds=min(kit.profile.timeout_seconds, left + grace),
        form=form,
        must_call=bool(kit.only_source) and not is_checked(messages),
        last_word=_LAST_WORD if stop else "",
        objection=partial(_object, messages, kit, stop, form),
        demand=nudges.early_nudge(messages, kit) if is_small and not stop else None,
        last_round=limits.last_round(latest_turn(messages), kit) if stop and may_save else None,
        reminders={} if is_small else limits.reminders(latest_turn(messages), kit),
        history_tools=kit.history_tools,
    )


def _object(
    messages: Sequence[BaseMessage],
    kit: Kit,
    stop: StopReason | None,
    form: PlanFormat,
    reply: Reply,
) -> Objection | None:
    """Give the model one chance to mend a reply that is evidently not backed or not finished."""
    turn = latest_turn(messages)
    is_guided = kit.profile.is_small and not stop
    if is_guided and (nudge := nudges.nudge(reply, messages, kit, form)):
        return nudge
    if reply.calls or not kit.only_source:
        return None
    checks = check_answer(reply.text, messages, kit)
    if not results_in(turn) and (checks["unsupported"] or not checks["sources"]):
        return Objection(f"Look it up in {kit.only_source} first. Do not answer from memory.")
    if checks["sources"] and (strays := checks["unsupported"]):
        return Objection(
            f"Answer again without {', '.join(strays)}, which the results do not hold."
        )
    return None


def _conclude(
    text: str, messages: Sequence[BaseMessage], kit: Kit, stop: StopReason, withheld: Sequence[str]
) -> tuple[str, TurnOutcome]:
    turn, checks = latest_turn(messages), check_answer(text, messages, kit, withheld)
    if not text:
        return notices.results_so_far(turn, stop), checks
    if kit.only_source and (checks["unsupported"] or not checks["sources"]):
        text = notices.do_not_know(turn, kit.only_source, has_sources=bool(checks["sources"]))
        return text, checks | {"sources": _uncited(checks["sources"], turn), "unsupported": []}
    return text, checks


def _uncited(sources: Sequence[Source], turn: Sequence[BaseMessage]) -> list[Source]:
    """For an answer that is held back."""
    return [source | {"cited": False} for source in sources] if results_in(turn) else []
