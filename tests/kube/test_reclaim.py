"""What is lent and offered to best-effort pods. `make test-vm` shows it under real load."""

import time

import pytest

from numaledger import CpuSet
from numaledger.kube.report_headroom import headroom
from tests.builders import S8
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig


@pytest.fixture
def rig():
    with Rig(S8, "--reclaim", hurried=True) as rig:
        yield rig


def test_a_loan_outlasts_a_restart_and_its_borrowers_leave_when_the_lender_turns_busy(rig):
    own = CpuSet(rig.run_pod("a", 4, annotations={"numaledger/lend": "true"})["cpus"])
    rig.run_pod("encode", annotations={"numaledger/qos": "reclaimed"})
    rig.runtime.use("a", 0)
    eventually(lambda: len(rig.agent.ledger.state.reclaim & own) == 3, "the whole loan")
    for name in ("a", "encode"):
        rig.agent.shows(name, "applied")
    assert len(CpuSet(rig.runtime.setting("encode")) & own) == 3
    rig.agent.stop()
    seq = rig.agent.ledger.seq
    rig.api.lists.put(None)  # The first list fails.
    rig.restart()
    rig.sweep()
    assert rig.agent.events(after=seq, kind="reclaim") == []

    def is_back():
        rig.runtime.use("a", 4 * (time.monotonic() - busy_since))
        return not CpuSet(rig.runtime.setting("encode")) & own

    busy_since = time.monotonic()
    eventually(is_back, "the loan to be taken back")
    assert (CpuSet(rig.runtime.setting("a")), "a" in rig.runtime.written) == (own, False)


def test_the_memory_on_offer_leaves_out_what_runtimes_need(ledger):
    pod = manifest("kata", resources={"requests": {"memory": "3k"}}, overhead={"memory": "1k"})
    offers = headroom(ledger.state, [pod], {"status": {"allocatable": {"memory": "10k"}}})
    assert offers["kubernetes.io/batch-memory"] == 6000
