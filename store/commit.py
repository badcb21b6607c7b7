"""Turning a policy's decisions into events: complete each, apply it, and judge the result."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from . import rules
from .accounts import Accounts, gist
from .allocation import Allocation
from .cpuset import NO_CPUS
from .decisions import (
    EVENT_TYPES,
    Allocate,
    Configure,
    Event,
    Move,
    NodeCode,
    Observe,
    Reclaim,
    Refuse,
    Release,
    Resize,
)
from .errors import Invalid, Unsafe
from .records import EMPTY, conform, stamp
from .request import Request
from .selectors import Pod
from .shares import bind_memory, cut_slices
from .takeback import dissolve, take_back
from .times import aware
from .words import cpu_list

E = TypeVar("E", bound=Event)
G = TypeVar("G", Allocate, Move, Resize)
MAX_NESTING = 8
_EVENTS, _CHANGES = list[Event], (Move, Resize)


def settle(accounts: Accounts, decisions: Sequence[Event], time: datetime) -> list[Event]:
    """Apply decisions in order, and return the events that record them, not yet stamped.

    The rules hold after each one. Only a run of moves and resizes takes effect all at once, which
    lets pods swap. If this raises, the accounts are half changed and must be thrown away.
    """
    events: list[Event] = []
    changes: list[Move | Resize] = []
    for decision in _own_copies(decisions):
        if isinstance(decision, _CHANGES):
            changes.append(decision)
            continue
        if changes:
            events += _change(accounts, changes)
            changes = []
        stamp(decision, "time", time)
        events += _STEPS[type(decision)](accounts, decision)
    return events + _change(accounts, changes) if changes else events


def is_change(event: Event) -> bool:
    return isinstance(event, _CHANGES)


def _own_copies(decisions: Sequence[Event]) -> list[Event]:
    """Checked copies, which the steps complete in place."""
    for decision in decisions:
        if type(decision) not in EVENT_TYPES:  # A subclass would be stored under a kind of its own.
            raise Invalid(f"a value of type {type(decision).__name__} is not a decision")
    try:
        return conform(decisions, _EVENTS)
    except Invalid:  # One by one, to name the bad one. Or they are only too large together.
        return [conform(decision, type(decision)) for decision in decisions]


def _check_nesting(numbers: object, levels: int = MAX_NESTING) -> None:
    """Whether deep JSON can be read back would depend on the depth of its reader's stack."""
    if isinstance(numbers, dict | list):
        if not levels:
            raise Invalid(f"numbers may be nested at most {MAX_NESTING} deep")
        for inner in numbers.values() if isinstance(numbers, dict) else numbers:
            _check_nesting(inner, levels - 1)


def _allocate(accounts: Accounts, event: Allocate) -> list[Event]:
    stamp(event, "request", request := event.request.coherent())
    uid, before = request.pod.uid, accounts.poolable
    if uid in accounts.allocations:
        raise already_allocated(accounts.allocations[uid])
    accounts.apply(_complete(accounts, event, request))
    returned = _make_way(accounts, event.cpus.mask, request.pod) if accounts.pools else ()
    if not event.fact:
        rules.check_pod(accounts, accounts.allocations[uid])
        if event.cpus.mask:
            rules.check_shared_pool(accounts, before & ~accounts.reclaim)
        if accounts.choosy:
            rules.check_affinity(accounts, uid)
    return [*returned, event]


def already_allocated(held: Allocation) -> Unsafe:
    return Unsafe(
        f"{held.pod} already has an allocation under UID {held.pod.uid}; resize or release it",
        "already_allocated",
    )


def _change(accounts: Accounts, decisions: list[Move | Resize]) -> list[Event]:
    before, events, granted = accounts.copy(), [], 0
    changed = {decision.uid: accounts.allocation(decision.uid) for decision in decisions}
    if len(changed) < len(decisions):
        raise Invalid("a pod can be moved or resized only once in a step")
    chosen = [decision.uid for decision in decisions if not decision.fact]
    for uid in chosen:
        rules.check_changeable(accounts, changed[uid])
    # Every pod leaves before any arrives, so that each finds the memory that the others gave up.
    vacated = accounts.copy()
    for uid in changed:
        vacated.apply(Release(uid))
    for decision in decisions:
        event = _complete_change(vacated, decision, changed[decision.uid], before)
        vacated.apply(Allocate(changed[event.uid].request, memory=event.memory))
        accounts.apply(event)
        events.append(event)
        granted |= (event.cpus - event.previous).mask
    returned = _make_way(accounts, granted, changed[decisions[0].uid].pod)
    for uid in chosen:
        rules.check_pod(accounts, accounts.allocations[uid])
    if chosen:
        rules.check_shared_pool(accounts, before.poolable & ~accounts.reclaim)
        rules.check_affinity_kept(accounts, before, chosen)
    return [*returned, *events]


def _complete_change(
    vacated: Accounts, decision: Move | Resize, held: Allocation, before: Accounts
) -> Move | Resize:
    decision = replace(decision, previous=held.cpus, previous_nodes=held.numa_nodes)
    if isinstance(decision, Resize):
        request = decision.request.coherent()
        if request.qos != held.qos:
            raise Unsafe(f"{held.pod} is {held.qos}, and a resize cannot change that", "size")
        return _complete(vacated, replace(decision, request=request), request, held)
    stays = decision.cpus == held.cpus if held.cpus else decision.numa_nodes == held.numa_nodes
    if not (held.request.movable or stays or decision.fact or any(rules.faults(before, held))):
        raise Unsafe(f"{held.pod} asked not to be moved (movable: false)", "immovable")
    request = decision.amend(held.request).coherent()
    return _complete(vacated, replace(decision, pod=_name(held)), request, held)


def _complete(accounts: Accounts, grant: G, request: Request, held: Allocation | None = None) -> G:
    """Fill in the nodes and withheld CPUs, and the slices and memory unless the policy chose."""
    topology, cpus, nodes = accounts.topology, grant.cpus, grant.numa_nodes
    if request.qos == "dedicated":
        nodes = topology.nodes_of(cpus)
    elif cpus.mask:
        raise Unsafe(f"{request.pod} is {request.qos}: it runs on a pool and owns no CPUs", "size")
    elif nodes:
        nodes = tuple(sorted({topology.node(node).id for node in nodes}))
    stamp(grant, "numa_nodes", nodes)
    if request.containers and not grant.containers:
        before = held.containers if held else EMPTY
        stamp(grant, "containers", cut_slices(topology, request, cpus, before))
    if request.memory and not grant.memory:
        homes = nodes or topology.nodes_of(topology.online)
        stamp(grant, "memory", bind_memory(accounts, homes, request.memory))
    stamp(grant, "withheld", (request.withholds and topology.siblings(cpus)) or NO_CPUS)
    return grant


def _make_way(accounts: Accounts, granted: int, arrival: object) -> list[Reclaim]:
    return _applied(accounts, take_back(accounts, granted, f"taken back for {arrival}"))


def _release(accounts: Accounts, event: Release) -> list[Event]:
    held = accounts.allocation(event.uid)
    stamp(event, "cpus", held.cpus)
    stamp(event, "numa_nodes", held.numa_nodes)
    stamp(event, "pod", _name(held))
    accounts.apply(event)
    if held.request.qos == "reclaimed":
        return [event, *_applied(accounts, dissolve(accounts))]
    if held.cpus.mask & accounts.reclaim:  # What it lent is unowned now, so shared pods come first.
        return [event, *_make_way(accounts, 0, "the shared pool")]
    return [event]


def _reclaim(accounts: Accounts, decision: Reclaim) -> list[Event]:
    _check_nesting(decision.numbers)
    accounts.topology.node(decision.numa_node)
    event = replace(decision, previous=accounts.pools.get(decision.numa_node, NO_CPUS))
    if event.cpus == event.previous:
        return []
    if event.cpus - event.previous:
        rules.check_lendable(accounts)
    before = accounts.shared
    accounts.apply(event)
    rules.check_reclaim(accounts, event)
    rules.check_shared_pool(accounts, before)
    return [event]


def _refuse(accounts: Accounts, decision: Refuse) -> list[Event]:
    _check_nesting(decision.numbers)
    event = replace(decision, request=decision.request.coherent())
    if accounts.refusals.get(event.pod.uid) == gist(event):
        return []
    return _applied(accounts, [event])


def _observe(accounts: Accounts, decision: Observe) -> list[Event]:
    if (decision.uid is None) != (decision.code in get_args(NodeCode)):
        codes = ", ".join(get_args(NodeCode))
        raise Invalid(f"an observation has either a pod's UID or one of the codes {codes}")
    since = decision.since and aware(decision.since)
    # The state keeps the reason, so it cannot be left for the log to fill in.
    event = replace(decision, since=since, pod=None, reason=decision.reason or "as it was found")
    if event.uid is not None:
        held = accounts.allocation(event.uid)
        wanted = accounts.container_cpus(held, event.container)
        code = event.code or ("agreed" if event.cpus == wanted else "drift")
        event = replace(event, code=code, wanted=wanted, pod=_name(held))
    return _applied(accounts, [event])


def _configure(accounts: Accounts, decision: Configure) -> list[Event]:
    old, topology = accounts.config, decision.topology
    topology.check()
    named = (decision.reserved - old.reserved) | (decision.cordoned - old.cordoned)
    if missing := named - topology.online:
        raise Invalid(f"this machine has CPUs {topology.online} online, not {cpu_list(missing)}")
    fact = (topology, decision.boot_id) != (old.topology, old.boot_id)
    event = replace(decision, fact=fact, log_id=old.log_id)
    # The machine is as it is. Only what the new settings add to that is judged.
    accounts.apply(replace(old, topology=topology))
    before = accounts.copy()
    accounts.apply(event)
    returned = _make_way(accounts, 0, "the new machine or settings")
    rules.check_settings(accounts, before)
    return [*returned, event]


def _applied(accounts: Accounts, events: list[E]) -> list[E]:
    for event in events:
        accounts.apply(event)
    return events


def _name(held: Allocation) -> Pod:
    """The pod without its labels, which its allocate event has."""
    pod = held.request.pod
    return Pod(pod.uid, pod.namespace, pod.name) if pod.labels else pod


_STEPS: Mapping[type, Callable[[Accounts, Any], Sequence[Event]]] = {
    Allocate: _allocate,
    Release: _release,
    Reclaim: _reclaim,
    Refuse: _refuse,
    Observe: _observe,
    Configure: _configure,
}
