"""What an operator may want of a node. Each gives a `Plan`, or raises `Refused` if it has none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...store.cpuset import CpuSet, union
from ...store.errors import Invalid
from ...store.packing import fewest, size
from ...store.state import State
from ...store.words import count, cpu_list, listed
from ..moves import MAX_MOVES
from ..refusals import named_nodes
from .obstacles import blockers
from .pieces import Piece, cache_zones, cell_of
from .plan import Outcome, Plan, no_plan, none_within, previewed
from .scene import Scene
from .search import Search

PODS_EXPLAINED = 8


def consolidate(state: State, pod: str | None = None, max_moves: int = MAX_MOVES) -> Plan:
    """Bring a split pod, or every one, onto one node, or within its node into one L3 group.

    No pod ends up more split. One that asked to be split is left so, unless it is named.
    """
    scene, named = Scene(state), state.allocation(pod) if pod is not None else None
    scene.cells, wanted = cache_zones(state.topology), []
    for piece in scene.pieces.values():
        request = piece.held.request
        if piece.count and not piece.exclusive:
            by_choice = request.numa == "spread" or len(named_nodes(request)) > 1
            chosen = piece.held is named if named else not by_choice
            mask = piece.held.cpus.mask
            compact = not mask & ~cell_of(state.topology).get(mask.bit_length() - 1, 0)
            if chosen and not compact and (tight := _tightened(scene, piece)):
                wanted.append(tight)
            piece.most = min(piece.most, len(piece.held.numa_nodes))
            if compact:
                piece.zones = scene.cells
    if not wanted:
        summary = f"{named.pod} is not" if named else "No pod is"
        return previewed(state).plan("consolidate", f"{summary} more split than it has to be.")
    search = Search(scene, max_moves)
    outcome = search.cheapest([wanted]) if named else search.as_many(wanted)
    after = outcome.after.allocations if outcome else state.allocations
    left = [piece for piece in wanted if not _is_within(piece, after[piece.uid].cpus)]
    causes = _why_left(search, left)
    if not outcome or not outcome.moves:
        what = f"{none_within(max_moves)} brings {_names(left)} together"
        raise no_plan(what, causes, search.exhaustive)
    summary = f"{outcome.moving} brings {_names([p for p in wanted if p not in left])} together"
    summary += f", but not {_names(left)}." if left else "."
    return outcome.plan("consolidate", summary, search.exhaustive, blockers=causes)


def _tightened(scene: Scene, piece: Piece) -> Piece | None:
    """The pod as it should be, if an empty machine could hold it less split than it is."""
    threads = scene.topology.threads_per_core if piece.cores == "spread" else 1
    for zones in (piece.zones, scene.cells):
        least = fewest([size(zone.mask & piece.allowed) // threads for zone in zones], piece.count)
        tight = replace(piece, zones=zones, most=min(piece.most, least))
        if (least == 1 or zones is piece.zones) and not _is_within(tight, piece.held.cpus):
            return tight
    return None


def _is_within(piece: Piece, cpus: CpuSet) -> bool:
    return sum([bool(zone.mask & cpus.mask) for zone in piece.zones]) <= piece.most


def isolate(state: State, pod: str, max_moves: int = MAX_MOVES) -> Plan:
    """Clear a pod's sibling threads and keep them clear, by moving it or those that are on them."""
    held = state.allocation(pod)
    if held.qos != "dedicated":
        raise Invalid(f"{held.pod} is {held.qos}: only a dedicated pod has cores to isolate")
    scene, uid, siblings = Scene(state), held.pod.uid, state.topology.siblings(held.cpus)
    piece, scene.isolating = scene.pieces[uid], uid
    neighbours = [one for one in scene.pieces.values() if one.mask & siblings.mask]
    neighbours = [one for one in neighbours if one is not piece]
    keeps_clear = piece.withholds or (piece.cores == "whole" and not siblings)
    if piece.exclusive or (keeps_clear and not neighbours and not siblings & state.reserved):
        return previewed(state).plan("isolate", f"{held.pod} has its cores to itself already.")
    mover = replace(piece, withholds=True, cores="spread" if piece.cores == "spread" else "pack")
    options, causes = [[mover]], []
    if reserved := siblings & state.reserved:
        causes.append(f"{held.pod} shares a core with reserved {cpu_list(reserved)}")
    else:
        options.insert(0, [replace(mover, role="anchor"), *neighbours])
    search = Search(scene, max_moves)
    if not (outcome := search.cheapest(options)):
        causes += _why_left(search, [mover])
        causes += [
            f"{one.held.pod} is on its cores, and {_stuck(search, one)}" for one in neighbours
        ]
        causes = causes or ["the shared pool cannot spare its sibling threads"]
        what = f"{none_within(max_moves)} gives {held.pod} cores of its own"
        raise no_plan(what, causes, search.exhaustive)
    idle = outcome.after.allocations[uid].withheld
    moved = any(move.cpus != move.previous for move in outcome.moves)
    how = outcome.moving if moved else "With no move, this"
    summary = f"{how} gives {held.pod} its cores to itself"
    summary += f", and keeps {cpu_list(idle)} idle." if idle else "."
    return outcome.plan("isolate", summary, search.exhaustive)


def _stuck(search: Search, piece: Piece) -> str:
    if not piece.movable:
        return "must not be moved (movable: false)"
    if search.max_moves < MAX_MOVES:
        return f"cannot be moved within max_moves ({search.max_moves})"
    return "has nowhere to go"


def evacuate(
    state: State,
    cpus: CpuSet | None = None,
    numa_node: int | None = None,
    max_moves: int = MAX_MOVES,
) -> Plan:
    """Empty and cordon all that can be of some CPUs or a node, or else repair degraded pods."""
    topology = state.topology
    if cpus is None and numa_node is None:
        return _repair(state, max_moves)
    if cpus is not None and numa_node is not None:
        raise Invalid("give either cpus or a numa_node to evacuate")
    closing = cpus if cpus is not None else topology.node(numa_node or 0).cpus
    if not closing or closing - topology.online:
        raise Invalid(f"name CPUs to evacuate from those that are online: {topology.online}")
    scene = Scene(state, closing=closing)
    wanted = _evacuees(scene)
    search = Search(scene, max_moves)
    outcome = search.as_many(wanted)
    after, left = outcome.after, _left(outcome, wanted)
    closed, causes = after.cordoned - state.cordoned, _why_left(search, left)
    if left and not outcome.moves and not closed:
        raise no_plan(f"no more of {cpu_list(closing)} can be emptied", causes, search.exhaustive)
    summary = f"{outcome.moving} empties and" if outcome.moves else "With no move, this"
    summary = f"{summary} cordons {cpu_list(closed or closing & after.cordoned)}"
    if not outcome.moves and not closed:
        summary = "All of that is cordoned already"
    if left:
        busy = closing & union(after.cpus_of(piece.uid) for piece in left) or closing
        summary += f"; {cpu_list(busy)} cannot be emptied of {_names(left)}"
    notes = [*_still_in_use(closing, after, left)]
    return outcome.plan("evacuate", f"{summary}.", search.exhaustive, notes, causes)


def _still_in_use(closing: CpuSet, after: State, left: Sequence[Piece]) -> Iterator[str]:
    """Warnings of who may yet run on CPUs that were evacuated."""
    if holders := [piece for piece in left if piece.held.cpus]:
        yield (
            f"Held CPUs cannot be cordoned, which leaves {cpu_list(closing - after.cordoned)} open "
            f"to new pods: evacuate again once {_names(holders)} "
            f"{'have' if len(holders) > 1 else 'has'} gone"
        )
    if pooled := closing & after.cordoned & after.shared:
        yield f"Cordoned CPUs stay in the shared pool, so its pods still run on {cpu_list(pooled)}"


def _evacuees(scene: Scene) -> list[Piece]:
    """Pods on the closing CPUs, and those bound to a node that closes, where none may then land."""
    state, closing, pieces = scene.state, scene.closing, scene.pieces.values()
    shut = closing | state.cordoned | state.reserved
    nodes = {n.id for n in state.topology.cpu_nodes if n.cpus & closing and not n.cpus - shut}
    zones = [zone for zone in scene.cells if zone.node not in nodes]
    for piece in pieces:
        piece.zones = piece.zones if piece.count else zones
    return [
        one
        for one in pieces
        if (one.held.cpus & closing if one.count else nodes.intersection(one.held.numa_nodes))
    ]


def _repair(state: State, max_moves: int) -> Plan:
    if not (degraded := _repairable(state)):
        return previewed(state).plan("evacuate", "No pod is degraded in a way that a move cures.")
    scene, wanted = Scene(state), []
    for piece in scene.pieces.values():
        if piece.uid in degraded:
            lost = piece.held.cpus.mask & ~piece.allowed or piece.mask & state.reserved.mask
            piece.movable |= bool(lost)  # It has lost the CPUs that it asked to stay on.
            curable = not lost and scene.ails(scene.start, piece)
            wanted.append(replace(piece, role="patient") if curable else piece)
    search = Search(scene, max_moves)
    outcome = search.as_many(wanted)
    still = _repairable(outcome.after)
    causes = [f"{state.allocations[uid].pod} stays degraded: {still[uid]}" for uid in still]
    left = [scene.pieces[uid] for uid in still if uid in scene.pieces]
    causes = [*causes[:PODS_EXPLAINED], *_why_left(search, left)]
    if len(still) >= len(degraded):
        raise no_plan(f"{none_within(max_moves)} repairs a degraded pod", causes, search.exhaustive)
    summary = f"{outcome.moving} repairs {count(len(degraded) - len(still), 'degraded pod')}"
    summary += f", and leaves {len(still)}." if still else "."
    return outcome.plan("evacuate", summary, search.exhaustive, blockers=causes)


def _repairable(state: State) -> dict[str, str]:
    """By UID, the first rule broken. What the agent found is for the agent to clear."""
    return {
        uid: causes[0]
        for uid, causes in state.degraded.items()
        if len(causes) > sum(one.code == "degraded" for one in state.observed.get(uid, {}).values())
    }


def _left(outcome: Outcome, wanted: Sequence[Piece]) -> list[Piece]:
    moved = {move.pod for move in outcome.moves}
    return [piece for piece in wanted if piece.uid not in moved]


def _why_left(search: Search, left: Sequence[Piece]) -> list[str]:
    """A sentence for each pod. Only the first few are looked into."""
    scene, found = search.scene, []
    for number, piece in enumerate(left):
        causes = blockers(scene, scene.start, piece) if number < PODS_EXPLAINED else []
        found.append(causes[0] if causes else f"{piece.held.pod} {_stuck(search, piece)}")
    return found


def _names(pieces: Sequence[Piece]) -> str:
    return listed([str(piece.held.pod) for piece in pieces], 4)
