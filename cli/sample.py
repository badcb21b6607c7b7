"""A made-up day on a made-up node, decided by the real policies."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from ..policies import Relocation, place, rebalance, reclaim, resize
from ..store.calls import Policy
from ..store.cpuset import CpuSet
from ..store.decisions import Release
from ..store.errors import Invalid, Refused
from ..store.ledger import Ledger
from ..store.request import Container, Request
from ..store.selectors import Pod, Term
from ..store.shapes import GIB, SHAPES
from ..store.state import State

NODE = "sample-node"
Step = tuple[float, str, Policy, tuple[object, ...]]  # The hour, the actor, and what they decide.


def write_sample(path: Path, node: str = NODE) -> None:
    """Write the day that ends now. A sample that is there already is kept as it is."""
    if path.exists() and path.stat().st_size:
        with Ledger.open(path) as ledger:
            if ledger.state.node != node or ledger.state.config.sysfs:
                raise Invalid(f"{path} is a real node's ledger; use `numaledger serve` for it")
        return
    now = dawn = datetime.now(UTC) - timedelta(hours=24)
    reserved = CpuSet.parse("0,16")
    with Ledger.create(
        path, SHAPES["2s-32"](), reserved, node=node, actor="installer", clock=lambda: now
    ) as ledger:
        for hour, actor, policy, arguments in sorted(_day(), key=lambda step: step[0]):
            now = dawn + timedelta(hours=hour)
            with suppress(Refused):
                ledger.decide(policy, *arguments, actor=actor)


def _day() -> Iterator[Step]:
    checkout = (Container("app", 3), Container("proxy", 0.25, "sidecar", shared=True))
    apart = (Term({"app": "ledger-db"}),)
    yield _arrive(0.01, "kube-system/node-exporter", 0.1, qos="system")
    yield _arrive(0.02, "shop/frontend", 1.5, qos="shared")
    yield _arrive(0.1, "shop/checkout", 3, containers=checkout, numa="single")
    yield _arrive(0.2, "payments/ledger-db", 4, numa="single", memory=16 * GIB, movable=False)
    yield _arrive(0.5, "payments/fraud-model", 4, anti_affinity=apart, lend=True)
    yield _arrive(1.0, "payments/signer", 1, cores="isolate")
    yield _arrive(1.5, "batch/backfill", 2, qos="reclaimed")
    for run in range(9):
        name, hour = f"batch/report-{run}", 2 + run * 2
        yield _arrive(hour, name, 2 + run % 3 * 2)
        yield hour + 0.7, "agent", _finish, (name,)
        yield hour + 0.8, "agent", reclaim, ({_uid("payments/fraud-model"): 0.8 + run % 3},)
    yield 9.1, "agent", resize, (_uid("payments/fraud-model"), 6)
    yield 13.1, "agent", resize, (_uid("payments/fraud-model"), 4)
    yield _arrive(19.5, "search/indexer", 4, numa="single")
    yield _arrive(20.0, "batch/encode", 2, numa={1: 2})
    yield (
        21.0,
        "operator",
        rebalance,
        ([Relocation("search/indexer", numa_node=1)], "node 0 is hot"),
    )
    yield _arrive(24 - 19 / 60, "batch/thumbnails", 1)  # On a sibling of one of checkout's CPUs.
    yield 23.0, "agent", reclaim, ({_uid("payments/fraud-model"): 1.2},)
    yield _arrive(23.9, "search/query", 8, numa="single")


def _arrive(hour: float, name: str, cpus: float, **fields: Any) -> Step:
    namespace, _, app = name.partition("/")
    pod = Pod(_uid(name), namespace, app, {"app": app})
    return hour, "agent", place, (Request(pod, cpus, **fields),)


def _finish(state: State, name: str) -> list[Release]:
    return [Release(_uid(name), reason="finished")] if _uid(name) in state.allocations else []


def _uid(name: str) -> str:
    return str(uuid5(NAMESPACE_URL, name))
