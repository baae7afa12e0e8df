"""How much work each section does. `--set NAME=VALUE` changes one size."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    rounds: int = 3
    alone_seconds: float = 1.0
    """For how long one client starts run after run."""
    clients: int = 64
    load_seconds: float = 3.0
    """For how long the clients start new runs. Every run that was started is waited for."""
    burst_runs: int = 200
    burst_rounds: int = 1
    """In how many rounds the slow runs are made. They take ten seconds on each server."""
    think_seconds: float = 1.0
    paced_clients: int = 100
    """For the hold on a token. Paced throughput takes as many more as keep each server busy."""
    most_paced_clients: int = 1_000
    pace_seconds: float = 0.02
    tokens: int = 100
    tokens_per_chunk: int = 1
    """Of tokens that are sent at once, how many share an HTTP chunk."""
    turns: int = 100
    settle_seconds: float = 3.5
    """The wait for events to expire."""
    streams: int = 2_000
    long_turns: int = 1_000
    threads: int = 100_000
    endurance_runs: int = 20_000
    large: float = 1.0
    """Scales the large inputs of the timing table."""
    sample_seconds: float = 0.1
    """For how long an entry of the timing table is repeated."""
    patience_seconds: float = 45.0
    """After this long without an answer, a server has failed."""

    def scaled(self, count):
        return max(round(count * self.large), 1)


TINY = Sizes(
    rounds=1,
    alone_seconds=0.05,
    clients=3,
    load_seconds=0.05,
    burst_runs=3,
    think_seconds=0.02,
    paced_clients=2,
    most_paced_clients=4,
    pace_seconds=0.002,
    tokens=20,
    turns=4,
    settle_seconds=0.0,
    streams=10,
    long_turns=10,
    threads=100,
    endurance_runs=20,
    large=0.01,
    sample_seconds=0.0,
)
"""Enough to show that everything works. Its figures mean nothing."""
