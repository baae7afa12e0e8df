"""Starts the engine in a child process, where its logs and crashes harm nothing."""

import atexit
import contextlib
import json
import operator
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from stepwell.errors import SettingsError
from stepwell.local.cache import cache_folder
from stepwell.local.files import model_name, prepare, prepare_encoder, require_extra, stored_encoder
from stepwell.settings import Settings

DEFAULT_CONTEXT_TOKENS = 8192
_EXIT_SECONDS = 5
# What Python and a compute library need. No key is among them.
_INHERITED = (
    *("PATH", "SYSTEMROOT", "HOME", "USERPROFILE", "APPDATA", "TEMP", "TMP", "LANG", "LC_"),
    *("PYTHON", "LD_", "DYLD_", "OMP_", "GOMP_", "GGML_", "CUDA_", "HIP_", "VK_"),
)


@dataclass(frozen=True)
class Endpoint:
    """Where the embedded model speaks the OpenAI protocol."""

    url: str
    key: str = field(repr=False)
    name: str
    context_tokens: int
    encoder_url: str | None


class ModelProcess:
    """One running model. Blocks until it is loaded, which includes the download on first use."""

    def __init__(self, settings: Settings, variables: Mapping[str, str] = os.environ) -> None:
        name, key = model_name(settings), secrets.token_urlsafe(32)
        options = {
            "path": str(prepare(settings)),
            "encoder_path": str(stored_encoder(settings) or ""),
            "name": name,
            "key": key,
            "threads": settings.local_threads,
            "context_tokens": settings.context_tokens or DEFAULT_CONTEXT_TOKENS,
            "cache_folder": str(cache_folder(settings)),
        }
        cache_folder(settings).mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                # -P keeps the user's own modules in the working folder from shadowing ours.
                [sys.executable, "-P", "-m", "stepwell.local.server"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={k: v for k, v in variables.items() if k.startswith(_INHERITED)},
            )
            atexit.register(self.stop)
            if not (answer := self._exchange(json.dumps(options))):
                self.stop()
                log.seek(0)
                raise SettingsError(
                    f"The embedded model {name} did not start ({_cause(log.read())}): check that "
                    f"{options['path']} is whole and fits in memory, or change STEPWELL_MODEL."
                )
        self.endpoint = Endpoint(key=key, name=name, **json.loads(answer))

    def stop(self) -> None:
        """Let the engine save its prompt cache, and end it."""
        atexit.unregister(self.stop)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=_EXIT_SECONDS)
        finally:
            self.process.kill()
            self.process.wait()

    def _exchange(self, line: str) -> bytes:
        assert self.process.stdin and self.process.stdout
        # A child that died at once is reported from its log.
        with contextlib.suppress(OSError):
            os.write(self.process.stdin.fileno(), line.encode() + b"\n")
        return self.process.stdout.readline()


_engines: dict[tuple[object, ...], ModelProcess] = {}
_starting = threading.Lock()
_call: Callable[..., Endpoint] = operator.call


def start_engine(settings: Settings) -> Endpoint:
    """The server's engine for these settings. Blocks to start one if none is running."""
    require_extra()
    # Here, so that a supervisor never grows by a download and a conversion.
    prepare(settings)
    prepare_encoder(settings)
    return _call(_start_here, settings, dict(os.environ))


def start_engines_through(call: Callable[..., Endpoint]) -> None:
    """Share engines with other processes: `call(function, *arguments)` calls in their owner."""
    global _call
    _call = call


def _start_here(settings: Settings, variables: Mapping[str, str]) -> Endpoint:
    choice = (model_name(settings), settings.home, settings.local_threads, settings.context_tokens)
    with _starting:
        if choice in _engines and _engines[choice].process.poll() is not None:
            _engines.pop(choice).stop()
        if choice not in _engines:
            _engines[choice] = ModelProcess(settings, variables)
        return _engines[choice].endpoint


def _cause(log: bytes) -> str:
    lines = log.decode(errors="replace").strip().splitlines() or ["it was killed"]
    engine_errors = [line.partition(" E ")[2] for line in lines if " E " in line]
    return (engine_errors[0] if engine_errors else lines[-1]).strip()
