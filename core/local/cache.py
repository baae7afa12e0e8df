"""The folder where the engine keeps its last prompt, which holds part of a conversation."""

import contextlib
from pathlib import Path

from stepwell.settings import Settings


def cache_folder(settings: Settings) -> Path:
    return settings.home / "prompt-cache"


def forget_prompts(settings: Settings) -> None:
    """Delete the saved prompt, and the permit that each running engine needs to save another."""
    for pattern in ("*.permit", "*.prompt"):
        for file in cache_folder(settings).glob(pattern):
            with contextlib.suppress(OSError):
                file.unlink()
