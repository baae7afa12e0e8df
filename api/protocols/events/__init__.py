"""Event streaming over SSE, which `@langchain/react` and the SDKs' `threads.stream()` speak.

It stores nothing of its own: each connection translates the logs of the thread's runs.
"""

from stepwell.api.protocols.events.routes import router

__all__ = ["router"]
