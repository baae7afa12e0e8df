"""The first node of `research`: from one question to parts that can be answered separately."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.tools import BaseTool, StructuredTool

from stepwell.nodes.consult import consult
from stepwell.nodes.extract_intent import blank_outcome, close_open_calls, require_question
from stepwell.nodes.kit import Kit
from stepwell.settings import Settings
from stepwell.state import State, Update, total_usage
from stepwell.turns import calls_of, latest_turn, new_id, text_of

MOST_PARTS = 6
PART = "research_part"
INSTRUCTIONS = (
    f"Split each request into two to four independent questions, and call {PART} once for each."
    " Make each question complete in itself, in the user's language. Then merge the findings."
)


async def load_part_tool(settings: Settings) -> Sequence[BaseTool]:
    """The model states each part as a call, so splitting works in both call styles."""
    parameters = {
        "type": "object",
        "properties": {"question": {"type": "string"}},
        "required": ["question"],
    }
    description = "Have an assistant with search and other tools answer one question."
    return [StructuredTool(name=PART, description=description, args_schema=parameters)]


async def split_question(state: State, kit: Kit) -> Update:
    messages = require_question(state)
    mended = close_open_calls(messages)
    update = await consult(mended[1:] or messages, kit, total_usage(), is_streamed=False)
    reply = update["messages"][0]
    questions = (call["args"].get("question") for call in calls_of(reply) if call["name"] == PART)
    parts = dict.fromkeys(
        q for q in questions if isinstance(q, str) and q.strip() and "{{" not in q
    )
    calls = [
        ToolCall(name=PART, args={"question": part}, id=f"call_{new_id()[-12:]}")
        for part in list(parts)[:MOST_PARTS] or [text_of(latest_turn(messages)[0])]
    ]
    read = {key: update[key] for key in ("intent", "keywords") if key in update}
    split = AIMessage(
        "",
        id=reply.id,
        tool_calls=calls,
        additional_kwargs=reply.additional_kwargs,
        usage_metadata=reply.usage_metadata,
        response_metadata=read | {"seconds": reply.response_metadata["seconds"]},
    )
    return blank_outcome() | read | {"messages": [*mended, split], "usage": update["usage"]}
