"""The embedded model: prepared once, and served on loopback for the one model adapter."""

from stepwell.local.engine import Endpoint, start_engine
from stepwell.local.files import describe

__all__ = ["Endpoint", "describe", "start_engine"]
