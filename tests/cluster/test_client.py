"""The Kubernetes client: where it connects, and how it fails."""

import json
import socket
from contextlib import closing

import pytest

from numaledger.kube.client import ClusterError, connect
from numaledger.store.errors import Invalid
from tests.cluster.waiting import LIMIT_SECONDS, eventually
from tests.cluster.workloads import manifest

PODS = "/api/v1/namespaces/default/pods"


def kubeconfig(folder, **cluster):
    content = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
    }
    (folder / "config").write_text(json.dumps(content))
    return str(folder / "config")


def test_with_no_configuration_there_is_no_client(monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(Invalid, match=r"service account.*set KUBECONFIG"):
        connect()


@pytest.mark.parametrize("content", [None, "", "[1, 2]", "{", "clusters: []"])
def test_an_unusable_kubeconfig_is_named(content, tmp_path, monkeypatch):
    if content is not None:
        (tmp_path / "broken").write_text(content)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "broken"))
    with pytest.raises(Invalid, match=r"cannot use the kubeconfig .*broken"):
        connect()


def test_a_kubeconfig_with_no_server_gets_no_default(tmp_path):
    with pytest.raises(Invalid, match="names no server"):
        connect(kubeconfig(tmp_path))


def test_a_silent_server_fails_a_call_and_a_watch_in_time(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with closing(connect(kubeconfig(tmp_path, server=url))) as api:
            with pytest.raises(ClusterError, match="timed out") as failure:
                api.get(PODS, timeout=0.1)
            with pytest.raises(ClusterError, match="timed out"):
                next(api.watch(PODS, timeout=0.1))
    assert failure.value.status == 0


def test_a_refusal_carries_the_status_and_the_reason(cluster):
    with pytest.raises(ClusterError, match='pods "absent" not found') as failure:
        cluster.pod("absent")
    assert failure.value.status == 404


def test_a_watch_gives_each_event_as_it_comes_and_fails_on_silence(cluster):
    events = cluster.api.watch(PODS, timeout=LIMIT_SECONDS, resourceVersion=0)
    cluster.create_pod(manifest("web"))
    assert next(events)["object"]["metadata"]["name"] == "web"
    cluster.api.call("PATCH", f"{PODS}/web", {"metadata": {"labels": {"new": "yes"}}})
    assert next(events)["type"] == "MODIFIED"
    events.close()
    with pytest.raises(ClusterError, match="timed out"):
        next(cluster.api.watch(PODS, timeout=1, labelSelector="new=no"))


def test_a_replaced_token_is_picked_up_when_the_old_one_is_refused(cluster):
    file = cluster.kubeconfig("expired")
    api = cluster.client(file)
    with pytest.raises(ClusterError) as failure:
        api.get("/api")
    assert failure.value.status == 401
    file.with_suffix(".token").write_text(cluster.token("default", "default"))
    assert api.get("/api")["versions"] == ["v1"]


def test_a_client_outlasts_the_api_server_and_an_old_watch_is_gone(cluster):
    cluster.stop_api_server()
    with pytest.raises(ClusterError, match="no answer"):
        cluster.pods()
    cluster.start_api_server()
    eventually(lambda: cluster.api.get(PODS))
    with pytest.raises(ClusterError, match="too old") as failure:
        next(cluster.api.watch(PODS, timeout=30, resourceVersion=1))
    assert failure.value.status == 410
