"""A quick look for the one move that would let a refused pod in. `plans.fit` looks properly."""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from ..store.allocation import Allocation
from ..store.decisions import Move
from ..store.errors import Unsafe
from ..store.request import Request
from ..store.state import State
from .explain import free_by_node
from .search import find
from .supply import survey

PODS_TRIED = 2


def one_move(state: State, request: Request) -> Move | None:
    """Of the smallest pods that are large enough, one that another node has room for."""
    options = sorted(_options(state, request), key=lambda option: option[0].request.cpus)
    for held, node in options[:PODS_TRIED]:
        if move := _tried(state, request, held, node):
            return move
    return None


def _options(state: State, request: Request) -> Iterator[tuple[Allocation, int]]:
    """Each pod whose node would then have room, with the fullest other node that could take it."""
    free = free_by_node(state, request)
    counts = dict.fromkeys(free, request.cpus) if isinstance(request.numa, str) else request.numa
    short = {node: n - free[node] for node, n in counts.items() if n > free.get(node, n)}
    least, roomiest = min(short.values(), default=inf), max(free.values())
    if least > roomiest:
        return
    for held in state.allocations.values():
        if least <= (size := held.request.cpus) <= roomiest and _could_go(held):
            home = held.numa_nodes[0]
            if size >= short.get(home, inf):
                others = [node for node in free if node != home and free[node] >= size]
                if others:
                    yield held, min(others, key=free.__getitem__)


def _could_go(held: Allocation) -> bool:
    return held.request.movable and len(held.numa_nodes) == 1 and bool(held.cpus)


def _tried(state: State, request: Request, held: Allocation, node: int) -> Move | None:
    there = replace(held.request, numa={node: len(held.cpus)})
    if held.request.numa == "exclusive" or not (found := find(state, there, survey(state, there))):
        return None
    move = Move(held.pod.uid, found.cpus, numa_nodes=(node,), pod=held.pod)
    try:
        after = state.after(move)
    except Unsafe:
        return None
    return move if find(after, request, survey(after, request, after.wishes(request))) else None
