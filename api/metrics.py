"""Prometheus metrics. None has a pod in its labels, so their number stays fixed."""

import threading
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ..kube.heartbeat import Heartbeat
from ..policies.figures import fragmentation, largest_free
from ..store.decisions import KINDS, Refuse
from ..store.ledger import Ledger
from ..store.request import Qos
from ..store.state import State
from .enforcement import Actual, Enforcement, Status, heartbeat_for

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# The built-in refusals' series exist from the start, so that `increase` sees the first of each.
CODES = (
    *("unknown_node", "insufficient_cpus", "insufficient_memory", "fragmented", "cores"),
    *("shared_pool", "affinity", "anti_affinity", "exclusive"),
)
LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics(Collector):
    """Counts come from the log, so they include what other processes wrote."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._counted = ledger, ledger.seq
        self._kinds, self._codes = (
            Counter(dict.fromkeys(KINDS, 0)),
            Counter(dict.fromkeys(CODES, 0)),
        )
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
        for event in self._ledger.events(after=max(self._counted, self._ledger.first - 1)):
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
        state = self._ledger.state
        yield from _gauges(state)
        yield from _enforcement(state, heartbeat_for(state, self._ledger.path))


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


def _enforcement(state: State, heartbeat: Heartbeat | None) -> Iterator[Metric]:
    agent = Enforcement.of(state, heartbeat)
    enforced = agent.mode == "enforce" and bool(agent.alive)
    yield GaugeMetricFamily("numaledger_enforced", "Whether a live agent pins pods", enforced)
    if not heartbeat:
        return
    pods = GaugeMetricFamily("numaledger_actual_pods", "Pods by what they have", labels=["status"])
    actuals = (Actual.of(state, uid, heartbeat) for uid in state.allocations)
    statuses = Counter(actual.status for actual in actuals if actual)
    for status in get_args(Status):
        pods.add_metric([status], statuses[status])
    yield pods
    for name, described, value in (
        ("alive", "Whether the agent's heartbeat is recent", agent.alive),
        ("problems", "Things that keep the agent from its work", len(agent.problems)),
        ("api_contact_age_seconds", "Since the API server answered", agent.api_contact_age_seconds),
    ):
        if value is not None:
            yield GaugeMetricFamily(f"numaledger_agent_{name}", described, value)
