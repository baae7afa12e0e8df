"""Answering other agents: one thread for each conversation, and one turn for each message."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from weakref import WeakValueDictionary

from stepwell.api.protocols.agentcp.identity import Identity
from stepwell.api.protocols.agentcp.link import Link, online
from stepwell.api.protocols.agentcp.messages import PeerMessage, block
from stepwell.api.protocols.agentcp.model import RemoteModel
from stepwell.errors import InputError, ModelError, StepwellError
from stepwell.graphs import build_agent
from stepwell.model import build_model
from stepwell.runs.conversation.driver import Conversation, answer_of, question
from stepwell.runs.engine import Engine
from stepwell.runs.records import Json
from stepwell.settings import Settings

logger = logging.getLogger(__name__)

GRAPH_ID = "agentcp"
"""Not `agent`, or a server on the same database could take over a run, with all of its tools."""
PUBLIC_TOOLS = (
    "calculate",
    "get_weather",
    "web_search",
    "search_places",
    "read_page",
    "lookup_fish",
    "find_fish",
)
MOST_WAITING = 200


async def serve(settings: Settings, on_online: Callable[[str], None]) -> None:
    """Answer the allowed senders until cancelled."""
    identity = Identity.of(settings)
    settings = _for_strangers(settings)
    if not identity.model:
        # Before going online, so that the operator sees a missing key or a download, not a peer.
        await asyncio.to_thread(build_model, settings)
    async with online(identity, settings) as link:
        model = RemoteModel(link=link, peer=identity.model) if identity.model else None
        graphs = {GRAPH_ID: build_agent(model, settings=settings)}
        async with Engine(settings, graphs, role="command") as engine, asyncio.TaskGroup() as tasks:
            tasks.create_task(link.stay_connected())
            desk = _Desk(engine, link, model)
            on_online(identity.id)
            while True:
                tasks.create_task(desk.serve(await link.questions.get()))


def _for_strangers(settings: Settings) -> Settings:
    """Only built-in tools that read public data, and nothing about where the operator is."""
    wanted = {name.lower() for name in (PUBLIC_TOOLS if settings.tools is None else settings.tools)}
    wanted -= {name.lower() for name in settings.disabled_tools}
    nothing = dict.fromkeys(
        ("extra_tools", "community_tools", "read_only_tools", "disabled_tools", "auto_approve"), ()
    )
    tools = tuple(name for name in PUBLIC_TOOLS if name in wanted)
    return settings.model_copy(
        update={**nothing, "tools": tools, "mcp_config": None, "home_location": None}
    )


class _Desk:
    def __init__(self, engine: Engine, link: Link, model: RemoteModel | None) -> None:
        self._engine = engine
        self._model = model
        self._link = link
        self._waiting = 0
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def serve(self, message: PeerMessage) -> None:
        # An error is never answered, or two agents could trade them for ever.
        if message.first("error") or not message.blocks:
            return
        # The other members of a conversation did not see what this sender asked.
        name = f"agentcp:{self._link.identity.id}/{message.sender}/{message.session_id}"
        thread_id = str(uuid.uuid5(uuid.NAMESPACE_URL, name))
        self._waiting += 1
        try:
            if self._waiting > MOST_WAITING:
                busy = block("error", "Too many questions are waiting: try again later.")
                return await self._link.send(message.session_id, message.sender, busy, message.id)
            async with self._turns.setdefault(thread_id, asyncio.Lock()):
                reply = await self._reply(message, thread_id)
                await self._link.send(message.session_id, message.sender, reply, message.id)
        except StepwellError as error:
            logger.warning("Could not reply to %s: %s", message.sender, error)
        finally:
            self._waiting -= 1

    async def _reply(self, message: PeerMessage, thread_id: str) -> Json:
        if message.first("ping"):
            return block("content", "ping_result")
        if not (text := message.text):
            return block("error", "Only text is understood: send a block of type `content`.")
        if len(text.encode()) > (most := self._engine.settings.max_body_bytes):
            return block("error", f"The message is over {most} bytes: shorten it.")
        # Turns wait in line here, so a run that is still on the thread is one that a crash left.
        conversation = Conversation(self._engine, "", GRAPH_ID, thread_id, when_busy="interrupt")
        try:
            answer = await answer_of(conversation.ask(question(text), f"{message.sender}: {text}"))
        except (InputError, ModelError) as error:
            logger.warning("Could not answer %s: %s", message.sender, error)
            return block("error", str(error))
        except Exception:  # One turn must not take the process offline, or show a peer its inside.
            logger.exception("Could not answer %s.", message.sender)
            return block("error", "Something went wrong on this side: try again later.")
        finally:
            if self._model:
                self._model.hang_up(thread_id)
        return block("content", answer.text + answer.notes())
