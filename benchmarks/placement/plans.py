"""How long each goal takes to plan, on crowded nodes of 256 CPUs and 200 pods."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from random import Random
from time import process_time
from typing import Any

from msgspec.structs import replace

from benchmarks.placement.setting import PODS, Targets, empty, header, row
from numaledger import Allocate, CpuSet, Pod, Refused, Request, State, Term
from numaledger.policies import place, rebalance
from numaledger.policies.plans import Plan, consolidate, evacuate, fit, isolate, undo
from numaledger.store.shapes import GIB, SHAPES

TARGET_MS = 50
Goal = Callable[[], Plan]


def times() -> Targets:
    header(
        "Goal, on 256 CPUs with 200 pods", "Cases", "No plan", "Cut short", "Median ms", "Worst ms"
    )
    runs: dict[str, list[tuple[float, bool, bool]]] = {}
    for state in nodes().values():
        for name, goal in goals(state):
            runs.setdefault(name, []).append(timed(goal))
    for name, cases in runs.items():
        ms, failed, cut_short = zip(*sorted(cases), strict=True)
        row(name, len(cases), sum(failed), sum(cut_short), ms[len(ms) // 2], ms[-1])
    worst = max(max(cases)[0] for cases in runs.values())
    return {f"every plan in under {TARGET_MS} ms: {worst} at worst": worst < TARGET_MS}


def timed(goal: Goal) -> tuple[float, bool, bool]:
    """The CPU time in milliseconds, whether there was no plan, and whether it was cut short."""
    started = process_time()
    try:
        failed, exhaustive = False, goal().exhaustive
    except Refused as error:
        failed, exhaustive = True, error.numbers["exhaustive"]
    return round(1000 * (process_time() - started), 1), failed, not exhaustive


def nodes() -> dict[str, State]:
    return {
        "one CPU each": scattered([1] * PODS),
        "1 to 4 CPUs, split": scattered([4] * 6 + [2] * 24 + [1] * 170),
        "with memory, terms, some immovable": scattered([2] * 30 + [1] * 170, particular=True),
        "4 CPUs free": scattered([2] * 50 + [1] * 150, particular=True),
        "160 shared, 40 placed": churned(),
        "all with required terms": choosy(),
    }


def scattered(sizes: list[int], particular: bool = False) -> State:
    """Pods on CPUs drawn at random, which is as hard as a node gets."""
    random, state = Random(0), empty(SHAPES["2s-256"]())
    cpus = random.sample([*state.free], sum(sizes))
    for number, size in enumerate(sizes):
        request = _request(f"pod-{number}", size)
        if particular:
            terms = (Term({"app": f"app-{number % 20}"}, required=False),) * (number % 10 == 0)
            memory, movable = random.randint(64, 1024) * 2**20, random.random() < 0.8
            request = replace(request, memory=memory, anti_affinity=terms, movable=movable)
        request = replace(request, pod=replace(request.pod, labels={"app": f"app-{number % 20}"}))
        state = state.after(Allocate(request, CpuSet(cpus.pop() for _ in range(size))))
    return state


def churned() -> State:
    random, state = Random(0), empty(SHAPES["2s-256"]())
    for number in range(PODS):
        request = _request(f"pod-{number}", random.choice([2, 3, 4, 6, 8, 12]), numa="single")
        pooled = _request(f"pod-{number}", 0.05, qos="shared")
        state = state.after(*place(state, request if number < 40 else pooled))
    return state


def choosy() -> State:
    """Groups of four, that must be on one socket or on different nodes."""
    state, numbers = empty(SHAPES["2s-256"]()), count()
    while len(state.allocations) < PODS:
        number = next(numbers)
        labels = {"app": f"app-{number // 4}"}
        pod = Pod(f"pod-{number}", "bench", f"pod-{number}", labels)
        near, apart = (Term(labels, zone="socket"),), (Term(labels),)
        terms: dict[str, Any] = {"anti_affinity": apart} if number // 4 % 4 else {"affinity": near}
        state = state.after(*place(state, Request(pod, 1, numa="single", memory=GIB // 2, **terms)))
    return state


def goals(state: State) -> Iterator[tuple[str, Goal]]:
    """Each goal in easy and hard forms, with some that no plan reaches."""
    topology, free = state.topology, state.free
    roomiest = max(len(free & node.cpus) for node in topology.cpu_nodes)
    for more in (1, 2, 4, 8):
        for cores in ("pack", "whole"):
            cpus = roomiest + more + (roomiest + more) % 2 * (cores == "whole")
            request = _request("new", cpus, numa="single", cores=cores)
            yield from (_case(fit, state, request, most) for most in (2, 8))
    yield _case(fit, state, _request("new", 1, numa="single", memory=56 * GIB), 8)
    yield _case(fit, state, _request("new", 4, numa="exclusive"), 32)
    yield _case(consolidate, state)
    for uid in ("pod-0", "pod-1", "pod-7", "pod-39"):
        yield _case(consolidate, state, uid)
        yield _case(isolate, state, uid)
    for closing in (topology.cores[5], topology.l3[3], topology.node(1).cpus, topology.sockets[1]):
        yield _case(evacuate, state, closing)
    first, *others = topology.numa_nodes
    shrunk = replace(topology, numa_nodes=(replace(first, memory=8 * GIB), *others))
    yield _case(evacuate, state.after(replace(state.config, topology=shrunk)))
    try:
        plan = evacuate(state, numa_node=1)
    except Refused:
        return
    events, after = state.preview(rebalance(state, plan.moves, "to be undone", plan.cordoned))
    yield _case(undo, after, events, state)


def _case(goal: Callable[..., Plan], state: State, *arguments: object) -> tuple[str, Goal]:
    """On a copy of the state, which has cached nothing yet."""
    return goal.__name__, partial(goal, state.after(), *arguments)


def _request(name: str, cpus: float, **fields: Any) -> Request:
    return Request(Pod(name, "bench", name), cpus, **fields)
