"""What a request allows, found by trying every set of CPUs. It shares no code with the policies."""

from collections import Counter
from itertools import combinations

from msgspec.structs import replace

from numaledger import Allocate, CpuSet, Resize, Unsafe


def subsets(items):
    return (some for n in range(1, len(items) + 1) for some in combinations(items, n))


def open_cpus(state, request):
    topology = state.topology
    kind = topology.isolated if request.isolated else topology.online - topology.isolated
    return kind - state.reserved - state.cordoned - state.owned


def touched(groups, cpus):
    return [group for group in groups if group.mask & cpus.mask]


def by_node(state, cpus):
    return +Counter({node.id: len(node.cpus & cpus) for node in state.topology.numa_nodes})


def footprint(topology, cpus):
    """The NUMA nodes, L3 groups and cores that these CPUs touch."""
    levels = [node.cpus for node in topology.numa_nodes], topology.l3, topology.cores
    return tuple(len(touched(groups, cpus)) for groups in levels)


def suits_cores(state, request, cpus, room):
    cores = touched(state.topology.cores, cpus)
    if request.cores == "isolate":
        return all(core <= room for core in cores)
    if request.cores == "pack" or not request.cores_required:
        return True
    return len(cpus) == (len(cores) if request.cores == "spread" else sum(map(len, cores)))


def has_memory(state, request, nodes):
    rooms = [state.memory_free(home) for home in {state.topology.memory_homes[n] for n in nodes}]
    return None in rooms or sum(rooms) >= (request.memory or 0)


def accepted(state, decision):
    try:
        state.after(decision)
    except Unsafe:
        return False
    return True


def most_nodes(state, request):
    """The nodes that a pod may use: if restricted, what its CPUs or memory need on their own."""
    nodes = [node.id for node in state.topology.cpu_nodes]
    if request.numa != "restricted":
        return 1 if request.numa == "single" else len(nodes)
    bare = state.empty(state.topology).after(state.config)
    room = open_cpus(bare, request)
    parts = [core & room for core in state.topology.cores if core & room]
    if request.cores in ("whole", "isolate"):
        parts = [core for core in parts if core in state.topology.cores]
    cpus = CpuSet(
        cpu for part in parts for cpu in sorted(part)[: 1 if request.cores == "spread" else 9]
    )
    sizes = by_node(state, cpus)
    for_cpus = (some for some in subsets(nodes) if sum(sizes[n] for n in some) >= request.cpus)
    for_memory = (some for some in subsets(nodes) if has_memory(bare, request, some))
    return max(len(next(for_cpus, nodes)), len(next(for_memory, nodes)))


def fewest_nodes(state, request):
    """The fewest NUMA nodes that can give a dedicated pod its CPUs and memory, or None."""
    if not request.cores_required and request.cores in ("whole", "spread"):
        preferred = fewest_nodes(state, replace(request, cores_required=True))
        return preferred or fewest_nodes(state, replace(request, cores="pack"))
    topology, room = state.topology, open_cpus(state, request)
    barred = {node for wish in state.wishes(request) if wish.required for node in wish.nodes}
    allowed = [node.id for node in topology.cpu_nodes if node.id not in barred]
    counts = None if isinstance(request.numa, str) else request.numa
    most, judged = most_nodes(state, request), set()
    for nodes in subsets(allowed):
        if len(nodes) > most or not has_memory(state, request, nodes):
            continue
        if counts and set(nodes) != set(counts):
            continue
        there = topology.cpus_on(nodes) & room
        size = len(there) if request.numa == "exclusive" else request.cpus
        for cpus in map(CpuSet, combinations(there, max(size, request.cpus))):
            if cpus.mask in judged or (counts and by_node(state, cpus) != counts):
                continue
            judged.add(cpus.mask)
            suits = request.numa == "exclusive" or suits_cores(state, request, cpus, room)
            if suits and accepted(state, Allocate(replace(request, memory=None), cpus)):
                return len(nodes)
    return None


def can_resize(state, held, request):
    """Whether any superset or subset of a pod's CPUs would do for its new request."""
    room = open_cpus(state, request) | held.cpus | held.withheld
    if request.numa not in ("prefer", "spread"):
        room &= state.topology.cpus_on(held.numa_nodes)
    if request.numa == "exclusive":
        return request.cpus <= len(held.cpus)
    more = request.cpus - len(held.cpus)
    if more > 0:
        options = (held.cpus | extra for extra in combinations(room - held.cpus, more))
    else:
        options = map(CpuSet, combinations(held.cpus, request.cpus))
    return any(
        suits_cores(state, request, cpus, room)
        and accepted(state, Resize(request, cpus, memory=held.memory))
        for cpus in options
    )
