"""The HTTP server: routes and the console, with no run logic."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stepwell.api.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> object:
    # On demand, so that the protocols that need no HTTP do not load the whole server.
    if name == "create_app":
        from stepwell.api.app import create_app

        return create_app
    raise AttributeError(name)
