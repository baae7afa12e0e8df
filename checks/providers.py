"""A scripted model that speaks the APIs of OpenAI, Anthropic and Gemini, and a login service.

It fills in any schema that is demanded, calls each tool of `calls` once, and otherwise answers.
"""

import json
import uuid

from tests.support.loopback import Loopback, Response

ANSWER = "The scripted answer."
USER = {"id": "ada", "aud": "authenticated", "created_at": "2025-01-01T00:00:00Z"}
_BLANKS = {"boolean": False, "integer": 1, "number": 1, "string": "text", "null": None}


def example(schema, fields, root=None):
    """A value that fits a JSON schema. `fields` gives those that matter, by name."""
    root = root or schema
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], fields, root)
    if choices := schema.get("anyOf") or schema.get("allOf"):
        return example(choices[0], fields, root)
    kind = str(schema.get("type", "object")).lower()
    if kind == "object":
        inner = schema.get("properties", {}).items()
        return {k: fields[k] if k in fields else example(v, fields, root) for k, v in inner}
    if kind == "array":
        return [example(schema.get("items", {}), fields, root)]
    return schema["enum"][0] if "enum" in schema else _BLANKS.get(kind)


def events(*parts):
    lines = (f"event: {p['type']}\n" if "type" in p else "" for p in parts)
    lines = (f"{name}data: {json.dumps(p)}\n\n" for name, p in zip(lines, parts, strict=True))
    return Response("".join(lines).encode(), headers={"Content-Type": "text/event-stream"})


class Providers(Loopback):
    def __init__(self, calls=(), fields=None):
        super().__init__(self._route)
        self.calls, self.fields = list(calls), fields or {}

    def environment(self):
        keys = ("OPENAI_API", "ANTHROPIC_API", "GEMINI_API", "TAVILY_API", "SUPABASE_SERVICE")
        return {
            **{f"{name}_KEY": "a.b.c" for name in (*keys, "SUPABASE")},
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{self.url}/v1"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), self.url),
            "SUPABASE_URL": self.url,
            # Anything else that a project calls comes here too, and is refused.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        }

    def _route(self, request):
        for ending, answer in (
            ("/chat/completions", self._chat),
            ("/responses", self._responses),
            ("/messages", self._anthropic),
            ("/embeddings", self._embeddings),
        ):
            if request.path.endswith(ending):
                return answer(request.json)
        if "enerateContent" in request.path:
            return self._gemini(request.json, "stream" in request.path)
        if request.path == "/auth/v1/user":
            return USER | {"app_metadata": {}, "user_metadata": {}}
        return Response(status=404)

    def _decide(self, tools, is_forced, schema):
        """The text to say, or the tool to call and its arguments."""
        if schema:
            return json.dumps(example(schema, self.fields)), None
        name = self.calls.pop(0) if self.calls and self.calls[0] in tools else None
        name = name or (next(iter(tools)) if is_forced else None)
        return (json.dumps(example(tools[name], self.fields)), name) if name else (ANSWER, None)

    def _embeddings(self, body):
        count = 1 if isinstance(body["input"], str) else len(body["input"])
        return {"data": [{"index": n, "embedding": [1.0] * 1536} for n in range(count)]}

    def _chat(self, body):
        tools = {t["function"]["name"]: t["function"]["parameters"] for t in body.get("tools", [])}
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        text, tool = self._decide(tools, body.get("tool_choice", "auto") != "auto", schema)
        message = {"role": "assistant", "content": "" if tool else text}
        if tool:
            call = {"id": uuid.uuid4().hex, "function": {"name": tool, "arguments": text}}
            message["tool_calls"] = [call | {"index": 0, "type": "function"}]
        choice = {"index": 0, "finish_reason": "tool_calls" if tool else "stop"}
        head = {"id": uuid.uuid4().hex, "model": body["model"], "created": 1}
        if body.get("stream"):
            chunk = {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
            return events(head | chunk)
        return head | {"choices": [choice | {"message": message}]}

    def _responses(self, body):
        tools = {t["name"]: t["parameters"] for t in body.get("tools", []) if "parameters" in t}
        schema = body.get("text", {}).get("format", {}).get("schema")
        text, tool = self._decide(tools, body.get("tool_choice", "auto") != "auto", schema)
        key = uuid.uuid4().hex
        if tool:
            item = {"type": "function_call", "call_id": key, "name": tool, "arguments": text}
        else:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {"type": "message", "role": "assistant", "content": content}
        item["id"] = key
        whole = {"id": key, "model": body["model"], "status": "completed", "output": [item]}
        whole |= {"object": "response", "created_at": 1}
        if not body.get("stream"):
            return whole
        place = {"output_index": 0, "content_index": 0, "item_id": key}
        delta = [] if tool else [{"type": "response.output_text.delta", "delta": text, **place}]
        return events(
            {"type": "response.created", "response": whole | {"output": []}},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            *delta,
            {"type": "response.completed", "response": whole},
        )

    def _anthropic(self, body):
        tools = {tool["name"]: tool.get("input_schema") for tool in body.get("tools", [])}
        is_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        text, tool = self._decide(tools, is_forced, None)
        if tool:
            block = {"type": "tool_use", "id": uuid.uuid4().hex, "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": text}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        usage = {"usage": {"input_tokens": 1, "output_tokens": 1}}
        message = {"id": uuid.uuid4().hex, "type": "message", "role": "assistant", **usage}
        message |= {"model": body["model"], "content": []}
        stop = {"stop_reason": "tool_use" if tool else "end_turn"}
        if not body.get("stream"):
            filled = {"input": json.loads(text)} if tool else {"text": text}
            return message | stop | {"content": [block | filled]}
        return events(
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, **usage},
            {"type": "message_stop"},
        )

    def _gemini(self, body, is_streamed):
        text, _ = self._decide(
            {}, False, body.get("generationConfig", {}).get("responseJsonSchema")
        )
        candidate = {
            "content": {"role": "model", "parts": [{"text": text}]},
            "finishReason": "STOP",
            "groundingMetadata": {"groundingChunks": [], "groundingSupports": []},
        }
        reply = {"candidates": [candidate]}
        return events(reply) if is_streamed else reply
