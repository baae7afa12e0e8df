"""Which keys of a `langgraph.json` are read, which can be passed over, and which cannot."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

from stepwell.errors import SettingsError

_READ = {"graphs", "dependencies", "env", "auth", "store", "checkpointer", "http", "webhooks"}
# These only describe an image or a package, so a server that ignores them behaves no differently.
_FOR_BUILDS = {
    "$schema",
    "_INTERNAL_docker_tag",
    "api_version",
    "author",
    "base_image",
    "dockerfile_lines",
    "image_distro",
    "keep_pkg_tools",
    "node_version",
    "package_manager",
    "pip_config_file",
    "pip_installer",
    "python_version",
    "source",
}
# Stepwell stores all data itself, and never unpickles or imports what it reads: so `path` and
# `serde` can be passed over.
_READ_INSIDE = {
    "store": {"index", "ttl"},
    "checkpointer": {"ttl"},
    "auth": {"path", "openapi", "cache", "disable_studio_auth"},
}
_PROTECTING = ("auth", "encryption", "http", "webhooks")


def check_keys(config: Mapping[str, object], file: str) -> Iterator[str]:
    """Yield a warning for each key that has no effect. Raise if that would leave data open."""
    if config.get("encryption"):
        cure = "encrypt the disk or the database, and take the key out"
        raise SettingsError(f'{file} sets "encryption", which Stepwell does not support: {cure}.')
    for key in sorted(config.keys() - _READ - _FOR_BUILDS):
        if config[key]:
            is_section = isinstance(config[key], dict)
            yield pass_over(key, _PROTECTING if is_section else (), file)
    for name, read in _READ_INSIDE.items():
        section = config.get(name)
        for key in sorted(section.keys() - read) if isinstance(section, dict) else ():
            yield pass_over(f"{name}.{key}", (), file)


def pass_over(key: str, protecting: Iterable[str], place: str) -> str:
    """The warning for an unknown key, unless it looks like a slip for one that protects."""
    for meant in protecting:
        name = key.lower()
        if name.startswith(meant) or difflib.get_close_matches(name, [meant], cutoff=0.75):
            raise SettingsError(f'{place} sets "{key}", which is unknown: did you mean "{meant}"?')
    return f'{place} sets "{key}", which has no effect in Stepwell.'
