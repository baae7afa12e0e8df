"""The engine's own process. It reads one line of options, and answers with one line: its address.

It lives until its standard input closes, so it ends with its parent however the parent ends.
"""

import contextlib
import hashlib
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

import httpx2
import xllamacpp
from filelock import FileLock

# The engine notices that a request was dropped only between batches.
_BATCH_TOKENS = 256
_ENCODER_TOKENS = 512
_OTHER_PROMPTS_MIB = 1024
_SAVE_SECONDS = 3


class Launch(TypedDict):
    """What the parent sends on the first line."""

    path: str
    encoder_path: str
    name: str
    key: str
    threads: int | None
    context_tokens: int
    cache_folder: str


def main() -> None:
    # These reach the whole process group, and the parent may still have a run to finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # Whatever the engine prints belongs in the log, not in the answer.
    answer = os.dup(1)
    os.dup2(2, 1)
    options: Launch = json.loads(sys.stdin.readline())
    folder, identity = Path(options["cache_folder"]), _identity(Path(options["path"]))
    loading = ThreadPoolExecutor().submit(_start_encoder, options)
    server = xllamacpp.Server(_chat_parameters(options))
    client = httpx2.Client(
        base_url=server.listening_address,
        headers={"Authorization": f"Bearer {options['key']}"},
        trust_env=False,
    )
    permit = folder / f"{os.getpid()}.permit"
    with contextlib.suppress(OSError):
        permit.touch()
        _restore_prompt(client, folder, identity)
    context_tokens = client.get("/props").json()["default_generation_settings"]["n_ctx"]
    encoder = loading.result()
    ready = {
        "url": f"{server.listening_address}/v1",
        "encoder_url": encoder and f"{encoder.listening_address}/v1",
        "context_tokens": context_tokens,
    }
    os.write(answer, json.dumps(ready).encode() + b"\n")
    sys.stdin.read()
    with contextlib.suppress(OSError, httpx2.HTTPError):
        permit.unlink()  # It is gone if a thread was deleted meanwhile.
        _save_prompt(client, folder, identity)
    # An orderly shutdown would wait for a reply that nobody is going to read.
    os._exit(0)


def _start_encoder(options: Launch) -> xllamacpp.Server | None:
    if not options["encoder_path"]:
        return None
    parameters = _common_parameters(options)
    parameters.model.path = options["encoder_path"]
    parameters.embedding = True
    parameters.n_ctx = parameters.n_batch = parameters.n_ubatch = _ENCODER_TOKENS
    parameters.cache_ram_mib = 0
    return xllamacpp.Server(parameters)


def _chat_parameters(options: Launch) -> xllamacpp.CommonParams:
    parameters = _common_parameters(options)
    parameters.model.path = options["path"]
    parameters.model_alias = {options["name"]}
    parameters.chat_template = _chat_template(Path(options["path"]))
    parameters.enable_reasoning = 0
    parameters.default_template_kwargs = {"enable_thinking": "false"}
    parameters.n_ctx = options["context_tokens"]
    parameters.n_batch = parameters.n_ubatch = _BATCH_TOKENS
    parameters.cache_ram_mib = _OTHER_PROMPTS_MIB
    parameters.slot_save_path = options["cache_folder"] + os.sep
    # A reply copies much from its prompt, and four tokens are checked almost as fast as one.
    drafts = parameters.speculative
    drafts.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    drafts.ngram_simple.size_n, drafts.ngram_simple.size_m = 2, 3
    return parameters


def _common_parameters(options: Launch) -> xllamacpp.CommonParams:
    parameters = xllamacpp.CommonParams()
    parameters.hostnames = ["127.0.0.1"]
    parameters.api_keys = [options["key"]]
    parameters.cors_origins = ""
    parameters.ui = False
    parameters.offline = True
    parameters.verbosity = 1
    parameters.warmup = False
    parameters.n_parallel = 1
    if threads := options["threads"]:
        parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = threads
    return parameters


def _chat_template(model: Path) -> str:
    """Ours for the SmolLM family, and otherwise "", which means the file's own."""
    with model.open("rb") as file:
        # A GGUF file opens with the model's architecture and name.
        opening = file.read(200).lower()
    if b"smollm" not in opening:
        return ""
    template = Path(__file__).with_name("chat.jinja").read_text("utf-8")
    return f"{{% set can_think = {json.dumps(b'smollm3' in opening)} %}}{template}"


def _identity(model: Path) -> bytes:
    status = model.stat()
    return ascii((model, status.st_size, status.st_mtime_ns, xllamacpp.__version__)).encode()


def _cache_name(file: Path, identity: bytes) -> str:
    # The engine crashes on a cut file, and accepts one saved from other weights of the same shape.
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, lambda: hashlib.sha256(identity))
    return f"{digest.hexdigest()}.prompt"


def _restore_prompt(client: httpx2.Client, folder: Path, identity: bytes) -> None:
    """An old prompt does no harm: the engine reuses only the tokens that a new one starts with."""
    for file in folder.glob("*.prompt"):
        if file.name == _cache_name(file, identity):
            client.post("/slots/0?action=restore", json={"filename": file.name}, timeout=60)


def _save_prompt(client: httpx2.Client, folder: Path, identity: bytes) -> None:
    """Keep the last prompt, and no earlier one, for the next process."""
    draft = folder / "draft"
    with FileLock(folder / "lock", timeout=0):
        body = {"filename": draft.name}
        client.post("/slots/0?action=save", json=body, timeout=_SAVE_SECONDS).raise_for_status()
        name = _cache_name(draft, identity)
        for earlier in folder.glob("*.prompt"):
            earlier.unlink()
        draft.replace(folder / name)


if __name__ == "__main__":
    main()
