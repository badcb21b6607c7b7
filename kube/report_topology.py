"""A node's NodeResourceTopology object, as a pure function of its state and its pods."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xxhash import xxh64, xxh64_intdigest

from ..pods.pod import MIRROR
from ..store.cpuset import CpuSet
from ..store.state import State
from ..store.topology import NumaNode, Topology

Json = dict[str, Any]
API_VERSION = "topology.node.k8s.io/v1alpha2"
MANAGED_BY = "app.kubernetes.io/managed-by"
POLICY_LABEL = "numaledger/topology-policy"
POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
KOORDINATOR = "node.koordinator.sh/"
KOORDINATOR_STATUS = "scheduling.koordinator.sh/resource-status"


def topology_report(state: State, pods: Sequence[Json], node: Json) -> Json:
    """`node` is the Node object, which owns the report if it exists: they are deleted together."""
    metadata = node["metadata"]
    policy = metadata.get("labels", {}).get(POLICY_LABEL)
    attributes = {
        "topologyManagerPolicy": policy if policy in POLICIES else "none",
        "topologyManagerScope": "pod",
        "topologyManagerMaxNUMANodes": max(8, len(state.topology.cpu_nodes)),
        "nodeTopologyPodsFingerprint": fingerprint(_counted(state, pods)),
        "nodeTopologyPodsFingerprintMethod": "all",
        "numaledgerLogId": state.config.log_id,
        "numaledgerSeq": state.changed_seq,
    }
    owner = {"apiVersion": "v1", "kind": "Node", "name": metadata["name"]}
    return {
        "apiVersion": API_VERSION,
        "kind": "NodeResourceTopology",
        "metadata": {
            "name": metadata["name"],
            "labels": {MANAGED_BY: "numaledger"},
            "annotations": _koordinator_annotations(state, pods),
            "ownerReferences": [owner | {"uid": metadata["uid"]}] if "uid" in metadata else [],
        },
        "attributes": [{"name": name, "value": str(value)} for name, value in attributes.items()],
        "zones": [_zone(state, numa_node) for numa_node in state.topology.cpu_nodes],
    }


def fingerprint(pods: Iterable[tuple[str, str]]) -> str:
    """scheduler-plugins' digest of these namespaces and names."""
    hashes = [xxh64_intdigest(name.encode(), xxh64_intdigest(ns.encode())) for ns, name in pods]
    joined = b"".join(each.to_bytes(8, "little") for each in sorted(hashes))
    return f"pfp0v001{xxh64(joined).hexdigest()}"


def is_ours(report: Json) -> bool:
    return bool(report["metadata"].get("labels", {}).get(MANAGED_BY) == "numaledger")


def merged(stored: Json, report: Json) -> Json:
    """The stored object brought up to date, with all that others have added to it."""
    old, new = stored["metadata"], report["metadata"]
    owners = _updated(old.get("ownerReferences", []), new["ownerReferences"], "kind")
    metadata = {key: old.get(key, {}) | new[key] for key in ("labels", "annotations")}
    zones = {zone["name"]: zone for zone in report["zones"]}
    kept = {
        zone["name"]: zone
        for zone in stored.get("zones", [])
        if zone["name"] in zones or not re.fullmatch(r"node-\d+", zone["name"])
    }
    for name, zone in zones.items():
        before = kept.get(name, {})
        resources = _updated(before.get("resources", []), zone["resources"])
        kept[name] = before | zone | {"resources": resources}
    return stored | {
        "metadata": old | metadata | ({"ownerReferences": owners} if owners else {}),
        "attributes": _updated(stored.get("attributes", []), report["attributes"]),
        "zones": list(kept.values()),
    }


def _updated(old: list[Json], new: list[Json], key: str = "name") -> list[Json]:
    replacements = {item[key]: item for item in new}
    return [replacements.pop(item[key], item) for item in old] + list(replacements.values())


def _counted(state: State, pods: Sequence[Json]) -> Iterable[tuple[str, str]]:
    """The scheduler counts pods that are past Pending, even finished ones.

    A match makes it trust the amounts, so a pod that may own CPUs waits until the ledger has it.
    """
    for pod in pods:
        status = pod.get("status", {})
        phase = status.get("phase", "Pending")
        unrecorded = (
            status.get("qosClass") == "Guaranteed" and pod_uid(pod) not in state.allocations
        )
        if phase != "Pending" and not (phase == "Running" and unrecorded):
            yield pod["metadata"]["namespace"], pod["metadata"]["name"]


def _zone(state: State, node: NumaNode) -> Json:
    # The shared pool keeps what its pods requested, so not every free CPU can be had.
    spare = min(state.spare(), state.spare_by_node().get(node.id, len(node.cpus)))
    allocatable, free = node.cpus & (state.free | state.owned), node.cpus & state.free
    resources = [_resource("cpu", len(node.cpus), len(allocatable), min(len(free), spare))]
    if (unbound := state.memory_free(node.id)) is not None:
        bound = sum(held.memory.get(node.id, 0) for held in state.allocations.values())
        resources.append(_resource("memory", node.memory or 0, unbound + bound, unbound))
    costs = [
        {"name": f"node-{other.id}", "value": node.distance_to(other.id)}
        for other in state.topology.cpu_nodes
    ]
    return {"name": f"node-{node.id}", "type": "Node", "costs": costs, "resources": resources}


def _resource(name: str, capacity: int, allocatable: int, available: int) -> Json:
    amounts = {"capacity": capacity, "allocatable": allocatable, "available": available}
    return {"name": name} | {key: str(max(0, amount)) for key, amount in amounts.items()}


def _koordinator_annotations(state: State, pods: Sequence[Json]) -> dict[str, str]:
    """Koordinator subtracts what these list from `allocatable`.

    So they list neither the reserved CPUs, which that already lacks, nor the pods that its own
    scheduler placed and counts.
    """
    topology = state.topology
    its_own = {pod_uid(pod) for pod in pods if KOORDINATOR_STATUS in _annotations(pod)}
    allocations = [
        {"namespace": held.pod.namespace, "name": held.pod.name, "uid": uid}
        | {"cpuset": str(cpus), "managedByKubelet": True}  # It ignores any other entry.
        for uid, held in sorted(state.allocations.items())
        if (cpus := (held.cpus | held.withheld) & topology.online) and uid not in its_own
    ]
    documents: Mapping[str, object] = {
        "cpu-topology": {"detail": _cpu_details(topology)},
        "cpu-shared-pools": _pools(topology, state.shared),
        "be-cpu-shared-pools": _pools(topology, state.reclaim or state.shared),
        "pod-cpu-allocs": allocations,
    }
    return {
        KOORDINATOR + name: json.dumps(document, separators=(",", ":"))
        for name, document in documents.items()
    }


def _cpu_details(topology: Topology) -> list[Json]:
    core = {cpu: index for index, cpus in enumerate(topology.cores) for cpu in cpus}
    socket = {cpu: index for index, cpus in enumerate(topology.sockets) for cpu in cpus}
    node = {cpu: each.id for each in topology.cpu_nodes for cpu in each.cpus}
    return [
        {"id": cpu, "core": core[cpu], "socket": socket[cpu], "node": node[cpu]}
        for cpu in topology.online
    ]


def _pools(topology: Topology, pool: CpuSet) -> list[Json]:
    return [
        {"socket": index, "node": node.id, "cpuset": str(cpus)}
        for index, socket in enumerate(topology.sockets)
        for node in topology.cpu_nodes
        if (cpus := pool & socket & node.cpus)
    ]


def _annotations(pod: Json) -> Json:
    return pod["metadata"].get("annotations") or {}


def pod_uid(pod: Json) -> str:
    """The one that its node knows it by."""
    return str(_annotations(pod).get(MIRROR) or pod["metadata"].get("uid"))
