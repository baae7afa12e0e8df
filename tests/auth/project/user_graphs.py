import asyncio

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from langgraph_sdk import get_client
from langgraph_sdk.runtime import ServerRuntime

from stepwell.scope import current_owner


class State(MessagesState):
    seen: dict


def graph_of(node):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile()


async def repeat(state: State):
    """Says all that the thread holds. Some words make it hang, or ask."""
    said = [message.content for message in state["messages"]]
    await asyncio.sleep(3600 if said[-1].endswith("hang") else 0)
    if said[-1].endswith("ask"):
        said.append(str(interrupt(said[-1])))
    return {"messages": [{"role": "assistant", "content": " ".join(said)}]}


async def describe_user(state: State, config: RunnableConfig, runtime: Runtime):
    values = config["configurable"]
    user = values["langgraph_auth_user"]
    seen = {
        "names": [user.identity, user["identity"], runtime.server_info.user.display_name],
        "id": values["langgraph_auth_user_id"],
        "permissions": values["langgraph_auth_permissions"],
        "has_token": user.token.startswith(user.identity) and user.get("token") == user["token"],
        "folder": current_owner.get(),
    }
    return {"seen": seen}


async def quote_token(state: State, config: RunnableConfig):
    raise ValueError(f"{config['configurable']['langgraph_auth_user'].token} was refused")


async def keep_user(state: State, config: RunnableConfig):
    return {"seen": {"user": config["configurable"]["langgraph_auth_user"]}}


async def list_threads(state: State):
    return {"seen": {"threads": [t["thread_id"] for t in await get_client().threads.search()]}}


def made_for_user(runtime: ServerRuntime):
    name = runtime.ensure_user().identity
    return graph_of(lambda state: {"seen": {"made_for": name}})


echo, whoami, careless = map(graph_of, (repeat, describe_user, quote_token))
keeping, listing = map(graph_of, (keep_user, list_threads))
