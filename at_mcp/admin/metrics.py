"""Prometheus metrics."""

from collections.abc import Callable, Iterator

from attrs import frozen
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.toolkit.invocation import Outcome

_Reading = Callable[[Json], float | None]
_OF_AN_ACCOUNT: dict[str, tuple[str, _Reading]] = {
    "account_ready": ("Whether it is logged in and connected.", lambda row: row["ready"]),
    "account_in_trouble": (
        "Whether it cannot work, or its events are stuck.",
        lambda row: row["trouble"] is not None,
    ),
    "write_quota_used": ("Publishing writes in this window.", lambda r: r["write_quota"]["used"]),
    "write_quota_limit": ("Publishing writes allowed.", lambda r: r["write_quota"]["limit"]),
    "outbox_pending": ("Events not yet accepted.", lambda row: row["inbound"]["pending"]),
    "outbox_set_aside": ("Events that were skipped.", lambda row: row["inbound"]["set_aside"]),
    "outbox_full": ("Whether collection is held.", lambda row: row["inbound"]["full"]),
    "outbox_oldest_seconds": (
        "Age of the oldest pending event.",
        lambda row: row["inbound"]["oldest_seconds"] or 0,
    ),
    "delivery_stalled": ("Whether its lane is failing.", lambda row: row["delivery"] is not None),
}
_OF_THE_STREAM = {
    "connected": "Whether Jetstream is connected.",
    "lag_seconds": "How far the stream is behind.",
}


class Metrics:
    """The daemon's metrics: calls are counted as they end, and the rest is read at each scrape."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._calls = Counter(
            "at_mcp_calls", "Tool calls.", ("tool", "code"), registry=self._registry
        )
        self._seconds = Histogram(
            "at_mcp_call_seconds",
            "Time to answer a tool call.",
            ("tool",),
            buckets=(0.025, 0.1, 0.25, 1, 2.5, 10, 20),
            registry=self._registry,
        )

    def observe(self, outcome: Outcome) -> None:
        tool = outcome.tool.name
        self._calls.labels(tool, outcome.error.code.name if outcome.error else "ok").inc()
        self._seconds.labels(tool).observe(outcome.seconds)

    def render(self, rows: list[Json], stream: Json | None) -> bytes:
        # One by one, since the lines of all would be held as strings at once.
        families = map(_Family, _Status(rows, stream).families())
        return b"".join([generate_latest(self._registry), *map(generate_latest, families)])


@frozen
class _Family:
    """A collector of one metric."""

    _metric: Metric

    def collect(self) -> Iterator[Metric]:
        yield self._metric


@frozen
class _Status:
    """One reading of the accounts' status and the stream's, as Prometheus metrics."""

    _rows: list[Json]
    _stream: Json | None

    def families(self) -> Iterator[Metric]:
        for name, (meaning, read) in _OF_AN_ACCOUNT.items():
            gauge = GaugeMetricFamily(f"at_mcp_{name}", meaning, labels=["account"])
            for row in self._rows:
                gauge.add_metric([row["id"]], read(row) or 0)
            yield gauge
        logins = CounterMetricFamily("at_mcp_logins", "Password logins.", labels=["account"])
        stalled = GaugeMetricFamily(
            "at_mcp_delivery_stalled_since_seconds",
            "When a failing lane first failed, with its receiver's last answer.",
            labels=["account", "reason"],
        )
        for row in self._rows:
            logins.add_metric([row["id"]], row["login_count"])
            if lane := row["delivery"]:
                stalled.add_metric([row["id"], lane["reason"]], parse_time(lane["since"]))
        yield from (logins, stalled)
        if self._stream is not None:
            for name, meaning in _OF_THE_STREAM.items():
                if self._stream[name] is not None:
                    yield GaugeMetricFamily(f"at_mcp_stream_{name}", meaning, self._stream[name])
            yield CounterMetricFamily(
                "at_mcp_stream_skipped", "Malformed stream events.", self._stream["skipped"]
            )
