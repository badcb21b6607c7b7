"""The `fit` goal: room for a pod that was refused, or for one that was refused more CPUs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ...store.allocation import Allocation
from ...store.decisions import Event, Refuse
from ...store.errors import Refused, Unsafe
from ...store.request import Request
from ...store.state import State
from ...store.words import count
from ..moves import Relocation, rebalance
from ..placement import is_repeat, place
from ..refusals import without_remedy
from ..resizing import is_resize, resize
from ..supply import available
from .obstacles import blockers
from .pieces import GROWTH
from .plan import Outcome, Plan, no_plan, none_within, planned, previewed
from .scene import Scene
from .search import Search


def fit(state: State, request: Request, max_moves: int = 2) -> Plan:
    """Make room, so that `place` admits a request, or `resize` a running pod's new size.

    The plan does neither itself.
    """
    request, pod = request.checked(), request.pod
    if (held := state.allocations.get(pod.uid)) and is_resize(held, request):
        return _grow(state, held, request.cpus, max_moves)
    if is_repeat(state, request):
        return previewed(state).plan("fit", f"{pod} is running already.")
    if not (refusal := _refusal_in(place(state, request))):
        return previewed(state).plan("fit", f"{pod} fits as things are.")
    scene = Scene(state, newcomer=request)
    search = Search(scene, max_moves, lambda at: not _refusal_in(place(at, request)))
    newcomer = scene.pieces[pod.uid]
    if refusal.code == "unknown_node" or not search.bounds.has_room(scene.start, [newcomer]):
        raise no_plan("no moves would help", [without_remedy(refusal.reason)])
    if outcome := search.cheapest([[newcomer]]):
        return outcome.plan("fit", f"{outcome.moving} makes room for {pod}.", search.exhaustive)
    causes = blockers(scene, scene.start, newcomer) or [without_remedy(refusal.reason)]
    raise no_plan(f"{none_within(max_moves)} makes room for {pod}", causes, search.exhaustive)


def _grow(state: State, held: Allocation, cpus: float, max_moves: int) -> Plan:
    """Either other pods make way where it is, or it goes alone to a node that has the room."""

    def grows(at: State) -> bool:
        return not _refusal_in(resize(at, held.pod.uid, cpus))

    goal = f"{held.pod} to have {count(cpus, 'CPU')}"
    if not (refusal := _refusal_in(resize(state, held.pod.uid, cpus))):
        return previewed(state).plan("fit", f"There is room for {goal} as things are.")
    more = int(cpus) - len(held.cpus | held.withheld)
    if more <= 0 or refusal.code in ("exclusive", "insufficient_cpus"):
        raise no_plan("no moves would help", [without_remedy(refusal.reason)])
    scene, uid = _with_growth(state, held, more)
    search = Search(scene, max_moves, grows)
    alone = next(_elsewhere(state, held, cpus, grows), None) if max_moves else None
    if found := [one for one in (search.cheapest([[scene.pieces[uid]]]), alone) if one]:
        best = min(found, key=lambda one: (len(one.moves), sum(len(e.cpus) for e in one.events)))
        return best.plan("fit", f"{best.moving} makes room for {goal}.", search.exhaustive)
    causes = blockers(scene, scene.start, scene.pieces[uid]) or [without_remedy(refusal.reason)]
    causes.append("to move it and others by hand: numaledger rebalance move POD=node:N ...")
    raise no_plan(f"{none_within(max_moves)} makes room for {goal}", causes, search.exhaustive)


def _with_growth(state: State, held: Allocation, more: int) -> tuple[Scene, str]:
    """The pod stays put, and its growth is a newcomer with this UID. `resize` judges its terms."""
    request, uid = held.request, held.pod.uid + GROWTH
    cores = request.cores if request.cores_required else "pack"
    growth = Request(replace(held.pod, uid=uid), more, cores=cores, isolated=request.isolated)
    scene = Scene(state, newcomer=growth)
    for piece in scene.pieces.values():
        piece.foes = [foe for foe in piece.foes if uid not in (piece.uid, foe[0])]
    scene.pieces[held.pod.uid].movable = False
    if request.numa not in ("prefer", "spread"):
        piece = scene.pieces[uid]
        piece.zones = [zone for zone in piece.zones if zone.node in held.numa_nodes]
        piece.most = len(piece.zones)
    return scene, uid


def _elsewhere(
    state: State, held: Allocation, cpus: float, grows: Callable[[State], bool]
) -> Iterator[Outcome]:
    uid, free = held.pod.uid, available(state, held.request)
    for node in state.topology.cpu_nodes:
        if len(node.cpus & (free | held.cpus)) >= cpus:
            with suppress(Refused, Unsafe):
                after = state.after(*rebalance(state, [Relocation(uid, numa_node=node.id)], "fit"))
                if grows(after):
                    yield previewed(state, [planned(state, uid, after.cpus_of(uid), (node.id,))])


def _refusal_in(decisions: Sequence[Event]) -> Refuse | None:
    return next((one for one in decisions if isinstance(one, Refuse)), None)
