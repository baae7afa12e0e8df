"""What the terminal shows of a turn: progress on standard error, the answer on standard output."""

import json
import sys
import time

from stepwell.cli.terminal import is_terminal, one_line, tell, write, write_json
from stepwell.grounding.numbering import label_of, worth_showing
from stepwell.notes import details_in
from stepwell.runs.conversation.answers import MORE_SOURCES, Answer
from stepwell.runs.conversation.events import Added, Token, TurnEvent
from stepwell.runs.records import Json
from stepwell.state import STOP_NOTES, total_usage

PREVIEW_CHARS = 160
NO_RESULT: Json = {
    "answer": "",
    "intent": "",
    "keywords": [],
    "sources": [],
    "files": [],
    "unsupported": [],
    "stop_reason": None,
    "usage": total_usage(),
}
CURES = {
    "step_limit": "--max-steps raises it",
    "time_limit": "STEPWELL_MAX_SECONDS raises it",
    "token_limit": "STEPWELL_MAX_TOKENS raises it",
    "loop": "try other words",
    "truncated": "ask again, or raise STEPWELL_MAX_OUTPUT_TOKENS",
}


class Display:
    """Shows one turn, which may take several runs.

    Streamed text can turn out to be a remark before tool calls. So it goes only to a terminal,
    and a file or a pipe gets the answer alone, once that is known.
    """

    def __init__(self, thread_id: str, *, as_json: bool) -> None:
        self._thread_id = thread_id
        self._as_json = as_json
        self._streams_to_output = is_terminal(sys.stdout) and not as_json
        self._started = time.monotonic()
        self._steps = 0
        self._draft_id: str | None = None
        self._draft: list[str] = []

    def show_event(self, event: TurnEvent) -> None:
        if isinstance(event, Token):
            self._show_token(event)
        elif isinstance(event, Added):
            for message in event.messages:
                if message.get("tool_calls"):
                    self._show_calls(message["tool_calls"], event.intent)
                elif message["type"] == "tool":
                    self._show_result(message)

    def end_draft(self) -> None:
        """Close the line of streamed text, so that whatever follows starts its own."""
        if self._draft_id is not None:
            self._draft_id = None
            self._stream("\n")

    def show_answer(self, answer: Answer) -> None:
        values = answer.state | answer.fields()
        result = {name: values.get(name, empty) for name, empty in NO_RESULT.items()}
        self.end_draft()
        if self._as_json:
            write_json({"thread_id": self._thread_id, **result})
        else:
            self._write_text(result)
        if result["files"]:
            tell(one_line(f"Written in the workspace: {', '.join(result['files'])}", 2_000))
        if result["unsupported"]:
            figures = one_line("; ".join(result["unsupported"]))
            tell(f"Unsupported by any tool result: {figures}", "yellow")
        if (reason := result["stop_reason"]) in STOP_NOTES:
            tell(f"{STOP_NOTES[reason][0].removesuffix('.')}: {CURES[reason]}.", "yellow")
        usage = (
            ", model calls: {model_calls}, tokens in: {input_tokens:,} ({cached_tokens:,} cached), "
            "out: {output_tokens:,}"
        ).format_map(answer.usage)
        counted = usage if answer.usage["model_calls"] else ""
        tell(one_line(f"[{reason}] {time.monotonic() - self._started:.1f} s{counted}"), dim=True)

    def show_unapproved(self, values: Json, requests: list[Json]) -> None:
        if self._as_json:
            known = {name: values[name] for name in values.keys() & {"intent", "keywords", "usage"}}
            write_json({"thread_id": self._thread_id, **NO_RESULT, **known, "approvals": requests})

    def _write_text(self, result: Json) -> None:
        answer = result["answer"].strip()
        if not (self._streams_to_output and "".join(self._draft).strip() == answer):
            write(answer)
        if shown := worth_showing(result["sources"]):
            write("\nSources:")
        for source in shown:
            write(one_line(f"- {label_of(source)}", 10_000))
        if folded := len(result["sources"]) - len(shown):
            write(f"- {MORE_SOURCES[0].format(folded)} (--json lists them)")

    def _show_token(self, token: Token) -> None:
        if token.message_id != self._draft_id:
            self.end_draft()
            self._draft_id, self._draft = token.message_id, []
        self._draft.append(token.text)
        # The other half of a CRLF may be in the next chunk.
        self._stream(token.text.removesuffix("\r"))

    def _stream(self, text: str) -> None:
        if self._streams_to_output:
            write(text, end="")
        elif is_terminal(sys.stderr):
            tell(text, dim=True, end="")

    def _show_calls(self, calls: list[Json], intent: str | None) -> None:
        self.end_draft()
        self._steps += 1
        tell(one_line(f"Step {self._steps}: {intent or ''}", PREVIEW_CHARS).removesuffix(":"))
        for call in calls:
            tell(f"  -> {_signature(call['name'], call['args'])}", "cyan")

    def _show_result(self, message: Json) -> None:
        self.end_draft()
        seconds = details_in(message.get("artifact")).get("seconds")
        took = "" if seconds is None else f" in {seconds:.2f} s"
        if message.get("status") == "error":
            line = f"{message['name']} failed{took}: {message['content']}"
            tell(f"  <- {one_line(line, 2 * PREVIEW_CHARS)}", "red")
        else:
            line = f"{message['name']} done{took}: {message['content']}"
            tell(f"  <- {one_line(line, PREVIEW_CHARS)}", dim=True)


def _signature(name: str, args: Json) -> str:
    pairs = ", ".join(f"{key}={json.dumps(args[key], ensure_ascii=False)}" for key in args)
    return one_line(f"{name}({pairs})", PREVIEW_CHARS)
