"""The extender and the agent's reporter with a real API server, when all is not well."""

import threading
import time

import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry
from werkzeug.test import Client

from benchmarks import scheduler as benchmark
from numaledger.kube import report_state
from numaledger.kube.report_state import RENEW_SECONDS, RENEWED, STATE
from numaledger.kube.reporting import RECHECK_SECONDS, REPORTS, Reporter
from numaledger.kube.scheduler import service, vetoes
from numaledger.kube.scheduler.extender import Extender
from tests.cluster.reports import install_crd
from tests.cluster.waiting import LIMIT_SECONDS, eventually
from tests.programs import ROOT, run
from tests.scheduler.boards import Board, node_with
from tests.scheduler.pods import known, pod

HUGE = pod("huge", 40, numa="single")


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """kube-scheduler is not waiting here, so a slow API server need fail no call."""
    monkeypatch.setattr(vetoes, "CONFIRM_SECONDS", LIMIT_SECONDS)
    monkeypatch.setattr("numaledger.kube.scheduler.extender.CALL_SECONDS", LIMIT_SECONDS)


@pytest.fixture
def start(cluster, monkeypatch):
    """Gives a client of a new extender, and starts its threads unless told not to."""
    monkeypatch.setattr(service, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(service.gc, "freeze", lambda: None)
    stop = threading.Event()

    def started(threads=True):
        running = service.Service(cluster.client(cluster.admin_kubeconfig))
        if threads:
            running.start(stop)
        return Client(running.extend), Client(running.status)

    yield started
    stop.set()


def passed(extender, *nodes):
    answer = extender.post("/filter", json={"Pod": known(HUGE), "NodeNames": nodes})
    return answer.json and answer.json["NodeNames"]


def publish(cluster, name):
    install_crd(cluster)
    cluster.add_node(name)
    Reporter(cluster.api, name, False).publish(node_with(), {})


def binding(document, node):
    names = {f"Pod{key}": document["metadata"][key.lower()] for key in ("Name", "Namespace", "UID")}
    return names | {"Node": node}


def bind(extender, document, node):
    return extender.post("/bind", json=binding(document, node)).json["Error"]


def test_before_its_first_lists_it_is_alive_but_gives_no_verdict(start):
    extender, status = start(threads=False)
    answers = (
        *map(status.get, ("/healthz", "/startupz", "/readyz")),
        extender.post("/filter", json={}),
    )
    assert [answer.status_code for answer in answers] == [200, 503, 503, 503]


def test_with_no_crd_all_nodes_pass_and_readiness_says_why(cluster, start):
    extender, status = start()
    assert eventually(lambda: passed(extender, "late")) == ["late"]
    assert "cannot follow noderesourcetopologies" in status.get("/readyz").text
    assert status.get("/startupz").status_code == 200
    publish(cluster, "late")
    eventually(lambda: passed(extender, "late") == [], "the report to count")
    eventually(lambda: "cannot follow" not in status.get("/readyz").text, "readiness to say so")
    cluster.api.call("DELETE", f"{REPORTS}/late")
    eventually(lambda: passed(extender, "late"), "the report to be forgotten")


def test_it_lists_by_pages_and_carries_on_after_the_api_server_restarts(
    cluster, start, monkeypatch
):
    monkeypatch.setattr("numaledger.kube.scheduler.watching.PAGE_SIZE", 1)
    for name in "ab":
        publish(cluster, name)
    extender, status = start()
    eventually(lambda: passed(extender, "a", "b", "c") == ["c"], "both pages")
    cluster.stop_api_server()
    eventually(lambda: "cannot follow" in status.get("/readyz").text, "the outage to show")
    assert passed(extender, "a", "b", "c") == ["c"]
    cluster.start_api_server()
    eventually(lambda: cluster.api.call("DELETE", f"{REPORTS}/a"))
    eventually(lambda: passed(extender, "a", "b") == ["a"], "the new list")


def test_only_json_posted_to_the_private_port_binds_and_only_the_pod_that_was_meant(cluster, start):
    extender, status = start()
    eventually(lambda: passed(extender, "anywhere"))
    web = cluster.create_pod(pod("web"))
    assert status.post("/bind", json={}).status_code == extender.get("/bind").status_code == 404
    assert extender.post("/bind", data="{}", content_type="text/plain").status_code == 415
    for body in ("", "[]", "{}", '{"Pod": 1, "NodeNames": 2}'):
        for verb in ("/filter", "/prioritize", "/preempt", "/bind"):
            assert extender.post(verb, data=body, content_type=service.JSON).status_code == 400
    assert "has gone" in bind(extender, {"metadata": web["metadata"] | {"uid": "old"}}, "anywhere")
    assert bind(extender, web, "anywhere") == ""
    assert "already assigned" in bind(extender, web, "elsewhere")
    assert cluster.pod("web")["spec"]["nodeName"] == "anywhere"


def test_a_veto_that_no_policy_enforces_is_counted_and_old_ones_are_lifted(
    cluster, start, monkeypatch, caplog
):
    cluster.deploy()
    cluster.kubectl("apply", "--filename", ROOT / "deploy/scheduler/vetoes.yaml")
    publish(cluster, "small")
    extender, status = start()  # As an administrator, to whom the policy does not apply.
    eventually(lambda: passed(extender, "small") == [] and cluster.api.get(vetoes.VETOES))
    left = {"node": "small", "reason": "left by another extender"}
    others = {"old": left | {"until": 1}, "new": left | {"until": 2**40}}
    cluster.api.call("PATCH", vetoes.VETOES, {"vetoes": others})
    huge = cluster.create_pod(HUGE)
    with monkeypatch.context() as patch:
        patch.setattr(vetoes, "CONFIRM_SECONDS", 0.5)
        assert "needs 40 CPUs" in bind(extender, huge, "small")
    assert 'binds_total{outcome="veto_failed"} 1' in status.get("/metrics").text
    assert "cannot veto" in caplog.text
    assert "nodeName" not in cluster.pod("huge")["spec"]
    gone = {"metadata": {"name": "gone", "uid": "gone"}, "target": {"name": "small"}}
    path = "/api/v1/namespaces/default/pods/gone/binding"
    assert vetoes.Vetoes(cluster.api).cast(path, gone, "a pod that has gone needs no policy")
    eventually(lambda: "old" not in cluster.api.get(vetoes.VETOES)["vetoes"], "a sweep")
    assert "new" in cluster.api.get(vetoes.VETOES)["vetoes"]
    assert "do not hold" in status.get("/readyz").text


def test_bind_checks_a_pod_that_it_cannot_fetch_and_remembers_only_so_many(cluster, monkeypatch):
    """Its account may bind pods, and not read them."""
    monkeypatch.setattr("numaledger.kube.scheduler.extender.PODS_REMEMBERED", 2)
    cluster.kubectl("create", "serviceaccount", "blind")
    cluster.kubectl("create", "clusterrole", "binder", "--verb=create", "--resource=pods/binding")
    cluster.grant("blind", "binder")
    api = cluster.client(cluster.kubeconfig(cluster.token("default", "blind")))
    view = Board(one=node_with()).view
    extender = Extender(api, view, vetoes.Vetoes(api), CollectorRegistry())
    pods = [cluster.create_pod(pod(f"db-{n}", 8, numa="single")) for n in range(3)]
    for one in pods:
        assert extender.filter({"Pod": one, "NodeNames": ["one"]})["NodeNames"]
    forgotten, first, second = (extender.bind(binding(one, "one"))["Error"] for one in pods)
    assert ("could not be read" in forgotten, first, "needs 8" in second) == (True, "", True)


def test_an_agent_warns_once_that_its_state_is_too_large(cluster, monkeypatch, caplog):
    monkeypatch.setattr(report_state, "MAX_TEXT_BYTES", 100)
    install_crd(cluster)
    cluster.add_node("large")
    reporter = Reporter(cluster.api, "large", False)
    for state in (node_with(), node_with(pod("web"))):
        reporter.publish(state, {})
    assert caplog.text.count("too large to publish") == 1


def test_an_idle_agent_renews_its_state_and_a_recording_one_withdraws_it(cluster):
    install_crd(cluster)
    cluster.add_node("idle")
    now, state = 0, node_with()
    reporter = Reporter(cluster.api, "idle", False, lambda: now)

    def published(state):
        reporter.publish(state, {})
        return cluster.api.get(f"{REPORTS}/idle")["metadata"]

    first = published(state)
    time.sleep(1)  # The time is written in whole seconds.
    now = RECHECK_SECONDS
    assert published(state) == first
    now = RENEW_SECONDS
    assert published(state)["annotations"][RENEWED] > first["annotations"][RENEWED]
    recording = state.after(replace(state.config, mode="record"))
    assert published(recording)["annotations"][STATE] == "recording"


def test_the_verbs_are_served_only_on_loopback():
    refused = run("scheduler", "--listen", "0.0.0.0:0")
    assert (refused.returncode, "can bind any pod" in refused.stderr) == (1, True)


def test_a_tiny_benchmark_prints_every_case(capsys):
    benchmark.main(["--nodes", "20", "--candidates", "10", "--calls", "2"])
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert [row[2:].split(" | ")[0] for row in rows[1:]] == [*benchmark.CASES]
