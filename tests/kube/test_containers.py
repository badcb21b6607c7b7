"""Faults that need a ledger or a cgroup to change at one exact moment."""

import errno
from contextlib import closing
from itertools import chain, repeat

import pytest

from numaledger import CpuSet, Move, Pod, Release, Request, State
from numaledger.kube.cgroups import Cgroups
from numaledger.kube.containers import Containers
from numaledger.kube.pins import Container, Pin
from numaledger.policies import place
from tests.builders import D16
from tests.kube.stand_ins import Runtime
from tests.store.steps import give

STATE = State.empty(D16, CpuSet("0,8")).after(give("a", "1,9"), give("b", "2,10"))
A, B = (Container(uid, STATE.allocations[uid].pod, "main") for uid in "ab")
WEB = Container("web", Pod("web", "shop", "web"), "main")


class Flaky(Cgroups):
    fails = False

    def lift_quota(self, uid):
        if self.fails:
            raise OSError(errno.EROFS, "Read-only file system")


@pytest.fixture
def cgroups(tmp_path_factory):
    with closing(Runtime(tmp_path_factory.mktemp("node"), D16.online)) as runtime:
        (folder := runtime.cgroups / "kubepods/poda/a").mkdir(parents=True)
        (folder / "cpuset.cpus.effective").write_text("1,9")
        yield Flaky(runtime.cgroups)


def with_a_running(state, cgroups):
    containers = Containers(state, cgroups, True, lambda _: {}, lambda *_: False)
    containers.in_runtime([A])
    return containers


def test_a_quota_that_cannot_be_written_is_a_problem_only_while_that_lasts(cgroups):
    containers, problems = with_a_running(lambda: STATE, cgroups), []
    for cgroups.fails in (True, False):
        containers.review(everything=True)
        problems.append(containers.problem)
    assert problems == ["cannot change pods' own CFS quotas: Read-only file system", ""]


@pytest.fixture
def making_way(cgroups):
    """Web has been sent off the CPUs of b, and `land` makes its cgroup show some."""
    (folder := cgroups.root / "kubepods/podweb/web").mkdir(parents=True)
    states = [STATE.after(*place(STATE, Request(WEB.pod, 0, "shared")))]
    land = (folder / "cpuset.cpus.effective").write_text
    land(str(STATE.shared | CpuSet("2,10")))
    containers = Containers(lambda: states[-1], cgroups, True, lambda _: {}, lambda *_: False)
    containers.in_runtime([WEB])
    assert containers.updates(patient=True) == {"web": Pin(STATE.shared)}
    return containers, states, land


def test_an_update_on_its_way_is_sent_again_only_for_a_container_that_needs_the_room(making_way):
    containers, _, land = making_way
    assert containers.create(Container("new", Pod("new", "shop", "new"), "main"), False)[1] == {}
    assert list(containers.create(B, False)[1]) == ["web"]
    land(str(STATE.shared))
    assert containers.create(B, False)[1] == {}


def test_an_update_that_has_landed_is_not_taken_to_race_with_the_next(making_way):
    containers, states, land = making_way
    land(str(STATE.shared))
    states.append(states[-1].after(Release("b")))
    assert list(containers.updates(patient=True)) == ["web"]
    land(str(states[-1].shared))
    containers.review()
    land("0")  # A container that is known to be right is left until the next sweep.
    containers.review()
    assert containers.running()["web"] == {"main": states[-1].shared}


@pytest.mark.parametrize("readings", range(1, 5))
def test_a_commit_during_a_creation_does_not_get_round_the_hold(cgroups, readings):
    moved = STATE.after(Move("a", CpuSet("4,12")), Move("b", CpuSet("1,9")))
    states = chain(repeat(STATE, readings), repeat(moved))
    pin, _ = with_a_running(lambda: next(states), cgroups).create(B, insists=False)
    assert pin.cpus in (CpuSet("2,10"), moved.shared)
