"""Running a pod template of deploy/ on a real node, with this Python in place of an image."""

import json
import sys
from pathlib import Path

from tests.cluster.programs import FOLDERS
from tests.cluster.waiting import eventually
from tests.cluster.workloads import IMAGE
from tests.programs import PROGRAM, ROOT

BORROWED = ["/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix, str(ROOT), str(FOLDERS[1])]


def run_template(node, path, ports, **variables):
    """What the controllers would do, on the only network that there is. `ports` are swapped."""
    name = path.rpartition("/")[2]
    authority = f"--from-file=ca.crt={node.folder}/certificates/apiserver.crt"
    create = ("kubectl", "--namespace=numaledger", "create", "configmap", "kube-root-ca.crt")
    node.run(*create, authority, check=False)
    if any(pod["metadata"]["name"] == name for pod in node.pods("numaledger")):
        node.delete_pod(name, "numaledger")
    text = json.dumps(node.api.get(path)["spec"]["template"]["spec"])
    for old, new in ports.items():
        text = text.replace(str(old), str(new))
    spec = json.loads(text) | {"nodeName": node.name, "hostNetwork": True}
    folders = [folder for folder in dict.fromkeys(BORROWED) if Path(folder).exists()]
    borrowed = {f"borrowed-{index}": folder for index, folder in enumerate(folders)}
    spec["volumes"] += [{"name": k, "hostPath": {"path": v}} for k, v in borrowed.items()]
    variables |= {
        "PATH": f"{PROGRAM.parent}:{FOLDERS[1]}:/usr/bin",
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(node.port),
    }
    for container in spec.get("initContainers", []) + spec["containers"]:
        container.setdefault("command", ["numaledger"])
        container.setdefault("env", []).extend(
            {"name": k, "value": v} for k, v in variables.items()
        )
        container["image"] = IMAGE
        container["resources"]["requests"]["cpu"] = "0"  # A two-CPU node has just one to give.
        container.setdefault("volumeMounts", []).extend(
            {"name": k, "mountPath": v, "readOnly": True} for k, v in borrowed.items()
        )
        if probe := container.get("livenessProbe"):  # So that being ready proves it, and soon.
            soon = {"initialDelaySeconds": 0, "periodSeconds": 3}
            container["readinessProbe"] = container.get("readinessProbe", probe) | soon
    node.run_pod({"metadata": {"name": name, "namespace": "numaledger"}, "spec": spec})

    def is_ready():
        statuses = node.pod(name, "numaledger")["status"]["containerStatuses"]
        return all(each["ready"] and not each["restartCount"] for each in statuses)

    eventually(is_ready, f"the containers of {name} to be ready")
