"""Pods with no annotations, by Kubernetes' own rules."""

import pytest

from numaledger.pods import to_request
from numaledger.store.errors import Invalid
from numaledger.store.records import to_json
from numaledger.store.request import Container
from tests.pods.manifests import container, pod

BUDGET = {"requests": {"cpu": 4, "memory": "8Gi"}, "limits": {"cpu": 4, "memory": "8Gi"}}


def with_resources(**resources):
    return pod(container(resources=resources))


def with_metadata(**metadata):
    return pod() | {"metadata": {"name": "db", **metadata}}


@pytest.mark.parametrize("cpu", [2, "2", "2000m", 2.0, "1.9999"])
def test_a_guaranteed_container_with_whole_cpus_is_dedicated(cpu):
    request = to_request(pod(container(cpu=cpu)))
    assert (request.qos, request.cpus, request.memory) == ("dedicated", 2, None)
    assert request.containers == (Container("app", 2),)


def test_requests_and_limits_are_compared_by_value():
    document = with_resources(
        requests={"cpu": "2000m", "memory": "1024Mi"}, limits={"cpu": 2, "memory": "1Gi"}
    )
    assert to_request(document).qos == "dedicated"


def test_fractional_containers_of_a_dedicated_pod_stay_shared():
    request = to_request(pod(container(cpu=4), container("log", cpu="1500m")))
    assert (request.cpus, request.shared_millicpus) == (4, 1500)
    assert request.containers == (Container("app", 4), Container("log", 1.5, shared=True))


@pytest.mark.parametrize(
    ("order", "cpus"), [(["proxy", "migrate"], 5), (["migrate", "proxy"], 4), (["proxy"], 3)]
)
def test_init_containers_cpus_are_reused_and_sidecars_are_not(order, cpus):
    starting = {
        "proxy": container("proxy", cpu=1, restartPolicy="Always"),
        "migrate": container("migrate", cpu=4),
    }
    request = to_request(pod(container(cpu=2), initContainers=[starting[name] for name in order]))
    roles = {"proxy": "sidecar", "migrate": "init", "app": "app"}
    assert request.cpus == cpus
    assert [(one.name, one.role) for one in request.containers] == [
        (name, roles[name]) for name in [*order, "app"]
    ]


@pytest.mark.parametrize(
    ("document", "cpus"),
    [
        (pod(container()), 0),
        (pod(container(resources=None)), 0),
        (pod(container(cpu="1500m"), container("log", cpu="500m")), 2),
        (pod(container(cpu="100m"), container("log", cpu="200m")), 0.3),
        (pod(container(cpu=2), container("log")), 2),
        (pod(container(cpu=2), initContainers=[container("migrate")]), 2),
        (pod(container(), initContainers=[container("migrate", cpu=3)]), 3),
        (with_resources(limits={"cpu": 2}), 2),
        (with_resources(requests={"cpu": 2, "memory": "1Gi"}), 2),
        (with_resources(requests={"cpu": 1}, limits={"cpu": 2, "memory": "1Gi"}), 1),
        (with_resources(requests={"cpu": 0}, limits={"cpu": 2, "memory": "1Gi"}), 0),
        (with_resources(requests={"memory": "1Mi"}, limits={"cpu": 2, "memory": "1Gi"}), 2),
        (pod(container(), resources={"limits": {"cpu": "2500m", "memory": "1Gi"}}), 2.5),
        (pod(container(cpu=2), resources={"limits": BUDGET["limits"]}), 2),
        (pod(container(cpu=2), resources={"requests": {"cpu": 3}}), 3),
    ],
)
def test_any_other_pod_is_shared_with_its_effective_request(document, cpus):
    request = to_request(document)
    assert (request.qos, request.cpus, request.containers) == ("shared", cpus, None)


@pytest.mark.parametrize("resources", [BUDGET, {"limits": BUDGET["limits"]}])
def test_pod_level_resources_make_one_set(resources):
    request = to_request(pod(container(), container("log"), resources=resources))
    assert (request.qos, request.cpus) == ("dedicated", 4)
    assert request.containers == (Container("app"), Container("log"))


def test_only_fixed_whole_containers_get_a_slice_of_the_pods_set():
    elastic = container("elastic", resources={"requests": {"cpu": 1}, "limits": {"cpu": 2}})
    document = pod(container(cpu=2), container("log", cpu="500m"), elastic, resources=BUDGET)
    slices = (Container("app", 2), Container("log"), Container("elastic"))
    assert to_request(document).containers == slices


def test_a_static_pod_is_known_by_the_uid_that_the_kubelet_uses():
    document = with_metadata(uid="mirror", annotations={"kubernetes.io/config.mirror": "static"})
    assert to_request(document).pod.uid == "static"


def test_environments_arguments_and_other_annotations_are_left_behind():
    app = container(cpu=2, args=["secret"], env=[{"name": "secret", "value": "secret"}])
    assert b"secret" not in to_json(to_request(pod(app, annotations={"secret": "secret"})))


def test_the_other_fields_of_a_running_pod_are_not_taken_for_slips():
    limits = {"cpu": 2, "memory": "1Gi", "hugepages-2Mi": "2Mi", "nvidia.com/gpu": 1}
    app = container(
        resources={"limits": limits, "claims": []},
        **dict.fromkeys(["resizePolicy", "restartPolicyRules", "readinessProbe", "ports"]),
    )
    document = pod(
        app,
        annotations={
            "katalyst.kubewharf.io/network_enhancement": {},
            "katalyst.kubewharf.io/numa_bind_result": "0",
            "scheduling.koordinator.sh/resource-status": {"cpuset": "4,12"},
            "example.com/numa": "any",
        },
        **dict.fromkeys(["resourceClaims", "ephemeralContainers", "restartPolicy", "overhead"]),
    )
    document["metadata"] |= dict.fromkeys(["generateName", "resourceVersion", "generation"])
    assert to_request(document | {"status": {"phase": "Running"}}).cpus == 2


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (pod() | {"kind": "StatefulSet"}, "a StatefulSet is a template for pods"),
        (pod() | {"kind": "Service"}, "kind must be Pod, not 'Service'"),
        ({"kind": "List", "items": [pod()]}, "pass each of its items"),
        (pod() | {"status": {"phase": "Failed"}}, "shop/db: .* has finished"),
        (pod() | {"metadata": {"namespace": "shop"}}, r"metadata\.name is required"),
        (pod() | {"annotations": {}}, "a Pod has no field 'annotations'"),
        (pod() | {"spec": {}}, "at least one container"),
        (with_metadata(anotations={}), "did you mean annotations"),
        (with_metadata(lables={}), "did you mean labels"),
        (with_metadata(**{"numaledger/numa": "single"}), "indent it under annotations"),
        (with_metadata(labels=dict.fromkeys(map(str, range(2000)))), "more than 1024 keys"),
        (pod(container(), container()), r"containers\[1\]\.name"),
        (pod(*(container(str(n)) for n in range(257))), "more than 256 containers"),
        (pod(container(resouces={})), r"containers\[0\] has 'resouces'; did you mean resources"),
        (pod(container(Resources={})), "did you mean resources"),
        (pod(resource=BUDGET), "spec has 'resource'; did you mean resources"),
        (pod(init_containers=[]), "did you mean initContainers"),
        (pod(initContainers=[container("a", restartPolicy="always")]), "a sidecar's is Always"),
        (pod(container(limits={"cpu": 2})), "belongs under resources"),
        (with_resources(limit={"cpu": 2}), "did you mean limits"),
        (with_resources(limits={"cpus": 2}), "'cpus'; did you mean cpu"),
        (with_resources(limits={"mem": 2}), "no field 'mem'"),
        (with_resources(limits={"cpu": "two"}), r"containers\[0\]\.resources\.limits\.cpu must"),
        (with_resources(limits=[{"cpu": 2}]), "limits must be a mapping"),
        (with_resources(requests={"cpu": 3}, limits={"cpu": 2}), "more than its limit"),
        (pod(container(cpu=5), resources=BUDGET), "request 5 CPUs at once"),
        (
            pod(container(cpu=3), container("b", cpu=1), container("c"), resources=BUDGET),
            "need 5 CPUs at once",
        ),
    ],
)
def test_a_bad_pod_is_refused_with_its_field(document, message):
    with pytest.raises(Invalid, match=message):
        to_request(document)
