"""What the agent costs a node: the time that it adds to a container's creation, and its idling.

Also how long a move that another process commits takes to reach the runtime.

The agent is the real one. The API server, the runtime and the cgroups are stand-ins, so that only
the agent is timed, and a small machine can carry a large node's pods.
"""

import argparse
import os
import random
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median, quantiles

from numaledger import CpuSet, Move
from numaledger.store.shapes import grid
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig

MACHINE = grid(sockets=2, cores_per_l3=32)
# Less than a real node takes from hearing of a pod to its sandbox, and from that to its container.
SANDBOX_SECONDS, CONTAINER_SECONDS = 0.05, 0.05
CASES = [
    ("a shared pod", None, "watch"),
    ("a dedicated pod, for which all shared ones make way", 2, "watch"),
    ("a shared pod that the watch has not delivered", None, "sandbox"),
    ("a dedicated pod that the watch has not delivered", 2, "sandbox"),
    ("a shared pod of which nothing gave notice", None, None),
    ("a dedicated pod of which nothing gave notice", 2, None),
]


def creation_ms(rig: Rig, name: str, cpu: int | None, notice: str | None) -> float:
    """How long the runtime waits over a new pod's sandbox and container. The pod then leaves again.

    `notice` is what first tells the agent of the pod, if anything does before its container.
    """
    pod, waited = rig.api.add(manifest(name, cpu)), 0.0
    if notice == "watch":
        rig.api.tell("ADDED", pod)
        time.sleep(SANDBOX_SECONDS)
    if notice:
        waited = rig.runtime.make_sandbox(name)
        time.sleep(CONTAINER_SECONDS)
    rig.runtime.start(name)
    rig.runtime.stop(name)
    rig.api.tell("DELETED", rig.api.pods.pop(name))
    eventually(lambda: name not in rig.agent.ledger.state.allocations, "its release")
    return 1000 * (waited + rig.runtime.answer_seconds)


def move_ms(rig: Rig) -> float:
    """From a commit until the moved container, and every one on the pool, is on its new CPUs."""
    time.sleep(random.uniform(0.25, 0.5))  # At any point of the agent's tick.
    ledger, runtime = rig.agent.ledger, rig.runtime
    state = ledger.append(Move("mover", CpuSet(sorted(ledger.state.free)[:2]))).state
    committed = time.perf_counter()
    for uid in [*runtime.containers]:
        while runtime.setting(uid) != str(state.cpus_of(uid)):
            time.sleep(0.002)
    return 1000 * (time.perf_counter() - committed)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def idling(rig: Rig, seconds: float) -> str:
    before = cpu_seconds(pid := rig.agent.process.pid)
    time.sleep(seconds)
    return f"{(cpu_seconds(pid) - before) / seconds:.2%} of a CPU, {resident_mib(pid):.0f} MiB"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--pods", type=int, default=250, help="running throughout; 1 in 10 is dedicated"
    )
    parser.add_argument("--creations", type=int, default=200, help="timed in each case")
    parser.add_argument("--moves", type=int, default=20, help="timed after the creations")
    parser.add_argument("--idle-seconds", type=float, default=60, help="0 skips the idling")
    given = parser.parse_args(arguments)
    with Rig(MACHINE) as rig:
        for number in range(given.pods):
            rig.api.add(manifest(f"pod-{number}", 2 if number < given.pods // 10 else None))
            rig.api.tell("ADDED", rig.api.pods[f"pod-{number}"])
            rig.runtime.start(f"pod-{number}")
        rig.agent.shows(f"pod-{given.pods - 1}", "applied")
        if given.idle_seconds:
            print(f"Idle with {given.pods} pods: {idling(rig, given.idle_seconds)}\n")
        print("| Creating a container of | Median, ms | p99, ms |\n|---|---|---|")
        for case, (title, cpu, notice) in enumerate(CASES):
            times = [
                creation_ms(rig, f"new-{case}-{n}", cpu, notice) for n in range(given.creations)
            ]
            centiles = quantiles(times, n=100, method="inclusive")
            print(f"| {title} | {centiles[49]:.2f} | {centiles[98]:.2f} |")
        rig.run_pod("mover", 2)
        if times := [move_ms(rig) for _ in range(given.moves)]:
            figures = f"median {median(times):.0f} ms, longest {max(times):.0f} ms"
            print(f"\nA move by another process reaches every container: {figures}")


if __name__ == "__main__":
    main()
