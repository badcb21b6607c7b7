"""Prometheus metrics. None has a pod in its labels, so their number stays fixed."""

import threading
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ..policies.figures import fragmentation, largest_free
from ..store.decisions import KINDS, Refuse
from ..store.ledger import Ledger
from ..store.request import Qos
from ..store.state import State

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics(Collector):
    """Counts come from the log, so they include what other processes wrote."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._counted = ledger, ledger.seq
        self._kinds, self._codes = Counter(dict.fromkeys(KINDS, 0)), Counter[str]()
        self._counting = threading.Lock()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self.latency = Histogram(
            "numaledger_request_seconds",
            "Time to answer a call, or to start a stream",
            ["method", "route", "status"],
            buckets=LATENCY_BUCKETS,
            registry=self._registry,
        )

    def text(self) -> bytes:
        with self._counting:
            return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for event in self._ledger.events(after=self._counted):
            self._kinds[event.kind] += 1
            if isinstance(event, Refuse):
                self._codes[event.code] += 1
            self._counted = event.seq
        for name, label, counts in (
            ("decisions", "kind", self._kinds),
            ("refusals", "code", self._codes),
        ):
            described = f"The {name} recorded since the server started"
            family = CounterMetricFamily(f"numaledger_{name}", described, labels=[label])
            for value, number in counts.items():
                family.add_metric([value], number)
            yield family
        yield from _gauges(self._ledger.state)


def _gauges(state: State) -> Iterator[Metric]:
    cpus = GaugeMetricFamily("numaledger_cpus", "CPUs by use", labels=["numa_node", "use"])
    uses = {
        "free": state.free,
        "dedicated": state.dedicated,
        "shared": state.shared,
        "reclaimed": state.reclaim,
        "withheld": state.withheld,
        "reserved": state.reserved,
        "cordoned": state.cordoned,
    }
    for node in state.topology.cpu_nodes:
        for use, members in uses.items():
            cpus.add_metric([str(node.id), use], len(members & node.cpus))
    pods = GaugeMetricFamily("numaledger_pods", "Pods by class", labels=["qos"])
    for qos in get_args(Qos):
        pods.add_metric([qos], sum(held.qos == qos for held in state.allocations.values()))
    yield from (cpus, pods)
    for name, described, value in (
        ("fragmentation_ratio", "How scattered the free CPUs are, 0 to 1", fragmentation(state)),
        ("largest_free_cpus", "The most free CPUs on one NUMA node", largest_free(state)),
        ("degraded_pods", "Pods for which a fact has broken a rule", len(state.degraded)),
        ("seq", "The last event's number", state.seq),
    ):
        yield GaugeMetricFamily(f"numaledger_{name}", described, value)
