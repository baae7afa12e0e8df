"""An MCP server with no SDK, so that it can break the rules. As a program, it speaks on stdio."""

import json
import os
import queue
import sys
import uuid
from pathlib import Path

from tests.support.loopback import Loopback, Response

PAGE = 7


def tool(name, **more):
    return {"name": name, "description": "Does a job.", "inputSchema": {"type": "object"}} | more


def configure(monkeypatch, **entry):
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"odd": entry}}))
    monkeypatch.setenv("STEPWELL_MCP_CONFIG", "mcp.json")


def offered(body):
    return [each["function"]["name"] for each in body["tools"]]


def answer(request, tools):
    """A tool gives its own `result`, or else its name and the arguments that it got."""
    method, params = request["method"], request.get("params") or {}
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
        return reply | {"result": about | {"protocolVersion": "2025-06-18"}}
    if method == "tools/list":
        end = int(params.get("cursor", 0)) + PAGE
        more = {"nextCursor": str(end)} if end < len(tools) else {}
        return reply | {"result": {"tools": tools[end - PAGE : end]} | more}
    if method != "tools/call":
        os._exit(1)  # As old SDKs do.
    tool = next(t for t in tools if isinstance(t, dict) and t.get("name") == params["name"])
    echo = json.dumps([params["name"], params.get("arguments")], ensure_ascii=False)
    return reply | {"result": tool.get("result", {"content": [{"type": "text", "text": echo}]})}


class OddServer(Loopback):
    """Streamable HTTP at /mcp, and SSE at /events. `restart` makes it forget its sessions."""

    def __init__(self, *tools, status_for_strangers=404):
        super().__init__(self._answer)
        self.tools, self.status = list(tools), status_for_strangers
        self.sessions, self.streams, self.ran = {}, [], []

    def restart(self, *, ends_streams=True):
        self.sessions = {}
        for stream in self.streams if ends_streams else ():
            stream.put(None)

    def __exit__(self, *details):
        self.restart()
        super().__exit__(*details)

    def _answer(self, request):
        if request.method == "GET" and request.path == "/events":
            return self._open_stream()
        if request.method != "POST" or request.path == "/events":
            return Response(status=405)
        message = request.json
        session = request.query.get("session") or request.headers.get("Mcp-Session-Id")
        if not session and message["method"] == "initialize":
            self.sessions[session := uuid.uuid4().hex] = None
        if session not in self.sessions:
            error = {"code": -32000, "message": "No valid session"}
            return Response({"jsonrpc": "2.0", "id": None, "error": error}, self.status)
        if "id" not in message:
            return Response(status=202)
        self.ran += [message["params"]] if message["method"] == "tools/call" else []
        reply = answer(message, self.tools)
        if stream := self.sessions[session]:
            stream.put(f"event: message\ndata: {json.dumps(reply)}\n\n".encode())
            return Response(status=202)
        return Response(reply, 200, {"Content-Type": "application/json", "Mcp-Session-Id": session})

    def _open_stream(self):
        self.sessions[session := uuid.uuid4().hex] = stream = queue.Queue()
        self.streams.append(stream)
        stream.put(f"event: endpoint\ndata: /post?session={session}\n\n".encode())
        return Response(iter(stream.get, None), headers={"Content-Type": "text/event-stream"})


if __name__ == "__main__":
    Path("odd.pid").write_text(str(os.getpid()))
    sys.stdout.buffer.write(b'Starting \xff\n{"level": "info"}\n\n')
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print("working... ", json.dumps(answer(request, json.loads(sys.argv[1]))), flush=True)
