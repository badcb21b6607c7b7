"""Prometheus metrics. None has a pod in its labels, so their number stays fixed."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from ..kube.heartbeat import Heartbeat
from ..policies.figures import fragmentation, largest_free
from ..store.request import Qos
from ..store.state import State
from .enforcement import Actual, Enforcement, Status, heartbeat_for
from .tally import LATENCY_BUCKETS, Decisions, Latencies
from .web import Node

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Scrape(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from _decisions(self._node.decisions)
        state = self._node.ledger.state
        yield from _gauges(state)
        yield from _enforcement(state, heartbeat_for(state, self._node.ledger.path))
        yield _latency(self._node.latencies)


def _decisions(decisions: Decisions) -> Iterator[Metric]:
    kinds, codes = decisions.counts()
    for name, label, counts in (("decisions", "kind", kinds), ("refusals", "code", codes)):
        described = f"The {name} recorded since the server started"
        family = CounterMetricFamily(f"numaledger_{name}", described, labels=[label])
        for value, number in counts.items():
            family.add_metric([value], number)
        yield family


def _latency(latencies: Latencies) -> Metric:
    family = HistogramMetricFamily(
        "numaledger_request_seconds",
        "Time to answer a call, or to start a stream",
        labels=["method", "route", "status"],
    )
    for route, (*calls, seconds) in latencies.rows().items():
        buckets = zip(map(floatToGoString, LATENCY_BUCKETS), accumulate(calls), strict=True)
        family.add_metric([*map(str, route)], [*buckets], seconds)
    return family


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
