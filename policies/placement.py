"""The built-in answer to a request."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.commit import already_allocated
from ..store.decisions import Allocate, Event, Refuse
from ..store.errors import Refused
from ..store.records import EMPTY
from ..store.request import Request
from ..store.state import State
from . import explain
from .aside import stepping_aside
from .binding import place_on_pool
from .pools import making_way, reclaim
from .refusals import refusal
from .search import find
from .supply import bind_memory, survey


def place(state: State, request: Request) -> list[Event]:
    """An `Allocate`, after what must make way for it; a `Refuse`; or nothing for a repeat."""
    return _place(state, request.checked(), explained=True)


def foresee(state: State, request: Request) -> list[Event]:
    """`place` for a request that has been checked, less the words on why it chose those CPUs."""
    return _place(state, request, explained=False)


def _place(state: State, request: Request, explained: bool) -> list[Event]:
    if is_repeat(state, request):
        return []
    # The first reclaimed pod sizes the pools that it is to run on.
    may_pool = not state.reclaim and state.config.mode != "record"
    sizing = reclaim(state) if request.qos == "reclaimed" and may_pool else []
    state = state.after(*sizing) if sizing else state
    wishes = state.wishes(request)
    # A floating pod bars no node, since it can step aside once the nodes are chosen.
    fixed = [wish for wish in wishes if not (wish.required and wish.code == "floating")]
    try:
        if request.qos == "dedicated":
            allocate = place_dedicated(state, request, fixed, explained)
        else:
            allocate = place_on_pool(state, request, fixed)
        aside = stepping_aside(state, allocate) if len(fixed) < len(wishes) else []
    except Refused as error:
        return [Refuse.of(request, error)]
    state = state.after(*aside) if aside and state.reclaim else state
    return [*sizing, *aside, *making_way(state, allocate), allocate]


def is_repeat(state: State, request: Request) -> bool:
    """Whether this very request has its allocation. Another one under the same UID is an error."""
    held = state.allocations.get(request.pod.uid)
    if held and held.request.withholds:  # A plan may have isolated it since.
        request = replace(request, cores="isolate")
    if held and held.request != request:
        raise already_allocated(held)
    return held is not None


def place_dedicated(
    state: State, request: Request, wishes: Sequence[Wish] = (), explained: bool = True
) -> Allocate:
    """The best CPUs for a request, with the reasons for them, or `Refused`."""
    for tried in attempts(request):
        supply = survey(state, tried, wishes)
        if found := find(state, tried, supply):
            break
    else:
        raise refusal(state, tried, wishes)
    nodes = state.topology.nodes_of(found.cpus)
    memory = bind_memory(state, request.memory, nodes, found.nodes) if request.memory else EMPTY
    unmet = explain.unmet(state, request, wishes, found.cpus, nodes, memory)
    if not explained:
        return Allocate(request, found.cpus, memory=memory, unmet=unmet)
    return Allocate(
        request,
        found.cpus,
        memory=memory,
        reason=explain.in_brief(state, found.cpus, nodes, memory),
        ruled_out=explain.ruled_out(state, tried, wishes, supply, found.nodes),
        unmet=unmet,
    )


def attempts(request: Request) -> list[Request]:
    """The request, and then, if its `cores` is only a preference, the request without it."""
    optional = request.cores in ("whole", "spread") and not request.cores_required
    return [request, replace(request, cores="pack")] if optional else [request]
