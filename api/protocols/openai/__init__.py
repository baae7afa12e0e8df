"""The OpenAI chat protocol, with a graph as the model."""

import asyncio
import uuid
from contextlib import aclosing

from fastapi import APIRouter, Request, Response
from langgraph.graph.state import CompiledStateGraph

from stepwell.api.http.context import Access, Caller
from stepwell.api.http.replies import EventStream, JsonReply, disconnection
from stepwell.api.protocols.openai.chat import Chat
from stepwell.runs.conversation.driver import Conversation, answer_of
from stepwell.runs.errors import Invalid, NotFound
from stepwell.runs.records import Json
from stepwell.state import Context

router = APIRouter(prefix="/v1", tags=["OpenAI"])

CLIENT_LEFT = 499


@router.get("/models")
async def list_models(caller: Caller) -> JsonReply:
    """The graphs, as models."""
    return JsonReply({"object": "list", "data": list(map(_model, caller.engine.graph_ids))})


@router.get("/models/{model:path}")
async def get_model(model: str, caller: Caller) -> JsonReply:
    """One graph, as a model."""
    _require_graph(model, caller)
    return JsonReply(_model(model))


@router.post("/chat/completions")
async def complete_chat(chat: Chat, caller: Caller, request: Request) -> Response:
    """Answer the last message. Nothing is kept, and leaving early cancels the run."""
    from stepwell.api.protocols.openai.completion import Completion

    values = {"messages": chat.history()}
    events = (await _converse(chat, caller)).ask(values)
    completion = Completion(chat.model, chat.json_format)
    if chat.stream:
        # A full queue is still refused with its own status.
        await anext(events)
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        return EventStream(completion.chunks(events, with_usage), on_disconnect=events.aclose)
    async with aclosing(events):
        answering = asyncio.create_task(answer_of(events))
        leaving = asyncio.create_task(disconnection(request.receive))
        try:
            await asyncio.wait([answering, leaving], return_when="FIRST_COMPLETED")
        finally:
            leaving.cancel()
            answering.cancel()
            await asyncio.wait([answering])
    if answering.cancelled():
        return Response(status_code=CLIENT_LEFT)
    return JsonReply(completion.whole(answering.result()))


async def _converse(chat: Chat, caller: Access) -> Conversation:
    engine, graph_id, context = caller.engine, chat.model, Json()
    _require_graph(graph_id, caller)
    async with engine.assistants.graph(caller.owner, graph_id, to_run=True) as graph:
        if isinstance(graph, CompiledStateGraph) and "messages" not in graph.channels:
            raise Invalid(f"The graph {graph_id} takes no `messages`: run it through /runs/wait.")
        can_narrow = graph.context_schema is Context
    if can_narrow and (chat.is_chore or chat.tool_choice == "none"):
        context = {"tools": []}
        # The other built-in graphs would look a title up, or split it into questions.
        if chat.is_chore and graph_id in ("fishbase", "research") and "agent" in engine.graph_ids:
            graph_id = "agent"
    # JSON is checked whole before any of it is sent.
    return Conversation(
        engine,
        caller.owner,
        graph_id,
        str(uuid.uuid4()),
        context,
        stream_mode=("messages-tuple", "updates") if chat.stream and not chat.json_format else (),
        is_scratch=True,
    )


def _require_graph(model: str, caller: Access) -> None:
    if model not in (served := caller.engine.graph_ids):
        raise NotFound(f"There is no model {model:.100}: choose one of {', '.join(served)}.")


def _model(graph_id: str) -> Json:
    return {"id": graph_id, "object": "model", "created": 0, "owned_by": "stepwell"}
