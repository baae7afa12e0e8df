"""The user's time zone, in which "today" and "at eight" are meant."""

from contextvars import ContextVar
from datetime import datetime
from zoneinfo import ZoneInfo

current_zone: ContextVar[str | None] = ContextVar("current_zone", default=None)
"""Each node sets it from the run's context or the settings. None is the machine's."""


def is_zone(name: object) -> bool:
    try:
        return isinstance(name, str) and bool(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False


def check_zone(name: str) -> str:
    if not is_zone(name):
        raise ValueError("write a time zone's name, such as Asia/Shanghai or UTC")
    return name


def machine_zone() -> str | None:
    """None where the machine knows only an offset."""
    from tzlocal import get_localzone_name

    try:
        return check_zone(get_localzone_name() or "UTC")
    except (KeyError, ValueError, OSError):
        return None


def user_now() -> datetime:
    """What the user's clock shows."""
    zone = current_zone.get()
    return datetime.now(ZoneInfo(zone) if zone else None).replace(tzinfo=None)
