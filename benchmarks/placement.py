"""The built-in placement against the kubelet's rule: splits, refusals, plans and their times."""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from heapq import nlargest
from random import Random
from time import process_time

from benchmarks import kubelet, plans
from numaledger import Allocate, CpuSet, LedgerError, Pod, Refuse, Refused, Request, State, Topology
from numaledger.policies import place, rebalance
from numaledger.policies.plans import fit
from numaledger.policies.simulation import simulate
from numaledger.policies.traces import synthetic
from numaledger.store.calls import Policy, decisions_of
from numaledger.store.decisions import Event
from numaledger.store.packing import fewest
from numaledger.store.request import NumaMode
from numaledger.store.shapes import SHAPES, grid
from tests.machines import REAL_MACHINES, SHARED_DATA, real_machine

POLICIES: dict[str, Policy] = {"kubelet": kubelet.place, "numaledger": place}
MODES: tuple[NumaMode, ...] = ("single", "prefer")
COLUMNS = {
    "refused": "Refused",
    "avoidable": "Avoidable",
    "numa_splits": "NUMA splits",
    "l3_splits": "L3 splits",
    "core_splits": "Core splits",
}
LOAD, FEWEST_CPUS, PODS, TARGET_US = 0.8, 8, 200, 100
PLAN_TARGET_MS = 50
NODE_COUNTS = (2, 4, 8, 16, 32, 64)  # Of 32 CPUs each.

Totals = dict[str, Counter[str]]  # By policy, then by count.
Targets = dict[str, bool]


def machines(folders: Sequence[str]) -> dict[str, Topology]:
    if folders:
        return {folder: Topology.from_sysfs(folder) for folder in folders}
    if (SHARED_DATA / "machines").is_dir():
        return {name: real_machine(name) for name in REAL_MACHINES}
    return {name: shape() for name, shape in SHAPES.items()}


def empty(topology: Topology) -> State:
    return State.empty(topology, reserved=topology.cores[0])


def has_several_l3_in_a_node(topology: Topology) -> bool:
    return any(sum(bool(l3 & node.cpus) for l3 in topology.l3) > 1 for node in topology.cpu_nodes)


def must_split_l3(start: State, state: State, request: Request) -> bool:
    """Whether the free CPUs now need more L3 groups for this pod than those of `start` did."""
    topology, cpus = state.topology, int(request.cpus)
    least = fewest([len(group & start.free) for group in topology.l3], cpus)
    scopes = [n.cpus for n in topology.cpu_nodes] if request.numa == "single" else [topology.online]
    rooms = ([len(group & scope & state.free) for group in topology.l3] for scope in scopes)
    return bool(topology.l3) and all(sum(nlargest(least, room)) < cpus for room in rooms)


def counting(
    policy: Policy, start: State, counts: Counter[str], state: State, request: Request
) -> list[Event]:
    """The policy's decisions, with a count of the L3 splits that it had no way to avoid."""
    decisions = decisions_of(policy, state, (request,))
    if any(isinstance(one, Allocate) and one.cpus for one in decisions):
        counts["l3_forced"] += must_split_l3(start, state, request)
    return decisions


def churn(
    topology: Topology,
    numa: NumaMode,
    seeds: int,
    arrivals: int,
    policies: Mapping[str, Policy] = POLICIES,
) -> Totals:
    """Each policy's counts, summed over the seeds."""
    start, totals = empty(topology), {name: Counter[str]() for name in policies}
    watched = {name: partial(counting, one, start, totals[name]) for name, one in policies.items()}
    for seed in range(seeds):
        trace = synthetic(start, seed=seed, arrivals=arrivals, load=LOAD, numa=numa)
        for name, score in simulate(start, trace, watched).scores.items():
            if score.first_fault:
                raise SystemExit(f"{name} gave no sound answer: {score.first_fault}")
            totals[name].update({column: getattr(score, column) for column in (*COLUMNS, "moves")})
    return totals


def quality(topologies: Mapping[str, Topology], seeds: int, arrivals: int) -> Targets:
    print(f"Churn at {LOAD:.0%} load: {seeds} seeds of {arrivals} arrivals, first core reserved.")
    print(f"Each cell is {' / '.join(POLICIES)}. A * marks several L3 groups in a NUMA node.")
    print("An L3 split is forced if no placement without one existed at that moment.")
    header("Machine", "CPUs", "`numa`", *COLUMNS.values())
    overall = {name: Counter[str]() for name in POLICIES}
    cached: dict[str, Totals] = {}
    for machine, topology in topologies.items():
        several = has_several_l3_in_a_node(topology)
        for numa in MODES:
            totals = churn(topology, numa, seeds, arrivals)
            row(machine + " *" * several, len(topology.online), numa, *cells(totals))
            for name in POLICIES:
                overall[name].update(totals[name])
            if several:
                cached[f"{machine}, {numa}"] = totals
    row("All", "", "", *cells(overall))
    if cached:
        cached["all those machines"] = {
            name: sum((totals[name] for totals in cached.values()), Counter[str]())
            for name in POLICIES
        }
    targets = {}
    for where, totals in cached.items():
        ours, theirs = against(totals, "l3_splits")
        forced = against(totals, "l3_forced")
        figures = f"{ours} ({forced[0]} forced) against {theirs} ({forced[1]} forced)"
        targets[f"at most half the kubelet's L3 splits on {where}: {figures}"] = 2 * ours <= theirs
    ours, theirs = against(overall, "avoidable")
    return targets | {f"fewer avoidable refusals in all: {ours} against {theirs}": ours < theirs}


def place_or_fit(state: State, request: Request) -> list[Event]:
    """`place`, after a plan of at most two moves if it takes that."""
    decisions = place(state, request)
    with suppress(Refused):
        if isinstance(decisions[-1], Refuse):
            moves = rebalance(state, fit(state, request, max_moves=2).moves, "to make room")
            return [*moves, *place(state.after(*moves), request)]
    return decisions


def with_plans(topologies: Mapping[str, Topology], seeds: int, arrivals: int) -> Targets:
    """Only `single` is run, as `prefer` is refused only when the machine is full."""
    policies = {"kubelet": kubelet.place, "numaledger": place_or_fit}
    header("Machine, with `fit` plans", *COLUMNS.values(), "Moves")
    overall = {name: Counter[str]() for name in policies}
    for machine, topology in topologies.items():
        totals = churn(topology, "single", seeds, arrivals, policies)
        row(machine, *cells(totals), totals["numaledger"]["moves"])
        for name in policies:
            overall[name].update(totals[name])
    row("All", *cells(overall), overall["numaledger"]["moves"])
    ours, theirs = against(overall, "avoidable")
    target = "with `fit`, at most a fifth of the kubelet's avoidable refusals"
    return {f"{target}: {ours} against {theirs}": 5 * ours <= theirs}


def against(totals: Totals, column: str) -> tuple[int, int]:
    return totals["numaledger"][column], totals["kubelet"][column]


def cells(totals: Totals) -> list[str]:
    return [" / ".join(str(counts[column]) for counts in totals.values()) for column in COLUMNS]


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


def speed(arrivals: int) -> Targets:
    header(f"256 CPUs, with {PODS} pods that are", *(f"`{numa}`, median µs" for numa in MODES))
    worst = 0.0
    for name, start in crowded().items():
        row(name, *(medians := medians_us(start, arrivals)))
        worst = max(worst, *medians)
    target = f"a median under {TARGET_US} µs on 256 CPUs with {PODS} pods"
    return {f"{target}: {worst} at worst": worst < TARGET_US}


def growth(arrivals: int) -> Targets:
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


def plan_times() -> Targets:
    header(
        "Goal, on 256 CPUs with 200 pods", "Cases", "No plan", "Cut short", "Median ms", "Worst ms"
    )
    runs: dict[str, list[tuple[float, bool, bool]]] = {}
    for state in plans.nodes().values():
        for name, goal in plans.goals(state):
            runs.setdefault(name, []).append(timed(goal))
    for name, cases in runs.items():
        times, failed, cut_short = zip(*sorted(cases), strict=True)
        row(name, len(cases), sum(failed), sum(cut_short), times[len(times) // 2], times[-1])
    worst = max(max(cases)[0] for cases in runs.values())
    return {f"every plan in under {PLAN_TARGET_MS} ms: {worst} at worst": worst < PLAN_TARGET_MS}


def timed(goal: plans.Goal) -> tuple[float, bool, bool]:
    """The CPU time in milliseconds, whether there was no plan, and whether it was cut short."""
    started = process_time()
    try:
        failed, exhaustive = False, goal().exhaustive
    except Refused as error:
        failed, exhaustive = True, error.numbers["exhaustive"]
    return round(1000 * (process_time() - started), 1), failed, not exhaustive


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*values: object) -> None:
    print("|", " | ".join(map(str, values)), "|", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="python -m benchmarks.placement", description=__doc__)
    parser.add_argument("sysfs", nargs="*", help="folders that stand for a machine's /sys")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--arrivals", type=int, default=1000, help="for each seed")
    options = parser.parse_args(arguments)
    if min(options.seeds, options.arrivals) < 1:
        parser.error("--seeds and --arrivals start at 1")
    try:
        topologies = machines(options.sysfs)
    except LedgerError as error:
        parser.error(str(error))
    for name, topology in [*topologies.items()]:
        if not kubelet.is_even(topology):
            why = "its cores or sockets differ in size, so the kubelet's rule can give busy CPUs"
        elif len(topology.online) < FEWEST_CPUS:
            why = f"it has fewer than {FEWEST_CPUS} CPUs"
        else:
            continue
        print(f"Left out {name}: {why}.")
        del topologies[name]
    targets = quality(topologies, options.seeds, options.arrivals)
    targets |= with_plans(topologies, options.seeds, options.arrivals) | plan_times()
    # The largest machine takes several hundred arrivals to fill.
    targets |= speed(2 * options.arrivals) | growth(2 * options.arrivals)
    print()
    for target, met in targets.items():
        print(f"- {'Met' if met else 'MISSED'}: {target}")


if __name__ == "__main__":
    main()
