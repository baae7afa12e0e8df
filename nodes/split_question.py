"""The first node of `research`: from one question to parts that can be answered separately."""

from langchain_core.messages import ToolCall
from langchain_core.tools import StructuredTool

from stepwell.nodes.extract_intent import extract_intent
from stepwell.nodes.kit import Kit, LazyKit
from stepwell.notes import notes_of
from stepwell.settings import Settings
from stepwell.state import State, Update, blank_outcome
from stepwell.tools.toolbox import Toolbox
from stepwell.turns import calls_of, latest_turn, new_id, text_of

MOST_PARTS = 6
PART = "research_part"
INSTRUCTIONS = (
    f"Split each request into two to four independent questions, and call {PART} once for each."
    " Make each question complete in itself, in the user's language, and ask for no file in it."
    " If the findings leave a gap or disagree, ask about just that. Then merge them, and write"
    " any file that the user asked for yourself."
)


async def load_tools(agent: LazyKit, settings: Settings) -> Toolbox:
    """The model states each part as a call, and writes its report with the agent's own tools."""
    kit = await agent.get()
    parameters = {
        "type": "object",
        "properties": {"question": {"type": "string"}},
        "required": ["question"],
    }
    description = "Have an assistant with search and other tools answer one question."
    part = StructuredTool(name=PART, description=description, args_schema=parameters)
    return Toolbox([part, *(kit.tools[name] for name in kit.saving_tools)], {}, known=kit.known)


def question_in(call: ToolCall) -> str:
    """Empty unless the call asks for a part that can be researched as it stands."""
    question = call["args"].get("question") if call["name"] == PART else None
    return question.strip() if isinstance(question, str) and "{{" not in question else ""


async def split_question(state: State, kit: Kit) -> Update:
    """Whatever the model replies, the update ends with one call for each part."""
    update = await extract_intent(state, kit, is_streamed=False)
    reply = update["messages"].pop()
    parts = [*dict.fromkeys(filter(None, map(question_in, calls_of(reply))))]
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
