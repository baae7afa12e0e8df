"""The servers that people run themselves."""

# ruff: noqa: RUF012

from tests.providers.stand_ins.base import StandIn, fail, invalid, tokens
from tests.support.loopback import Response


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
