"""Katalyst's, Koordinator's, VCI's and our own annotations."""

import pytest

from numaledger.pods import to_request
from numaledger.store.errors import Invalid
from numaledger.store.request import Container, Request
from numaledger.store.selectors import Term
from tests.pods.manifests import GIB, container, fields_of, pod

LEVEL = "katalyst.kubewharf.io/qos_level"
MEMORY = "katalyst.kubewharf.io/memory_enhancement"
CPU = "katalyst.kubewharf.io/cpu_enhancement"
NEAR = "katalyst.kubewharf.io/microtopology_affinity"
APART = "katalyst.kubewharf.io/microtopology_antiaffinity"
IDS = "katalyst.kubewharf.io/numa_ids"
NUMBER = "katalyst.kubewharf.io/numa_number"
TOTAL = "pod.kubernetes.io/pod-aggregated-requests"
RECLAIMED = "resource.katalyst.kubewharf.io/reclaimed_millicpu"
CLASS = "koordinator.sh/qosClass"
BIND = "scheduling.koordinator.sh/resource-spec"
TOPOLOGY = "scheduling.koordinator.sh/numa-topology-spec"
BATCH = "kubernetes.io/batch-cpu"
VCI = "vci.volcengine.com/pod-resource-spec"
OPTIONS = "vci.volcengine.com/cpu-static-policy-options"

BOUND = {LEVEL: "dedicated_cores", MEMORY: {"numa_binding": "true"}}
EXCLUSIVE = BOUND | {MEMORY: {"numa_binding": "true", "numa_exclusive": "true"}}
PS = {"matchLabels": {"app": "ps"}}


def annotated(annotations, *containers, **spec):
    return pod(*containers, annotations=annotations, **spec)


def koordinator(qos_class, annotations=None, *containers):
    return pod(*containers, labels={CLASS: qos_class}, annotations=annotations)


def asking(resource, amount):
    return container(resources={"limits": {resource: amount}})


def vci(cpu, *quotas):
    items = [{"resource": "cpu-quota", "node": node, "limit": limit} for node, limit in quotas]
    return {VCI: {"resources": {"limits": {"cpu": cpu}}, "cpuInfo": items}}


def ours(**fields):
    return {f"numaledger/{name}": value for name, value in fields.items()}


KATALYST = [
    (
        annotated(BOUND),
        {"qos": "dedicated", "cpus": 4, "numa": "single", "memory": GIB, "lend": False},
    ),
    (annotated(EXCLUSIVE), {"qos": "dedicated", "numa": "exclusive", "memory": GIB, "lend": True}),
    (annotated({LEVEL: "dedicated_cores"}), {"qos": "dedicated", "numa": "prefer", "memory": None}),
    (annotated({LEVEL: "shared_cores"}), {"qos": "shared", "cpus": 4, "containers": None}),
    (
        annotated(BOUND | {LEVEL: "shared_cores"}),
        {"qos": "shared", "numa": "single", "memory": GIB},
    ),
    (annotated(BOUND | {LEVEL: "reclaimed_cores"}), {"numa": "single", "memory": None}),
    (annotated({LEVEL: "system_cores"}), {"qos": "system"}),
    (
        annotated({LEVEL: "reclaimed_cores"}, asking(RECLAIMED, "4k")),
        {"qos": "reclaimed", "cpus": 4},
    ),
    (
        annotated(BOUND, container(cpu="2500m"), container("log", cpu=2)),
        {"cpus": 3, "memory": 2 * GIB, "containers": (Container("app"), Container("log"))},
    ),
    (annotated(BOUND | {TOTAL: {"cpu": "5500m"}}), {"cpus": 6}),
    (annotated(BOUND, resources={"requests": {"cpu": 8}}), {"cpus": 8}),
    (
        annotated(BOUND | {CPU: {"full_pcpus_pairing": "true"}}),
        {"cores": "whole", "numa": "single"},
    ),
    (annotated(BOUND | {CPU: {"distribute_evenly_across_numa": "true"}}), {"numa": "spread"}),
    (annotated(BOUND | {CPU: {IDS: "0-1,3", NUMBER: "2"}}), {"numa": {0: 2, 1: 1, 3: 1}}),
    (annotated({LEVEL: "shared_cores", CPU: {IDS: "1"}}), {"numa": {1: 0}}),
    (annotated(BOUND | {CPU: {NUMBER: "1", "cpu_burst_policy": "static"}}), {"numa": "single"}),
    (
        annotated(BOUND | {NEAR: {"Required": [{"MATCHLABELS": {"app": "ps"}, "zone": "socket"}]}}),
        {"affinity": (Term({"app": "ps"}, namespaces=("*",), zone="socket"),)},
    ),
    (
        annotated(EXCLUSIVE | {APART: {"preferred": [PS]}}),
        {"anti_affinity": (Term({"app": "ps"}, namespaces=("*",), required=False),)},
    ),
]
KOORDINATOR = [
    (koordinator("LSE"), {"qos": "dedicated", "lend": False, "numa": "prefer", "memory": None}),
    (koordinator("LSR"), {"qos": "dedicated", "lend": True, "cores": "pack"}),
    (koordinator("LS"), {"qos": "shared", "cpus": 4}),
    (koordinator("SYSTEM"), {"qos": "system"}),
    (koordinator("BE", {}, asking(BATCH, 1500)), {"qos": "reclaimed", "cpus": 1.5}),
    (pod(asking(BATCH, 500)), {"qos": "reclaimed", "cpus": 0.5}),
    (
        koordinator("LSR", {}, container(cpu="1500m"), container("log", cpu="500m")),
        {"cpus": 2, "containers": (Container("app"), Container("log"))},
    ),
    (
        koordinator("LSR", {BIND: {"preferredCPUBindPolicy": "SpreadByPCPUs"}}),
        {"cores": "spread", "cores_required": False},
    ),
    (
        koordinator(
            "LSR",
            {BIND: {"requiredCPUBindPolicy": "Default", "preferredCPUBindPolicy": "SpreadByPCPUs"}},
        ),
        {"cores": "whole", "cores_required": True},
    ),
    (
        koordinator("LSR", {BIND: {"preferredCPUBindPolicy": "ConstrainedBurst"}}),
        {"qos": "shared", "lend": False},
    ),
    (
        koordinator("LSE", {BIND: {"preferredCPUExclusivePolicy": "PCPULevel"}}),
        {"cores": "whole", "cores_required": False},
    ),
    (koordinator("LSE", {TOPOLOGY: {"numaTopologyPolicy": "BestEffort"}}), {"memory": None}),
    (
        koordinator("LSE", {TOPOLOGY: {"numaTopologyPolicy": "Restricted"}}),
        {"numa": "restricted", "memory": GIB},
    ),
    (koordinator("LS", {TOPOLOGY: {"numaTopologyPolicy": "SingleNUMANode"}}), {"numa": "single"}),
]
VCI_PODS = [
    (annotated(vci("6")), {"qos": "dedicated", "cpus": 6, "containers": (Container("app"),)}),
    (annotated(vci("6", ("0", "2"), ("1", "4"))), {"numa": {0: 2, 1: 4}, "memory": None}),
    (annotated(vci("1500m")), {"qos": "shared", "cpus": 1.5}),
    (annotated({VCI: {}}), {"qos": "shared", "cpus": 4}),
    (
        annotated(vci("3", ("1", "3")) | {OPTIONS: "full-pcpus-one-thread-only"}),
        {"cores": "spread", "cores_required": True},
    ),
]
OURS = [
    (annotated(ours(qos="shared")), {"qos": "shared", "cpus": 4}),
    (annotated(ours(qos="dedicated", cpus="2"), container()), {"qos": "dedicated", "cpus": 2}),
    (annotated(ours(numa="single")), {"memory": GIB, "containers": (Container("app", 4),)}),
    (
        annotated(ours(numa={"0": 1, "1": 3}, memory="2Gi")),
        {"numa": {0: 1, 1: 3}, "memory": 2 * GIB},
    ),
    (annotated(ours(cores="isolate", lend="true")), {"cores": "isolate", "lend": True}),
    (annotated(ours(movable="false", isolated="true")), {"movable": False, "isolated": True}),
    (annotated({"numaledger/cores-required": "false"}), {"cores_required": False}),
    (annotated(ours(cores_required="false")), {"cores_required": False}),
    (annotated(ours(affinity=[{"match_labels": {"a": "b"}}])), {"affinity": (Term({"a": "b"}),)}),
    (
        annotated(
            ours(containers=[{"name": "app", "cpus": 3}, {"name": "setup", "cpus": 4}]),
            container(cpu=4),
            container("log", cpu="100m"),
            initContainers=[container("setup", cpu=1)],
        ),
        {"containers": (Container("setup", 4, "init"), Container("app", 3), Container("log"))},
    ),
]
TOGETHER = [
    (koordinator("LSE", BOUND | ours(numa="single")), {"qos": "dedicated", "numa": "single"}),
    (annotated(BOUND | ours(lend="true")), {"lend": True}),
    (koordinator("LSR", ours(lend="false", cpus="2")), {"lend": False, "cpus": 2}),
    (
        annotated({APART: {"required": [PS]}} | ours(anti_affinity=[{"match_labels": {"a": "b"}}])),
        {"anti_affinity": (Term({"app": "ps"}, namespaces=("*",)), Term({"a": "b"}))},
    ),
]
TRANSLATIONS = KATALYST + KOORDINATOR + VCI_PODS + OURS + TOGETHER


@pytest.mark.parametrize(("document", "expected"), TRANSLATIONS)
def test_each_setting_reaches_its_field(document, expected):
    request = to_request(document)
    assert fields_of(request, expected) == expected
    assert request.unsupported == ()


def test_our_annotations_reach_every_field():
    keys = {key for document, _ in OURS + TOGETHER for key in document["metadata"]["annotations"]}
    fields = set(Request.__struct_fields__) - {"pod", "unsupported"}
    assert {f"numaledger/{field}" for field in fields} <= keys


def test_pods_with_koordinators_node_level_policy_prefer_to_keep_apart():
    policy = {BIND: {"preferredCPUExclusivePolicy": "NUMANodeLevel"}}
    request, other = to_request(koordinator("LSR", policy)), to_request(koordinator("LSR"))
    [term] = request.anti_affinity
    assert (term.required, term.zone) == (False, "numa")
    assert term.selects(request.pod, owner=request.pod)
    assert not term.selects(other.pod, owner=request.pod)


@pytest.mark.parametrize(
    ("annotations", "key", "setting"),
    [
        ({CPU: {"cpuset_pool": "flink"}}, CPU, "cpuset_pool"),
        ({CPU: {"numa_share": "false"}}, CPU, "numa_share"),
        ({CPU: {"align_by_socket": "true"}}, CPU, "align_by_socket"),
        ({CPU: {"numa_binding": "true"}}, CPU, "numa_binding"),
        (BOUND | {CPU: {NUMBER: "2"}}, CPU, NUMBER),
        (EXCLUSIVE | {CPU: {IDS: "1"}}, CPU, "cannot be chosen"),
        ({MEMORY: {"numa_exclusive": "true"}}, MEMORY, "without numa_binding"),
        ({TOPOLOGY: {"singleNUMANodeExclusive": "Required"}}, TOPOLOGY, "singleNUMANodeExclusive"),
        ({BIND: {"preferredCPUBindPolicy": "FullPCPUs"}} | ours(qos="shared"), BIND, "is shared"),
        (
            {
                BIND: {
                    "preferredCPUBindPolicy": "SpreadByPCPUs",
                    "preferredCPUExclusivePolicy": "PCPULevel",
                }
            },
            BIND,
            "PCPULevel",
        ),
        ({VCI: {"cpuInfo": [{"resource": "cpu-set", "limit": "0-3"}]}}, VCI, "cpu-set"),
        ({OPTIONS: "distribute-cpus"}, OPTIONS, "distribute-cpus"),
    ],
)
def test_an_unsupported_setting_is_named_in_the_request(annotations, key, setting):
    [note] = to_request(annotated(annotations)).unsupported
    assert note.startswith(f"{key}: ")
    assert setting in note


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (annotated({LEVEL: "dedicated"}), [LEVEL, "dedicated_cores"]),
        (annotated({"katalyst.kubewharf.io/qos-level": "shared_cores"}), [f"mean {LEVEL}"]),
        (pod(labels={LEVEL: "shared_cores"}), [LEVEL, "must be an annotation"]),
        (annotated(BOUND, container()), [LEVEL, "0 dedicated CPUs"]),
        (annotated({MEMORY: "{numa_binding: true}"}), [MEMORY, "not valid JSON"]),
        (annotated({MEMORY: '{"a": "1", "a": "2"}'}), [MEMORY, "given twice"]),
        (annotated({MEMORY: {"numa_binding": True}}), [MEMORY, "must be a string"]),
        (annotated({MEMORY: {"numa_bindng": "true"}}), [MEMORY, "mean numa_binding"]),
        (annotated({CPU: {IDS: "0-99999999999"}}), [CPU, IDS]),
        (annotated({CPU: {IDS: "0-7"}}), [IDS, "more nodes"]),
        (annotated({CPU: {NUMBER: "0"}}), [CPU, NUMBER]),
        (annotated(BOUND | {TOTAL: "[]"}), [TOTAL, "JSON object"]),
        (annotated({NEAR: "null"}), [NEAR, "JSON object"]),
        (annotated({NEAR: {"required": [{"matchLabels": {}}]}}), [NEAR, "at least one label"]),
        (annotated({APART: {"preferred": [PS | {"zone": "rack"}]}}), [APART, "rack"]),
        (annotated(EXCLUSIVE | {NEAR: {"required": [PS]}}), [NEAR, MEMORY]),
        (annotated(EXCLUSIVE | {CPU: {"full_pcpus_pairing": "true"}}), [CPU, MEMORY]),
        (annotated(EXCLUSIVE | {LEVEL: "shared_cores"}), [LEVEL, MEMORY, "for dedicated pods"]),
        (koordinator("lsr"), [CLASS, "LSR"]),
        (annotated({CLASS: "LSR"}), [CLASS, "must be a label"]),
        (koordinator("LSR", {}, container(cpu="1500m")), [CLASS, "1.5 dedicated CPUs"]),
        (koordinator("LSR", {BIND: {"requiredCPUBindPolicy": "Full"}}), [BIND, "FullPCPUs"]),
        (koordinator("BE", {}, asking(f"{BATCH}s", 1)), [f"mean {BATCH}"]),
        (annotated({VCI: "{"}), [VCI, "not valid JSON"]),
        (annotated(vci("6", ("0", "2"))), [VCI, "add up to 2"]),
        (annotated(vci("4", ("0", "2"), ("0", "2"))), [VCI, "node 0 twice"]),
        (annotated(vci("3", ("0", "1.5"), ("1", "1.5"))), [VCI, "whole number"]),
        (annotated(ours(colour="red")), ["numaledger/colour", "numaledger/qos"]),
        (annotated({"numaledger.io/numa": "single"}), ["numaledger.io/numa"]),
        (annotated({"numaleger/numa": "single"}), ["mean numaledger/numa"]),
        (pod(labels=ours(numa="single")), ["numaledger/numa", "must be an annotation"]),
        (annotated(ours(numa="one")), ["numaledger/numa", "'one'"]),
        (annotated(ours(affinity=[{}])), ["numaledger/affinity", "needs match_labels"]),
        (annotated(ours(containers=[{"name": "ap"}])), ["numaledger/containers", "'ap'"]),
        (annotated(ours(qos="shared", cores="whole")), ["numaledger/qos", "numaledger/cores"]),
    ],
)
def test_a_malformed_or_contradictory_annotation_is_refused_with_its_key(document, words):
    with pytest.raises(Invalid) as refusal:
        to_request(document)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("document", "first", "second"),
    [
        (koordinator("BE", BOUND), LEVEL, CLASS),
        (koordinator("LS", {}, asking(BATCH, 500)), BATCH, CLASS),
        (koordinator("LS", vci("4")), CLASS, VCI),
        (koordinator("LSE", ours(lend="true")), CLASS, "numaledger/lend"),
        (annotated(BOUND | ours(numa="spread")), MEMORY, "numaledger/numa"),
        (annotated(BOUND | {TOPOLOGY: {"numaTopologyPolicy": "Restricted"}}), MEMORY, TOPOLOGY),
        (annotated(vci("4") | ours(cpus="2")), VCI, "numaledger/cpus"),
    ],
)
def test_vocabularies_that_disagree_are_both_named(document, first, second):
    with pytest.raises(Invalid, match=f"^shop/db: {first} and {second} disagree"):
        to_request(document)


@pytest.mark.parametrize("key", [IDS, NUMBER, "scheduling.koordinator.sh/resource-status"])
def test_a_placement_setting_that_is_not_applied_is_named(key):
    (note,) = to_request(pod(container(cpu=2), annotations={key: "1"})).unsupported
    assert key in note


def test_a_katalyst_pod_is_told_if_a_small_first_container_sized_it():
    containers = container("proxy", "100m"), container("app", 4)
    request = to_request(pod(*containers, annotations={LEVEL: "dedicated_cores"}))
    assert (request.cpus, "app asks for more" in request.unsupported[0]) == (1, True)


def test_a_katalyst_pod_bound_to_several_nodes_still_binds_its_memory():
    annotations = {
        LEVEL: "dedicated_cores",
        MEMORY: '{"numa_binding": "true"}',
        CPU: f'{{"{NUMBER}": "2"}}',
    }
    assert to_request(pod(container(cpu=2), annotations=annotations)).memory == GIB
