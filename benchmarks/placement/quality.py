"""Splits and refusals under churn, for the built-in placement and the kubelet's rule."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from heapq import nlargest

from benchmarks import kubelet
from benchmarks.placement.setting import LOAD, MODES, Targets, empty, header, row
from numaledger import Allocate, Refuse, Refused, Request, State, Topology
from numaledger.policies import place, rebalance
from numaledger.policies.plans import fit
from numaledger.policies.simulation import simulate
from numaledger.policies.traces import synthetic
from numaledger.store.calls import Policy, decisions_of
from numaledger.store.decisions import Event
from numaledger.store.packing import fewest
from numaledger.store.request import NumaMode

POLICIES: dict[str, Policy] = {"kubelet": kubelet.place, "numaledger": place}
COLUMNS = {
    "refused": "Refused",
    "avoidable": "Avoidable",
    "numa_splits": "NUMA splits",
    "l3_splits": "L3 splits",
    "core_splits": "Core splits",
}

Totals = dict[str, Counter[str]]  # By policy, then by count.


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


def without_plans(topologies: Mapping[str, Topology], seeds: int, arrivals: int) -> Targets:
    print(f"Churn at {LOAD:.0%} load: {seeds} seeds of {arrivals} arrivals, first core reserved.")
    print(f"Each cell is {' / '.join(POLICIES)}. A * marks several L3 groups in a NUMA node.")
    print("An L3 split is forced if no placement without one existed at that moment.")
    header("Machine", "CPUs", "`numa`", *COLUMNS.values())
    overall = {name: Counter[str]() for name in POLICIES}
    by_machine: dict[str, Totals] = {}
    for machine, topology in topologies.items():
        several = has_several_l3_in_a_node(topology)
        for numa in MODES:
            totals = churn(topology, numa, seeds, arrivals)
            row(machine + " *" * several, len(topology.online), numa, *cells(totals))
            for name in POLICIES:
                overall[name].update(totals[name])
            if several:
                by_machine[f"{machine}, {numa}"] = totals
    row("All", "", "", *cells(overall))
    if by_machine:
        by_machine["all those machines"] = {
            name: sum((totals[name] for totals in by_machine.values()), Counter[str]())
            for name in POLICIES
        }
    targets = {}
    for where, totals in by_machine.items():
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
