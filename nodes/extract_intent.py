"""The first node: from the user's message to an intent, keywords and the first calls."""

from stepwell.errors import InputError
from stepwell.nodes.calls.closing import close_open_calls
from stepwell.nodes.consulting.consult import consult
from stepwell.nodes.kit import Kit
from stepwell.notes import notes_of
from stepwell.state import State, Update, total_usage
from stepwell.turns import latest_turn


async def extract_intent(state: State, kit: Kit, *, is_streamed: bool = True) -> Update:
    messages = state.get("messages", [])
    turn = latest_turn(messages)
    is_asked = turn and turn[0].type == "human" and turn[0].content and not turn[0].text.isspace()
    if not is_asked or notes_of(turn[-1])["kind"] == "turn_answer":
        raise InputError(
            'There is no question; send {"messages": [{"role": "user", "content": "…"}]}.'
        )
    mended = await close_open_calls(messages)
    update = await consult(mended[1:] or messages, kit, total_usage(), is_streamed=is_streamed)
    return update | {"messages": [*mended, *update["messages"]]}
