"""Downloads a model from Hugging Face. The hub's own client cannot resume a file after an exit."""

import hashlib
import itertools
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, RepoFile, get_session, hf_hub_url
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from stepwell.environment import read_environment
from stepwell.errors import SettingsError
from stepwell.local.convert import NEEDED, convert, read_description
from stepwell.local.convert_encoder import ENCODER_FILES, convert_encoder

Advance = Callable[[int], None]

_BEST_FIRST = ("q4_0", "q4_k_m", "q5_k_m", "q8_0")
_TIMEOUT_SECONDS = 120
_FRUITLESS_TRIES = 3


def fetch_model(name: str, folder: Path, *, is_encoder: bool) -> Path:
    """Return a GGUF file inside the folder, reusing what an earlier try left there."""
    try:
        repository = _Repository(name, folder)
        if is_encoder:
            repository.download_weights(list(ENCODER_FILES), spare_share=0.4)
            convert_encoder(repository.folder, target := repository.folder / "converted")
            return target
        if ready_made := _best_gguf(repository.files):
            return repository.download_weights([ready_made], spare_share=0)[0]
        return _download_and_convert(repository)
    except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
        response = getattr(error, "response", None)
        if response is not None and response.status_code in (401, 403, 404):
            raise SettingsError(
                f"Hugging Face has no model {name} that you may read (HTTP {response.status_code})"
                ": check STEPWELL_MODEL, or set HF_TOKEN if the model is gated."
            ) from error
        cause = f"HTTP {response.status_code}" if response is not None else type(error).__name__
        raise SettingsError(
            f"Cannot download {name} ({cause}): check the network or set HF_ENDPOINT to a mirror, "
            "and the same command will go on from where it stopped."
        ) from error


class _Repository:
    def __init__(self, name: str, folder: Path) -> None:
        environment = read_environment()
        hub = HfApi(environment.get("HF_ENDPOINT") or None, environment.get("HF_TOKEN") or None)
        self.name, self._hub = name, hub
        self._revision = hub.model_info(name, timeout=_TIMEOUT_SECONDS).sha or "main"
        # Parts of two revisions must never be joined.
        self.folder = folder / Path(self._revision).name
        self.files = {
            entry.path: entry
            for entry in hub.list_repo_tree(name, revision=self._revision)
            if isinstance(entry, RepoFile) and Path(entry.path).name == entry.path
        }

    def download_weights(self, names: list[str], spare_share: float) -> list[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        total = sum(self.files[name].size for name in names)
        done = sum(_size(self.folder / name) for name in names)
        needed = total - done + total * spare_share
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise OSError(f"it needs {_amount(needed)} and {_amount(free)} are free")
        kept = f" ({_amount(done)} are already here)" if done else ""
        print(f"First use of {self.name}: downloading {_amount(total)}{kept}.", file=sys.stderr)
        advance = _progress("Downloading", total, done)
        return [self.download(name, advance) for name in names]

    def download(self, name: str, advance: Advance = lambda _: None) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        file, target = self.files[name], self.folder / name
        fruitless = itertools.count(1)
        while (before := _size(target)) < file.size:
            try:
                self._append(name, target, advance)
                # A mirror or a proxy may end its reply early, and still in good order.
                if _size(target) <= before:
                    break
            except httpx2.TransportError:
                if _size(target) <= before and next(fruitless) == _FRUITLESS_TRIES:
                    raise
        if _size(target) != file.size or (file.lfs and _digest(target) != file.lfs.sha256):
            target.unlink()
            raise SettingsError(f"{name} of {self.name} arrived damaged: run the command again.")
        return target

    def _append(self, name: str, target: Path, advance: Advance) -> None:
        url = hf_hub_url(self.name, name, revision=self._revision, endpoint=self._hub.endpoint)
        headers = build_hf_headers(token=self._hub.token)
        headers |= {"Range": f"bytes={_size(target)}-", "Accept-Encoding": "identity"}
        with get_session().stream("GET", url, headers=headers, timeout=_TIMEOUT_SECONDS) as reply:
            reply.raise_for_status()
            is_the_rest = reply.status_code == 206
            advance(0 if is_the_rest else -_size(target))
            with target.open("ab" if is_the_rest else "wb") as file:
                for chunk in reply.iter_bytes():
                    advance(file.write(chunk))


def _best_gguf(files: dict[str, RepoFile]) -> str | None:
    def rank(name: str) -> tuple[int, int]:
        places = (place for place, kind in enumerate(_BEST_FIRST) if kind in name.lower())
        return next(places, len(_BEST_FIRST)), -files[name].size

    # Image encoders and the pieces of a split model cannot run alone.
    whole = [n for n in files if re.fullmatch(r"(?!.*(mmproj|-of-\d)).*\.gguf", n.lower())]
    return min(whole, key=rank, default=None)


def _download_and_convert(repository: _Repository) -> Path:
    files = repository.files
    weights = sorted(name for name in files if re.fullmatch(r"model.*\.safetensors", name))
    if not weights or not files.keys() >= set(NEEDED):
        raise SettingsError(
            f"{repository.name} holds neither a whole GGUF file nor safetensors weights with a "
            "tokenizer: set STEPWELL_MODEL to another repository, or to a .gguf file."
        )
    for name in files.keys() & {*NEEDED, "chat_template.jinja"}:
        repository.download(name)
    description = read_description(repository.folder, repository.name)
    shards = repository.download_weights(weights, spare_share=0.4)
    target = repository.folder / "converted"
    convert(description, shards, target, _progress("Converting", sum(map(_size, shards))))
    return target


def _progress(label: str, total: int, done: int = 0) -> Advance:
    """One line that is redrawn on a terminal, and a line each tenth in a log."""
    on_terminal = sys.stderr.isatty()
    step = 1 if on_terminal else 10
    shown = -1

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        percent = round(100 * done / total) // step * step
        if percent != shown:
            shown = percent
            end = "\r" if on_terminal and percent < 100 else "\n"
            print(f"{label}: {percent}% of {_amount(total)}", end=end, file=sys.stderr, flush=True)

    return advance


def _amount(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
