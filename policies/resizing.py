"""Resizing a running pod in place: growth keeps its CPUs, and shrinking gives back the latest."""

from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.allocation import Allocation
from ..store.cpuset import NO_CPUS, CpuSet, union
from ..store.decisions import Allocate, Event, Refuse, Release, Resize
from ..store.errors import Refused, Unsafe
from ..store.packing import pack
from ..store.request import MAX_TEXT, Request, peak
from ..store.state import State
from ..store.words import count, cpu_list, node_list
from . import explain
from .growth import extended
from .placement import attempts
from .pools import making_way
from .refusals import pointer_to_fit
from .search import share_unit
from .supply import available, survey


def resize(state: State, uid: str, cpus: float) -> list[Event]:
    """Give a pod `cpus` CPUs. A refusal leaves it as it is."""
    held = state.allocation(uid)
    request = _resized(held, cpus).checked()
    if request.cpus == held.request.cpus:
        return []
    without = state.after(Release(held.pod.uid))
    try:
        change = _change(state, held, request, available(without, request))
    except Refused as error:
        return [Refuse.of(request, error)]
    arrival = Allocate(change.request, change.cpus, numa_nodes=held.numa_nodes)
    return [*making_way(without, arrival), change]


def is_resize(held: Allocation, request: Request) -> bool:
    """Whether a request is a running pod's own, but for its size and what follows from that."""
    own = held.request
    numa = request.numa if isinstance(own.numa, str) or isinstance(request.numa, str) else own.numa
    same = replace(request, cpus=own.cpus, numa=numa, cores=own.cores, containers=own.containers)
    return request.cpus != own.cpus and same == own


def _resized(held: Allocation, cpus: float) -> Request:
    """The pod's request with a new size. Its only sliced app container, if it has one, follows."""
    request = replace(held.request, cpus=cpus)
    if held.qos != "dedicated":
        return request
    total = int(replace(request, numa="prefer", containers=None).checked().cpus)
    if not isinstance(request.numa, str):  # The counts are redone once the CPUs are known.
        request = replace(request, numa={min(held.numa_nodes, default=0): total})
    containers = request.containers or ()
    running = [one for one in containers if one.role != "init" and not one.shared]
    apps = [one for one in running if one.role == "app"]
    if len(apps) == 1 and all(one.cpus for one in running):
        app = replace(apps[0], cpus=max(1, total - sum(c.cpus for c in running if c not in apps)))
        request = replace(request, containers=tuple(app if c in apps else c for c in containers))
    return request


def _change(state: State, held: Allocation, request: Request, sound: CpuSet) -> Resize:
    """The first choice of CPUs that the store accepts: a shrinking pod may strand a partner.

    `sound` is all that the pod could hold. Facts may have spoilt some of what it has.
    """
    if held.qos != "dedicated":
        return _resize_to(state, held, request, NO_CPUS)
    obstacle = None
    for cpus in _choices(state, held, request, sound):
        change = _resize_to(state, held, request, cpus)
        try:
            state.after(change)
        except Unsafe as error:
            obstacle = Refused(f"{_cannot(held, request)}: {error}", error.code)
        else:
            return change
    raise obstacle or _refusal(state, held, request, sound)


def _choices(state: State, held: Allocation, request: Request, sound: CpuSet) -> Iterator[CpuSet]:
    cpus = held.cpus & sound
    if request.numa == "exclusive":
        if request.cpus <= len(cpus):
            yield cpus
        return
    for tried in attempts(request):
        if request.cpus >= len(cpus):
            options = [_grown(state, held, tried, sound)]
        else:
            anchors = _anchors(state, held, tried, cpus)
            options = [_shrunk(state, held, tried, cpus, first) for first in (NO_CPUS, anchors)]
        yield from (option for option in options if len(option) == request.cpus)


def _grown(
    state: State,
    held: Allocation,
    request: Request,
    sound: CpuSet,
    terms: bool = True,
    sparing: bool = True,
) -> CpuSet:
    """The pod's sound CPUs, then those that were withheld for it, and then free ones."""
    topology, cpus, free = state.topology, held.cpus & sound, available(state, request)
    cpus |= pack(topology, held.withheld & sound, int(request.cpus) - len(cpus))
    if request.cores == "spread":
        free -= topology.siblings(cpus)
    wishes = _terms(state, held) if terms else []
    supply = survey(state, replace(request, containers=None), wishes, free, sparing)
    if request.numa not in ("prefer", "spread"):
        supply = supply._replace(sites=[s for s in supply.sites if s.id in held.numa_nodes])
    return extended(state, request, cpus, supply)


def _terms(state: State, held: Allocation) -> list[Wish]:
    """What bears on growth. A term that the pod's present nodes break is not judged again."""
    wishes = state.wishes(held.request)
    return [wish._replace(nodes=wish.nodes.difference(held.numa_nodes)) for wish in wishes]


def _shrunk(
    state: State, held: Allocation, request: Request, cpus: CpuSet, first: CpuSet
) -> CpuSet:
    """Keep `first`, the slices that stay as they are, and then the CPUs held for longest."""
    same = [one for one in request.containers or () if one in (held.request.containers or ())]
    slices = union(held.containers.get(one.name, NO_CPUS) for one in same if one.role != "init")
    if request.cores != "whole":  # Any part of the pod's CPUs then has the right shape.
        request = replace(request, cores="pack")

    def filled(kept: CpuSet, offered: CpuSet) -> CpuSet:
        return extended(state, request, kept, survey(state, request, (), offered, sparing=False))

    kept = NO_CPUS
    for layer in (first, slices, cpus - union(held.grown), *held.grown):
        if request.cores == "whole":
            layer |= state.topology.siblings(layer)
        layer = layer & cpus - kept
        if len(kept | layer) > request.cpus:  # Cores of mixed sizes may not add up in this order.
            return filled(kept, layer) or filled(NO_CPUS, cpus)
        kept |= layer
    return kept


def _anchors(state: State, held: Allocation, request: Request, cpus: CpuSet) -> CpuSet:
    """A foothold in each zone where another pod is required to be near this one."""
    topology, anchors = state.topology, NO_CPUS
    for other in state.allocations.values():
        for term in other.request.affinity:
            if other is not held and term.required and term.selects(held.pod, other.pod):
                for node in other.numa_nodes:
                    nodes = topology.same_socket([node]) if term.zone == "socket" else [node]
                    if not anchors & (zone := cpus & topology.cpus_on(nodes)):
                        anchors |= pack(topology, zone, share_unit(state, request))
    return anchors


def _resize_to(state: State, held: Allocation, request: Request, cpus: CpuSet) -> Resize:
    topology, unmet = state.topology, held.unmet
    if nodes := topology.nodes_of(cpus):
        if not isinstance(request.numa, str):
            request = replace(request, numa={n: len(cpus & topology.node(n).cpus) for n in nodes})
        unmet = explain.unmet(state, request, state.wishes(request), cpus, nodes, held.memory)
        if unused := _beyond_slices(request, cpus):
            unmet += (f"no container can use {count(unused, 'CPU')}, as each has a fixed slice",)
    changes = {"adding": cpus - held.cpus, "giving back": held.cpus - cpus}
    reason = _sizes(held, request)
    reason += "".join(f", {verb} {cpu_list(some)}" for verb, some in changes.items() if some)
    return Resize(
        request,
        cpus,
        numa_nodes=held.numa_nodes,
        memory=held.memory,
        unmet=unmet,
        reason=reason[:MAX_TEXT],
    )


def _beyond_slices(request: Request, cpus: CpuSet) -> int:
    """How many of these CPUs no container can use, which takes a slice for each."""
    containers = request.containers
    if containers and all(one.cpus or one.shared for one in containers if one.role != "init"):
        return max(0, len(cpus) - peak(containers, attrgetter("slice_size")))
    return 0


def _refusal(state: State, held: Allocation, request: Request, sound: CpuSet) -> Refused:
    """Name the cause as for an arrival, by dropping one demand after another."""
    free, loosest = explain.free_by_node(state, request), attempts(request)[-1]
    home = node_list(held.numa_nodes)
    if request.numa == "exclusive":
        code, cause = "exclusive", f"it already has all of {home}. Release it and ask again"
    elif len(sound) < request.cpus:
        code, cause = "insufficient_cpus", f"the machine has {explain.by_node(free, 'free')}"
    elif request.cpus < len(held.cpus & sound):
        code, cause = "cores", f"its whole cores do not add up to {request.cpus}"
    elif wider := _grown(state, held, loosest, sound, terms=False):
        nodes = state.topology.nodes_of(wider)
        term = next(w for w in _terms(state, held) if w.required and not w.nodes.isdisjoint(nodes))
        code, cause = term.code, f"it would need more than {home}, but {term.broken}"
    elif _grown(state, held, loosest, sound, terms=False, sparing=False):
        code, cause = "shared_pool", "shared pods requested the CPUs that it would take"
    elif _grown(state, held, replace(request, cores="pack"), sound, terms=False, sparing=False):
        code, cause = "cores", f"the free CPUs do not make that up with cores: {request.cores}"
    else:
        near = sum(free.get(node, 0) for node in held.numa_nodes)
        code, cause = "fragmented", f"it must stay on {home}, with {count(near, 'CPU')} free"
    if code in ("fragmented", "cores") and request.cpus > len(held.cpus):
        cause += pointer_to_fit(request)
    numbers = {"needed": request.cpus, "held": len(held.cpus), "free": free}
    return Refused(f"{_cannot(held, request)}: {cause}", code, numbers)


def _cannot(held: Allocation, request: Request) -> str:
    return f"{held.pod} keeps {cpu_list(held.cpus)}, and cannot go {_sizes(held, request)}"


def _sizes(held: Allocation, request: Request) -> str:
    return f"from {held.request.cpus:g} to {count(request.cpus, 'CPU')}"
