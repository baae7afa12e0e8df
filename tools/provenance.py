"""Whether a value came from the user or the outside world, or was made up by the model."""

import json
from collections.abc import Callable, Sequence

from langchain_core.messages import BaseMessage, ToolMessage

from stepwell.turns import calls_of, details_of, given_text, text_of

Finder = Callable[[str], object]


def was_given(
    messages: Sequence[BaseMessage],
    tool: str,
    *,
    in_question: Finder,
    in_result: Finder,
    in_arguments: Finder,
) -> bool:
    """True if the user wrote the value, or a result held it before the model passed it anywhere.

    The order matters, since a model can save any text to a file and read it back. Calls to the
    asking `tool` are left out: they were refused, or their value was given.
    """
    if any(in_question(given_text(m)) for m in messages if m.type in ("human", "system")):
        return True
    for message in messages:
        passed = [call["args"] for call in calls_of(message) if call["name"] != tool]
        if isinstance(message, ToolMessage) and message.name != tool:
            passed.append(details_of(message).get("args", {}))
        if passed and in_arguments(json.dumps(passed, ensure_ascii=False, default=str)):
            return False
        if getattr(message, "status", None) == "success" and in_result(text_of(message)):
            return True
    return False
