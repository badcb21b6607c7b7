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
from .binding import place_on_pool
from .pools import making_way, reclaim
from .refusals import refusal
from .search import find
from .sites import bind


def place(state: State, request: Request) -> list[Event]:
    """An `Allocate`, with any change to the reclaim pools; a `Refuse`; or nothing for a repeat."""
    request = request.checked()
    if is_repeat(state, request):
        return []
    choose = place_dedicated if request.qos == "dedicated" else place_on_pool
    try:
        allocate = choose(state, request, state.wishes(request))
    except Refused as error:
        return [Refuse.of(request, error)]
    if request.qos == "reclaimed":
        first = not any(held.qos == "reclaimed" for held in state.allocations.values())
        return [*reclaim(state), allocate] if first and not state.reclaim else [allocate]
    return [*making_way(state, allocate), allocate]


def is_repeat(state: State, request: Request) -> bool:
    """Whether this very request has its allocation. Another one under the same UID is an error."""
    held = state.allocations.get(request.pod.uid)
    if held and held.request != request:
        raise already_allocated(held)
    return held is not None


def place_dedicated(state: State, request: Request, wishes: Sequence[Wish] = ()) -> Allocate:
    """The best CPUs for a request, with the reasons for them, or `Refused`."""
    tried, relaxed = request, []
    found = find(state, tried, wishes)
    if not found and not request.cores_required and request.cores in ("whole", "spread"):
        tried, relaxed = replace(request, cores="pack"), [f"cores: {request.cores} did not fit"]
        found = find(state, tried, wishes)
    if not found:
        raise refusal(state, tried, wishes)
    reason, unmet = explain.chosen(state, tried, found)
    nodes = state.topology.nodes_of(found.cpus)
    return Allocate(
        request,
        found.cpus,
        reason=reason,
        memory=bind(state, request.memory, nodes, found.nodes) if request.memory else EMPTY,
        ruled_out=explain.ruled_out(state, tried, wishes, found) or EMPTY,
        unmet=(*relaxed, *unmet, *explain.disappointed(wishes, nodes)),
    )
