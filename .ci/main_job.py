"""Serve, allocate, read, move, export and verify, with the numaledger beside this Python.

Takes a sysfs tree with two sockets of four two-thread cores, and examples/pods/shop.yaml.
"""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx

import numaledger
from numaledger import CpuSet, Ledger

PROGRAM = Path(sys.executable).with_name("numaledger")
LIMIT_SECONDS = 300


def run(*arguments):
    return subprocess.check_output([PROGRAM, *arguments], text=True)


def main_job(url, manifests):
    token = Path("node.db.token").read_text().strip()
    remote = ("--server", url, "--token-file", "node.db.token")
    api = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False)

    def get(path):
        return api.get(path).raise_for_status().json()

    def cpus(query=""):
        allocations = get(f"/v1/assignment{query}")["allocations"]
        return {each["pod"]["name"]: each["cpus"] for each in allocations}

    assert api.get("/v1/topology", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert get("/v1/topology")["sockets"] == ["0-3,8-11", "4-7,12-15"]

    run("allocate", "-f", manifests, *remote)
    placed = {"db": "1-2,9-10", "web": "0,3-8,11-15"}
    assert cpus() == placed, cpus()

    run("rebalance", "move", "shop/db=node:1", "--reason", "noisy neighbour", *remote)
    assert cpus() == {"db": "4-5,12-13", "web": "0-3,6-11,14-15"}, cpus()
    assert cpus("?at=3") == placed

    events = get("/v1/events")["events"]
    assert [event["kind"] for event in events] == ["configure", "allocate", "allocate", "move"]
    assert (events[-1]["actor"], events[-1]["reason"]) == ("operator", "noisy neighbour")

    run("export", "-o", "history.jsonl", *remote)
    lines = Path("history.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines[1:-1]] == events
    verdict = json.loads(run("verify", "history.jsonl", "--json"))
    assert (verdict["sound"], verdict["head"]) == (True, events[-1]["hash"])

    Path("forged.jsonl").write_text("\n".join(lines).replace("noisy", "quiet") + "\n")
    assert subprocess.run([PROGRAM, "verify", "forged.jsonl"], capture_output=True).returncode == 1


def main(sysfs, manifests):
    assert Path(numaledger.__file__).is_relative_to(sys.prefix), "this is not an installed copy"
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("The main job took too long"))
    signal.alarm(LIMIT_SECONDS)
    serve = [PROGRAM, "serve", "--db", "node.db", "--sysfs", sysfs, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stdout.readline())
            assert url, "the server did not start"
            main_job(url[0], manifests)
        finally:
            server.terminate()
    with Ledger.open("node.db") as ledger:
        assert ledger.replay().free == CpuSet.parse("1-3,6-7,9-11,14-15")
    print("The main job gave the right answers")


if __name__ == "__main__":
    main(*sys.argv[1:])
