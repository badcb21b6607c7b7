"""A real etcd, kube-apiserver and kube-scheduler in a sandbox. There is no controller manager."""

import json
import secrets
from contextlib import closing

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from numaledger.kube.client import connect
from tests.cluster.sandbox import Sandbox
from tests.cluster.waiting import eventually
from tests.programs import ROOT

PODS = "/api/v1/namespaces/{}/pods"


class Cluster(Sandbox):
    """`api` and programs' default KUBECONFIG are an administrator's."""

    def boot(self):
        self.port, token = self.open_port(), secrets.token_hex()
        (self.folder / "users.csv").write_text(f"{token},admin,admin,system:masters\n")
        (self.folder / "accounts.key").write_bytes(_private_key())
        self.environment["KUBECONFIG"] = self.admin_kubeconfig = self.kubeconfig(token)
        self.start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        self.start_api_server()
        self.api = self.client(self.admin_kubeconfig)
        account = {"metadata": {"name": "default"}}
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        eventually(lambda: self.api.call("POST", accounts, account), "the default namespace")

    def start_api_server(self):
        self._api_server = self.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certificates",
            "--token-auth-file=users.csv",
            "--authorization-mode=Node,RBAC",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--allow-privileged",
        )
        eventually((self.folder / "certificates/apiserver.key").exists, "the API's certificate")
        probe = ("kubectl", "get", "--raw=/readyz")
        eventually(lambda: self.run(*probe, check=False).stdout == "ok", "the API server")

    def stop_api_server(self):
        self._api_server.kill()
        self._api_server.wait()

    def restart_api_server(self):
        self.stop_api_server()
        self.start_api_server()

    def start_scheduler(self, *options):
        own = (f"--kubeconfig={self.admin_kubeconfig}", "--secure-port=0", "--leader-elect=false")
        return self.start("kube-scheduler", *own, *options)

    def kubectl(self, *arguments, input=""):
        return self.run("kubectl", *arguments, input=input).stdout.strip()

    def kubeconfig(self, token):
        """A file that works inside and outside. Its token is beside it, with the suffix .token."""
        file = self.folder / f"{secrets.token_hex(4)}.kubeconfig"
        file.with_suffix(".token").write_text(token)
        server = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "certificates/apiserver.crt"),
        }
        user = {"tokenFile": str(file.with_suffix(".token"))}
        content = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": user}],
        }
        file.write_text(json.dumps(content))
        return file

    def deploy(self, variant="enforce"):
        """Apply deploy/record or deploy/enforce, and give a kubeconfig with only its rights."""
        self.kubectl("apply", "--kustomize", ROOT / "deploy" / variant)
        kubeconfig = self.kubeconfig(self.token("numaledger", "numaledger"))
        api = self.client(kubeconfig)
        eventually(lambda: api.get("/api/v1/pods", limit=1), "the roles to take effect")
        return kubeconfig

    def may(self, kubeconfig, action):
        question = ("kubectl", "auth", "can-i", *action.split())
        answer = self.run(*question, check=False, KUBECONFIG=kubeconfig)
        assert answer.stdout.startswith(("yes", "no")), answer.stderr
        return answer.stdout.startswith("yes")

    def grant(self, account, role):
        """Give an account of the default namespace a ClusterRole, and wait until that counts."""
        binding = f"--clusterrole={role}", f"--serviceaccount=default:{account}"
        self.kubectl("create", "clusterrolebinding", f"{account}-{role}", *binding)
        rule = self.api.get(f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{role}")["rules"][0]
        resource, _, part = rule["resources"][0].partition("/")
        action = {"group": rule["apiGroups"][0], "resource": resource, "subresource": part}
        spec = {
            "user": f"system:serviceaccount:default:{account}",
            "resourceAttributes": action | {"verb": rule["verbs"][0]},
        }
        review = "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec}
        eventually(lambda: self.api.call(*review)["status"]["allowed"], "the role to take effect")

    def token(self, namespace, account, **spec):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.api.call("POST", path, {"spec": spec})["status"]["token"]

    def client(self, kubeconfig):
        return self._closing.enter_context(closing(connect(str(kubeconfig))))

    def add_node(self, name, cpu=16):
        """A Node object that the scheduler will use, with no kubelet behind it."""
        amounts = {"cpu": str(cpu), "memory": "128Gi", "pods": "250"}
        status = {"capacity": amounts, "allocatable": amounts}
        self.api.call("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
        return self.untaint(name)

    def untaint(self, name):
        return self.api.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})

    def create_pod(self, manifest):
        namespace = manifest["metadata"].get("namespace", "default")
        return self.api.call("POST", PODS.format(namespace), manifest)

    def pod(self, name, namespace="default"):
        return self.api.get(f"{PODS.format(namespace)}/{name}")

    def pods(self, namespace="default"):
        return self.api.get(PODS.format(namespace))["items"]

    def delete_pod(self, name, namespace="default", **query):
        """Returns once the object has gone. With no kubelet, give `gracePeriodSeconds=0`."""
        self.api.call("DELETE", f"{PODS.format(namespace)}/{name}", query=query)
        eventually(
            lambda: all(pod["metadata"]["name"] != name for pod in self.pods(namespace)),
            f"pod {name} to go",
        )


def _private_key():
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
