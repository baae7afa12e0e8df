"""Starting, measuring and ending the benchmark's own processes."""

import asyncio
import contextlib
import ipaddress
import socket
import subprocess

import psutil

from benchmarks.speed.errors import Failure


class Family:
    """A process with all its children."""

    def __init__(self, pid):
        self._root = psutil.Process(pid)

    def check_on_loopback(self):
        for sockets in self._each(psutil.Process.net_connections):
            for host, _ in (s.laddr for s in sockets if s.status == psutil.CONN_LISTEN):
                if not ipaddress.ip_address(host).is_loopback:
                    raise Failure(f"listens on {host}, which is not loopback")

    def count_connected(self, port):
        """How many of the processes have accepted a connection on the port."""
        return sum(
            any(s.laddr.port == port and s.status == psutil.CONN_ESTABLISHED for s in sockets)
            for sockets in self._each(psutil.Process.net_connections)
        )

    def cpu_seconds(self):
        """User and system time, that of children which have ended included."""
        return sum(sum(times[:4]) for times in self._each(psutil.Process.cpu_times))

    def megabytes(self):
        return sum(memory.rss for memory in self._each(psutil.Process.memory_info)) / 1e6

    def _each(self, read):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (self._root, *self._root.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    yield read(process)


class Process(Family):
    """A program that is started here. What it prints goes to the file `log`."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("ab") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
            self.popen = subprocess.Popen(list(map(str, command)), **options)
        super().__init__(self.popen.pid)

    def check_alive(self):
        if (code := self.popen.poll()) is not None:
            last_words = self.log.read_text(encoding="utf-8", errors="replace")[-300:]
            raise Failure(f"exited with {code}: {last_words}")

    async def stop(self, grace_seconds=0):
        """Send SIGTERM, and kill whatever is left after the grace."""
        family = list(self._each(lambda process: process))
        try:
            self.popen.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self.popen.wait, grace_seconds)
        finally:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.popen.wait()


async def output_of(*command, given="", timeout=300, **options):
    """Run a program to its end, and return what it printed."""
    done = await asyncio.to_thread(
        subprocess.run,
        list(map(str, command)),
        input=given,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        **options,
    )
    if done.returncode:
        raise Failure(f"exited with {done.returncode}: {(done.stderr or done.stdout)[-300:]}")
    return done.stdout


async def until_ready(process, probe, seconds):
    """Call `probe` until it no longer fails."""
    try:
        async with asyncio.timeout(seconds):
            while True:
                process.check_alive()
                with contextlib.suppress(OSError, Failure):
                    return await probe()
                await asyncio.sleep(0.01)
    except TimeoutError:
        raise Failure(f"not ready after {seconds:g} s") from None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
