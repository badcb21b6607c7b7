"""Dedicated CPU-hours, by namespace or by label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from ..store.decisions import Allocate, Configure, Move, Release, Resize
from ..store.errors import Invalid
from ..store.selectors import Pod
from .doubts import Gap
from .stretch import Stretch


class CpuHours(Struct):
    """`since` and `until` are the part of the period that the record covers.

    With a `label`, pods that lack it are under the empty name. Lent CPUs count for their owner.
    `gaps` are the times that a restore or salvage skipped, for which nobody is charged.
    """

    label: str | None
    since: datetime
    until: datetime
    cpu_hours: Mapping[str, float]
    gaps: Sequence[Gap]


class _Holding(NamedTuple):
    pod: Pod
    cpus: int
    since: datetime


def usage(
    stretch: Stretch,
    label: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> CpuHours:
    opening, end = stretch.opening, min(until or stretch.time, stretch.time)
    began = opening.time if opening else None
    before = opening.allocations.items() if opening else ()
    running = {uid: _Holding(held.pod, len(held.cpus), held.since) for uid, held in before}
    totals: dict[str, timedelta] = defaultdict(timedelta)
    log_id, latest, gaps = opening.config.log_id if opening else None, began, []
    label_seen = False

    def charge(held: _Holding, time: datetime) -> None:
        nonlocal label_seen
        spent = min(time, end) - max(filter(None, (held.since, began, since)))
        label_seen = label_seen or (label in held.pod.labels and spent >= timedelta())
        if held.cpus and spent > timedelta():
            name = held.pod.labels.get(label, "") if label else held.pod.namespace
            totals[name] += held.cpus * spent

    for event in stretch.events:
        began = began or event.time
        if type(event) is Configure and event.log_id != log_id:
            if latest:  # The log was restored or salvaged, and skips from then to now.
                for uid, held in running.items():
                    charge(held, latest)
                    running[uid] = held._replace(since=event.time)
                if latest < end and event.time > (since or latest):
                    gaps.append(Gap("lost", latest, event.time, event.seq))
            log_id = event.log_id
        latest = event.time
        if isinstance(event, Move | Resize | Release):
            held = running.pop(event.uid)
            charge(held, event.time)
        if isinstance(event, Allocate | Move | Resize):
            pod = held.pod if isinstance(event, Move) else event.pod  # A move has no labels.
            running[pod.uid] = _Holding(pod, len(event.cpus), event.time)
    for held in running.values():
        charge(held, end)
    if (start := max(filter(None, (began, since)))) > end:
        raise Invalid(f"that period is outside the record, which runs {began} to {stretch.time}")
    if label and not label_seen:
        raise Invalid(f"no pod had the label {label!r} in this period; check its spelling")
    hours = {name: total / timedelta(hours=1) for name, total in sorted(totals.items())}
    return CpuHours(label, start, end, hours, gaps)
