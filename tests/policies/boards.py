"""Short ways to set up a state, and to ask a policy about it."""

from msgspec.structs import replace

from numaledger import Allocate, CpuSet, Refuse, State
from numaledger.policies import place
from tests.builders import D16, S8, request

GIB = 2**30


def empty(topology=D16, reserved="0,8", **settings):
    state = State.empty(topology, CpuSet(reserved))
    return state.after(replace(state.config, **settings)) if settings else state


def small():
    return empty(S8, "0,4")


def holding(state, name, cpus, **fields):
    """The state with a pod on exactly these CPUs."""
    return state.after(Allocate(request(name, len(CpuSet(cpus)), **fields), CpuSet(cpus)))


def decided(state, policy, *arguments):
    """The state after a policy's decisions, none of which may be a refusal."""
    decisions = policy(state, *arguments)
    assert [one.reason for one in decisions if isinstance(one, Refuse)] == []
    return state.after(*decisions)


def placed(state, *requests):
    for one in requests:
        state = decided(state, place, one)
    return state


def answer(state, one):
    """The event that placing a request would write about it."""
    return state.preview(place(state, one))[0][-1]


def cpus_of(state, name):
    return str(state.cpus_of(name))
