"""A stand-in for each model server, with the request rules and error bodies of the real one.

The rules and the wording come from the servers' source, their documentation, recorded replies and
their users' bug reports. All of them run the same "model", which follows a trail of two clues.
"""

from tests.providers.stand_ins.hosted import (
    GLM,
    DeepSeek,
    Gemini,
    Groq,
    Kimi,
    OpenRouter,
    Qwen,
    SiliconFlow,
)
from tests.providers.stand_ins.openai import Azure, OpenAI, OpenAINewest
from tests.providers.stand_ins.own_machine import VLLM, LlamaCpp, Ollama

SERVERS = [
    *(DeepSeek, OpenAI, OpenAINewest, Azure, Gemini, OpenRouter, Qwen, Kimi, GLM),
    *(SiliconFlow, Groq, Ollama, VLLM, LlamaCpp),
]
