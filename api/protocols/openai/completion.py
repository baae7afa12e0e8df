"""A turn in the shapes of a chat completion, whole or in chunks."""

import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

from stepwell.api.http.errors import status_of
from stepwell.api.protocols.openai.errors import error_body
from stepwell.api.protocols.openai.json_answers import ResponseFormat
from stepwell.api.protocols.openai.relay import Relay
from stepwell.errors import StepwellError
from stepwell.grounding.marks import marks_in
from stepwell.grounding.numbering import worth_showing
from stepwell.runs.conversation.answers import Answer, escaped
from stepwell.runs.conversation.driver import Events
from stepwell.runs.conversation.events import Finished, Token
from stepwell.runs.records import Json
from stepwell.runs.to_json import dumps


class Completion:
    """One reply to one request."""

    def __init__(self, model: str, json_format: ResponseFormat | None) -> None:
        self._json_format = json_format
        self._head = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }

    def whole(self, answer: Answer) -> Json:
        message = {
            "role": "assistant",
            "content": "".join(self._content(answer)),
            "annotations": _annotations(answer),
        }
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
        ending = {"usage": _usage(answer), "stepwell": answer.fields()}
        return {**self._head, "object": "chat.completion", "choices": [choice], **ending}

    async def chunks(self, events: Events, with_usage: bool) -> AsyncGenerator[bytes, None]:
        """The event stream. Tool calls go out as reasoning, which clients show folded away."""
        relay = Relay()
        try:
            async with aclosing(events):
                yield self._chunk({"role": "assistant", "content": ""})
                async for event in events:
                    match event:
                        case Token(message_id, text) if pieces := relay.add(message_id, text):
                            yield self._text(pieces)
                        case Finished(message_id, calls):
                            relay.finish(message_id)
                            for call in calls:
                                yield self._chunk({"reasoning_content": f"{escaped(call)}\n\n"})
                        case Answer():
                            text, notes = self._content(event)
                            rest = self._text([*relay.conclude(text), notes])
                            yield rest + self._ending(event, with_usage)
        except StepwellError as error:
            yield _frame(error_body(status_of(error), str(error)))
        yield b"data: [DONE]\n\n"

    def _content(self, answer: Answer) -> tuple[str, str]:
        """The text, and the notes that follow it. As at OpenAI, cut JSON is not checked."""
        if not self._json_format:
            return answer.text, answer.notes()
        is_whole = _finish_reason(answer) == "stop"
        return self._json_format.read(answer.text) if is_whole else answer.text, ""

    def _ending(self, answer: Answer, with_usage: bool) -> bytes:
        annotations = _annotations(answer)
        sources = self._chunk({"annotations": annotations}) if annotations else b""
        finish, details, usage = _finish_reason(answer), answer.fields(), _usage(answer)
        # Code that did not ask for a chunk with no choices may fail on one.
        if not with_usage:
            return sources + self._chunk({}, finish, stepwell=details, usage=usage)
        counted = self._chunk({}, choices=[], usage=usage)
        return sources + self._chunk({}, finish, stepwell=details) + counted

    def _text(self, pieces: list[str]) -> bytes:
        return b"".join(self._chunk({"content": piece}) for piece in pieces if piece)

    def _chunk(self, delta: Json, finish: str | None = None, **fields: object) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return _frame(self._head | {"object": "chat.completion.chunk", "choices": choices} | fields)


def _frame(data: Json) -> bytes:
    return b"data: %b\n\n" % dumps(data)


def _finish_reason(answer: Answer) -> str:
    return "stop" if answer.stop_reason in ("answered", "interrupted") else "length"


def _annotations(answer: Answer) -> list[Json]:
    """One for each place that cites a source. One with no such place spans the whole text."""
    text, marks = answer.text, list(marks_in(answer.text))
    found: list[Json] = []
    for source in worth_showing(answer.sources):
        url, title = source["url"], source["title"]
        spans = [(mark.start, mark.end) for mark in marks if source.get("number") in mark.numbers]
        other = (text.index(url), text.index(url) + len(url)) if url in text else (0, len(text))
        for start, end in spans or [other]:
            found.append({"title": title, "url": url, "start_index": start, "end_index": end})
    return [{"type": "url_citation", "url_citation": each} for each in found]


def _usage(answer: Answer) -> Json:
    used = answer.usage
    return {
        "prompt_tokens": used["input_tokens"],
        "completion_tokens": used["output_tokens"],
        "total_tokens": used["input_tokens"] + used["output_tokens"],
        "prompt_tokens_details": {"cached_tokens": used["cached_tokens"]},
    }
