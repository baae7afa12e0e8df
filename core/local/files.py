"""Finds the model's GGUF file, and makes it on first use."""

import functools
import os
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from stepwell.errors import SettingsError, phrase
from stepwell.settings import Settings

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_EXTRA = ("xllamacpp", "gguf", "huggingface_hub", "numpy")


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        sentence = (
            "There is no model to use: set DEEPSEEK_API_KEY (or STEPWELL_MODEL_URL for another "
            'server), or install the embedded model with: pip install "stepwell[local]"'
        )
        raise SettingsError(phrase("no_model", sentence))


def model_name(settings: Settings) -> str:
    return settings.model or DEFAULT_MODEL


def describe(settings: Settings) -> str:
    """One line on the embedded model's state. Downloads and starts nothing."""
    require_extra()
    name, path = model_name(settings), _location(settings)
    if path.exists():
        return f"{name}, embedded, ready ({path.stat().st_size / 1e9:.2f} GB in {path})"
    size = " (6.6 GB, of which 2.0 GB are kept)" if name == DEFAULT_MODEL else ""
    return f"{name}, embedded, to be downloaded on first use{size}"


def prepare(settings: Settings) -> Path:
    """Return the model's file. It appears whole or not at all, and then needs no network."""
    return _prepared(model_name(settings), _location(settings))


def prepare_encoder(settings: Settings) -> Path | None:
    """It comes with the default model, and serves any. A model can do without it."""
    if model_name(settings) == DEFAULT_MODEL:
        _try_once(_stored(ENCODER, settings))
    return stored_encoder(settings)


def stored_encoder(settings: Settings) -> Path | None:
    return path if (path := _stored(ENCODER, settings)).exists() else None


@functools.cache
def _try_once(path: Path) -> None:
    try:
        _prepared(ENCODER, path)
    except SettingsError as error:
        print(f"Answers are less good without {ENCODER}. {error}", file=sys.stderr)


def _prepared(name: str, path: Path) -> Path:
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _lock(path, name):
            if not path.exists():
                _make(name, path)
    except OSError as error:
        raise SettingsError(
            f"Cannot prepare {name} in {path.parent} ({error.strerror or error}): "
            "make room there, or set STEPWELL_HOME to another folder."
        ) from error
    return path


def _location(settings: Settings) -> Path:
    name = model_name(settings)
    if name.lower().endswith(".gguf"):
        return _own_file(Path(name).expanduser().absolute())
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        raise SettingsError(
            f"STEPWELL_MODEL is {name}: write a Hugging Face model as owner/name, "
            "or give the path of a .gguf file."
        )
    return _stored(name, settings)


def _stored(name: str, settings: Settings) -> Path:
    # The hub ignores letter case.
    return settings.home / "models" / f"{name.lower().replace('/', '--')}.gguf"


def _own_file(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            problem = "" if file.read(4) == b"GGUF" else "it is not in GGUF format"
    except OSError as error:
        problem = str(error.strerror).lower()
    if problem:
        raise SettingsError(f"Cannot use {path} ({problem}): set STEPWELL_MODEL to a GGUF file.")
    return path


def _lock(path: Path, name: str) -> FileLock:
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
        lock.release()
    except Timeout:
        print(f"Waiting for another process that is preparing {name}.", file=sys.stderr)
    return lock


def _make(name: str, path: Path) -> None:
    from stepwell.local.download import fetch_model

    folder = path.with_suffix(".download")
    made = fetch_model(name, folder, is_encoder=name == ENCODER)
    with made.open("rb+") as file:
        os.fsync(file.fileno())
    made.replace(path)
    shutil.rmtree(folder, ignore_errors=True)
