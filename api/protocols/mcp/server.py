"""The MCP server: it lists the graphs as tools, and takes a turn for each call."""

import itertools
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from stepwell import __version__
from stepwell.api.protocols.mcp import approval
from stepwell.api.protocols.mcp.approval import Context
from stepwell.api.protocols.mcp.schemas import DESCRIPTIONS, GraphResult, InputCall, QuestionCall
from stepwell.errors import InputError, StepwellError
from stepwell.runs.access.gate import Who
from stepwell.runs.conversation.answers import Answer
from stepwell.runs.conversation.driver import Conversation, Events
from stepwell.runs.conversation.events import Finished, Paused
from stepwell.runs.engine import Engine

Reply = types.CallToolResult | types.InputRequiredResult


async def serve_request(
    engine: Engine, owner: Who, scope: Scope, receive: Receive, send: Send
) -> None:
    """Answer a request that the guard has let in.

    Conversations live in threads, so a server lasts one request, and any replica takes the next.
    """
    manager = StreamableHTTPSessionManager(
        _build_server(engine, owner),
        stateless=True,
        max_request_body_size=engine.settings.max_body_bytes,
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def serve_stdio(make_engine: Callable[[], AbstractAsyncContextManager[Engine]]) -> None:
    """Serve until the input ends. The graphs load late, so that nothing they print gets out."""
    async with stdio_server() as (incoming, outgoing):
        # For good: the SDK diverts the descriptor only for this block, and Python flushes at exit.
        sys.stdout = sys.stderr
        async with make_engine() as engine:
            server = _build_server(engine, "")
            await server.run(incoming, outgoing, server.create_initialization_options())


def _build_server(engine: Engine, owner: Who) -> Server[object]:
    tools = _Tools(engine, owner)
    return Server(
        "stepwell",
        version=__version__,
        on_list_tools=tools.list,
        on_call_tool=tools.call,
        # No argument travels as a header. Left out, this would list the tools before each call.
        get_tool_input_schema=lambda name: None,
    )


@dataclass(frozen=True)
class _Tools:
    engine: Engine
    owner: Who

    async def list(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[await self._tool(id) for id in self.engine.graph_ids])

    async def call(self, context: Context, params: types.CallToolRequestParams) -> Reply:
        if params.name not in (served := self.engine.graph_ids):
            problem = f"There is no tool {params.name:.100}: choose one of {', '.join(served)}."
            raise MCPError(types.INVALID_PARAMS, problem)
        try:
            return await self._take_turn(context, params)
        except StepwellError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)

    async def _tool(self, graph_id: str) -> types.Tool:
        description = (await self.engine.assistants.to_run(self.owner, graph_id))["description"]
        return types.Tool(
            name=graph_id,
            description=description or DESCRIPTIONS.get(graph_id, f"Run the graph {graph_id}."),
            input_schema=(await self._shape(graph_id)).model_json_schema(),
            output_schema=GraphResult.model_json_schema(),
        )

    async def _shape(self, graph_id: str) -> type[QuestionCall | InputCall]:
        async with self.engine.assistants.graph(self.owner, graph_id, to_run=True) as graph:
            return QuestionCall if "messages" in graph.channels else InputCall

    async def _take_turn(self, context: Context, params: types.CallToolRequestParams) -> Reply:
        arguments = _read(await self._shape(params.name), params)
        conversation = Conversation(
            self.engine,
            self.owner,
            params.name,
            # The state needs no seal: it names a thread, and a caller reaches only their own.
            params.request_state or arguments.thread_id or str(uuid.uuid4()),
            stream_mode=("updates",),
            can_answer="approvals" if approval.can_ask(context) else "nothing",
        )
        if params.request_state:
            replies = approval.read_responses(
                await conversation.paused(), params.input_responses or {}
            )
            events = conversation.reply(replies)
        else:
            events = conversation.ask(arguments.values(), getattr(arguments, "question", ""))
        progress = itertools.count(1)
        while isinstance(last := await _follow(context, events, progress), Paused):
            if approval.asks_by_result(context):
                return types.InputRequiredResult(
                    input_requests={**approval.forms(last)}, request_state=conversation.thread_id
                )
            events = conversation.reply(await approval.elicit(context, last))
        return _result(last, conversation.thread_id)


def _read(
    shape: type[QuestionCall | InputCall], params: types.CallToolRequestParams
) -> QuestionCall | InputCall:
    # Models often fill an optional argument with null.
    given = {name: value for name, value in (params.arguments or {}).items() if value is not None}
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        problems = (f"`{each['loc'][0]!s:.100}`: {each['msg']}." for each in error.errors()[:5])
        raise InputError(" ".join(problems)) from None


async def _follow(context: Context, events: Events, progress: Iterator[int]) -> Answer | Paused:
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Finished) and event.calls:
                await context.session.report_progress(next(progress), None, "; ".join(event.calls))
    assert isinstance(event, Answer | Paused)
    return event


def _result(answer: Answer, thread_id: str) -> types.CallToolResult:
    # Many hosts show their model the text alone.
    texts = [answer.text + answer.notes(), f"To continue, pass thread_id: {thread_id}"]
    return types.CallToolResult(
        content=[types.TextContent(text=text) for text in texts],
        structured_content=GraphResult(thread_id=thread_id, **answer.fields()).model_dump(),
    )
