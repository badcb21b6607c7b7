"""A real node beside the control plane: containerd with NRI, runc and the kubelet."""

import json
from typing import NamedTuple

from numaledger import CpuSet
from tests.cluster.control_plane import Cluster
from tests.cluster.waiting import eventually
from tests.cluster.workloads import IMAGE, image_archive

CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # It would write to the host's /opt.
[plugins."io.containerd.nri.v1.nri"]
disable = false
plugin_path = "{folder}/nri"
plugin_config_path = "{folder}/nri"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
disable_apparmor = true
restrict_oom_score_adj = true
cni.conf_dir = "{folder}/cni"
"""
# Any network makes the node Ready. Pods use the host's, so this one is never set up.
NETWORK = {"cniVersion": "1.0.0", "name": "unused", "plugins": [{"type": "loopback"}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "reservedSystemCPUs": "0",
    "fileCheckFrequency": "1s",
    "failCgroupV1": False,
    "failSwapOn": False,
    "evictionHard": {"memory.available": "100Mi"},
    "imageGCHighThresholdPercent": 100,
    # These keep it from changing the host.
    "protectKernelDefaults": True,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "maxOpenFiles": 20000,
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
}


class Allowed(NamedTuple):
    cpus: CpuSet
    memory_nodes: CpuSet


class Node(Cluster):
    """The kubelet reserves CPU 0, and runs the manifests put in `static_pods`."""

    name = "node1"

    def boot(self, policy="none", **kubelet_settings):
        folder, self.static_pods = self.folder, self.folder / "static-pods"
        self.static_pods.mkdir()
        (folder / "cni").mkdir()
        (folder / "cni/unused.conflist").write_text(json.dumps(NETWORK))
        (folder / "containerd.toml").write_text(CONTAINERD.format(folder=folder, image=IMAGE))
        (folder / "image.tar").write_bytes(image_archive())
        self.start_containerd()
        self.run("ctr", "--namespace=k8s.io", "images", "import", "image.tar")
        super().boot()
        self.start_kubelet(cpuManagerPolicy=policy, **kubelet_settings)
        eventually(self._is_ready, "the node to be ready")
        self.untaint(self.name)

    def start_containerd(self):
        self._containerd = self.start("containerd", "--config=containerd.toml")
        eventually(self.path("/run/containerd/containerd.sock").exists, "containerd's socket")
        eventually(lambda: self.run("ctr", "version", check=False).returncode == 0, "containerd")

    def stop_containerd(self):
        """Containers keep running."""
        self._containerd.kill()
        self._containerd.wait()

    def restart_containerd(self):
        self.stop_containerd()
        self.start_containerd()

    def start_kubelet(self, **settings):
        settings = {**KUBELET, "staticPodPath": str(self.static_pods), **settings}
        (self.folder / "kubelet.json").write_text(json.dumps(settings))
        self.kubelet = self.start(
            "kubelet",
            "--config=kubelet.json",
            f"--kubeconfig={self.admin_kubeconfig}",
            "--node-ip=192.0.2.1",
        )

    def run_pod(self, manifest):
        """Create a pod, and give its object once it is running."""
        metadata = self.create_pod(manifest)["metadata"]
        return self.running(metadata["name"], metadata["namespace"])

    def running(self, name, namespace="default"):
        def started():
            pod = self.pod(name, namespace)
            return pod["status"]["phase"] == "Running" and pod

        return eventually(started, f"pod {name} to run")

    def first_saw(self, name, container="main", namespace="default"):
        """What a container's first command was allowed, at its latest start."""
        metadata = self.pod(name, namespace)["metadata"]
        uid = metadata.get("annotations", {}).get("kubernetes.io/config.mirror", metadata["uid"])
        logs = self.path(f"/var/log/pods/{namespace}_{name}_{uid}/{container}")

        def printed():
            return _allowed(sorted(logs.glob("*.log"), key=lambda log: int(log.stem))[-1])

        return eventually(printed, f"the first output of {name}")

    def allowed_now(self, name, container="main", namespace="default"):
        """What the kernel allows a running container's process."""
        pid = self.task(name, container, namespace).joinpath("init.pid").read_text()
        return _allowed(self.path(f"/proc/{pid}/status"))

    def cgroup(self, name, controller="cpuset", container="main", namespace="default"):
        """A running container's cgroup folder, on v1 or v2."""
        spec = json.loads(self.task(name, container, namespace).joinpath("config.json").read_text())
        v1 = self.path(f"/sys/fs/cgroup/{controller}")
        return (v1 if v1.exists() else v1.parent) / spec["linux"]["cgroupsPath"].lstrip("/")

    def task(self, name, container="main", namespace="default"):
        """containerd's folder for a running container."""
        status = self.pod(name, namespace)["status"]
        containers = status.get("initContainerStatuses", []) + status["containerStatuses"]
        url = {each["name"]: each for each in containers}[container]["containerID"]
        tasks = self.path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")
        return tasks / url.removeprefix("containerd://")

    def _is_ready(self):
        conditions = self.api.get(f"/api/v1/nodes/{self.name}")["status"]["conditions"]
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def _allowed(file):
    lines = [line for line in file.read_text().splitlines() if "_allowed_list:" in line]
    return Allowed(CpuSet.parse(lines[0].split()[-1]), CpuSet.parse(lines[1].split()[-1]))
