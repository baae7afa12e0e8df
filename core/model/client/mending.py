"""Reading from a server's refusal how it wants to be asked instead."""

import re
from collections.abc import Collection, Iterator

from stepwell.model.client.assembly import Json
from stepwell.model.client.payload import LIMIT_NAMES
from stepwell.model.faults import Refusal, classify
from stepwell.model.quirks import RequestForm

Change = dict[str, object]

_NEEDED = {"model", "messages", "tools", "role", "content", "tool_calls", "tool_call_id"}
_NEEDED |= {"id", "type", "function"}
# The user's other options may guard their data or their money, so they are never dropped.
_SAMPLING = {"temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed"}
_UNWANTED = re.compile(
    r"unsupported|unrecogni|unknown|unexpected|unavailable|deprecated|\bonly\b|must be verified"
    r"|(not|n't|no longer) (\w+ )?(support|permit|allow|accept|recogni)|不支持",
    re.I,
)
_OTHER_ROUTE = re.compile(r"/responses|responses api|chatcompletion operation does not", re.I)
_MOST_OUTPUT = re.compile(
    r"max_(?:completion_|output_)?tokens.*?"
    r"(?:equal to|at most|\[1,|<=|maximum(?: value| allowed)?(?: is| of)?:?)[ `]*(\d+)",
    re.I,
)
# Each of these is a refusal's words, and the part of the form that they turn on.
_DEMANDS = {
    "needs_reasoning_back": r"reasoning_content.{0,40}(missing|passed back)|missing .?reasoning_c",
    "needs_signed_calls": r"missing (a )?.?thought.?signature",
    "is_opaque_stale": r"(invalid|corrupted).{0,12}(signature|encrypted.content)"
    r"|signature is (not valid|invalid)|type 'reasoning' was provided without",
    "needs_plain_call_ids": r"tool.call.id.{0,120}length (of )?9\b",
    "needs_key_header": r"http=401.*(subscription key|\bapi-key\W+header)",
    "lacks_system_role": r"not support 'system'|system (role|messages?) (is |are )?not supported"
    r"|developer instruction is not enabled",
}


def mend(
    refusal: Refusal, sent: Json, form: RequestForm, options: Collection[str], *, thinks: bool
) -> Iterator[RequestForm]:
    """The forms that might be accepted, best first. `options` names the user's own parameters."""
    kind = classify(refusal).kind
    if kind in ("moderated", "bad_call") or refusal.status_code == 429:
        return
    changes = list(_lower_limit(refusal, sent))
    if kind != "too_long":
        changes += _other_route(
            refusal, sent, keeps_reasoning=thinks or "reasoning_effort" in options
        )
        changes += ({name: True} for name, words in _DEMANDS.items() if _says(refusal, words))
        if _UNWANTED.search(refusal.evidence):
            changes += _other_parameter(refusal, sent, form, set(options) - _SAMPLING)
    yield from (form.model_copy(update=change) for change in changes)


def _says(refusal: Refusal, words: str) -> bool:
    return bool(re.search(words, refusal.evidence, re.I))


def _lower_limit(refusal: Refusal, sent: Json) -> Iterator[Change]:
    asked = max(sent.get(name) or 0 for name in LIMIT_NAMES)
    if (most := _MOST_OUTPUT.search(str(refusal))) and 256 <= int(most[1]) < asked:
        yield {"most_output_tokens": int(most[1])}


def _other_route(refusal: Refusal, sent: Json, *, keeps_reasoning: bool) -> Iterator[Change]:
    """Some models take tools on Chat Completions only with no reasoning, and some not at all."""
    responses: Change = {"needs_responses_api": True, "needs_no_reasoning": False}
    is_about_effort = _says(refusal, "reasoning.effort")
    if is_about_effort and sent.get("reasoning_effort") == "none":
        yield responses
    elif is_about_effort and _says(refusal, r"\bnone\b") and "tools" in sent:
        yield responses if keeps_reasoning else {"needs_no_reasoning": True}
    elif _OTHER_ROUTE.search(str(refusal)) or _says(refusal, "not a chat model"):
        yield responses


def _other_parameter(
    refusal: Refusal, sent: Json, form: RequestForm, fixed: Collection[str]
) -> Iterator[Change]:
    messages = sent.get("messages", ())
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    names = {name for part in (sent, *messages, *calls) for name in part} - _NEEDED
    said = f"'{refusal.parameter}' {refusal}".replace("json_schema", "response_format")
    # A server may go on to quote the request, so the first name counts.
    places = sorted((found.start(), name) for name in names if (found := _naming(name, said)))
    for _, name in places[:1]:
        if name in LIMIT_NAMES:
            yield {"limit_name": next(other for other in LIMIT_NAMES if other != name)}
        if name == "response_format" and "json_schema" in sent[name]:
            yield {"lacks_json_schema": True}
        if name not in fixed:
            yield {"dropped": form.dropped | {name}}


def _naming(name: str, said: str) -> re.Match[str] | None:
    """A name such as `stop` or `thinking` is also an ordinary word."""
    name = re.escape(name)
    if "_" in name or name == "temperature":
        return re.search(rf"\b{name}\b", said, re.I)
    marks = r"""['"`.]|(?:parameter|param|argument|field|supplied|support):? """
    return re.search(rf"(?:{marks}){name}\b|\b{name} (?:parameter|is not)", said)
