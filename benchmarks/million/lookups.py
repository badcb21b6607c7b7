"""Opening a log, travelling in it, and a page of it under every mix of filters."""

import resource
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter
from typing import Any

from numaledger import Ledger

PAGE, REPEATS = 100, 3


def lookups(path: Path) -> dict[str, float]:
    """Run in a process of its own, for the sake of the last figure."""
    random = Random(0)
    figures = {"Open, and read the state, ms": milliseconds(partial(_open, path), 15)}
    with Ledger.open(path) as ledger:
        seqs = [random.randint(1, ledger.seq) for _ in range(40)]
        moments = [*seqs, *(ledger.state_at(seq).time for seq in seqs)]
        timed = {
            "`state_at` a seq or a time": [partial(ledger.state_at, one) for one in moments],
            f"A page of {PAGE} under any filter": [
                partial(_page, ledger, order=order, **filters)
                for filters in _filters(ledger)
                for order in ("asc", "desc")
            ],
        }
        for title, calls in timed.items():
            times = [milliseconds(call, REPEATS) for call in calls]
            figures |= {f"{title}: median, ms": median(times), f"{title}: worst, ms": max(times)}
    return figures | {"Peak memory, MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def milliseconds(call: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        started = perf_counter()
        call()
        return 1000 * (perf_counter() - started)

    return median(once() for _ in range(repeats))


def _open(path: Path) -> object:
    with Ledger.open(path) as ledger:
        return ledger.state


def _page(ledger: Ledger, **filters: Any) -> list[bytes]:
    return list(ledger.lines(limit=PAGE, **filters))


def _filters(ledger: Ledger) -> Iterator[dict[str, Any]]:
    """Common, rare and absent values, alone and together. Many mixes match nothing at all."""
    middle = next(one for one in ledger.events(after=ledger.seq // 2, kind="allocate") if one.cpus)
    pod, cpu, elsewhere = middle.pod, min(middle.cpus), middle.numa_nodes[0] ^ 1
    values = [
        *(("kind", kind) for kind in ("allocate", "move", ("refuse", "resize", "reclaim"))),
        *(("pod", name) for name in (pod.uid, str(pod), "shop/postgres-0")),
        *(("name", pod.name), ("namespace", "shop"), ("actor", "scaler")),
        *(("cpu", cpu), ("numa", elsewhere), ("since", middle.time)),
        *(("until", middle.time), ("after", middle.seq)),
    ]
    for size in range(4):
        yield from (dict(mix) for mix in combinations(values, size) if len(dict(mix)) == size)
    yield {"cpu": cpu, "numa": elsewhere, "namespace": "shop", "actor": "scaler", "kind": "release"}
