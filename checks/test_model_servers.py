"""A tool job on llama.cpp's own server and on Ollama, with a real model.

Each test needs its program on the PATH, and the embedded model's file in CHECK_GGUF. From
conda-forge, install the two in separate environments: in one, Ollama can fail to load a model.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import httpx
import pytest
from langchain_core.tools import tool

from stepwell.errors import ModelError
from stepwell.graphs import build_agent
from stepwell.model import profile_for
from stepwell.settings import load_settings
from stepwell.tools.contract import read_only
from tests.agent.talk import question, results
from tests.support.docs import ROOT

GGUF = os.environ.get("CHECK_GGUF")
QUESTION = "Call get_code for Ada, and tell me her code."
PROSE = "The path winds on between old walls, and nothing there is of any use. "
# The file's own template leaves earlier calls out, and Ollama reads only Go templates.
OLLAMA_TEMPLATE = """<|im_start|>system
{{ .System }}{{ if .Tools }}

### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{{ range .Tools }}{{ json .Function }}
{{ end }}</tools>

For each function call, return a json object with function name and arguments within \
<tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>

{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
<think>

</think>
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
<tool_response>
{{ .Content }}
</tool_response><|im_end|>
{{ else if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
<think>

</think>
"""

pytestmark = pytest.mark.timeout(600)


def needs(program):
    is_missing = not (GGUF and shutil.which(program))
    return pytest.mark.skipif(is_missing, reason=f"needs {program}, and CHECK_GGUF")


@read_only
@tool
def get_code(name: str) -> str:
    """Gives a person's code."""
    return f"The code of {name} is 7391."


@pytest.fixture
def serve(monkeypatch):
    """Starts a server on a free port, and points the settings at it."""

    def start(command, ready, **variables):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(port=port))
        log = stack.enter_context(open("server.log", "wb"))  # noqa: PTH123, SIM115
        words = [word.format(port=port) for word in command]
        process = subprocess.Popen(words, stdout=log, stderr=subprocess.STDOUT)
        stack.callback(process.wait)
        stack.callback(process.terminate)
        monkeypatch.setenv("STEPWELL_MODEL_URL", f"http://127.0.0.1:{port}/v1")
        monkeypatch.setenv("STEPWELL_MODEL", "small")
        monkeypatch.setenv("STEPWELL_MODEL_OPTIONS", '{"temperature": 0, "max_tokens": 48}')
        while process.poll() is None:
            with contextlib.suppress(httpx.HTTPError):
                return httpx.get(f"http://127.0.0.1:{port}{ready}").raise_for_status()
            time.sleep(0.2)
        pytest.fail("The server ended; see server.log.")

    with contextlib.ExitStack() as stack:
        yield start


async def do_the_job(earlier=()):
    given = {"messages": [*earlier, ("user", QUESTION)]}
    output = await build_agent(tools=[get_code]).ainvoke(given)
    print(output["answer"], output["usage"])
    assert len(results(output)) == 1 and "7391" in output["answer"]
    return output


@needs("llama-server")
async def test_llama_cpp(serve, tmp_path):
    template = tmp_path / "chat.jinja"
    ours = (ROOT / "core" / "local" / "chat.jinja").read_text("utf-8")
    template.write_text("{% set can_think = true %}" + ours, "utf-8")
    options = ["-c", "2048", "-np", "1", "--jinja", "--chat-template-file", str(template)]
    serve(["llama-server", "-m", GGUF, "--port", "{port}", *options], "/health")
    with pytest.raises(ModelError, match=r"too long.*context size"):
        await build_agent(tools=[get_code]).ainvoke(question(PROSE * 300))
    assert profile_for(load_settings()).window_tokens == 2048
    await do_the_job()


@needs("ollama")
async def test_ollama_with_its_default_window(serve, tmp_path):
    folders = {"HOME": str(tmp_path), "OLLAMA_MODELS": str(tmp_path / "models")}
    serve(["ollama", "serve"], "/", OLLAMA_HOST="127.0.0.1:{port}", OLLAMA_NO_CLOUD="1", **folders)
    (tmp_path / "Modelfile").write_text(f'FROM {GGUF}\nTEMPLATE """{OLLAMA_TEMPLATE}"""', "utf-8")
    subprocess.run(["ollama", "create", "small"], check=True, capture_output=True)
    # Ollama drops this turn with no error, and states no window before it has loaded the model.
    output = await do_the_job([("user", PROSE * 400), ("assistant", "I see.")])
    assert output["usage"]["model_calls"] == 3
    assert profile_for(load_settings()).window_tokens == 4096
