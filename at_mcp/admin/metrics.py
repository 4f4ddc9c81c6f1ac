"""Prometheus metrics."""

from collections.abc import AsyncIterable, Callable, Iterator
from itertools import chain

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

    async def render(self, batches: AsyncIterable[list[Json]], stream: Json | None) -> bytes:
        """Each batch of rows is written as it comes, so that thousands are never held at once."""
        families = [[_text(each)] for each in _of_accounts([])]
        async for rows in batches:
            for pieces, each in zip(families, _of_accounts(rows), strict=True):
                pieces.append(_text(each).removeprefix(pieces[0]))
        last = map(_text, _of_the_stream(stream)) if stream else ()
        return b"".join([generate_latest(self._registry), *chain(*families), *last])


@frozen
class _Family:
    """A collector of one metric."""

    _metric: Metric

    def collect(self) -> Iterator[Metric]:
        yield self._metric


def _text(metric: Metric) -> bytes:
    """Its heading, and then its samples."""
    return generate_latest(_Family(metric))


def _of_accounts(rows: list[Json]) -> Iterator[Metric]:
    for name, (meaning, read) in _OF_AN_ACCOUNT.items():
        gauge = GaugeMetricFamily(f"at_mcp_{name}", meaning, labels=["account"])
        for row in rows:
            gauge.add_metric([row["id"]], read(row) or 0)
        yield gauge
    logins = CounterMetricFamily("at_mcp_logins", "Password logins.", labels=["account"])
    stalled = GaugeMetricFamily(
        "at_mcp_delivery_stalled_since_seconds",
        "When a failing lane first failed, with its receiver's last answer.",
        labels=["account", "reason"],
    )
    for row in rows:
        logins.add_metric([row["id"]], row["login_count"])
        if lane := row["delivery"]:
            stalled.add_metric([row["id"], lane["reason"]], parse_time(lane["since"]))
    yield from (logins, stalled)


def _of_the_stream(stream: Json) -> Iterator[Metric]:
    for name, meaning in _OF_THE_STREAM.items():
        if stream[name] is not None:
            yield GaugeMetricFamily(f"at_mcp_stream_{name}", meaning, stream[name])
    yield CounterMetricFamily(
        "at_mcp_stream_skipped", "Malformed stream events.", stream["skipped"]
    )
