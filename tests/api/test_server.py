"""The real server: what it listens on, what it keeps private, and how it ends."""

import socket
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from numaledger import CpuSet, Ledger
from numaledger.api.addresses import DEFAULT_LISTEN, Address, is_loopback
from numaledger.api.credentials import self_signed
from numaledger.policies import place
from tests.api.calls import allocate, body, cpus_by_pod, problem
from tests.builders import D16, request
from tests.cluster.waiting import eventually
from tests.machines import without, write_sysfs
from tests.programs import TOKEN, run, serving
from tests.store.steps import run_sql


@pytest.fixture
def node(tmp_path):
    return "--db", tmp_path / "node.db", "--sysfs", write_sysfs(tmp_path / "sys", D16)


def test_a_new_node_reserves_its_first_core_and_keeps_its_files_private(node, tmp_path):
    with serving(*node, "--node", "worker-1", token=None) as server:
        token = (tmp_path / "node.db.token").read_text().strip()
        with server.client(token) as api, server.client("wrong") as stranger:
            assignment = api.get("/v1/assignment").json()
            assert problem(stranger.get("/v1/assignment")) == (401, "unauthorized")
        assert (assignment["node"], assignment["reserved"]) == ("worker-1", "0,8")
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("node.db*")} == {0o600}
    assert is_loopback(DEFAULT_LISTEN.rpartition(":")[0])


def test_what_was_acknowledged_outlives_a_killed_server_whose_port_is_freed(node):
    with serving(*node, "--reserved", "") as server, server.client() as api:
        allocate(api, "db")
        server.process.kill()
    address = server.url.removeprefix("http://")
    eventually(lambda: socket.create_server(Address.parse(address)), "the port").close()
    with serving(*node[:2], listen=address) as server, server.client() as api:
        assert cpus_by_pod(api) == {"db": "0,8"}
        assert api.get("/v1/assignment").json()["seq"] == 2
        assert "in use" in run("serve", *node, "--listen", address).stderr


def test_a_changed_machine_is_recorded_and_settings_that_hurt_a_pod_are_refused(node, tmp_path):
    with serving(*node) as server, server.client() as api:
        allocate(api, "db")
    refused = run("serve", *node, "--reserved", "0-1", "--listen", ":0")
    assert refused.returncode == 1
    assert "shop/db" in refused.stderr
    write_sysfs(tmp_path / "sys", without(D16, [9]))
    with serving(*node[:2]) as server, server.client() as api:
        assert "not online" in api.get("/v1/allocations/db").json()["degraded"][0]
        last = api.get("/v1/events?order=desc").json()["events"][0]
        assert (last["seq"], last["fact"], last["reserved"]) == (3, True, "0,8")


def test_a_damaged_ledger_still_serves_the_history_before_the_damage(node):
    with serving(*node) as server, server.client() as api:
        allocate(api, "db")
    run_sql(node[1], "UPDATE events SET body = replace(body, 'shop', 'ship')")
    with serving(*node) as server, server.client() as api:
        assert [event["seq"] for event in api.get("/v1/events").json()["events"]] == [1]
        assert problem(api.get("/readyz")) == (503, "damaged")
        assert problem(api.post("/v1/allocations", json=body("web"))) == (500, "damaged")


def test_writers_in_the_server_and_beside_it_never_share_a_cpu(node):
    with serving(*node) as server, server.client() as api, Ledger.open(node[1]) as ledger:
        ledger.decide(place, request("direct"))
        with ThreadPoolExecutor(16) as pool:
            calls = pool.map(
                lambda n: api.post("/v1/allocations", json=body(f"p{n}", 1)), range(16)
            )
            assert sorted(call.status_code for call in calls) == [201] * 12 + [409] * 4
        held = [cpu for cpus in cpus_by_pod(api).values() for cpu in CpuSet(cpus)]
        assert sorted(held) == list(CpuSet("1-7,9-15"))
        oversized = api.post("/v1/allocations", content=iter([b" " * 2**19] * 2 + [b"{}"]))
        assert problem(oversized) == (413, "too_large")


def test_a_third_partys_policy_places_the_pods(node):
    policy = "--policy", "examples.emptiest_node:place"
    with serving(*node, *policy) as server, server.client() as api:
        assert allocate(api, "db")["numa_nodes"] == [1]
        assert api.post("/v1/allocations", json=body("db")).status_code == 200


def test_reads_go_on_while_a_policy_hangs_and_other_writers_are_told(node, tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import pathlib, time\n"
        "def place(state, request):\n"
        "    pathlib.Path('hanging').touch()\n"
        "    while pathlib.Path('hanging').exists(): time.sleep(0.05)\n"
    )
    with (
        serving(*node, "--policy", "stuck:place", cwd=tmp_path) as server,
        server.client() as api,
        ThreadPoolExecutor(80) as pool,
    ):
        pool.submit(api.post, "/v1/allocations", json=body("first"))
        eventually((tmp_path / "hanging").exists, "the policy to hang")
        waiting = [pool.submit(api.post, "/v1/allocations", json=body(f"p{n}")) for n in range(70)]
        assert api.get("/v1/assignment").json()["seq"] == 1
        assert not all(call.done() for call in waiting)
        assert {problem(call.result()) for call in waiting} == {(503, "busy")}
        (tmp_path / "hanging").unlink()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--policy", "nowhere:place"], "nowhere"),
        (["--reserved", "99"], "99"),
        (["--reserved", "0-15", "--strict-reservation"], "shared pool"),
        (["--listen", "nonsense"], "not an address"),
        (["--tls-cert", "only.crt"], "--tls-key"),
        (["--tls-cert", "no.crt", "--tls-key", "no.key"], "cannot use no.crt"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_written(node, tmp_path, options, named):
    result = run("serve", *node, "--listen", ":0", *options)
    assert (result.returncode, list(tmp_path.glob("node.db*"))) == (1, [])
    assert named in result.stderr


def test_beyond_loopback_it_speaks_tls_unless_plain_http_is_named(node, tmp_path):
    certificate = tmp_path / "node.db.crt"
    with serving(*node, listen="0.0.0.0:0") as server:
        with server.client(verify=ssl.create_default_context(cafile=certificate)) as api:
            assert api.get("/v1/topology").status_code == 200
        with pytest.raises(httpx.TransportError):
            httpx.get(server.url.replace("https", "http") + "/healthz", trust_env=False)
        status = "status", "--server", server.url
        assert "--ca-file" in run(*status, NUMALEDGER_TOKEN=TOKEN).stderr
        assert run(*status, "--ca-file", certificate, NUMALEDGER_TOKEN=TOKEN).returncode == 0
    with serving(*node, "--plain-http", listen="0.0.0.0:0") as server, server.client() as api:
        assert (api.base_url.scheme, api.get("/healthz").status_code) == ("http", 200)


def test_a_certificate_is_kept_until_it_lacks_a_name(tmp_path):
    def made(*hosts):
        return Path(self_signed(tmp_path / "node.db", hosts)[0]).read_bytes()

    first = made(socket.gethostname(), "127.0.0.1")
    assert made("127.0.0.1") == first
    assert made("127.0.0.1", "node.example") != first
