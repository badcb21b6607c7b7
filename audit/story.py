"""All that happened to a pod, found by its name alone, after it is gone too."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from ..store.cpuset import NO_CPUS
from ..store.decisions import Allocate, Event, Move, Reclaim, Release, Resize
from ..store.errors import Invalid, NotFound
from ..store.ledger import Ledger
from ..store.selectors import Pod
from ..store.words import listed

MAX_EVENTS = 1000


class Life(Struct):
    """One pod's time on the node. A name that was reused has one for each UID."""

    pod: Pod
    status: Literal["running", "released", "refused"]
    events: Sequence[Event]


class Story(Struct):
    """Oldest first. Past 1,000 events, or a prune, the latest are told, and `complete` is false."""

    lives: Sequence[Life]
    complete: bool


def story(ledger: Ledger, name: str) -> Story:
    """A pod's own events, the loans of its CPUs, and the changes of the machine under it."""
    elders = running_at_the_cut(ledger, name)
    try:
        own = events_of(ledger, name, limit=MAX_EVENTS + 1)
    except NotFound:
        if not elders:
            raise
        own = []
    by_uid: dict[str, list[Event]] = {}
    for event in reversed(own[:MAX_EVENTS]):
        by_uid.setdefault(_pod_of(event).uid, []).append(event)
    settings = ledger.events(kind="configure", order="desc", limit=MAX_EVENTS)
    changes = list(takewhile(lambda event: event.seq > own[-1].seq, settings)) if own else []
    running = ledger.state.allocations
    lives = [Life(pod, "running", []) for pod in elders if pod.uid in running.keys() - by_uid]
    for uid, events in by_uid.items():
        last, held = events[-1], uid in running
        told = [*events, *_around(ledger, events, changes, held)]
        told.sort(key=lambda event: event.seq)
        ended: Literal["released", "refused"] = "released" if type(last) is Release else "refused"
        lives.append(Life(_pod_of(events[0]), "running" if held else ended, told[-MAX_EVENTS:]))
    complete = len(own) <= MAX_EVENTS and all(len(life.events) < MAX_EVENTS for life in lives)
    return Story(lives, complete and not elders)


def running_at_the_cut(ledger: Ledger, name: str) -> list[Pod]:
    """The pods of this name or UID whose first events were pruned."""
    before = ledger.state_at(ledger.first - 1).allocations if ledger.first > 1 else {}
    pods = [held.pod for held in before.values()]
    named = [pod for pod in pods if name in (pod.uid, str(pod), pod.name)]
    _check_unambiguous(name, named)
    return named


def events_of(ledger: Ledger, name: str, limit: int = 100, **filters: object) -> list[Event]:
    """The latest events of a UID, a `namespace/name`, or a name in one namespace, latest first."""
    for field in ("pod", "name"):
        if events := list(ledger.events(order="desc", limit=limit, **{field: name}, **filters)):
            _check_unambiguous(name, [_pod_of(event) for event in events])
            return events
    pruned = f"; those before seq {ledger.first} were pruned" if ledger.first > 1 else ""
    by_then = f" before seq {filters['after']}" if filters.get("after") else ""
    raise NotFound(f"no event{by_then} names a pod {name!r}{pruned}", "unknown_pod")


def _check_unambiguous(name: str, pods: Sequence[Pod]) -> None:
    if len(names := sorted(set(map(str, pods)))) > 1:
        raise Invalid(f"{name!r} is ambiguous: it could be {listed(names)}")


def _pod_of(event: Event) -> Pod:
    if not event.pod:
        raise NotFound(f"event {event.seq} is about no pod", "unknown_pod")
    return event.pod


def _around(
    ledger: Ledger, own: list[Event], changes: list[Event], running: bool
) -> Iterator[Event]:
    """What befell a pod between its own events, without naming it."""
    cpus, holding, lends = NO_CPUS, False, False
    for event, following in zip(own, [*own[1:], None], strict=True):
        if isinstance(event, Allocate | Move | Resize):
            cpus, holding = event.cpus, True
            lends = lends if isinstance(event, Move) else event.request.lend
        elif isinstance(event, Release):
            holding = False
        if not holding or not (following or running):
            continue
        end = following.seq if following else None
        yield from (one for one in changes if event.seq < one.seq and (not end or one.seq < end))
        if lends:
            until = following.time if following else None
            for pool in ledger.events(kind="reclaim", after=event.seq, until=until):
                inside = not end or pool.seq < end
                if inside and type(pool) is Reclaim and pool.cpus & cpus != pool.previous & cpus:
                    yield pool
