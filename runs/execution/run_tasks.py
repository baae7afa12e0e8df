"""What a run's graph starts: tasks, which must not end the process, and work in threads.

asyncio lets `SystemExit` and `KeyboardInterrupt` out of any task and through the event loop, so no
`except` around the graph would see them. They have to be caught inside each of its tasks.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from stepwell.runs.execution.delivery.shares import Shares
from stepwell.runs.streaming.pace import paced
from stepwell.scope import current_owner

T = TypeVar("T")
Job = tuple[Future[None], Callable[[], None]]
Lane = tuple[str, bool]
"""A key or a user, and whether the work is a run's."""

# What asyncio gives a whole process. A thread is made only when it is needed.
THREADS_A_LANE = min(32, (os.cpu_count() or 1) + 4)
MOST_THREADS = 32 * THREADS_A_LANE

_current: ContextVar["RunTasks | None"] = ContextVar("run_tasks", default=None)
_uses_spares = ContextVar("uses_spare_threads", default=False)
_SPARES = ThreadPoolExecutor(32, "stepwell-spare")


class Exited(RuntimeError):
    """Stands for its cause, which is no `Exception`. LangGraph does not retry a `RuntimeError`."""


async def without_exit(work: Awaitable[T]) -> T:
    """Await a graph's code, and turn whatever would end the process into an ordinary error."""
    try:
        return await work
    except (Exception, asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        raise Exited(f"The graph raised {error!r}.") from error


class RunTasks:
    def __init__(self) -> None:
        self.jobs: set[Future[None]] = set()

    def start(self, work: Coroutine[object, None, T]) -> asyncio.Task[T]:
        """Start a task that belongs here, as does all that it starts."""
        context = copy_context()
        context.run(_current.set, self)
        return asyncio.create_task(work, context=context)

    async def finish_threads(self) -> bool:
        """Wait for the jobs that are in a thread, if any. Those that wait for one never start."""
        running = [asyncio.wrap_future(job) for job in self.jobs.copy() if not job.cancel()]
        if running:
            await asyncio.wait(running)
        return bool(running)


class _Tasks:
    def __init__(self, inner: Callable[..., asyncio.Future[object]] | None) -> None:
        self._inner = inner or (lambda loop, work, **named: asyncio.Task(work, loop=loop, **named))

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **named: Any) -> Any:
        context = named.get("context")
        run_tasks = _current.get() if context is None else context.get(_current)
        if run_tasks is None or not asyncio.iscoroutine(work):
            return self._inner(loop, work, **named)
        task = self._inner(loop, without_exit(paced(work)), **named)
        # A task that is cancelled before its first step never reaches the work.
        task.add_done_callback(lambda _: work.close())
        return task


@contextmanager
def spare_threads() -> Iterator[None]:
    """For work that synchronous nodes wait on: they may hold all of the loop's own threads."""
    token = _uses_spares.set(True)
    try:
        yield
    finally:
        _uses_spares.reset(token)


class _Threads(ThreadPoolExecutor):
    """Each caller has threads of its own, so one's slow nodes hold up no other's, nor a request."""

    def __init__(self) -> None:
        super().__init__(MOST_THREADS, "asyncio")
        self._shares: Shares[Lane, Job] = Shares(
            MOST_THREADS, reserve=MOST_THREADS, least=THREADS_A_LANE
        )
        self._sharing = threading.Lock()

    def submit(self, call: Callable[..., T], /, *arguments: object, **named: object) -> Future[T]:
        if _uses_spares.get():
            return _SPARES.submit(call, *arguments, **named)
        # Apart from the job, so that holding a job back does not fail the step that waits for it.
        result: Future[T] = Future()

        def work() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(call(*arguments, **named))
                except BaseException as error:
                    result.set_exception(error)

        job: Future[None] = Future()
        if run_tasks := _current.get():
            run_tasks.jobs.add(job)
            job.add_done_callback(run_tasks.jobs.discard)
        with self._sharing:
            self._shares.add((current_owner.get(), run_tasks is not None), (job, work))
            taken = self._shares.take()
        if taken:
            super().submit(self._work_through, [taken])
        return result

    def _work_through(self, given: list[tuple[Lane, Job]]) -> None:
        # Taken out of a list, or the pool would keep the first job's data until the last has ended.
        taken: tuple[Lane, Job] | None = given.pop()
        while taken:
            lane, (job, work) = taken
            if job.set_running_or_notify_cancel():
                work()
                job.set_result(None)
            with self._sharing:
                self._shares.release(lane)
                taken = self._shares.take()


def prepare_loop() -> None:
    """Have the running loop tell the tasks and threads of a run from any others."""
    loop = asyncio.get_running_loop()
    if not isinstance(loop.get_task_factory(), _Tasks):
        loop.set_task_factory(_Tasks(loop.get_task_factory()))
        loop.set_default_executor(_Threads())
