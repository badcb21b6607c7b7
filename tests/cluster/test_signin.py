"""Signing in to the REST API with Kubernetes tokens."""

from types import SimpleNamespace

import pytest

from numaledger import Busy
from numaledger.api.tokens import Tokens
from numaledger.kube import signin
from numaledger.kube.client import ClusterError
from numaledger.kube.signin import REMEMBER_SECONDS, SignIn
from tests.cluster.waiting import eventually
from tests.programs import run, serving

JWT = "eyJhbGciOiJub25lIn0.e30.signature"
DB = {"pod": {"uid": "u", "namespace": "shop", "name": "db"}, "cpus": 2}


class Reviewer:
    """An API server that gives ada every role."""

    def __init__(self):
        self.asked, self.audiences, self.down = [], ["numaledger"], False

    def call(self, method, path, body, timeout):
        self.asked.append(body["spec"])
        if self.down:
            raise ClusterError("no answer")
        known = {"authenticated": True, "user": {"username": "ada"}, "audiences": self.audiences}
        return {"status": known if "token" in body["spec"] else {"allowed": True}}


@pytest.fixture
def mock():
    mock = SimpleNamespace(api=Reviewer(), now=0)
    mock.identify = SignIn(mock.api, "node1", "numaledger", lambda: mock.now).identify
    return mock


@pytest.fixture(scope="module")
def kubeconfig(cluster):
    return cluster.deploy("record")


@pytest.fixture
def server(kubeconfig, ledger, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    with serving("--db", ledger.path, "--node", "node1", "--cluster-sign-in") as server:
        yield server


def account(cluster, name, role=None):
    cluster.kubectl("create", "serviceaccount", name)
    if role:
        cluster.grant(name, role)
    return cluster.token("default", name, audiences=["numaledger"])


def statuses(server, token):
    with server.client(token) as client:
        reads = [client.get(path).status_code for path in ("/v1/assignment", "/v1/export")]
        return [*reads, client.post("/v1/allocations", json=DB).status_code]


def test_rbac_gives_the_role_and_kubernetes_the_name(cluster, server, ledger):
    roles = ("viewer", "auditor", "operator")
    tokens = {role: account(cluster, role, f"numaledger-{role}") for role in roles}
    assert statuses(server, account(cluster, "stranger")) == [401, 401, 401]
    assert statuses(server, cluster.token("default", "operator")) == [401, 401, 401]  # Audience.
    assert statuses(server, JWT) == [401, 401, 401]
    assert statuses(server, tokens["viewer"]) == [200, 403, 403]
    assert statuses(server, tokens["auditor"]) == [200, 200, 403]
    assert statuses(server, tokens["operator"]) == [200, 200, 201]
    assert [*ledger.events()][-1].actor == "system:serviceaccount:default:operator"
    with server.client() as local:
        assert local.get("/v1/whoami").json() == {"actor": "operator", "role": "operator"}


def test_a_role_can_be_for_one_node_and_for_a_group(cluster, kubeconfig):
    rule = {"apiGroups": ["numaledger"], "resources": ["ledgers"], "verbs": ["audit"]}
    role = {"metadata": {"name": "one"}, "rules": [rule | {"resourceNames": ["node7"]}]}
    cluster.api.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", role)
    group = "--group=system:serviceaccounts:default"
    cluster.kubectl("create", "clusterrolebinding", "one", "--clusterrole=one", group)
    api, token = cluster.client(kubeconfig), account(cluster, "ada")
    caller = eventually(lambda: SignIn(api, "node7", "numaledger").identify(token))
    assert caller == ("system:serviceaccount:default:ada", "auditor")
    assert SignIn(api, "node8", "numaledger").identify(token) is None


def test_an_outage_is_told_apart_from_a_bad_token_and_lets_only_our_own_in(cluster, server):
    token = account(cluster, "grace", "numaledger-operator")
    cluster.stop_api_server()
    try:
        with server.client(token) as client, server.client() as local:
            answer = client.get("/v1/whoami")
            assert (answer.status_code, answer.json()["code"]) == (503, "sign_in_unavailable")
            assert local.get("/v1/whoami").status_code == 200
        assert statuses(server, token) == [503, 503, 503]
        assert statuses(server, "not-a-token") == [401, 401, 401]
    finally:
        cluster.start_api_server()
    eventually(lambda: statuses(server, token)[0] == 200, "the token to be checked")


def test_our_own_tokens_never_reach_the_api_server(mock, tmp_path):
    revoked = Tokens(tmp_path / "node.db").create("a.b.c", "viewer", "test").token
    for token in (revoked, "an-operators_token", "", f"{JWT}\n", JWT + "x" * 9000):
        assert mock.identify(token) is None
    assert mock.api.asked == []


def test_an_answer_that_names_no_audience_is_not_trusted(mock):
    mock.api.audiences = []
    assert mock.identify(JWT) is None


def test_an_answer_lasts_briefly_and_then_an_outage_refuses(mock, caplog):
    assert mock.identify(JWT) == ("ada", "operator")
    mock.api.down, mock.now = True, REMEMBER_SECONDS - 1
    assert mock.identify(JWT) == ("ada", "operator")
    mock.now += 1
    for _ in range(2):
        with pytest.raises(Busy, match="cannot check this token"):
            mock.identify(JWT)
    assert len(caplog.messages) == 1
    mock.api.down = False
    assert mock.identify(JWT) == ("ada", "operator")


def test_only_so_many_answers_are_kept(mock, monkeypatch):
    monkeypatch.setattr(signin, "MAX_REMEMBERED", 2)
    for suffix in "abcbca":
        mock.identify(JWT + suffix)
    assert [spec["token"][-1] for spec in mock.api.asked if "token" in spec] == [*"abca"]


def test_with_no_cluster_the_server_says_so_and_writes_nothing(tmp_path):
    arguments = ("--db", tmp_path / "node.db", "--listen", "127.0.0.1:0", "--cluster-sign-in")
    result = run("serve", *arguments, KUBECONFIG=str(tmp_path / "absent"))
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "cannot use the kubeconfig" in result.stderr
