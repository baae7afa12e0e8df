"""The two routes, and the protocol's own form for replies and errors."""

from collections.abc import Callable, Coroutine

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import Field, ValidationError

from stepwell.api.http.context import Caller
from stepwell.api.http.fields import Body, Id, examples
from stepwell.api.http.replies import EventStream, JsonReply
from stepwell.api.protocols.events.commands import COMMANDS, NoSuchInterrupt
from stepwell.api.protocols.events.envelopes import last_seq, revision_after
from stepwell.api.protocols.events.stream import Subscription, thread_frames
from stepwell.errors import InputError
from stepwell.runs.errors import Conflict, Invalid, NotFound
from stepwell.runs.records import Failure, Json
from stepwell.runs.to_json import dumps

_QUESTION = {"messages": [{"role": "user", "content": "How deep does cod live?"}]}


class ProtocolRoute(APIRoute):
    """The protocol answers a malformed request with 400, where the other routes give 422."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[object, object, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                refusal: Response = await request.app.exception_handlers[type(error)](
                    request, error
                )
                refusal.status_code = 400
                return refusal

        return answer


router = APIRouter(prefix="/threads", tags=["Event streaming"], route_class=ProtocolRoute)


class ProtocolCommand(Body):
    """`run.start` or `input.respond`."""

    model_config = examples(
        {"id": 1, "method": "run.start", "params": {"assistant_id": "agent", "input": _QUESTION}}
    )

    id: int = Field(ge=0, description="The reply repeats it.")
    method: str = Field(max_length=200)
    params: Json = Field(default={})


class ProtocolStream(EventStream):
    def render_failure(self, failure: Failure) -> bytes:
        return b"event: error\ndata: %b\n\n" % dumps(
            _error(None, "unknown_error", failure["message"])
        )


@router.post("/{thread_id}/commands")
async def send_command(thread_id: Id, command: ProtocolCommand, caller: Caller) -> Response:
    """Start a run, or answer interrupts. A command that cannot be carried out is 200 too."""
    if command.method not in COMMANDS:
        message = f"There is no command {command.method!r}: send {' or '.join(COMMANDS)}."
        return JsonReply(_error(command.id, "unknown_command", message))
    try:
        params = COMMANDS[command.method].model_validate(command.params)
        revision = await caller.engine.thread_streams.last_revision(caller.owner, thread_id)
        run = await params.carry_out(caller, thread_id)
    except ValidationError as error:
        fault = error.errors()[0]
        message = f"`{'.'.join(map(str, ('params', *fault['loc'])))}`: {fault['msg']}."
        return JsonReply(_error(command.id, "invalid_argument", message))
    except NoSuchInterrupt as error:
        return JsonReply(_error(command.id, "no_such_interrupt", str(error)))
    except (Conflict, InputError, Invalid, NotFound) as error:
        return JsonReply(_error(command.id, "invalid_argument", str(error)))
    result, meta = {"run_id": run["run_id"]}, {"applied_through_seq": last_seq(revision)}
    return JsonReply({"type": "success", "id": command.id, "result": result, "meta": meta})


@router.post("/{thread_id}/stream/events", response_class=EventStream)
async def stream_events(thread_id: Id, subscription: Subscription, caller: Caller) -> Response:
    """Send the events of each run on a thread, without end. The thread need not exist yet."""
    logs = caller.engine.thread_streams.logs(
        caller.owner, thread_id, revision_after(subscription.since)
    )
    return ProtocolStream(thread_frames(logs, subscription))


def _error(command_id: int | None, code: str, message: str) -> Json:
    return {"type": "error", "id": command_id, "error": code, "message": message[:1000]}
