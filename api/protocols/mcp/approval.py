"""Putting a run's approvals to the client's user, as elicitations."""

import json
from collections.abc import Mapping

from mcp.server import ServerRequestContext
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult
from mcp.types.version import is_version_at_least

from stepwell.runs.conversation.events import Paused
from stepwell.runs.errors import Conflict
from stepwell.runs.records import Json
from stepwell.text import exact

Context = ServerRequestContext[object, object]

# A form with no field would not do: some clients accept those without showing them.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["approve"],
}


def asks_by_result(context: Context) -> bool:
    """Whether a question ends the call, which the client then repeats with the replies."""
    return is_version_at_least(context.protocol_version, "2026-07-28")


def can_ask(context: Context) -> bool:
    """Whether the client shows forms, and its replies can reach this server."""
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    has_forms = modes is not None and (modes.form is not None or modes.url is None)
    return has_forms and (asks_by_result(context) or context.session.can_send_request)


def forms(paused: Paused) -> dict[str, ElicitRequest]:
    """One form for each call, under a key that no other call has."""
    return {
        _key(paused, interrupt_id, position): ElicitRequest(
            params=ElicitRequestFormParams(message=_wording(request), requested_schema=_FORM)
        )
        for interrupt_id, requests in paused.requests.items()
        for position, request in enumerate(requests)
    }


async def elicit(context: Context, paused: Paused) -> Json:
    """Ask within the call, as versions before 2026 do, and return what resumes the run."""
    responses = {}
    for key, form in forms(paused).items():
        responses[key] = await context.session.elicit_form(
            form.params.message, _FORM, related_request_id=context.request_id
        )
    return read_responses(paused, responses)


def read_responses(paused: Paused | None, responses: Mapping[str, object]) -> Json:
    """What resumes the run. Anything but a clear yes declines its call."""
    if not paused or not responses.keys() <= forms(paused).keys():
        raise Conflict("Those calls no longer wait for approval: ask again.")

    def refusal(interrupt_id: str, position: int) -> str | None:
        match responses.get(_key(paused, interrupt_id, position)):
            case ElicitResult(action="accept", content={"approve": True}):
                return None
        return "No."

    return paused.replies(refusal)


def _key(paused: Paused, interrupt_id: str, position: int) -> str:
    return f"{interrupt_id}.{paused.requests[interrupt_id][position].get('id', position)}"


def _wording(request: Json) -> str:
    arguments = json.dumps(request.get("args"), ensure_ascii=False, indent=2)
    text = f"Run {request.get('name')}?\n{arguments}\n{request.get('description') or ''}".strip()
    # Direction marks and the like could make the question lie.
    return exact(text)
