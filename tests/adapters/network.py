"""A stand-in for an AgentCP network on loopback: authority, access point, heartbeat and relay.

It does what the SDK needs from a server, and checks no signature.
"""

import asyncio
import collections
import datetime
import io
import socket
import threading
import uuid

import uvicorn
from agentcp.msg.message_serialize import HeartbeatMessageReq, UdpMessageHeader, uint64_to_varint
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute

HEARTBEAT, INVITATION = 513, 259


class Network(asyncio.DatagramProtocol):
    """`log` holds each (agent, command, data) that the relay got, and `calls` each HTTP call."""

    def __init__(self):
        self.log, self.calls = [], []
        self.addresses, self.sockets, self.registered = {}, {}, set()
        self.offline = set()
        self._members = collections.defaultdict(set)
        self._history = collections.defaultdict(list)
        self._changed = threading.Condition()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        routes = [
            WebSocketRoute("/session", self._relay),
            Route("/{path:path}", self._answer, methods=["POST"]),
        ]
        config = uvicorn.Config(
            Starlette(routes=routes),
            log_config=None,
            ws="websockets-sansio",
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    def wait_for(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, timeout=30)

    def sent_by(self, agent, command):
        return [data for who, name, data in list(self.log) if (who, name) == (agent, command)]

    def invite(self, agent, inviter, session_id, server):
        self._loop.call_soon_threadsafe(
            self._udp.sendto, _invitation(inviter, session_id, server), self.addresses[agent]
        )

    def forget(self, session_id):
        self._history[session_id].clear()

    def hang_up_on(self, agent):
        asyncio.run_coroutine_threadsafe(self.sockets[agent].close(), self._loop).result()

    def datagram_received(self, data, address):
        if UdpMessageHeader.deserialize(data, 0)[0].MessageType == HEARTBEAT:
            self.addresses[HeartbeatMessageReq.deserialize(data, 0)[0].AgentId] = address
            self._notify()

    def _notify(self):
        with self._changed:
            self._changed.notify_all()

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        self._udp, _ = await self._loop.create_datagram_endpoint(lambda: self, ("127.0.0.1", 0))
        await self._server.serve([self._listener])
        self._udp.close()

    async def _answer(self, request):
        body, call = await request.json(), request.url.path.rpartition("/")[2]
        self.calls.append((body.get("agent_id") or body["id"], call))
        if call == "sign_cert":
            if body["id"] in self.registered:
                return JSONResponse({"error": "the name is taken"}, 409)
            self.registered.add(body["id"])
            return JSONResponse({"certificate": _certificate(body["csr"])})
        if call == "sign_in" and "nonce" not in body:
            return JSONResponse({"nonce": uuid.uuid4().hex})
        port = self._udp.get_extra_info("sockname")[1]
        heartbeat = {"server_ip": "127.0.0.1", "port": port, "sign_cookie": 1}
        config = {"heartbeat_server": self.url, "message_server": self.url}
        return JSONResponse({"signature": "token", "config": config, **heartbeat})

    async def _relay(self, connection):
        agent = connection.query_params["agent_id"]
        await connection.accept()
        self.sockets[agent] = connection
        async for frame in connection.iter_json():
            # Once a peer hears the message, the next test may start a new log.
            log = self.log
            await self._obey(agent, frame["cmd"], frame["data"])
            log.append((agent, frame["cmd"], frame["data"]))
            self._notify()
        for members in self._members.values():
            members.discard(agent)

    async def _obey(self, agent, command, data):
        session_id = data.get("session_id") or uuid.uuid4().hex
        receipt = {"session_id": session_id, "status_code": 200, "message": "ok"}
        if command == "create_session_req":
            self._members[session_id].add(agent)
            receipt |= {"request_id": data["request_id"], "identifying_code": "code"}
            await self._send(agent, "create_session_ack", receipt)
        elif command == "invite_agent_req":
            if is_online := (peer := data["acceptor_id"]) in self.addresses.keys() - self.offline:
                self.invite(peer, agent, session_id, self.url)
            receipt |= {"acceptor_id": peer, "status_code": 200 if is_online else 404}
            await self._send(agent, "invite_agent_ack", receipt)
        elif command == "join_session_req":
            self._members[session_id].add(agent)
            for message in list(self._history[session_id]):
                if message["sender"] != agent:
                    await self._send(agent, "session_message", message)
        elif command == "session_message":
            self._history[session_id].append(data)
            for member in self._members[session_id] - {agent}:
                await self._send(member, "session_message", data)
        elif command == "leave_session_req":
            self._members[session_id].discard(agent)

    async def _send(self, agent, command, data):
        await self.sockets[agent].send_json({"cmd": command, "data": data})


def _invitation(inviter, session_id, server):
    def string(text):
        return uint64_to_varint(len(text.encode())) + text.encode()

    header, start = UdpMessageHeader(), io.BytesIO()
    header.MessageType = INVITATION
    header.serialize(start)
    body = string(inviter) + string("code") + bytes(8) + string(session_id) + string(server)
    return start.getvalue() + body


def _certificate(csr_pem):
    csr = x509.load_pem_x509_csr(csr_pem.encode())
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        csr.subject, csr.subject, csr.public_key(), x509.random_serial_number()
    )
    builder = builder.not_valid_before(now - day).not_valid_after(now + 30 * day)
    certificate = builder.sign(ec.generate_private_key(ec.SECP384R1()), hashes.SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM).decode()
