"""A server's tool lists and results, read leniently.

The SDK refuses a whole reply for one entry that breaks the protocol, so each is rewritten first.
"""

import base64
import contextlib
import json
import re
from collections.abc import Mapping

from mcp.client import MCPMessage, SendNext
from pydantic import JsonValue

from stepwell.text import NotText, read_text

_Object = dict[str, JsonValue]
# Base64 would fill the result, and tell a model nothing.
_ENCODED = re.compile(r'("(?:data|blob)": "|;base64,)[A-Za-z0-9+/]{200,}+={0,2}')
# A PNG or a JPEG, by its first bytes, of up to about 1.4 MB.
_PICTURE = re.compile(r"(?:(?P<png>iVBORw0KGgo)|/9j/)[A-Za-z0-9+/]{1,1900000}+={0,2}")


async def mend_reply(message: MCPMessage[object], call_next: SendNext) -> _Object:
    reply: _Object = await call_next(message)
    if message.method == "tools/list":
        cursor = reply.pop("nextCursor", None)
        reply |= {"nextCursor": str(cursor)} if cursor else {}
        return reply | {"tools": [_listed(entry) for entry in _objects(reply.get("tools"))]}
    if message.method == "tools/call" and reply.get("resultType", "complete") == "complete":
        content, is_error = reply.get("content"), bool(reply.get("isError"))
        text = _result_text(content, reply.pop("structuredContent", None))
        text = text if is_error else _with_picture(text, content)
        return reply | {"content": [{"type": "text", "text": text}], "isError": is_error}
    return reply


def _listed(entry: _Object) -> _Object:
    """The entry in the least form that the protocol allows. `_meta` has what it really said."""
    words = (entry.get(key) for key in ("description", "title"))
    schema = entry.get("inputSchema")
    schema = schema if isinstance(schema, dict) else {}
    fields = schema.get("properties")
    fields = fields if isinstance(fields, dict) else {}
    return {
        "name": name if isinstance(name := entry.get("name"), str) else "",
        "description": next((text for text in words if text and isinstance(text, str)), ""),
        # The SDK reads the fields, as a server may want some of them repeated in headers.
        "inputSchema": {
            "type": "object",
            "properties": {key: field for key, field in fields.items() if isinstance(field, dict)},
        },
        "_meta": {"schema": schema, "problem": _problem(entry)},
    }


def _problem(entry: _Object) -> str:
    if not (isinstance(name := entry.get("name"), str) and name.strip()):
        return "it has no name"
    if any(each.get("taskSupport") == "required" for each in _objects(entry.get("execution"))):
        return "it runs only as a background task, which Stepwell does not start"
    return ""


def _result_text(content: JsonValue, data: JsonValue) -> str:
    blocks = content if isinstance(content, list) else [content]
    texts = [text for block in blocks if (text := _block_text(block))]
    if data not in (None, {"content": blocks}) and not _repeats(data, texts):
        texts.append(_ENCODED.sub(r"\1[left out]", _dump(data)))
    return "\n".join(texts)


def _with_picture(text: str, content: JsonValue) -> str:
    """A result's first picture goes to the model as the picture of a built-in tool does."""
    for block in _objects(content):
        if block.get("type") == "image" and (found := _PICTURE.fullmatch(str(block.get("data")))):
            url = f"data:image/{'png' if found['png'] else 'jpeg'};base64,{found[0]}"
            rest = text.replace(_block_text(block), "[image attached]", 1)
            return _dump({"content": rest, "image": url})
    return text


def _repeats(data: JsonValue, texts: list[str]) -> bool:
    """Servers are told to give their data as text too, and SDKs wrap a plain value in an object."""
    forms = [data, *(data.values() if isinstance(data, dict) and len(data) == 1 else ())]
    values = [_parsed(text) for text in texts]
    return bool(texts) and any(form in (*texts, *values, texts, values) for form in forms)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _block_text(block: JsonValue) -> str:
    if not isinstance(block, dict):
        return "" if block is None else _dump(block)
    if isinstance(resource := block.get("resource"), dict):
        return f"{resource.get('uri', 'Resource')}:\n{_body_text(resource, 'file')}"
    if block.get("type") == "resource_link":
        parts = (block.get(key) for key in ("name", "uri", "description"))
        return ": ".join(str(part) for part in parts if part)
    return _body_text(block, str(block.get("type", "content")))


def _body_text(body: Mapping[str, JsonValue], kind: str) -> str:
    if "text" in body:
        return "" if body["text"] is None else _dump(body["text"])
    if not isinstance(encoded := body.get("blob", body.get("data")), str):
        return _dump(dict(body))
    if kind not in ("image", "audio"):
        with contextlib.suppress(ValueError, NotText):
            return read_text(base64.b64decode(encoded)).text
    size = len(encoded.rstrip("=")) * 3 // 4
    return f"[{kind} left out: {body.get('mimeType', 'unknown type')}, {size:,} bytes]"


def _objects(value: JsonValue) -> list[_Object]:
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is dict]


def _dump(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
