"""A stand-in for each model server, with the request rules and error bodies of the real one.

The rules and the wording come from the servers' source, their documentation, recorded replies and
their users' bug reports. All of them run the same "model", which follows a trail of two clues.
"""

# ruff: noqa: RUF012

import json

from tests.support.loopback import Loopback, Response
from tests.support.model import SSE

KEY = "key-0123456789"
QUESTION = "Follow the trail from the gate."
LOST = "I saw no question."


def fail(status, message, **fields):
    return Response({"error": {"message": message, **fields}}, status)


def invalid(message, status=400, **fields):
    return fail(status, message, **{"type": "invalid_request_error"} | fields)


def sse(*events):
    return Response([f"data: {json.dumps(e)}\n\n".encode() for e in events] + [DONE], headers=SSE)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


DONE = b"data: [DONE]\n\n"


def tokens(body):
    sent = [m for m in body["messages"] if m["content"] or m.get("tool_calls")]
    texts = [f"{m['content'] or ''}{m.get('tool_calls', '')}" for m in sent]
    return sum(len(text) // 4 + 4 for text in [*texts, json.dumps(body.get("tools", ""))])


def this_turn(messages):
    starts = [index for index, message in enumerate(messages) if message["role"] == "user"]
    return messages[starts[-1] :] if starts else []


def calling(body):
    return [message for message in this_turn(body["messages"]) if message.get("tool_calls")]


def has_image(body):
    return any(isinstance(m["content"], list) and "image_url" in str(m) for m in body["messages"])


def next_move(turn):
    """A place to look at, or else the answer."""
    if not turn or QUESTION not in str(turn[0]["content"]):
        return None, LOST
    found = [message["content"].split()[0] for message in turn if message["role"] == "tool"]
    return (["gate", *found][-1], "") if len(found) < 2 else (None, f"It ends at {found[-1]}.")


class StandIn(Loopback):
    """`failures` is played first. `errors` holds the server's own body for each class of error."""

    base, model, window = "/v1", "model", 6000
    no_images = None

    def __init__(self):
        super().__init__(self._answer)
        self.failures = []
        self.refused = 0

    @property
    def env(self):
        url = self.url + self.base
        return {"STEPWELL_MODEL_URL": url, "STEPWELL_MODEL": self.model, "STEPWELL_MODEL_KEY": KEY}

    @property
    def bodies(self):
        return [request.json for request in self.requests if request.method == "POST"]

    def look_up(self, path):
        return None

    def broken_rule(self, body):
        return None

    def is_let_in(self, request):
        return request.headers["Authorization"] == f"Bearer {KEY}"

    def thinking(self, number):
        """The events before the text or the call."""
        return []

    def call_events(self, number, arguments):
        call = {"index": 0, "id": f"call_{len(self.requests)}", "type": "function"}
        yield delta(tool_calls=[call | {"function": {"name": "look", "arguments": ""}}])
        for piece in (arguments[:5], arguments[5:]):
            yield delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}])

    def ending(self, finish, usage):
        return [delta(finish), {"choices": [], "usage": usage}]

    def read(self, body):
        """The messages that reach the model, and their reported size."""
        return body["messages"], tokens(body)

    def _answer(self, request):
        if request.method == "GET":
            return self.look_up(request.path) or Response(status=404)
        if not self.is_let_in(request):
            return self.errors["key"]
        if request.path != self.base.partition("?")[0].rstrip("/") + "/chat/completions":
            return self.other_route(request)
        body = request.json
        if refusal := (self.failures and self.failures.pop(0)) or self._refusal(body):
            self.refused += 1
            return refusal
        messages, read = self.read(body)
        place, answer = next_move(this_turn(messages))
        number = len(calling(body))
        said = self.call_events(number, json.dumps({"place": place})) if place else []
        usage = {"prompt_tokens": read, "completion_tokens": 9}
        ending = self.ending("tool_calls" if place else "stop", usage)
        return sse(*self.thinking(number), delta(role="assistant", content=answer), *said, *ending)

    def other_route(self, request):
        return Response(b"404 page not found", 404)

    def _refusal(self, body):
        if has_image(body) and self.no_images:
            return self.no_images
        return self.broken_rule(body) or (tokens(body) > self.window and self.too_long(body))


class DeepSeek(StandIn):
    base, model = "", "deepseek-flash"
    no_images = invalid(
        "Failed to deserialize the JSON body into the target type: messages[1]: unknown variant"
        " `image_url`, expected `text` at line 1 column 99"
    )
    errors = {
        "key": invalid("Authentication Fails, Your api key: ****6789 is invalid", 401),
        "balance": fail(402, "Insufficient Balance", type="unknown_error"),
        "busy": fail(503, "Server overloaded"),
        "content": invalid("Content Exists Risk"),
        "model": invalid("Model Not Exist"),
    }

    def broken_rule(self, body):
        is_thinking = body.get("thinking") != {"type": "disabled"}
        if is_thinking and any("reasoning_content" not in m for m in calling(body)):
            return invalid("The reasoning_content in the thinking mode must be passed back")

    def too_long(self, body):
        return invalid(
            f"This model's maximum context length is {self.window} tokens. However, you requested"
            f" {tokens(body)} tokens. Please reduce the length of the messages or completion."
        )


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


def google(status, name, message, details=()):
    error = {"code": status, "message": message, "status": name, "details": details}
    return Response(json.dumps([{"error": error}]).encode(), status)


class Gemini(StandIn):
    base, model = "/v1beta/openai/", "gemini-3-flash"
    errors = {
        "key": google(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
        "busy": google(
            429,
            "RESOURCE_EXHAUSTED",
            "You exceeded your current quota, please check your plan and billing details.",
            [{"quotaId": "GenerateRequestsPerMinutePerProject"}, {"retryDelay": "0s"}],
        ),
        "model": google(404, "NOT_FOUND", "models/x is not found for API version v1beta."),
        "region": google(400, "FAILED_PRECONDITION", "User location is not supported."),
    }

    def broken_rule(self, body):
        for number, message in enumerate(calling(body)):
            extra = message["tool_calls"][0].get("extra_content", {})
            if not (signature := extra.get("google", {}).get("thought_signature")):
                said = "Function call is missing a thought_signature in functionCall parts."
                return google(400, "INVALID_ARGUMENT", said)
            if signature not in (f"sig-{number}", "skip_thought_signature_validator"):
                return google(400, "INVALID_ARGUMENT", "Corrupted thought signature.")

    def call_events(self, number, arguments):
        call = {"id": "", "type": "function", "function": {"name": "look", "arguments": arguments}}
        extra = {"extra_content": {"google": {"thought_signature": f"sig-{number}"}}}
        return [delta(tool_calls=[call | extra])]

    def ending(self, finish, usage):
        return [delta("stop") | {"usage": usage}]

    def too_long(self, body):
        said = f"The input token count ({tokens(body)}) exceeds the maximum number of tokens"
        return google(400, "INVALID_ARGUMENT", f"{said} allowed ({self.window}).")


class OpenRouter(StandIn):
    base, model = "/api/v1", "google/gemini-3-flash"
    no_images = fail(404, "No endpoints found that support image input", code=404)
    errors = {
        "key": fail(401, "Missing Authentication header", code=401),
        "balance": fail(402, "This request requires more credits.", code=402),
        "busy": fail(
            429, "Provider returned error", code=429, metadata={"raw": "Rate-limited upstream."}
        ),
        "content": fail(403, "It requires moderation. Your input was flagged for x.", code=403),
        "model": fail(400, "x is not a valid model ID", code=400),
    }

    def look_up(self, path):
        listed = [{"id": "other", "context_length": 999_999}]
        listed.append({"id": self.model, "context_length": self.window})
        return path == "/api/v1/models" and {"data": listed}

    def details(self, number):
        return [
            {"type": "reasoning.text", "text": "Let me look.", "index": 0, "signature": "s"},
            {"type": "reasoning.encrypted", "data": f"sealed-{number}", "index": 0},
        ]

    def thinking(self, number):
        text, sealed = self.details(number)
        bare = {"type": text["type"], "index": 0}
        parts = [bare | {"text": "Let me "}, bare | {"text": "look."}, bare | {"signature": "s"}]
        return [delta(reasoning=p.get("text"), reasoning_details=[p]) for p in (*parts, sealed)]

    def broken_rule(self, body):
        for number, message in enumerate(calling(body)):
            if message.get("reasoning_details") != self.details(number):
                raw = json.dumps({"error": {"message": "Missing a thought_signature."}})
                return fail(400, "Provider returned error", code=400, metadata={"raw": raw})

    def too_long(self, body):
        return fail(400, f"This endpoint's maximum context length is {self.window} tokens.")


class Qwen(StandIn):
    base, model = "/compatible-mode/v1", "qwen-plus"
    errors = {
        "key": invalid("Incorrect API key provided.", 401, code="invalid_api_key"),
        "balance": fail(
            400,
            "Access denied, please make sure your account is in good standing.",
            code="Arrearage",
        ),
        "busy": fail(
            429,
            "You exceeded your current quota, please check your plan and billing details. For"
            " details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit",
            code="insufficient_quota",
        ),
        "content": fail(400, "Input data may be unsuitable.", code="data_inspection_failed"),
        "model": invalid("The model `x` does not exist.", 404, code="model_not_found"),
    }

    def call_events(self, number, arguments):
        for call_id, piece in ((f"call_{number}", arguments[:5]), ("", arguments[5:]), ("", "")):
            function = {"name": "look", "arguments": piece}
            yield delta(tool_calls=[{"index": 0, "id": call_id, "function": function}])

    def too_long(self, body):
        said = "<400> InternalError.Algo.InvalidParameter: Range of input length should be"
        return invalid(f"{said} [1, {self.window}]", code="invalid_parameter_error")


class Kimi(StandIn):
    model = "kimi-k2.5"
    errors = {
        "key": fail(401, "Invalid Authentication", type="invalid_authentication_error"),
        "balance": fail(429, "Your account is suspended.", type="exceeded_current_quota_error"),
        "busy": fail(429, "The engine is currently overloaded.", type="engine_overloaded_error"),
        "content": fail(400, "The request was rejected.", type="content_filter"),
        "model": fail(404, "Not found the model x or Permission denied"),
    }

    def thinking(self, number):
        return [delta(reasoning_content="Let me "), delta(reasoning_content="look.")]

    def broken_rule(self, body):
        if body.get("temperature", 1) != 1:
            return invalid("invalid temperature: only 1 is allowed for this model")
        if not all(message.get("reasoning_content") for message in calling(body)):
            return invalid(
                "thinking is enabled but reasoning_content is missing in assistant tool call"
                " message at index 2"
            )

    def ending(self, finish, usage):
        return [{"choices": [{"delta": {}, "finish_reason": finish, "usage": usage}]}]

    def too_long(self, body):
        said = f"Invalid request: Your request exceeded model token limit: {self.window}"
        return invalid(f"{said} (requested: {tokens(body)})")


class GLM(StandIn):
    base, model = "/api/paas/v4", "glm-5"
    no_images = fail(400, "API 调用参数有误，请检查文档。", code="1210")
    errors = {
        "key": fail(401, "令牌已过期或验证不正确", code="401"),
        "balance": fail(429, "您的账户已欠费，请充值后重试。", code="1113"),
        "busy": fail(429, "您当前使用该API的并发数过高", code="1302"),
        "content": fail(400, "系统检测到输入或生成内容可能包含不安全或敏感内容", code="1301"),
        "model": fail(400, "模型不存在，请检查模型代码。", code="1211"),
    }

    def call_events(self, number, arguments):
        function = {"name": "look", "arguments": arguments}
        return [delta(tool_calls=[{"index": 0, "id": f"call_-{number}", "function": function}])]

    def too_long(self, body):
        return fail(400, "Prompt 超长", code="1261")


def unwrapped(status, code, message):
    return Response({"code": code, "message": message, "data": None}, status)


class SiliconFlow(StandIn):
    model = "deepseek-ai/DeepSeek-V3"
    no_images = unwrapped(400, 20041, "The model is not a VLM (Vision Language Model).")
    errors = {
        "key": Response(b'"Invalid token"', 401),
        "balance": unwrapped(403, 30001, "Sorry, your account balance is insufficient"),
        "busy": unwrapped(503, 50505, "Model service overloaded. Please try again later."),
        "model": unwrapped(400, 20012, "Model does not exist. Please check it carefully."),
    }

    def too_long(self, body):
        said = f"length of prompt_tokens ({tokens(body)}) must be less than max_seq_len"
        return unwrapped(400, 20015, f"{said} ({self.window}).")


class Groq(StandIn):
    base, model = "/openai/v1", "openai/gpt-oss-120b"
    no_images = invalid("messages[1].content must be a string", param="messages[1].content")
    errors = {
        "key": invalid("Invalid API Key", 401, code="invalid_api_key"),
        "busy": fail(498, "Flex tier capacity exceeded.", code="capacity_exceeded"),
        "model": invalid("The model `x` does not exist.", 404, code="model_not_found"),
    }

    def thinking(self, number):
        return [delta(reasoning="Let me look.", channel="analysis")]

    def broken_rule(self, body):
        known = {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning"}
        for index, message in enumerate(body["messages"]):
            if strays := message.keys() - known:
                return invalid(
                    f"'messages.{index}' : for 'role:assistant' the following must be satisfied"
                    f"[('messages.{index}' : property '{min(strays)}' is unsupported)]"
                )

    def ending(self, finish, usage):
        return [delta(finish) | {"x_groq": {"usage": usage}}]

    def too_long(self, body):
        return fail(
            413,
            f"Request too large for model `{self.model}` on tokens per minute (TPM): Limit"
            f" {self.window}, Requested {tokens(body)}, please reduce your message size.",
            code="rate_limit_exceeded",
        )


class Ollama(StandIn):
    """Drops the oldest messages but the system's, then the start of the text, with no error."""

    model, window = "deepseek-r1:8b", 4096
    no_images = invalid("this model does not support image input")
    errors = {
        "busy": fail(503, "server busy, please try again.  maximum pending requests exceeded"),
        "model": fail(404, "model 'x' not found", type="not_found_error"),
    }

    def is_let_in(self, request):
        return True

    def look_up(self, path):
        loaded = [{"name": self.model, "context_length": self.window}] if self.bodies else []
        return path == "/api/ps" and {"models": loaded}

    def too_long(self, body):
        return None

    def read(self, body):
        system, *rest = body["messages"]
        while len(rest) > 1 and tokens(body | {"messages": [system, *rest]}) > self.window:
            rest.pop(0)
        size = tokens(body | {"messages": [system, *rest]})
        return [system, *rest] if size <= self.window else [], min(size, self.window)

    def ending(self, finish, usage):
        return [e | {"system_fingerprint": "fp_ollama"} for e in super().ending(finish, usage)]


class VLLM(StandIn):
    model = "Qwen/Qwen3-8B"
    no_images = fail(400, "Qwen/Qwen3-8B is not a multimodal model", type="BadRequestError")
    errors = {
        "key": Response({"error": "Unauthorized"}, 401),
        "busy": fail(500, "EngineCore encountered an issue.", type="InternalServerError"),
        "model": fail(404, "The model `x` does not exist.", type="NotFoundError"),
    }

    def look_up(self, path):
        return path == "/v1/models" and {"data": [{"id": self.model, "max_model_len": self.window}]}

    def broken_rule(self, body):
        if tokens(body) < self.window < tokens(body) + body.get("max_tokens", 0):
            return fail(
                400,
                f"'max_tokens' or 'max_completion_tokens' is too large: {body['max_tokens']}. This"
                f" model's maximum context length is {self.window} tokens and your request has"
                f" {tokens(body)} input tokens.",
            )

    def too_long(self, body):
        return fail(400, f"This model's maximum context length is {self.window} tokens.")


class LlamaCpp(StandIn):
    no_images = fail(500, "image input is not supported - hint: you may need to provide the mmproj")
    errors = {
        "key": fail(401, "Invalid API Key", type="authentication_error"),
        "busy": fail(503, "Loading model", type="unavailable_error"),
    }

    def look_up(self, path):
        return {
            "/props": {"default_generation_settings": {"n_ctx": self.window}},
            "/v1/models": {"data": [{"id": self.model, "meta": {"n_ctx_train": 131_072}}]},
        }.get(path)

    def too_long(self, body):
        said = "the request exceeds the available context size, try increasing it"
        return fail(400, said, type="exceed_context_size_error", n_ctx=self.window)


SERVERS = [
    *(DeepSeek, OpenAI, OpenAINewest, Azure, Gemini, OpenRouter, Qwen, Kimi, GLM),
    *(SiliconFlow, Groq, Ollama, VLLM, LlamaCpp),
]
