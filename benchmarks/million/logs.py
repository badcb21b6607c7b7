"""A node of 256 CPUs fills with 250 pods, which come and go, and then empties; and again."""

from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path
from random import Random

from msgspec.structs import replace

from benchmarks.storage.work import BATCH, RESERVED, TOPOLOGY, churn
from numaledger import Allocate, Event, Ledger, Observe, Refuse, Release, State

ACTORS = ("agent", "agent", "agent", "scaler", "token:ana")


def write_log(path: Path, events: int) -> None:
    decisions, actors = islice(_days(), events - 1), cycle(ACTORS)
    with Ledger.create(path, TOPOLOGY, RESERVED) as ledger:
        while batch := list(islice(decisions, BATCH)):
            ledger.append(*batch, actor=next(actors))


def _days() -> Iterator[Event]:
    """Each day's pods are new, but for their names in `infra`. A few are refused, or observed."""
    day = list(islice(churn(Random(0)), 5000))
    day += map(Release, State.empty(TOPOLOGY, RESERVED).after(*day).allocations)
    for date in count():
        for number, decision in enumerate(day):
            if isinstance(decision, Release):
                yield replace(decision, uid=f"{date:04}{decision.uid[4:]}")
            elif isinstance(decision, Allocate):
                pod = decision.pod
                pod = replace(pod, uid=f"{date:04}{pod.uid[4:]}", name=f"{pod.name}-{date}")
                pod = replace(pod, name="postgres-0") if pod.namespace == "infra" else pod
                request = replace(decision.request, pod=pod)
                if number % 400 == 399:
                    yield Refuse(request, "no_room", reason="no node has room")
                yield replace(decision, request=request)
                if number % 100 == 51:
                    yield Observe(pod.uid, TOPOLOGY.online, "unpinned")
