"""How long the extender takes to filter and score, over HTTP, and what it keeps in memory.

The extender is the real program. The API server is a stand-in, which lists the reports and then
keeps sending new ones. No two nodes are alike, and each call has a new pod and new candidates.
"""

import argparse
import json
import os
import random
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from statistics import mean, median, quantiles
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

from msgspec.structs import replace

from benchmarks.agent import cpu_seconds, resident_mib
from numaledger import Allocate, Pod, Request, State
from numaledger.kube.report_state import RENEWED, STATE, Settings, state_text
from numaledger.kube.report_topology import topology_report
from numaledger.kube.reporting import REPORTS
from numaledger.kube.scheduler.vetoes import POLICY
from numaledger.policies import place
from numaledger.store.selectors import Term
from numaledger.store.shapes import GIB, grid
from tests.cluster.waiting import eventually
from tests.kube.stand_ins import Api
from tests.programs import serving
from tests.scheduler.pods import pod

MACHINES = [  # Of 64, 96, 128 and 256 CPUs.
    grid(sockets=2, cores_per_l3=16),
    grid(sockets=2, cores_per_l3=24),
    grid(sockets=2, nodes_per_socket=2, l3_per_node=2, cores_per_l3=8),
    grid(sockets=2, nodes_per_socket=4, l3_per_node=2, cores_per_l3=8),
]
PINNED_APPS, POOLED_APPS = 40, 400


def apart_from(app: str) -> list[dict[str, object]]:
    return [{"match_labels": {"app": app}, "namespaces": ["*"]}]


CASES = {
    "4 CPUs on one NUMA node": {"cpu": 4, "numa": "single"},
    "16 CPUs on one NUMA node": {"cpu": 16, "numa": "single"},
    "24 CPUs in whole cores": {"cpu": 24, "cores": "whole"},
    "8 CPUs, apart from a dedicated app": {"cpu": 8, "anti_affinity": apart_from("pinned-0")},
    "8 CPUs, apart from a shared app": {"cpu": 8, "anti_affinity": apart_from("pooled-0")},
    "8 CPUs, apart from a shared pod that every node has": {
        "cpu": 8,
        "anti_affinity": apart_from("daemon"),
    },
    "8 CPUs, with nothing required": {"cpu": 8},
    "A shared pod": {"cpu": 0.5},
}


def a_pod(app: str, chance: random.Random) -> Pod:
    uid, own = str(uuid.UUID(int=chance.getrandbits(128))), random.Random(app)
    labels = {"app": app, "team": f"team-{own.randrange(30)}", "tier": own.choice("abc")}
    labels |= {"version": f"1.{own.randrange(20)}", "pod-template-hash": f"{own.getrandbits(40):x}"}
    return Pod(uid, labels["team"], f"{app}-{labels['pod-template-hash']}-{uid[:5]}", labels)


def a_node(chance: random.Random, pods: int, machine=None) -> State:
    """Filled to between 30% and 95% with dedicated pods, and then to `pods` with shared ones."""
    machine = machine or chance.choice(MACHINES)
    # Machines of one model differ a little in memory, so no two share a topology's tables.
    nodes = [
        replace(n, memory=n.memory - 4096 * chance.randrange(9999)) for n in machine.numa_nodes
    ]
    state = State.empty(replace(machine, numa_nodes=tuple(nodes)), machine.cores[0])
    state = state.after(replace(state.config, mode="enforce"))
    wanted, tries = chance.uniform(0.3, 0.95) * len(machine.online), 50
    while len(state.owned) < wanted and (tries := tries - 1):
        app = f"pinned-{chance.randrange(PINNED_APPS)}"
        terms = (Term({"app": app}),) if chance.random() < 0.2 else ()
        cpus, numa = chance.choice([1, 2, 4, 4, 8, 16]), chance.choice(["prefer", "single"])
        memory = cpus * GIB if numa == "single" else None
        request = Request(a_pod(app, chance), cpus, numa=numa, memory=memory, anti_affinity=terms)
        state = state.after(*place(state, request))
    apps = [
        f"pooled-{chance.randrange(POOLED_APPS)}" for _ in range(pods - len(state.allocations) - 1)
    ]
    shared = [Request(a_pod(app, chance), 0.05, "shared") for app in ["daemon", *apps]]
    return state.after(*(Allocate(request, managed=True, fact=True) for request in shared))


def a_report(name: str, state: State) -> dict:
    report = topology_report(state, [], {"metadata": {"name": name}})
    ours = {STATE: state_text(state, Settings()), RENEWED: datetime.now(UTC).isoformat()}
    report["metadata"]["annotations"] |= ours
    report["metadata"]["resourceVersion"] = "1"
    return report


def answering(reports: list[bytes], updates_per_second: float) -> type[BaseHTTPRequestHandler]:
    class Answer(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query, items = parse_qs(url.query), reports if url.path == REPORTS else []
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in (
                (*self.page(query, items), b"") if "watch" not in query else self.events(items)
            ):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

        def do_POST(self) -> None:
            """The extender's trial of its vetoes, which hold."""
            self.rfile.read(int(self.headers["Content-Length"]))
            body = json.dumps({"message": f"ValidatingAdmissionPolicy '{POLICY}'"}).encode()
            self.send_response(403 if self.command == "POST" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_PATCH(self) -> None:
            self.do_POST()

        def page(self, query: dict[str, list[str]], items: list[bytes]) -> Iterator[bytes]:
            first = int(query.get("continue", [0])[0])
            end = first + int(query.get("limit", [0])[0])
            token = str(end) if end < len(items) else ""
            metadata = json.dumps({"resourceVersion": "1", "continue": token}).encode()
            yield b'{"metadata":%b,"items":[%b]}' % (metadata, b",".join(items[first:end]))

        def events(self, items: list[bytes]) -> Iterator[bytes]:
            while True:
                time.sleep(1 / updates_per_second if items else 1)
                event = b'{"type":"MODIFIED","object":%b}' % random.choice(items) if items else b""
                yield event + b"\n"

        def log_message(self, *_: object) -> None:
            pass

    return Answer


def call(connection: HTTPConnection, verb: str, document: dict, names: list[str]):
    """The answer, and the milliseconds from encoding the question to decoding that."""
    start = time.perf_counter()
    body = json.dumps({"Pod": document, "Nodes": None, "NodeNames": names}).encode()
    connection.request("POST", f"/{verb}", body, {"Content-Type": "application/json"})
    answer = json.loads(connection.getresponse().read())
    return answer, 1000 * (time.perf_counter() - start)


def row(connection: HTTPConnection, pid: int, asks: dict, samples: list[list[str]]) -> str:
    filters, scorings, passed, before = [], [], [], cpu_seconds(pid)
    for names in samples:
        uid = str(uuid.uuid4())
        document = pod(f"new-{uid[:8]}", labels={"app": "new", "run": uid}, **asks)
        document["metadata"] |= {"uid": uid, "namespace": "team-0"}
        answer, taken = call(connection, "filter", document, names)
        assert len(answer["NodeNames"]) + len(answer["FailedAndUnresolvableNodes"]) == len(names)
        filters.append(taken)
        passed.append(len(answer["NodeNames"]))
        scorings.append(call(connection, "prioritize", document, answer["NodeNames"])[1])
    cpu = 1000 * (cpu_seconds(pid) - before) / len(samples)
    p95 = quantiles(filters, n=20, method="inclusive")[-1]
    times = " | ".join(f"{ms:.1f}" for ms in (median(filters), p95, median(scorings), cpu))
    return f"{mean(passed):.0f} | {times}"


def get(connection: HTTPConnection, path: str) -> str:
    connection.request("GET", path)
    return connection.getresponse().read().decode()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--candidates", type=int, default=500)
    parser.add_argument("--calls", type=int, default=60, help="timed in each case")
    parser.add_argument("--updates", type=float, default=50, help="reports sent each second")
    given, chance = parser.parse_args(arguments), random.Random(1)
    large = state_text(a_node(chance, 250, MACHINES[-1]), Settings())
    print(f"The published state of 256 CPUs and 250 pods: {len(large) / 1024:.1f} KiB")
    names, reports, pods = [f"node-{number:04}.example.com" for number in range(given.nodes)], [], 0
    for name in names:
        state = a_node(chance, chance.randint(10, 50))
        reports.append(json.dumps(a_report(name, state)).encode())
        pods += len(state.allocations)
    with TemporaryDirectory() as folder, Api() as api:
        api.RequestHandlerClass = answering(reports, given.updates)
        kubeconfig, start = api.write_kubeconfig(Path(folder, "kubeconfig")), time.monotonic()
        with extender(kubeconfig) as (connection, pid):
            eventually(lambda: get(connection, "/readyz") == "ok\n", "the lists", 600)
            assert f'"judged"}} {given.nodes}.0' in get(connection, "/metrics")
            print(
                f"{given.nodes} nodes with {pods} pods: read in {time.monotonic() - start:.1f} s\n"
            )
            print("| Pod | Nodes passed | Filter, median ms | p95 | Prioritize | CPU for both |")
            print("|---|---:|---:|---:|---:|---:|")
            for title, asks in CASES.items():
                samples = [chance.sample(names, given.candidates) for _ in range(given.calls)]
                print(f"| {title} | {row(connection, pid, asks, samples)} |", flush=True)
            print(f"\nThe extender's worker has {resident_mib(pid):.0f} MiB")
        api.shutdown()


@contextmanager
def extender(kubeconfig: Path) -> Iterator[tuple[HTTPConnection, int]]:
    """A connection to it, and the id of its worker, which is its largest child."""
    with (
        patch.dict(os.environ, KUBECONFIG=str(kubeconfig)),
        serving(command="scheduler") as server,
        closing(HTTPConnection(urlsplit(server.url).netloc)) as connection,
    ):
        get(connection, "/healthz")
        pid = server.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        yield connection, max(map(int, children), key=resident_mib)


if __name__ == "__main__":
    main()
