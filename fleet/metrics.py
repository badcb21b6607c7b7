"""The collector's metrics. Lag is read from the database, so every collector gives the same."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from ..api.addresses import Address
from . import faults, rota
from .collector import Collector, Outcome
from .database import DatabaseFailed

PREFIX = "numaledger_fleet_"
GAUGES = {
    "lag_seconds": ("seconds", "Since all of this source's log was last in the database"),
    "lag_events": ("events", "That this source has announced, and that are not stored yet"),
}


class Metrics:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def serve(self, address: Address) -> None:
        registry = CollectorRegistry()
        registry.register(self)
        start_http_server(address.port, address.host, registry)

    def collect(self) -> Iterator[Metric]:
        collector = self._collector
        yield CounterMetricFamily(f"{PREFIX}events", "Stored by this collector", collector.events)
        visits = CounterMetricFamily(f"{PREFIX}visits", "By this collector", labels=["outcome"])
        for outcome in get_args(Outcome):
            visits.add_metric([outcome], collector.outcomes[outcome])
        yield visits
        try:
            with collector.database.transaction() as connection:
                rows, up = rota.standing(connection, collector.sources), True
                flagged = {row.name: 0 for row in rows} | faults.open_by_source(connection)
        except DatabaseFailed:
            rows, flagged, up = [], {}, False
        yield GaugeMetricFamily(f"{PREFIX}database_up", "Whether the database answers", up)
        for name, (column, described) in GAUGES.items():
            gauge = GaugeMetricFamily(PREFIX + name, described, labels=["source"])
            for row in rows:
                gauge.add_metric([row.name], float(getattr(row, column)))
            yield gauge
        described = "This source's faults that nobody has accepted"
        gauge = GaugeMetricFamily(f"{PREFIX}faults", described, labels=["source"])
        for source, number in flagged.items():
            gauge.add_metric([source], number)
        yield gauge
