"""The CPU time of each feature, by library, REST and command line, at usual size and at ten times.

A larger node has as many times the CPUs, pods, affinity terms, events and pods in a file. REST is
called in this process, so that the server's time counts. A command is a whole process.
"""

import os
import shutil
import subprocess
import tempfile
from argparse import ArgumentParser
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from random import Random
from time import process_time
from typing import Any, NamedTuple

import yaml

from benchmarks.storage.race import check
from benchmarks.storage.startup import PROGRAM, environment
from numaledger import Allocate, Container, CpuSet, Ledger, Pod, Refused, Release, Request, Term
from numaledger.api.app import create_app
from numaledger.api.plans import make_plan
from numaledger.api.tokens import OPERATOR
from numaledger.audit import Evidence, export, retention, verify
from numaledger.audit.difference import difference
from numaledger.audit.holders import holders
from numaledger.audit.neighbours import neighbours
from numaledger.audit.separation import separation
from numaledger.audit.story import story
from numaledger.audit.stretch import stretch_of
from numaledger.audit.tables import converted
from numaledger.audit.usage import usage
from numaledger.audit.why import why
from numaledger.pods import read_manifests, to_request
from numaledger.policies import Relocation, place, rebalance, reclaim, resize
from numaledger.policies.simulation import simulate
from numaledger.policies.traces import synthetic
from numaledger.store import recovery
from numaledger.store.shapes import GIB, grid

PODS, EVENTS, PODS_IN_A_FILE, ARRIVALS = 250, 10_000, 20, 1000
DB = Path("node.db")


class Feature(NamedTuple):
    """`rest` is a path to get, or a method and a path to call with each of the `bodies`."""

    name: str
    command: str
    rest: str = ""
    library: Callable[[Ledger], object] | None = None
    bodies: Sequence[object] = (None,)


def arrival(random: Random, number: int, apps: int) -> Request:
    """One pod in four is dedicated, and half of those have a term."""
    app, namespace = f"app-{random.randrange(apps)}", random.choice(("shop", "batch", "infra"))
    pod = Pod(f"uid-{number}", namespace, f"{app}-{number}", {"app": app, "team": namespace})
    if random.random() < 0.75:
        return Request(pod, 0.1, qos=random.choice(("shared", "shared", "shared", "reclaimed")))
    term = Term({"app": app}, required=random.random() < 0.5)
    return Request(
        pod,
        random.choice((1, 1, 2, 2, 3, 4, 6)),
        memory=random.choice((None, GIB)),
        containers=random.choice((None, (Container("app"), Container("log", 0.1, shared=True)))),
        anti_affinity=random.choice(((), (term,))),
        lend=random.random() < 0.3,
    )


def write_node(size: float) -> None:
    """Churn, and then a split pod, a refusal and a move for the plans to start from."""
    machine = grid(2, 4, max(1, round(2 * size)), 8, memory=round(64 * max(1, size)) * GIB)
    random, pods = Random(1), max(20, round(PODS * size))
    with Ledger.create(DB, machine, machine.cores[0]) as ledger:
        ledger.decide(place, Request(Pod("db", "shop", "db"), 2, cores="spread", lend=True))
        while (state := ledger.state).seq < EVENTS * size:
            if len(state.allocations) < pods:
                decisions = place(state, arrival(random, state.seq, pods // 8))
            else:
                decisions = [Release(random.choice([*state.allocations][1:]))]
            ledger.append(*decisions)
        cpus = CpuSet([min(free) for n in machine.numa_nodes if (free := n.cpus & state.free)][:2])
        state = ledger.append(Allocate(Request(Pod("split", "shop", "split"), 2), cpus)).state
        most = max(len(node.cpus & state.free) for node in machine.numa_nodes)
        big = Request(Pod("big", "shop", "big"), most + 2, numa="single")
        with suppress(Refused):
            ledger.decide(place, big)
        ledger.decide(rebalance, [Relocation("db", numa_node=roomiest(ledger))], "to be undone")
        Path("log.jsonl").write_bytes(b"".join(export(ledger)))
    manifests = map(manifest, range(max(1, round(PODS_IN_A_FILE * size))))
    Path("pods.yaml").write_text(yaml.safe_dump_all(manifests))


def roomiest(ledger: Ledger) -> int:
    state = ledger.state
    others = [node for node in state.topology.numa_nodes if not node.cpus & state.cpus_of("db")]
    return max(others, key=lambda node: len(node.cpus & state.free)).id


def manifest(number: int) -> dict[str, Any]:
    limits = {"cpu": "100m" if number % 4 else "1", "memory": "256Mi"}
    container = {"name": "app", "image": "app:1", "resources": {"limits": limits}}
    metadata = {"name": f"new-{number}", "namespace": "shop", "labels": {"app": "new"}}
    return {"kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}


def allocate_file(ledger: Ledger) -> None:
    for document in read_manifests(Path("pods.yaml").read_bytes()):
        ledger.decide(place, to_request(document))


def writes(ledger: Ledger) -> Iterator[Feature]:
    node, pod = roomiest(ledger), "/v1/allocations/db"
    pods = read_manifests(Path("pods.yaml").read_bytes())
    using = {uid: 0.3 for uid, held in ledger.state.allocations.items() if held.request.lend}
    yield from (
        Feature("allocate a file", "allocate -f pods.yaml", "POST /v1/allocations",
                allocate_file, pods),
        Feature("resize", "resize db 3", f"PATCH {pod}",
                lambda on: on.decide(resize, "db", 3), [{"cpus": 3}]),
        Feature("release", "release db", f"DELETE {pod}", lambda on: on.append(Release("db"))),
        Feature("reclaim", " --usage ".join(["reclaim", *(f"{uid}=0.3" for uid in using)]),
                "POST /v1/reclaim", lambda on: on.decide(reclaim, using), [{"usage": using}]),
        Feature("move", f"rebalance move db=node:{node} --reason noisy", "POST /v1/rebalance",
                lambda on: on.decide(rebalance, [Relocation("db", numa_node=node)], "noisy"),
                [{"moves": [{"pod": "db", "numa_node": node}], "reason": "noisy"}]),
    )  # fmt: skip
    for goal, target, given in (
        ("fit", "big", {"pod": "big"}),
        ("consolidate", "", {}),
        ("isolate", "db", {"pod": "db"}),
        ("evacuate", f"node:{node}", {"numa_node": node}),
        ("undo", "", {}),
    ):
        plan, body = partial(make_plan, goal=goal, given=given), {"goal": goal, **given}
        command = f"rebalance {goal} {target} --dry-run"
        yield Feature(f"plan: {goal}", command, "POST /v1/rebalance/plan", plan, [body])


def reads(ledger: Ledger, arrivals: int) -> Iterator[Feature]:
    half, cpu, empty = ledger.seq // 2, min(ledger.state.cpus_of("db")), ledger.state_at(1)
    yield from (
        Feature("status", "status", "/v1/assignment", lambda on: on.state.degraded),
        Feature("topology", "topology", "/v1/topology"),
        Feature("metrics", "", "/metrics"),
        Feature("history: a page", "history --limit 1000", "/v1/events?limit=1000",
                lambda on: [*on.events(limit=1000)]),
        Feature("history: all", "history", "", lambda on: deque(on.events(), 0)),
        Feature("story", "story db", "/v1/story?pod=db", lambda on: story(on, "db")),
        Feature("neighbours", "neighbours db", "/v1/neighbours?pod=db",
                lambda on: neighbours(on, "db")),
        Feature("holders", f"holders {cpu}", f"/v1/holders?cpu={cpu}", lambda on: holders(on, cpu)),
        Feature("diff", f"diff {half}", f"/v1/diff?since={half}", lambda on: difference(on, half)),
        Feature("why", "why db", "/v1/why?pod=db", lambda on: why(on, "db")),
        *(Feature(f"export: {form}", f"export -o out.{form}", f"/v1/export?format={form}",
                  lambda on, form=form: deque(converted(export(on), form)[1], 0))
          for form in ["jsonl", "csv", *["parquet"] * bool(find_spec("pyarrow"))]),
        Feature("verify", "verify log.jsonl", "", lambda _: verify("log.jsonl")),
        Feature("audit: separation", "audit separation shop batch",
                "/v1/audit/separation?a=shop&b=batch",
                lambda on: separation(stretch_of(on), "shop", "batch")),
        Feature("audit: usage", "audit usage", "/v1/audit/usage", lambda on: usage(stretch_of(on))),
        Feature("backup", "backup -o copy.db", "", lambda on: recovery.backup(on, "copy.db")),
        Feature("restore", "restore log.jsonl --db new.db", "",
                lambda _: retention.restore(Evidence("log.jsonl"), "new.db")),
        Feature("prune", f"prune --until {half} -o old.jsonl", "",
                lambda on: retention.prune(on, half, "old.jsonl")),
        Feature("simulate", f"simulate --shape 2s-256 --arrivals {arrivals}", "",
                lambda _: simulate(empty, synthetic(empty, arrivals=arrivals), {"place": place})),
        Feature("simulate an export", "simulate log.jsonl"),
    )  # fmt: skip


def by_library(feature: Feature) -> float:
    with Ledger.open(DB) as ledger, suppress(Refused):  # That no plan exists is an answer too.
        ledger.state  # noqa: B018 (a program that is running has it loaded)
        started = process_time()
        feature.library(ledger)
    return process_time() - started


def by_rest(feature: Feature) -> float:
    method, _, path = feature.rest.rpartition(" ")
    with Ledger.open(DB) as ledger:
        client = create_app(ledger, lambda _: OPERATOR).test_client()
        client.get("/readyz")
        started = process_time()
        for body in feature.bodies:
            response = client.open(path, method=method or "GET", json=body, buffered=True)
            check(f"whether {feature.name} answered", response.status_code in (200, 201, 409), True)
        return process_time() - started


def by_command(feature: Feature, bytecode: Path) -> float:
    variables = {**environment(bytecode, ""), "NUMALEDGER_DB": str(DB)}
    started = os.times()
    done = subprocess.run([PROGRAM, *feature.command.split()], env=variables, capture_output=True)
    is_verdict = "separation" in feature.name or feature.name.startswith("plan")
    failed = done.returncode > is_verdict or b"Traceback" in done.stderr
    check(f"what {feature.name} said", done.stderr if failed else b"", b"")
    return sum(os.times()[2:4]) - sum(started[2:4])


def least(by: Callable[[Feature], float], feature: Feature, node: Path, runs: int = 3) -> float:
    """Of a few runs, each on a copy of the node's files. A slow one is run only once."""
    times: list[float] = []
    while len(times) < runs and sum(times) < 1:
        with tempfile.TemporaryDirectory(dir=node.parent) as copy, chdir(copy):
            shutil.copytree(node, copy, dirs_exist_ok=True)
            times.append(by(feature))
    return min(times)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--sizes", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of features' names")
    options, columns = parser.parse_args(arguments), []
    with tempfile.TemporaryDirectory(prefix="numaledger-") as folder:
        for size in options.sizes:
            with chdir(node := Path(tempfile.mkdtemp(dir=folder))):
                write_node(size)
                with Ledger.open(DB) as ledger:
                    features = [*writes(ledger), *reads(ledger, round(ARRIVALS * size))]
            columns.append([(one, node) for one in features])
        ways = {
            "library": by_library,
            "rest": by_rest,
            "command": partial(by_command, bytecode=Path(folder, "bytecode")),
        }
        with chdir(node):
            ways["command"](Feature("writing bytecode", "status"))
        sizes = " / ".join(f"{size:g}x" for size in options.sizes)
        print(f"| CPU ms at {sizes} | Library | REST | Command |\n| --- | ---: | ---: | ---: |")
        for row in zip(*columns, strict=True):
            if (feature := row[0][0]).name.startswith(tuple(options.only)):
                cells = (
                    " / ".join(f"{least(by, one, node) * 1e3:,.1f}" for one, node in row)
                    if getattr(feature, way)
                    else ""
                    for way, by in ways.items()
                )
                print(f"| {feature.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
