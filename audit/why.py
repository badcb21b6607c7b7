"""Why an event came out as it did."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile

from msgspec import Struct

from ..store.cpuset import CpuSet
from ..store.decisions import Allocate, Event, Grant, Move, Refuse, Resize
from ..store.errors import NotFound
from ..store.ledger import Ledger
from ..store.request import Request
from ..store.state import State
from ..store.words import count, in_bytes, listed
from .story import events_of, running_at_the_cut

MAX_COMPANIONS = 100


class Why(Struct):
    """`free` is what each NUMA node had just before, and `with_it` the rest of the commit."""

    event: Event
    explanation: Sequence[str]
    free: Mapping[int, CpuSet]
    with_it: Sequence[Event]


def why(ledger: Ledger, subject: int | str, at: int | datetime | None = None) -> Why:
    """About a seq, or the decision that last gave or refused a pod its CPUs, by `at` or by now."""
    seq = _last_decision(ledger, subject, at) if isinstance(subject, str) else subject
    event = next(ledger.events(after=ledger.seq_at(seq) - 1, limit=1))
    earlier = ledger.events(order="desc", after=event.seq, limit=MAX_COMPANIONS)
    before = [*takewhile(lambda other: other.more, earlier)][::-1]
    after = ledger.events(after=event.seq, limit=min(event.more, MAX_COMPANIONS))
    # The policy saw the node as it was before the whole commit.
    state = ledger.state_at(max(1, (before[0] if before else event).seq - 1))
    free = {node.id: state.free & node.cpus for node in state.topology.cpu_nodes}
    return Why(event, list(_sentences(state, event, free)), free, [*before, *after])


def _last_decision(ledger: Ledger, name: str, at: int | datetime | None) -> int:
    end = None if at is None else ledger.seq_at(at) + 1
    kinds = ("allocate", "resize", "move", "refuse")
    try:
        return events_of(ledger, name, kind=kinds, after=end)[0].seq
    except NotFound:
        if pods := running_at_the_cut(ledger, name):
            raise ledger._log.pruned(f"the decision that gave {pods[0]} its CPUs") from None
        raise


def _sentences(state: State, event: Event, free: Mapping[int, CpuSet]) -> Iterator[str]:
    if isinstance(event, Allocate | Resize | Refuse):
        yield f"{event.pod} asked for {_demands(event.request)}."
        yield from (f"Not supported: {setting}" for setting in event.request.unsupported)
    elif isinstance(event, Move) and (held := state.allocations.get(event.uid)):
        yield f"{event.pod} had asked for {_demands(held.request)}."
    if isinstance(event, Grant | Refuse):
        amounts = [f"{len(cpus)} on node {node}" for node, cpus in free.items()]
        spare = max(0, state.spare())
        yield f"Free CPUs: {listed(amounts, 64)}. The shared pool could spare {spare}."
    if isinstance(event, Grant):
        yield from (f"Node {node} was ruled out: {why}." for node, why in event.ruled_out.items())
    verb = "recorded a fact" if getattr(event, "fact", False) else f"decided to {event.kind}"
    yield f"{event.actor} {verb}: {event.reason}"
    if isinstance(event, Grant):
        yield from (f"Not met: {wish}." for wish in event.unmet)


def _demands(request: Request) -> str:
    numa = request.numa if isinstance(request.numa, str) else dict(request.numa)
    demands = [
        count(request.cpus, f"{request.qos} CPU"),
        f"numa: {numa}",
        f"cores: {request.cores}",
    ]
    demands += [f"{in_bytes(request.memory)} of memory"] if request.memory else []
    demands += [f"a place near ({term})" for term in request.affinity]
    demands += [f"a place apart from ({term})" for term in request.anti_affinity]
    return ", ".join(demands)
