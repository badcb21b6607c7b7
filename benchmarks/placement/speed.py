"""How long the built-in placement takes on a crowded node, and on ever larger ones."""

from random import Random

from benchmarks.placement.setting import LOAD, MODES, PODS, Targets, empty, header, row
from numaledger import Allocate, CpuSet, Pod, Request, State
from numaledger.policies import place
from numaledger.policies.simulation import simulate
from numaledger.policies.traces import synthetic
from numaledger.store.shapes import SHAPES, grid

TARGET_US = 100
NODE_COUNTS = (2, 4, 8, 16, 32, 64)  # Of 32 CPUs each.


def crowded() -> dict[str, State]:
    """Two ways for 256 CPUs to hold 200 pods before the churn adds its own."""
    start = empty(SHAPES["2s-256"]())
    pods = [Pod(f"resident-{number}", "bench", f"resident-{number}") for number in range(PODS)]
    scattered = zip(pods, Random(0).sample([*start.free], PODS), strict=True)
    return {
        "shared": start.after(*(Allocate(Request(pod, 0.01, "shared")) for pod in pods)),
        "dedicated, one CPU each, scattered": start.after(
            *(Allocate(Request(pod, 1), CpuSet([cpu])) for pod, cpu in scattered)
        ),
    }


def medians_us(start: State, arrivals: int) -> list[float]:
    """For each of `MODES`, the median time that the built-in policy takes to answer."""
    traces = (synthetic(start, arrivals=arrivals, load=LOAD, numa=numa) for numa in MODES)
    return [simulate(start, trace, {"": place}).scores[""].median_us or 0 for trace in traces]


def when_crowded(arrivals: int) -> Targets:
    header(f"256 CPUs, with {PODS} pods that are", *(f"`{numa}`, median µs" for numa in MODES))
    worst = 0.0
    for name, start in crowded().items():
        row(name, *(medians := medians_us(start, arrivals)))
        worst = max(worst, *medians)
    target = f"a median under {TARGET_US} µs on 256 CPUs with {PODS} pods"
    return {f"{target}: {worst} at worst": worst < TARGET_US}


def by_machine_size(arrivals: int) -> Targets:
    header("CPUs", "NUMA nodes", *(f"`{numa}`, median µs" for numa in MODES))
    costs = {}
    for nodes in NODE_COUNTS:
        topology = grid(sockets=2, nodes_per_socket=nodes // 2, l3_per_node=2, cores_per_l3=8)
        row(len(topology.online), nodes, *(medians := medians_us(empty(topology), arrivals)))
        costs[nodes] = max(medians)
    small, large = NODE_COUNTS[0], NODE_COUNTS[-1]
    figures = f"{costs[large] / costs[small]:.1f} times the cost on {large // small} times the CPUs"
    linear = all(cost / nodes <= costs[small] / small for nodes, cost in costs.items())
    return {f"cost grows no faster than the machine: {figures}": linear}
