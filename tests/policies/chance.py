"""Random machines, small enough for brute force, and random requests."""

from itertools import count, islice

from numaledger import Container, CpuSet, NumaNode, Term, Topology
from numaledger.store.cpuset import union
from tests.builders import request
from tests.machines import without
from tests.policies.boards import GIB, empty

APPS = ("db", "web", "batch")


def random_machine(rng, most_cpus=14):
    """Uneven nodes with sparse ids, perhaps with mixed cores, offline threads and isolated CPUs."""
    ids = rng.sample(range(12), rng.randint(1, 5))
    sizes = rng.choice([[1], [2], [2], [1, 2], [4], [1, 2, 4]])
    numbers = iter(rng.sample(range(64), 64)) if rng.random() < 0.5 else count()
    cores, total = {node: [] for node in ids}, 0
    while total + max(sizes) <= most_cpus:
        core = CpuSet(islice(numbers, rng.choice(sizes)))
        cores[rng.choice(ids)].append(core)
        total += len(core)
    cpus = {node: union(cores[node]) for node in ids}
    in_order = [core for node in ids for core in cores[node]]
    nodes = tuple(
        NumaNode(
            node,
            cpus[node],
            rng.choice([None, 0, 4 * GIB, 8 * GIB, 8 * GIB, 16 * GIB]),
            {to: 10 if to == node else rng.choice([12, 20, 32]) for to in ids},
        )
        for node in ids
    )
    topology = Topology(
        online=union(in_order),
        cores=tuple(in_order),
        l3=_runs(rng, in_order) if rng.random() < 0.9 else (),
        sockets=_runs(rng, [some for some in cpus.values() if some]),
        numa_nodes=nodes,
        isolated=union(rng.sample(in_order, 2)) if rng.random() < 0.2 else CpuSet(),
    )
    return without(topology, rng.sample(sorted(topology.online), rng.choice([0, 0, 1, 2])))


def _runs(rng, parts):
    cuts = [0, *(n for n in range(1, len(parts)) if rng.random() < 0.4)]
    return tuple(union(parts[a:b]) for a, b in zip(cuts, [*cuts[1:], None], strict=True))


def random_node(rng):
    topology = random_machine(rng)
    ordinary = sorted(topology.online - topology.isolated)
    aside = rng.sample(ordinary, max(0, min(len(ordinary) - 1, rng.choice([0, 1, 2]))))
    cordoned = aside[1:] if rng.random() < 0.3 else []
    reserved = CpuSet(aside) - cordoned
    return empty(
        topology, reserved, cordoned=CpuSet(cordoned), strict_reservation=rng.random() < 0.3
    )


def random_request(rng, name, topology):
    def sometimes(chance, value, otherwise=None):
        return value if rng.random() < chance else otherwise

    def terms():
        term = Term({"app": rng.choice(APPS)}, zone=zone, required=rng.random() < 0.6)
        return sometimes(0.15, (term,), ())

    zone, nodes = rng.choice(["numa", "socket"]), [node.id for node in topology.numa_nodes]
    counts = {node: rng.randint(1, 2) for node in rng.sample(nodes, min(len(nodes), 2))}
    numa = rng.choice(["prefer"] * 4 + ["single", "single", "restricted", "spread", counts])
    fields = {
        "labels": {"app": rng.choice(APPS)},
        "memory": sometimes(0.3, rng.choice([1, 3, 6, 10]) * GIB),
        "affinity": terms(),
        "anti_affinity": terms(),
    }
    qos = rng.choice(["dedicated"] * 6 + ["shared", "shared", "reclaimed", "system"])
    if qos != "dedicated":
        return request(name, rng.choice([0, 0.3, 1, 1.5, 3]), qos=qos, numa=numa, **fields)
    cpus = sum(counts.values()) if numa is counts else rng.choice([1, 1, 2, 2, 2, 3, 4, 4, 5, 6])
    containers = (
        Container("setup", rng.randint(0, cpus), "init"),
        Container("app", rng.randint(0, cpus)),
        Container("log", rng.choice([0, 0.5, 1.5]), "sidecar", shared=True),
    )
    return request(
        name,
        cpus,
        numa=sometimes(0.08, "exclusive", numa),
        cores=rng.choice(["pack", "pack", "whole", "spread", "isolate"]),
        cores_required=rng.random() < 0.8,
        containers=sometimes(0.25, containers[: rng.randint(2, 3)]),
        lend=rng.random() < 0.3,
        isolated=bool(topology.isolated) and rng.random() < 0.3,
        **fields,
    )
