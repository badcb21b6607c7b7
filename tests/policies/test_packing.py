"""Placement against other allocators' own test cases, the kubelet's rule, and brute force."""

from itertools import combinations
from random import Random

import pytest

from benchmarks import kubelet
from numaledger import Allocate, CpuSet, Refuse, pack
from numaledger.store.shapes import grid
from tests.builders import request
from tests.machines import placement_cases, real_machine
from tests.policies.boards import answer, empty
from tests.policies.brute_force import footprint
from tests.policies.chance import random_machine


def given(topology, available, count, **fields):
    event = answer(empty(topology, topology.online - available), request("pod", count, **fields))
    return event.cpus if isinstance(event, Allocate) else None


def scattered(rng, topology):
    """Some cores, less a few of their threads, and never CPU 0."""
    cores, threads = rng.uniform(0.3, 1), rng.choice([0.6, 0.9, 1])
    cpus = (cpu for core in topology.cores if rng.random() < cores for cpu in core)
    return CpuSet(cpu for cpu in cpus if cpu and rng.random() < threads)


@pytest.mark.parametrize("mode", ["packed", "full-cores", "prefer-l3", "prefer-full-cores"])
def test_no_published_case_is_placed_worse_than_its_allocator_places_it(mode):
    for topology, case in placement_cases(mode=mode):
        available, count, expected = CpuSet(case["available"]), case["count"], case["expected"]
        if expected is not None and count in (0, len(topology.online)):
            cpus = pack(topology, available, count)  # No pod can have none, or all, of a machine.
        else:
            cpus = given(
                topology, available, count, cores="whole" if mode == "full-cores" else "pack"
            )
        if expected is not None:
            assert cpus <= available, case
            assert len(cpus) == count, case
            assert footprint(topology, cpus) <= footprint(topology, CpuSet(expected)), case
        elif count > len(available):
            assert cpus is None, case


def test_random_free_sets_are_placed_no_worse_than_by_the_kubelet():
    rng = Random(0)
    topologies = [*{case["topology"]: topology for topology, case in placement_cases()}.values()]
    for topology in [*topologies, real_machine("ryzen-1600-2l3"), real_machine("xeon-4s-144cpu")]:
        for _ in range(25):
            available = scattered(rng, topology) or CpuSet([1])
            count = rng.randint(1, min(48, len(available)))
            theirs = kubelet.admit(topology, available, count, policy="best-effort")
            ours = given(topology, available, count)
            assert footprint(topology, ours) <= footprint(topology, theirs), (available, count)


def test_packing_finds_the_fewest_l3_groups_and_then_cores():
    rng = Random(0)
    for _ in range(300):
        topology = random_machine(rng)
        available = scattered(rng, topology)
        count = rng.randint(0, len(available))
        options = (footprint(topology, CpuSet(some))[1:] for some in combinations(available, count))
        if topology.l3:
            assert footprint(topology, pack(topology, available, count))[1:] == min(options)


@pytest.mark.parametrize(("count", "expected"), [(0, ""), (2, "1,5"), (9, "1-2,5")])
def test_pack_gives_what_it_can(count, expected):
    assert str(pack(grid(), CpuSet("1-2,5,99"), count)) == expected


def test_an_impossible_count_is_refused_on_64_nodes_without_a_search_of_their_subsets():
    state = empty(grid(sockets=8, nodes_per_socket=8, cores_per_l3=16), "0,1024")
    assert isinstance(answer(state, request("odd", 1001, cores="whole")), Refuse)
    assert len(answer(state, request("even", 1000, cores="whole")).numa_nodes) == 32
