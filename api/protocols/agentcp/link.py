"""The connection to the network: the SDK's blocking calls and threads, seen from one event loop."""

import asyncio
import contextlib
import logging
import uuid
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from agentcp.msg.message_client import ConnectionState

from stepwell.api.protocols.agentcp.identity import Clients, Identity, sign_in, unreachable
from stepwell.api.protocols.agentcp.messages import PeerMessage, block, read_message
from stepwell.errors import StepwellError
from stepwell.runs.records import Json
from stepwell.settings import Settings

logger = logging.getLogger(__name__)

CALL_SECONDS = 45
SIGN_OUT_SECONDS = 3
RECONNECT_SECONDS = 2
MOST_SESSIONS = 1_000
"""Peers never close their conversations, so the one unused for longest is left."""
REMEMBERED_MESSAGES = 50_000

T = TypeVar("T")
Inbox = asyncio.Queue[PeerMessage]


class Link:
    """Messages from allowed senders go to `questions`, and those in our own sessions to theirs."""

    def __init__(self, identity: Identity, clients: Clients) -> None:
        self.identity = identity
        self.questions = Inbox()
        self._sessions = clients.sessions
        self._loop = asyncio.get_running_loop()
        # The SDK sends under one lock. A thread of its own keeps a stall away from the tools.
        self._sender = ThreadPoolExecutor(1, "agentcp")
        self._opened: dict[str, tuple[str, Inbox]] = {}
        self._used: OrderedDict[str, None] = OrderedDict()
        self._seen: OrderedDict[int, None] = OrderedDict()
        clients.sessions.set_on_message_receive(self._on_loop(self._receive))
        clients.sessions.set_on_invite_ack(self._on_loop(self._note_absence))
        clients.sessions.set_on_session_message_ack(self._on_loop(self._note_absence))
        clients.heartbeat.set_on_recv_invite(self._consider)

    async def open(self, peer: str) -> tuple[str, Inbox]:
        """Start a conversation. Returns its id, and where the peer's messages will arrive."""
        session = await self._call(self._sessions.create_session, "stepwell", "")
        if session is None:
            raise StepwellError("The AgentCP message server opened no conversation: try again.")
        inbox = Inbox()
        self._opened[session.session_id] = peer, inbox
        self._touch(session.session_id)
        await self._call(self._sessions.invite_member, session.session_id, peer)
        return session.session_id, inbox

    async def send(self, session_id: str, peer: str, content: Json, reply_to: str = "") -> None:
        # The SDK's own ids are clock readings, which collide. Peers expect digits.
        message_id = str(uuid.uuid4().int >> 66)
        self._touch(session_id)
        await self._call(self._sessions.send_msg, session_id, [content], peer, reply_to, message_id)

    def close(self, session_id: str) -> None:
        self._opened.pop(session_id, None)
        self._used.pop(session_id, None)
        self._sender.submit(self._sessions.close_session, session_id)

    async def stay_connected(self) -> None:
        """Never returns. The SDK reopens a closed socket only when it next has to send."""
        while True:
            await asyncio.sleep(RECONNECT_SECONDS)
            for client in list(self._sessions.message_client_map.values()):
                is_down = client.connection_state is ConnectionState.DISCONNECTED
                if is_down and await asyncio.to_thread(client.sign_in):
                    await asyncio.to_thread(client.start_websocket_client)

    async def _call(self, function: Callable[..., T], *args: object) -> T:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await self._loop.run_in_executor(self._sender, function, *args)
        except TimeoutError:
            raise StepwellError("The AgentCP message server does not answer: try again.") from None

    def _on_loop(self, handle: Callable[[Json], None]) -> Callable[[Json], object]:
        return lambda data: self._loop.call_soon_threadsafe(handle, data)

    def _consider(self, invitation: Any) -> None:
        inviter, server = invitation.InviterAgentId, invitation.MessageServer
        if self.identity.accepts_invitation(inviter, server, self._sessions.server_url):
            self._sessions.join_session(invitation)
            self._loop.call_soon_threadsafe(self._touch, invitation.SessionId)
        else:
            logger.warning("Ignored an invitation from %.100r to %.100r.", inviter, server)

    def _receive(self, data: Json) -> None:
        message = read_message(data)
        peer, inbox = self._opened.get(message.session_id, (None, self.questions))
        is_heard = message.sender == peer if peer else message.sender in self.identity.senders
        if not is_heard:
            logger.warning("Ignored a message from %.100r.", message.sender)
        elif self.identity.id in message.receivers and self._is_new(message, data):
            inbox.put_nowait(message)

    def _is_new(self, message: PeerMessage, data: Json) -> bool:
        """After a reconnection the SDK asks for each conversation from its start."""
        label = message.id or str(data.get("timestamp"))
        mark = hash((message.session_id, message.sender, label, data["message"]))
        if mark in self._seen:
            return False
        self._seen[mark] = None
        if len(self._seen) > REMEMBERED_MESSAGES:
            self._seen.popitem(last=False)
        return True

    def _note_absence(self, receipt: Json) -> None:
        session_id = str(receipt.get("session_id"))
        if str(receipt.get("status_code")) == "404" and session_id in self._opened:
            peer, inbox = self._opened[session_id]
            inbox.put_nowait(PeerMessage(session_id, peer, [block("error", "it is offline")]))

    def _touch(self, session_id: str) -> None:
        self._used[session_id] = None
        self._used.move_to_end(session_id)
        if len(self._used) > MOST_SESSIONS:
            self.close(next(iter(self._used)))


@contextlib.asynccontextmanager
async def online(identity: Identity, settings: Settings) -> AsyncIterator[Link]:
    """Be online for the block."""
    try:
        async with asyncio.timeout(CALL_SECONDS):
            clients = await asyncio.to_thread(sign_in, identity, settings)
    except TimeoutError:
        raise unreachable(identity) from None
    link = Link(identity, clients)
    clients.heartbeat.online()
    try:
        yield link
    finally:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(clients.sign_out), SIGN_OUT_SECONDS)
