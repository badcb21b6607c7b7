"""The DaemonSet's pod on a real node, with this Python mounted in place of an image."""

import json
import stat
import sys
from pathlib import Path

import httpx

from numaledger import CpuSet
from tests.cluster.waiting import eventually
from tests.cluster.workloads import IMAGE, manifest
from tests.programs import PROGRAM, ROOT

DAEMON_SET = "/apis/apps/v1/namespaces/numaledger/daemonsets/numaledger"
BORROWED = ["/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix, str(ROOT)]


def roll_out(node, variant, port):
    """What the controllers would do, on the only network that there is."""
    node.deploy(variant)
    authority = f"--from-file=ca.crt={node.folder}/certificates/apiserver.crt"
    create = ("kubectl", "--namespace=numaledger", "create", "configmap", "kube-root-ca.crt")
    node.run(*create, authority, check=False)
    if node.pods("numaledger"):
        node.delete_pod("numaledger", "numaledger")
    template = node.api.get(DAEMON_SET)["spec"]["template"]["spec"]
    spec = json.loads(json.dumps(template).replace("8640", str(port)))
    spec |= {"nodeName": node.name, "hostNetwork": True}
    paths = [path for path in dict.fromkeys(BORROWED) if Path(path).exists()]
    borrowed = {f"borrowed-{index}": path for index, path in enumerate(paths)}
    spec["volumes"] += [{"name": k, "hostPath": {"path": path}} for k, path in borrowed.items()]
    variables = {
        "PATH": f"{PROGRAM.parent}:/usr/bin",
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(node.port),
        "NUMALEDGER_RESERVED": "0",
    }
    for container in spec["initContainers"] + spec["containers"]:
        container.setdefault("command", ["numaledger"])
        container.setdefault("env", []).extend(
            {"name": k, "value": v} for k, v in variables.items()
        )
        container["image"] = IMAGE
        container["resources"]["requests"]["cpu"] = "0"  # A two-CPU node has just one to give.
        container["volumeMounts"] += [
            {"name": name, "mountPath": path, "readOnly": True} for name, path in borrowed.items()
        ]
        if probe := container.get("livenessProbe"):  # So that being ready proves it, and soon.
            soon = {"initialDelaySeconds": 0, "periodSeconds": 3}
            container["readinessProbe"] = container.get("readinessProbe", probe) | soon
    node.run_pod({"metadata": {"name": "numaledger", "namespace": "numaledger"}, "spec": spec})

    def is_ready():
        statuses = node.pod("numaledger", "numaledger")["status"]["containerStatuses"]
        return all(each["ready"] and not each["restartCount"] for each in statuses)

    eventually(is_ready, "the agent and the server to be ready")


def test_the_pod_pins_serves_and_unpins_with_only_what_its_manifest_gives(node):
    port = node.open_port()
    roll_out(node, "enforce", port)
    assert stat.S_IMODE(node.path("/var/lib/numaledger").stat().st_mode) == 0o700

    everything = node.run("cat", "/sys/devices/system/cpu/online").stdout.strip()
    node.run_pod(manifest("db", cpu=1))
    eventually(lambda: len(node.allowed_now("db").cpus) == 1, "db to be pinned")
    pod_cgroup = node.cgroup("db", "cpu").parent
    [quota] = [*pod_cgroup.glob("cpu.max"), *pod_cgroup.glob("cpu.cfs_quota_us")]
    eventually(lambda: quota.read_text().split()[0] in ("max", "-1"), "its quota to be lifted")

    binding = ("--clusterrole=numaledger-viewer", "--serviceaccount=default:default")
    node.kubectl("create", "clusterrolebinding", "viewer", *binding)
    token = node.token("default", "default", audiences=["numaledger"])
    url, headers = f"https://127.0.0.1:{port}/v1", {"Authorization": f"Bearer {token}"}
    db = httpx.get(
        f"{url}/allocations/default/db", headers=headers, verify=False, trust_env=False, timeout=60
    )
    assert CpuSet.parse(db.json()["cpus"]) == node.allowed_now("db").cpus

    roll_out(node, "unpin", port)
    assert node.allowed_now("db").cpus == CpuSet.parse(everything)
