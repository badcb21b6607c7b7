"""The watch, against an API server that goes silent or tells of impostors."""

import threading
from contextlib import closing

import pytest

from numaledger import Pod
from numaledger.kube import following, watching
from numaledger.kube.client import connect
from numaledger.pods.pod import MIRROR
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.stand_ins import Api


@pytest.fixture
def api():
    with closing(Api()) as api:
        api.add(manifest("a", 2))
        yield api


@pytest.fixture
def follower(api, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "SILENCE_SECONDS", 2)
    with closing(connect(str(api.write_kubeconfig(tmp_path / "kubeconfig")))) as client:
        follower, stop = following.Follower(client, "node1", (), lambda: None), threading.Event()
        thread = threading.Thread(target=follower.run, args=[stop])
        thread.start()
        eventually(lambda: api.watches, "a watch")
        yield follower
        stop.set()
        api.watches[-1].put(None)
        thread.join()


def test_silence_frees_nothing_and_ends_in_a_new_list(api, follower):
    contact = follower.contact
    api.answers_gets.clear()
    del api.pods["a"]
    eventually(lambda: follower.problem, "the silence to be noticed")
    assert "a" in follower.known.claims
    api.answers_gets.set()
    eventually(lambda: not follower.known.claims, "a new list")
    assert (follower.contact - contact).total_seconds() >= 2


def test_a_mirror_annotation_cannot_take_another_pod_s_place(api, follower):
    impostor = api.add(manifest("impostor", annotations={MIRROR: "a"}))
    api.tell("ADDED", impostor)
    api.tell("DELETED", impostor)
    api.tell("ADDED", {"metadata": {"resourceVersion": "3"}})
    api.tell("ADDED", api.add(manifest("b")))
    eventually(lambda: "b" in follower.known.claims, "the last event")
    assert [claim.pod.name for claim in follower.known.claims.values()] == ["a", "b"]


def test_an_item_that_is_no_pod_does_not_fail_a_list(api, follower):
    api.lists.put({"metadata": {"resourceVersion": "2"}, "items": [None, api.add(manifest("b"))]})
    api.tell("ERROR", {"code": 410})
    eventually(lambda: [*follower.known.claims] == ["b"], "the rest of the list")


def test_a_name_from_the_runtime_is_news_only_if_it_moves_a_uid(api, follower):
    for name in "impostor", "etcd":
        api.tell("ADDED", api.add(manifest(name, annotations={MIRROR: "static"})))
    api.tell("ADDED", api.add(manifest("b")))
    eventually(lambda: "b" in follower.known.claims, "the last event")
    news = []
    follower._changed = lambda: news.append(threading.current_thread())
    for pod in Pod("a", "default", "a"), *[Pod("static", "default", "etcd")] * 2:
        follower.name(pod)
    assert news.count(threading.current_thread()) == 1
    assert follower.known.claims["static"].pod.name == "etcd"


def test_a_pod_s_own_uid_outranks_a_mirror_pod_that_has_started(api, follower):
    mirror = manifest("static", annotations={MIRROR: "b"}) | {"status": {"phase": "Running"}}
    for document in mirror, manifest("b"), manifest("c"):
        api.tell("ADDED", api.add(document))
    eventually(lambda: "c" in follower.known.claims, "the last event")
    assert follower.known.claims["b"].pod.name == "b"
