"""One connection's stream: which events it asks for, and their numbers."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Annotated

from pydantic import Field

from stepwell.api.http.fields import Body, Count, Many
from stepwell.api.protocols.events.envelopes import Envelope, Notice, last_seq
from stepwell.api.protocols.events.translation import Translation, milliseconds
from stepwell.runs.streaming.modes import Namespace
from stepwell.runs.streaming.run_logs import RunLog

_CHANNELS = "values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom|custom:.+"
Channel = Annotated[str, Field(pattern=f"^({_CHANNELS})$")]


class Subscription(Body):
    """Which of a thread's events to send."""

    channels: Many[Channel] = Field(min_length=1, max_length=1000)
    namespaces: Many[Many[str]] = Field(
        default=[],
        max_length=1000,
        description="Prefixes. A part with no colon stands for every task of that node.",
    )
    depth: Count | None = Field(default=None, description="How far below a prefix to go.")
    since: int = Field(default=0, ge=0, lt=2**53, description="Send only events with a higher seq.")

    def wants(self, envelope: Envelope) -> bool:
        notice = envelope.notice
        return (
            envelope.seq > self.since
            and not notice.channels.isdisjoint(self.channels)
            and (not self.namespaces or any(self._covers(p, notice.ns) for p in self.namespaces))
        )

    def _covers(self, prefix: list[str], ns: Namespace) -> bool:
        below = len(ns) - len(prefix)
        return 0 <= below <= (below if self.depth is None else self.depth) and all(
            wanted in (part, part.partition(":")[0])
            for wanted, part in zip(prefix, ns, strict=False)
        )


async def thread_frames(
    logs: AsyncGenerator[RunLog], subscription: Subscription
) -> AsyncGenerator[bytes]:
    """The stream's body. It reads no further than the client has."""
    async with aclosing(logs):
        async for log in logs:
            async with aclosing(_envelopes(log)) as batches:
                async for envelopes in batches:
                    if body := b"".join(e.frame() for e in envelopes if subscription.wants(e)):
                        yield body
                    # A long replay of which nothing is wanted would not let others run.
                    await asyncio.sleep(0)


async def _envelopes(log: RunLog) -> AsyncGenerator[list[Envelope]]:
    translation, seq, is_whole = Translation(log), last_seq(log.revision - 1), True

    def numbered(notices: Iterable[Notice]) -> list[Envelope]:
        nonlocal seq
        places = enumerate(notices, seq + 1)
        envelopes = [Envelope(log.run_id, n, translation.timestamp, each) for n, each in places]
        seq += len(envelopes)
        return envelopes

    yield numbered(translation.begin())
    async with aclosing(log.events()) as batches:
        async for events in batches:
            is_whole &= events[-1].name != "gap"
            yield numbered(notice for event in events for notice in translation.add(event))
    outcome, ended_at = await log.outcome(), await log.ended_at()
    is_whole &= ended_at is not None
    if ended_at:
        translation.timestamp = max(translation.timestamp, milliseconds(ended_at))
    ending = list(translation.end(outcome, is_whole=is_whole))
    if not is_whole:
        # How many events came before is no longer known, so these take the run's last numbers.
        seq = last_seq(log.revision) - len(ending)
    yield numbered(ending)
