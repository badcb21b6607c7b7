"""Adding CPUs to those that a pod has, as near to them as can be."""

from collections.abc import Mapping

from ..store.cpuset import NO_CPUS, CpuSet
from ..store.packing import pack, pack_in_turn, size, with_caches, with_siblings
from ..store.request import Request
from ..store.state import State
from .search import is_dealt_out, share_unit
from .supply import Site, Supply


def extended(state: State, request: Request, cpus: CpuSet, supply: Supply) -> CpuSet:
    """`cpus` and enough more from the supply to meet the request, or nothing if it lacks them."""
    more = int(request.cpus) - len(cpus)
    if more <= 0:
        return cpus
    options = [supply.quotas(_nearest_first(supply, cpus, more), more)]
    if is_dealt_out(request):
        options.insert(0, _even_quotas(supply, cpus, more, share_unit(state, request)))
    for quotas in options:
        added = _added(supply, cpus.mask, quotas)
        if size(added) >= more:  # Cores to isolate may hold more. The store withholds the rest.
            return cpus | pack(supply.topology, CpuSet.from_mask(added), more)
    return NO_CPUS


def _nearest_first(supply: Supply, cpus: CpuSet, more: int) -> list[Site]:
    """The pod's own nodes; then the nearest that could finish the job; then the largest."""
    topology = supply.topology
    own = topology.nodes_of(cpus)
    short = more - sum(site.size for site in supply.sites if site.id in own)

    def remoteness(site: Site) -> tuple[int, ...]:
        if site.id in own:
            return 0, site.size < more, -size(site.mask & with_siblings(topology, cpus.mask))
        distance = sum(topology.round_trips[site.id][node] for node in own)
        return 1, -min(site.size, short), site.broken, distance, site.size

    return sorted(supply.sites, key=remoteness)


def _even_quotas(supply: Supply, cpus: CpuSet, more: int, unit: int) -> dict[Site, int]:
    """Deal each unit to the node that has least of the pod, among those with room for it."""
    topology, quotas = supply.topology, dict.fromkeys(supply.sites, 0)
    has = {site: len(cpus & topology.node(site.id).cpus) for site in supply.sites}
    for _ in range(min(more, supply.spare) // unit):
        roomy = [site for site in quotas if quotas[site] + unit <= site.size]
        if roomy:
            quotas[min(roomy, key=lambda site: (has[site] + quotas[site], site.broken))] += unit
    return quotas


def _added(supply: Supply, cpus: int, quotas: Mapping[Site, int]) -> int:
    """Each node's quota: from the pod's own cores, then its L3 groups, then the rest."""
    topology, added = supply.topology, 0
    rings = with_siblings(topology, cpus), with_caches(topology, cpus), -1
    for site, count in quotas.items():
        if supply.whole:
            packs = (supply.take(site.mask & ring, count, count) for ring in rings[1:])
            added |= next((packed.mask for packed in packs if packed), 0)
        else:
            masks = [site.mask & ring & idle for idle in (supply.idle, -1) for ring in rings]
            added |= pack_in_turn(topology, masks, count).mask
    return added
