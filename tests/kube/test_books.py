"""How the ledger follows pods that change, and an agent that starts with other options."""

import json

import pytest

from numaledger import CpuSet, Ledger, Reclaim, Release, Unsafe
from numaledger.kube.books import Books, Sight
from numaledger.kube.checkpoint import Checkpoint
from numaledger.kube.following import Known
from numaledger.policies import place, resize
from tests.builders import D16
from tests.kube.pods import claim
from tests.store.steps import give

SINGLE = {"numaledger/numa": "single"}


@pytest.fixture
def ledger(tmp_path):
    Ledger.create(tmp_path / "node.db", D16, reserved=CpuSet("0,8")).close()
    with Ledger.open(tmp_path / "node.db", actor="agent") as ledger:
        yield ledger


@pytest.fixture
def books(ledger):
    return Books(ledger)


def sight(*claims):
    known = Known({one.pod.uid: one for one in claims}, {}, True)
    return Sight(known, {}, {}, lambda _: True)


def follow(books, *claims):
    for one in claims:
        books.enforce(sight(one), place)


def granted(cpu):
    return {"containerStatuses": [{"name": "main", "allocatedResources": {"cpu": str(cpu)}}]}


@pytest.mark.parametrize(
    "fields",
    [
        {"cpu": 1, "annotations": {"numaledger/cpus": "12"}},
        {"cpu": "100m", "annotations": {"numaledger/cpus": "12"}},
        {"cpu": 1, "annotations": {"numaledger/numa": "nonsense"}},
        {"cpu": 1, "labels": {f"label-{number}": "" for number in range(300)}},
        {"cpu": 12, "status": granted(1)},
        {"cpu": 1000, "status": granted(1)},
    ],
)
def test_a_pod_keeps_no_more_cpus_than_the_kubelet_has_accepted(ledger, books, fields):
    follow(books, claim("db", 12), claim("db", **fields))
    assert (ledger.state.owned, list(ledger.state.degraded)) == (set(), ["db"])


@pytest.mark.parametrize(
    "fields",
    [
        {"cpu": 12, "annotations": {"numaledger/numa": "nonsense"}},
        {"cpu": 1, "status": granted(12)},
        {"cpu": 1, "annotations": {"numaledger/cpus": "12"}, "privileged": ["shop"]},
    ],
)
def test_a_pod_keeps_what_it_is_entitled_to(ledger, books, fields):
    follow(books, claim("db", 12), claim("db", **fields))
    assert len(ledger.state.owned) == 12


def test_an_operator_s_resize_stands(ledger, books):
    follow(books, claim("db", 2))
    ledger.decide(resize, "db", 4, actor="operator")
    follow(books, claim("db", 2))
    assert len(ledger.state.owned) == 4


def test_a_blocked_pod_starts_once_it_no_longer_requires_a_placement(ledger, books):
    ledger.append(give("squatter", "1-7,9-15"))
    required = claim("db", 2, annotations={"numaledger/qos": "dedicated"})
    follow(books, required, required)
    assert list(books.blocked) == ["db"]
    follow(books, claim("db", 2))
    assert (books.blocked, list(ledger.state.degraded)) == ({}, ["db"])


@pytest.mark.parametrize("finally_cpus", [2, 6], ids=["withdrawn", "met"])
def test_a_refused_resize_shows_and_costs_the_pod_nothing(ledger, books, finally_cpus):
    ledger.append(give("squatter", "2-7,10-15"))
    follow(books, claim("db", 2), claim("db", 6))
    seq = ledger.seq
    follow(Books(ledger), claim("db", 6))
    assert (ledger.state.cpus_of("db"), ledger.seq) == ({1, 9}, seq)
    assert "keeps the CPUs that it has" in ledger.state.degraded["db"][0]
    ledger.append(Release("squatter"))
    follow(books, claim("db", finally_cpus))
    cpus = ledger.state.cpus_of("db")
    assert (len(cpus), cpus >= CpuSet("1,9"), ledger.state.degraded) == (finally_cpus, True, {})


def test_a_pod_recorded_as_shared_is_placed_by_its_annotations_once(ledger, books):
    pod = claim("web", "500m", annotations=SINGLE)
    books.record(sight(pod), Checkpoint())
    follow(books, pod, claim("web", "500m"))
    assert ledger.state.allocations["web"].request.numa == "single"


@pytest.mark.parametrize(("everyones", "left"), [(False, {7}), (True, set())])
def test_the_agent_s_pools_are_dissolved_and_an_operator_s_only_to_record(
    ledger, books, everyones, left
):
    ledger.append(Reclaim(0, CpuSet("2-3")))
    ledger.append(Reclaim(0, CpuSet("3")), Reclaim(1, CpuSet("7")), actor="operator")
    books.dissolve_pools(everyones)
    assert ledger.state.reclaim == left


def test_no_pool_grows_while_recording_and_other_writers_still_allocate(ledger):
    ledger.configure(mode="record")
    with pytest.raises(Unsafe) as refusal:
        ledger.append(Reclaim(0, CpuSet("3")))
    ledger.decide(place, claim("db", 2).request)
    assert (refusal.value.code, ledger.state.reclaim) == ("recording", set())


@pytest.mark.parametrize("operator", ["In", "NotIn", "Exists", "DoesNotExist"])
@pytest.mark.parametrize("required", [True, False])
def test_a_required_anti_affinity_must_name_a_value(operator, required):
    expression = {"key": "app", "operator": operator, "values": ["db"] * operator.endswith("In")}
    terms = json.dumps([{"match_expressions": [expression], "required": required}])
    pod = claim("db", 2, annotations={"numaledger/anti-affinity": terms})
    assert (pod.fault and pod.fault.code) == (
        "privilege" if required and operator != "In" else None
    )


@pytest.mark.parametrize(("cpu", "limit"), [(2, 2250), (None, 0)])
def test_a_runtime_s_overhead_is_in_the_pod_s_quota_and_wins_it_no_cpu(cpu, limit):
    pod = claim("db", cpu, overhead={"cpu": "250m"})
    assert (pod.limits[""], pod.request.cpus) == (limit, cpu or 0)


def test_no_more_memory_is_bound_than_is_requested():
    resources = {"requests": {"memory": "1Mi"}, "limits": {"memory": "41Gi"}}
    fields = {"resources": resources, "annotations": SINGLE}
    pod = claim("web", **fields)
    assert (pod.fault, pod.request.memory) == (None, 2**20)
    assert "that it requests" in pod.request.unsupported[0]
    assert claim("web", **fields, privileged=["shop"]).request.memory == 41 * 2**30
