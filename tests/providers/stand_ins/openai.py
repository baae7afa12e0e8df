"""OpenAI, on Chat Completions and on the Responses API, and Azure."""

# ruff: noqa: RUF012

import json

from tests.providers.stand_ins.base import (
    KEY,
    StandIn,
    fail,
    invalid,
    next_move,
    this_turn,
    tokens,
)
from tests.support.loopback import Response
from tests.support.model import SSE


class OpenAI(StandIn):
    """A reasoning model that takes tools on Chat Completions with its reasoning off."""

    model = "gpt-5.6"
    parameters = "model messages tools tool_choice stream stream_options reasoning_effort"
    parameters += " max_completion_tokens temperature response_format"
    errors = {
        "key": invalid("Incorrect API key provided: key-01**6789.", 401, code="invalid_api_key"),
        "balance": fail(
            429,
            "You exceeded your current quota, please check your plan and billing details.",
            code="insufficient_quota",
        ),
        "busy": fail(429, "Rate limit reached on tokens per min (TPM). Please try again in 0.1s."),
        "content": invalid("Invalid prompt: your prompt was flagged.", code="invalid_prompt"),
        "model": invalid("The model `x` does not exist.", 404, code="model_not_found"),
        "region": fail(
            403,
            "Country, region, or territory not supported",
            code="unsupported_country_region_territory",
        ),
    }

    def broken_rule(self, body):
        if "max_tokens" in body:
            return invalid(
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use"
                " 'max_completion_tokens' instead.",
                param="max_tokens",
                code="unsupported_parameter",
            )
        if strays := body.keys() - set(self.parameters.split()):
            return invalid(f"Unknown parameter: '{min(strays)}'.", param=min(strays))
        if body.get("temperature", 1) != 1:
            return invalid(
                f"Unsupported value: 'temperature' does not support {body['temperature']} with this"
                " model. Only the default (1) value is supported.",
                param="temperature",
            )
        if any(len(m.get("tool_call_id", "")) > 40 for m in body["messages"]):
            return invalid("Invalid 'messages[2].tool_calls[0].id': string too long.")
        return self.effort_rule(body)

    def effort_rule(self, body):
        if "tools" in body and body.get("reasoning_effort") != "none":
            return invalid(
                f"Function tools with reasoning_effort are not supported for {self.model} in"
                " /v1/chat/completions. To use function tools, use /v1/responses or set"
                " reasoning_effort to 'none'.",
                param="reasoning_effort",
            )

    def too_long(self, body):
        said = "Your input exceeds the context window of this model. Please adjust your input."
        return invalid(said, code="context_length_exceeded")

    def other_route(self, request):
        if not request.path.endswith("/v1/responses"):
            return super().other_route(request)
        body = request.json
        if refusal := (self.failures and self.failures.pop(0)) or self._responses_rule(body):
            self.refused += 1
            return refusal
        messages = [
            {"role": item.get("role", "tool"), "content": item.get("output") or item["content"]}
            for item in body["input"]
            if item.get("type") not in ("reasoning", "function_call")
        ]
        if (read := tokens({"messages": messages})) > self.window:
            self.refused += 1
            return self.too_long(body)
        events = _response_events(len(self.requests), *next_move(this_turn(messages)), read)
        lines = [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events]
        return Response(lines, headers=SSE)

    def _responses_rule(self, body):
        for name in ("max_tokens", "messages", "reasoning_effort", "temperature"):
            if name in body:
                return invalid(f"Unsupported parameter: '{name}'.", param=name)
        for item in body["input"]:
            is_unsealed = item.get("type") == "reasoning" and "encrypted_content" not in item
            if is_unsealed and not body.get("store", True):
                return invalid("Item not found. Items are not persisted without `store`.", 404)


def _response_events(number, place, answer, read):
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
    thought["encrypted_content"] = f"sealed-{number}"
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
    piece = {"type": "response.output_text.delta", "delta": answer, "content_index": 0}
    whole = {"content": [{"type": "output_text", "text": answer, "annotations": []}]}
    if place:
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
        item |= {"name": "look", "arguments": ""}
        whole = {"arguments": json.dumps({"place": place})}
        piece = {"type": "response.function_call_arguments.delta", "delta": whole["arguments"]}
    response = {"id": f"resp_{number}", "object": "response", "model": "gpt", "created_at": 1}
    usage = {"input_tokens": read, "output_tokens": 9, "total_tokens": read + 9}
    done = response | {"status": "completed", "output": [thought, item | whole], "usage": usage}
    return [
        {"type": "response.created", "response": response | {"output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": thought},
        {"type": "response.output_item.done", "output_index": 0, "item": thought},
        {"type": "response.output_item.added", "output_index": 1, "item": item},
        piece | {"output_index": 1, "item_id": item["id"]},
        {"type": "response.output_item.done", "output_index": 1, "item": item | whole},
        {"type": "response.completed", "response": done},
    ]


class OpenAINewest(OpenAI):
    """It cannot turn its reasoning off, so tools need the Responses API."""

    model = "gpt-6-astra"

    def effort_rule(self, body):
        if body.get("reasoning_effort") == "none":
            said = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
            return invalid(said, param="reasoning_effort", code="unsupported_value")
        return super().effort_rule(body)


class Azure(OpenAI):
    base, model = "/openai/deployments/mine?api-version=2024-12-01-preview", "mine"
    errors = {
        "key": fail(401, "Access denied due to invalid subscription key or wrong API endpoint."),
        "busy": fail(429, "Your requests have exceeded rate limit.", code="RateLimitReached"),
        "content": fail(
            400,
            "The response was filtered due to the prompt triggering Azure OpenAI's content"
            " management policy.",
            code="content_filter",
            param="prompt",
        ),
        "model": fail(404, "The API deployment does not exist.", code="DeploymentNotFound"),
    }

    def is_let_in(self, request):
        has_version = "api-version" in request.query or "/v1/" in request.path
        return request.headers["api-key"] == KEY and has_version

    def thinking(self, number):
        return [{"choices": [], "id": "", "model": "", "prompt_filter_results": []}]
