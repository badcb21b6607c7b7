"""The rules that hold whichever policy writes. Each is judged on the accounts after a change."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from .accounts import Accounts
from .affinity import breaches, minding
from .allocation import Allocation
from .cpuset import NO_CPUS, CpuSet, union
from .decisions import Reclaim
from .errors import Unsafe
from .request import running_together
from .words import count, cpu_list, in_bytes, listed


def check_pod(accounts: Accounts, allocation: Allocation) -> None:
    """A pod that was just given something must have nothing unsafe, and what it asked for."""
    for fault in faults(accounts, allocation):
        raise fault


def check_changeable(accounts: Accounts, allocation: Allocation) -> None:
    if accounts.config.mode == "record":
        raise Unsafe(
            f"{allocation.pod} cannot be moved or resized: this node's agent only records what the "
            "kubelet decides, so nothing would apply the change. Run the agent with --enforce",
            "recording",
        )


def check_lendable(accounts: Accounts) -> None:
    if accounts.config.mode == "record":
        raise Unsafe(
            "a reclaim pool cannot grow: this node's agent only records what the kubelet decides, "
            "so nothing would keep pods on the pool. Run the agent with --enforce",
            "recording",
        )


def faults(accounts: Accounts, allocation: Allocation) -> Iterator[Unsafe]:
    """What is wrong with the CPUs and memory that a pod holds."""
    request, pod = allocation.request, allocation.request.pod
    given = allocation.cpus.mask.bit_count()
    mask = allocation.cpus.mask | allocation.withheld.mask
    if mask & (accounts.contested | ~accounts.grantable) or request.isolated:
        yield from _cpu_faults(accounts, allocation)
    if request.qos == "dedicated" and (
        given < request.cpus or (given > request.cpus and request.numa != "exclusive")
    ):
        yield Unsafe(f"{pod} asks for {count(request.cpus, 'CPU')} and was given {given}", "size")
    if request.containers or allocation.containers:
        yield from _slice_faults(allocation)
    if request.memory or allocation.memory:
        yield from _memory_faults(accounts, allocation)


def _memory_faults(accounts: Accounts, allocation: Allocation) -> Iterator[Unsafe]:
    pod, asked = allocation.pod, allocation.request.memory or 0
    bound = sum(allocation.memory.values())
    if asked != bound:
        yield Unsafe(f"{pod} asks for {in_bytes(asked)} and was given {in_bytes(bound)}", "size")
    for node, amount in allocation.memory.items():
        free = accounts.memory_free(node)
        if free is not None and free < 0:
            yield Unsafe(
                f"{pod} binds {in_bytes(amount)} to node {node}, "
                f"which leaves that node {in_bytes(-free)} short",
                "memory",
            )


def _cpu_faults(accounts: Accounts, allocation: Allocation) -> Iterator[Unsafe]:
    pod, cpus, topology = allocation.pod, allocation.cpus, accounts.topology
    claimed = cpus | allocation.withheld
    ordinary, isolated = topology.online - topology.isolated, allocation.request.isolated
    for code, what, wrong in (
        ("offline", "not online", cpus - topology.online),
        ("reserved", "reserved", claimed & accounts.config.reserved),
        ("cordoned", "cordoned", cpus & accounts.config.cordoned),
        ("isolated", "not kernel-isolated", cpus & ordinary if isolated else NO_CPUS),
        ("isolated", "kernel-isolated", NO_CPUS if isolated else cpus & topology.isolated),
    ):
        if wrong:
            yield Unsafe(f"{pod} cannot have {cpu_list(wrong)}: {what}", code)
    if claimed.mask & accounts.contested:
        for other in accounts.allocations.values():
            if other is not allocation and (both := claimed & (other.cpus | other.withheld)):
                yield Unsafe(f"{pod} cannot have {cpu_list(both)}: held by {other.pod}", "owned")


def _slice_faults(allocation: Allocation) -> Iterator[Unsafe]:
    pod, slices = allocation.pod, allocation.containers
    containers = allocation.request.containers or ()
    sizes = {one.name: one.slice_size for one in containers if one.slice_size}
    if sizes != {name: len(cpus) for name, cpus in slices.items()}:
        yield Unsafe(f"the slices of {pod} are not the ones that it asks for: {sizes}", "slices")
    if outside := union(slices.values()) - allocation.cpus:
        yield Unsafe(f"a slice of {pod} has {cpu_list(outside)}, and the pod does not", "slices")
    for group in running_together(containers):
        taken = NO_CPUS
        for one in group:
            if both := taken & slices.get(one.name, NO_CPUS):
                overlap = f"overlaps one that runs beside it, on {cpu_list(both)}"
                yield Unsafe(f"container {one.name!r} of {pod} {overlap}", "slices")
            taken |= slices.get(one.name, NO_CPUS)


def check_shared_pool(accounts: Accounts, before: int) -> None:
    """The shared pool may not be cut below its floor. `before` is what it could use until now."""
    shared = accounts.shared
    if not before & ~shared:
        return
    for node in (None, *accounts.bound_millicpus):
        scope = -1 if node is None else accounts.topology.cpus_on([node]).mask
        left, floor = (shared & scope).bit_count(), accounts.shared_floor(node)
        if left < min(floor, (before & scope).bit_count()):
            where = "" if node is None else f" on node {node}"
            needy = [
                str(held.pod)
                for held in accounts.allocations.values()
                if held.request.shared_millicpus and (node is None or node in held.numa_nodes)
            ]
            raise Unsafe(
                f"that would leave the shared pool {count(left, 'CPU')}{where}, "
                f"and it needs {floor}" + (f" for {listed(needy)}" if needy else ""),
                "shared_pool",
            )


def reclaimable(accounts: Accounts) -> int:
    """The CPUs that a reclaim pool may hold."""
    return accounts.free | accounts.lendable & accounts.grantable & ~accounts.contested


def check_reclaim(accounts: Accounts, pool: Reclaim) -> None:
    allowed = accounts.topology.cpus_on([pool.numa_node]).mask & reclaimable(accounts)
    if wrong := CpuSet.from_mask(pool.cpus.mask & ~allowed):
        raise Unsafe(
            f"node {pool.numa_node}'s reclaim pool cannot have {cpu_list(wrong)}: it holds only "
            "that node's free CPUs, and those of pods that agreed to lend",
            "reclaim",
        )


def check_affinity(accounts: Accounts, uid: str, excused: Collection[object] = ()) -> None:
    for breach in breaches(accounts, accounts.allocations[uid]):
        if breach not in excused:
            node, code, broken = breach
            raise Unsafe(f"that breaks a required term on node {node}: {broken}", code)


def check_affinity_kept(accounts: Accounts, before: Accounts, changed: Collection[str]) -> None:
    """Changed pods, and those that want to be near them, may break no term that held `before`."""
    pods = [side.allocations[uid].pod for side in (before, accounts) for uid in changed]
    followers = [
        held.pod.uid
        for pod in pods
        for held in map(accounts.allocation, sorted(minding(accounts, pod)))
        if any(term.selects(pod, held.pod) for term in held.request.affinity)
    ]
    for uid in dict.fromkeys([*changed, *followers]):
        check_affinity(accounts, uid, set(breaches(before, before.allocations[uid])))


def check_settings(accounts: Accounts, before: Accounts) -> None:
    """New settings may hurt no pod. `before` is the same machine with the old settings."""
    # A fault that is there under the milder of each setting is not one that the change adds to.
    old, new, mild = before.config, accounts.config, before.copy()
    mild.apply(
        replace(
            old,
            reserved=old.reserved & new.reserved,
            cordoned=old.cordoned & new.cordoned,
            memory_reserve=min(old.memory_reserve, new.memory_reserve),
        )
    )
    known = {str(fault) for held in mild.allocations.values() for fault in faults(mild, held)}
    hurt = [
        str(fault)
        for held in accounts.allocations.values()
        for fault in faults(accounts, held)
        if str(fault) not in known
    ]
    if hurt:
        raise Unsafe(
            f"with those settings, {'; '.join(hurt)}. Move or release first, then change them",
            "settings",
        )
    check_shared_pool(accounts, before.poolable & ~accounts.reclaim)


def degradations(
    accounts: Accounts, allocation: Allocation, rivals: Collection[str] | None
) -> Iterator[str]:
    """The rules that facts have broken for this pod. A partner that left breaks none.

    `rivals` are all the pods that it may be too near to, or None if those are not known.
    """
    yield from map(str, faults(accounts, allocation))
    if accounts.choosy if rivals is None else rivals:
        for node, code, broken in breaches(accounts, allocation, rivals):
            if code != "affinity":
                yield f"on node {node}, {broken}"
    for container, finding in accounts.observed.get(allocation.pod.uid, {}).items():
        if finding.code == "degraded" and container:
            yield f"{allocation.pod} is kept off CPUs for now: {finding.reason}"
        elif finding.code == "degraded":
            has = "keeps the CPUs that it has" if allocation.cpus else "runs on the shared pool"
            yield f"{allocation.pod} {has} for now: {finding.reason}"
    if allocation.qos == "shared":
        cpus = accounts.topology.cpus_on(allocation.numa_nodes) or accounts.topology.online
        if not accounts.shared & cpus.mask:
            yield f"the shared pool has no CPU left for {allocation.pod}"
