"""What an operator's Prometheus reads. A server counts what its own workers execute."""

from collections.abc import Callable, Iterator
from functools import partial

from langchain_core.messages import AIMessage, ToolMessage
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from stepwell.notes import details_of, notes_of
from stepwell.runs.execution.host import Crew
from stepwell.runs.records import Json
from stepwell.runs.storage.database import Reader
from stepwell.runs.streaming.modes import Namespace

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_STAGES = ("delayed", "queued", "ready", "claimed")


def _of_all_workers(crew: Crew) -> Iterator[Metric]:
    """The counts added up, those of dead workers too, and each worker's own CPU and memory."""
    counted = MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
    # The project's own metrics are in the same files.
    yield from (metric for metric in counted if metric.name.startswith("stepwell_"))
    merged: dict[str, Metric] = {}
    for number, pid in enumerate(crew.processes()):
        for metric in ProcessCollector(pid=partial(int, pid), registry=None).collect():
            samples, metric.samples = metric.samples, []
            labelled = [sample._replace(labels={"worker": str(number)}) for sample in samples]
            merged.setdefault(metric.name, metric).samples += labelled
    yield from merged.values()


class _Listed(list[Metric]):
    def collect(self) -> list[Metric]:
        return self


class Metrics:
    def __init__(self, crew: Crew | None) -> None:
        self._crew = crew
        # A registry of its own, so that an application can mount the server beside its metrics.
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def seconds(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, registry=registry, buckets=_SECONDS)

        self._runs = seconds("stepwell_run_seconds", "Time to execute a run.", "graph", "status")
        self._models = seconds("stepwell_model_seconds", "Time for a model's reply.")
        self._tools = seconds("stepwell_tool_seconds", "Time for a tool call.", "tool", "status")
        self._tokens = Counter("stepwell_tokens", "Model tokens.", ["kind"], registry=registry)

    async def render(self, sql: Reader) -> bytes:
        query = (
            "SELECT stage, count(*) AS runs FROM runs"
            f" WHERE stage IS NOT NULL AND {sql.project.owns} GROUP BY stage"
        )
        counts = {row["stage"]: row["runs"] for row in await sql.all(query)}
        meaning = "Unfinished runs of all the project's processes."
        depth = GaugeMetricFamily("stepwell_queue_depth", meaning, labels=["stage"])
        for stage in _STAGES:
            depth.add_metric([stage], counts.get(stage, 0))
        counted = _of_all_workers(self._crew) if self._crew else self._registry.collect()
        return generate_latest(_Listed([*counted, depth]))

    def count_run(self, graph_id: str, status: str, seconds: float) -> None:
        self._runs.labels(graph_id, status).observe(seconds)

    def update_counter(self) -> Callable[[Namespace, Json], None]:
        """A function that counts the model replies and tool results in one run's updates."""
        subgraph_nodes: set[str] = set()
        counted: set[str | None] = set()

        def count(ns: Namespace, updates: Json) -> None:
            if "__metadata__" in updates:
                return
            if ns:
                subgraph_nodes.update(part.partition(":")[0] for part in ns)
            for node, update in updates.items():
                # A subgraph's node returns the whole conversation, which is counted already.
                if node in subgraph_nodes or not isinstance(update, dict):
                    continue
                messages = update.get("messages")
                for message in messages if isinstance(messages, list) else [messages]:
                    if isinstance(message, AIMessage | ToolMessage) and message.id not in counted:
                        counted.update(filter(None, [message.id]))
                        self._count_message(message)

        return count

    def _count_message(self, message: AIMessage | ToolMessage) -> None:
        if isinstance(message, ToolMessage):
            if isinstance(seconds := details_of(message).get("seconds"), int | float):
                self._tools.labels(message.name, message.status).observe(seconds)
            return
        if isinstance(seconds := notes_of(message).get("seconds"), int | float):
            self._models.observe(seconds)
        if usage := message.usage_metadata:
            cached = usage.get("input_token_details", {}).get("cache_read")
            sent, written = usage["input_tokens"], usage["output_tokens"]
            for kind, tokens in {"input": sent, "output": written, "cached": cached}.items():
                self._tokens.labels(kind).inc(max(tokens or 0, 0))
