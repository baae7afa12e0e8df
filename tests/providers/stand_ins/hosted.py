"""The other hosted services."""

# ruff: noqa: RUF012

import json

from tests.providers.stand_ins.base import (
    StandIn,
    calling,
    delta,
    fail,
    invalid,
    tokens,
)
from tests.support.loopback import Response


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
