"""One pod of the scheduler's Deployment, as two processes on ports of their own."""

import json

import httpx
import yaml

from tests.cluster.waiting import LIMIT_SECONDS, eventually

DEPLOYMENT = "/apis/apps/v1/namespaces/numaledger/deployments/numaledger-scheduler"
CONFIG_MAPS = "/api/v1/namespaces/numaledger/configmaps"


class Replica:
    """kube-scheduler starts once its extender is ready."""

    def __init__(self, cluster, kubeconfig):
        self.cluster, self.kubeconfig = cluster, kubeconfig
        self._spec = cluster.api.get(DEPLOYMENT)["spec"]["template"]["spec"]
        self._ports = {old: cluster.open_port() for old in (8641, 8642)}
        self.start_extender()
        self.scheduler = self._start_scheduler()

    def start_extender(self):
        self.extender = self.cluster.start(
            "numaledger",
            *map(self._with_own_ports, self._spec["initContainers"][0]["args"]),
            KUBECONFIG=self.kubeconfig,
            NUMALEDGER_LISTEN="0.0.0.0:8640",  # The image sets it.
        )
        eventually(lambda: self.status("/readyz") == "ok\n", "the extender to be ready")

    def stop_extender(self):
        self.extender.terminate()
        self.extender.wait()

    def stop(self):
        """In the kubelet's order: a sidecar goes last."""
        self.scheduler.terminate()
        self.scheduler.wait()
        self.stop_extender()

    def status(self, path):
        return self._call("GET", 8642, path).text

    def metric(self, name):
        lines = (line.rpartition(" ") for line in self.status("/metrics").splitlines())
        return next((float(n) for key, _, n in lines if key == f"numaledger_scheduler_{name}"), 0)

    def binds(self, outcome):
        return self.metric(f'binds_total{{outcome="{outcome}"}}')

    def filter(self, arguments):
        return self._call("POST", 8641, "/filter", json=arguments).json()

    def _call(self, method, port, path, **options):
        url = f"http://127.0.0.1:{self._ports[port]}{path}"
        try:
            return httpx.request(
                method, url, timeout=LIMIT_SECONDS, verify=False, trust_env=False, **options
            )
        except httpx.TransportError as error:
            raise ConnectionError(error) from None  # To `eventually`, that means "not yet".

    def _with_own_ports(self, text):
        for old, new in self._ports.items():
            text = text.replace(f":{old}", f":{new}")
        return text

    def _start_scheduler(self):
        [volume], port = self._spec["volumes"], self.cluster.open_port()
        text = self.cluster.api.get(f"{CONFIG_MAPS}/{volume['configMap']['name']}")["data"]
        config = yaml.safe_load(self._with_own_ports(text["config.yaml"]))
        config["clientConnection"] = {"kubeconfig": str(self.kubeconfig)}
        (self.cluster.folder / f"{port}-config.yaml").write_text(json.dumps(config))
        command = self._spec["containers"][0]["command"]
        return self.cluster.start(
            *(word.replace("/etc/numaledger/", f"{port}-") for word in command),
            f"--secure-port={port}",
            f"--authentication-kubeconfig={self.kubeconfig}",
            f"--authorization-kubeconfig={self.kubeconfig}",
        )
