"""The one place where runs are executed: claim, drive, record the outcome.

Any number of deliveries of a run may arrive, in any process. Only the one that wins the claim
does anything.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from langgraph.errors import EmptyInputError, GraphDrained

from stepwell.errors import Sentence, redacted
from stepwell.langgraph_internals import allow_unsaved_subgraphs
from stepwell.runs.access.gate import act_for
from stepwell.runs.errors import Disconnected, Unavailable
from stepwell.runs.execution.attempt import Attempt
from stepwell.runs.execution.claims import MustRunAlone, Result, claim_run, give_back, record_result
from stepwell.runs.execution.host import current_host
from stepwell.runs.execution.queue import Queue, new_id
from stepwell.runs.execution.run_tasks import Exited, RunTasks, prepare_loop
from stepwell.runs.execution.services import Services
from stepwell.runs.logs import log_failure
from stepwell.runs.records import Failure
from stepwell.runs.storage.database import Work, spawn
from stepwell.runs.storage.journal import Superseded
from stepwell.runs.streaming.feeds import Ending
from stepwell.runs.streaming.signals import run_topic

if TYPE_CHECKING:
    from stepwell.runs.execution.metrics import Metrics

logger = logging.getLogger("stepwell.runs")

# How long a cancelled graph, and then the writing of its outcome, may hold up a shutdown.
GRACE_SECONDS = 2
NO_INPUT = "The graph got no input and has nothing to go on from: give it `input`."


class TooManyAttempts(Exception):
    """The run's process died at the same point again and again."""


@dataclass
class _Active:
    """A delivery under way. `stop` is why it must end: a cancel action, "lost" or "shutdown"."""

    run: int
    task: asyncio.Task[None] | None = None
    attempt: Attempt | None = None
    graph_task: asyncio.Task[None] | None = None
    stop: str | None = None
    token: str = field(default_factory=new_id)
    run_tasks: RunTasks = field(default_factory=RunTasks)

    def halt(self, why: str) -> None:
        # Only once: a second cancel would cut short LangGraph's saving of finished tasks.
        if self.stop is None:
            self.stop = why
            if self.attempt and self.graph_task:
                self.graph_task.cancel()
                # In case a node swallows the cancel.
                self.attempt.control.request_drain()


class Executor:
    def __init__(self, services: Services, queue: Queue, metrics: "Metrics | None") -> None:
        self.draining = False
        self._services = services
        self._database = services.database
        self._queue = queue
        self._metrics = metrics
        self._active: dict[str, _Active] = {}
        self._last_attempt = asyncio.Lock()
        prepare_loop()
        allow_unsaved_subgraphs()

    async def execute(self, run: int) -> None:
        """Execute the run if it is ready. That goes on even if the caller is cancelled."""
        await self._services.host.is_ready.wait()
        if not self.draining:
            active = _Active(run)
            self._active[active.token] = active
            active.task = spawn(self._execute(active))
            await asyncio.wait([active.task])

    async def _execute(self, active: _Active) -> None:
        current_host.set(self._services.host)
        try:
            try:
                await self._claim_and_run(active, alone=False)
            except MustRunAlone:
                # One at a time, so that a run which kills the process takes no other with it.
                async with self._last_attempt:
                    await self._claim_and_run(active, alone=True)
        except Unavailable as error:
            logger.warning("A run must wait. %s", error)
        except Exception:
            logger.exception("A run could not be executed.")
        finally:
            del self._active[active.token]

    async def _claim_and_run(self, active: _Active, *, alone: bool) -> None:
        if self.draining:
            return
        services, started = self._services, time.monotonic()
        run = await self._database.write_patiently(
            lambda sql: claim_run(sql, services, active.run, active.token, alone=alone)
        )
        if run is None:
            return
        active.attempt = attempt = Attempt(services, run, active.token)
        act_for(attempt.who)
        attempt.writer.on_error = lambda: active.halt("lost")
        if self._metrics:
            attempt.capture.on_update = self._metrics.update_counter()
        if run["cancel"]:
            active.halt(run["cancel"])
        if not run["last_event"]:
            attempt.capture.emit("metadata", (), {key: run[key] for key in ("run_id", "attempt")})
        error = await self._drive(active, attempt)
        result = await self._conclude(active, attempt, error)
        if result is not None:
            self._report(attempt, result, error, time.monotonic() - started)

    async def _drive(self, active: _Active, attempt: Attempt) -> BaseException | None:
        limit = self._services.settings.max_run_attempts
        if attempt.run["attempts_at_step"] > limit:
            return TooManyAttempts(f"The process died {limit} times while executing this run.")
        if active.stop:
            return asyncio.CancelledError()
        active.graph_task = task = active.run_tasks.start(attempt.drive())
        await asyncio.wait([task])
        if task.cancelled():
            return attempt.writer.error or asyncio.CancelledError("A node cancelled itself.")
        return task.exception()

    async def _conclude(
        self, active: _Active, attempt: Attempt, error: BaseException | None
    ) -> Result | None:
        """Record how the attempt ended, and return that unless the run goes on elsewhere."""
        unfinished = (
            isinstance(error, Disconnected)
            or (isinstance(error, GraphDrained) and active.stop is None)
            or (error is not None and active.stop == "shutdown")
        )
        try:
            result = None if unfinished else await self._result(active, attempt, error)
        except (Superseded, Disconnected):
            result = None
        except Exception as failure:
            result = Result("error", failure=self._failure(failure))
        await attempt.writer.close()
        if isinstance(attempt.writer.error, Superseded):
            facts = {"run_id": attempt.run["run_id"]}
            logger.warning("A run was deleted or taken from this process.", extra={"facts": facts})
            return None
        if result is None:
            await self._write_until_stored(give_back(self._queue, attempt))
            return None
        return await self._record(attempt, result)

    async def _record(self, attempt: Attempt, result: Result) -> Result:
        error = attempt.writer.error
        if error is None:
            try:
                await self._database.write_patiently(record_result(self._queue, attempt, result))
                return result
            except Exception as failure:
                attempt.writer.error = error = failure
        result = Result("error", failure=self._failure(error))
        work = record_result(self._queue, attempt, result)
        try:
            await self._database.write_patiently(work)
        except Unavailable:
            # The disk is full. Tell whoever waits now, and store the failure when there is room.
            news = Ending(result.outcome, stored=False)
            with self._database.signals.holding(run_topic(attempt.run["id"]), news):
                await self._write_until_stored(work)
        return result

    async def _result(
        self, active: _Active, attempt: Attempt, error: BaseException | None
    ) -> Result:
        capture = attempt.capture
        if error is None and capture.values and not capture.paused:
            return Result("success", capture.values)
        state = await active.run_tasks.start(attempt.read_state())
        if error is None:
            return Result.of("success", state, paused=capture.paused)
        if active.stop:
            return Result.of("interrupted", state)
        return Result.of("error", state, failure=self._failure(error))

    def _failure(self, error: BaseException) -> Failure:
        redact = self._services.settings.redact
        said = NO_INPUT if isinstance(error, EmptyInputError) else redacted(error, redact)
        failure = Failure(error=type(_raised(error)).__name__, message=str(said))
        if isinstance(said, Sentence):
            failure["wording"] = said.wording
        return failure

    async def _write_until_stored(self, work: Work[None]) -> None:
        while True:
            try:
                return await self._database.write_patiently(work)
            except Unavailable:
                if self.draining:
                    raise
            await asyncio.sleep(0.5)

    def _report(
        self, attempt: Attempt, result: Result, error: BaseException | None, seconds: float
    ) -> None:
        run = attempt.run
        if self._metrics:
            self._metrics.count_run(run["graph_id"], result.status, seconds)
        facts = {name: run[name] for name in ("run_id", "thread_id", "graph_id", "attempt")}
        facts |= {"status": result.status, "seconds": round(seconds, 3)}
        if result.failure:
            facts["error"] = result.failure["error"]
        if result.failure and error:
            log_failure(logger, "A run ended.", facts, _raised(error), self._services.settings)
        else:
            level = logging.WARNING if result.failure else logging.INFO
            logger.log(level, "A run ended.", extra={"facts": facts})

    async def check_claims(self) -> None:
        """Stop the runs here that were cancelled, deleted or given to another process."""
        claimed = [active for active in self._active.values() if active.attempt]
        if not self._active:
            return
        rows = await self._database.reader.all(
            "SELECT threads.claim, runs.cancel FROM runs JOIN threads ON threads.id = runs.thread"
            " WHERE runs.stage = 'claimed' AND runs.worker = ?",
            self._database.worker,
        )
        held = {row["claim"]: row["cancel"] for row in rows}
        for token, action in held.items():
            if action and token in self._active:
                self._active[token].halt(action)
        for active in claimed:
            if active.token not in held:
                active.halt("lost")

    async def drain(self, seconds: float, then: str) -> None:
        """Let runs finish. Late in the time, stop them between steps; at its end, halt them."""
        self.draining = True
        await self._wait(seconds * 0.8)
        for active in self._active.values():
            if active.attempt and seconds:
                active.attempt.control.request_drain()
        await self._wait(seconds * 0.2)
        ending = list(self._active.values())
        await asyncio.gather(*(_halt(active, then, patient=bool(seconds)) for active in ending))
        await self._wait(GRACE_SECONDS)
        for active in self._active.values():
            for task in filter(None, (active.graph_task, active.task)):
                task.cancel()
        await self._wait(GRACE_SECONDS)

    async def _wait(self, seconds: float) -> None:
        tasks = [active.task for active in self._active.values() if active.task]
        if tasks and seconds:
            await asyncio.wait(tasks, timeout=seconds)


async def _halt(active: _Active, why: str, *, patient: bool) -> None:
    """A thread cannot be cancelled and the process waits for it anyway, so its result is kept."""
    if patient and active.attempt and active.graph_task:
        active.attempt.control.request_drain()
        # Twice: a node's result counts only once its router, in a thread too, has chosen.
        for _ in range(2):
            if active.stop is None and await active.run_tasks.finish_threads():
                await asyncio.wait([active.graph_task], timeout=GRACE_SECONDS)
    active.halt(why)


def _raised(error: BaseException) -> BaseException:
    return (error.__cause__ or error) if isinstance(error, Exited) else error
