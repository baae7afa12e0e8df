"""The first node of `research`: from one question to parts that can be answered separately."""

from collections.abc import Sequence

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool, StructuredTool

from stepwell.nodes.extract_intent import extract_intent
from stepwell.nodes.kit import Kit
from stepwell.notes import notes_of
from stepwell.settings import Settings
from stepwell.state import State, Update, blank_outcome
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
    """Whatever the model replies, the update ends with one call for each part."""
    update = await extract_intent(state, kit, is_streamed=False)
    reply = update["messages"].pop()
    asked = (call["args"].get("question") for call in calls_of(reply) if call["name"] == PART)
    parts = [*dict.fromkeys(q for q in asked if isinstance(q, str) and q.strip() and "{{" not in q)]
    if len(parts) > MOST_PARTS:
        parts[MOST_PARTS - 1 :] = ["\n".join(parts[MOST_PARTS - 1 :])]
    calls = [
        ToolCall(name=PART, args={"question": part}, id=f"call_{new_id()[-12:]}", type="tool_call")
        for part in parts or [text_of(latest_turn(state["messages"])[0])]
    ]
    notes = {k: v for k, v in notes_of(reply).items() if k not in blank_outcome()}
    notes["kind"] = "tool_calls"
    changes = {"content": "", "tool_calls": calls, "response_metadata": notes}
    update["messages"].append(reply.model_copy(update=changes))
    return update | blank_outcome()
