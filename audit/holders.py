"""Who held one CPU over a period."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from ..store.decisions import Configure, Event
from ..store.errors import Invalid
from ..store.filters import touched
from ..store.folding import fold
from ..store.ledger import Ledger
from ..store.selectors import Pod
from ..store.state import State
from .walk import accounts_of, commits

Use = Literal[
    "dedicated", "lent", "withheld", "reclaim", "reserved", "shared", "isolated", "offline"
]
DEFAULT_PERIOD = timedelta(hours=24)
MAX_SPELLS = 1000


class Spell(Struct):
    """One use, from event `seq` or the start of the period. `until` is null if it outlasted that.

    `pods` are the CPU's owners. Only a fact can make them more than one.
    """

    use: Use
    pods: Sequence[Pod]
    seq: int
    since: datetime
    until: datetime | None = None


class Holders(Struct):
    """Oldest first. Past 1,000 spells, the rest are left out, and `complete` is false."""

    cpu: int
    spells: Sequence[Spell]
    complete: bool


def holders(
    ledger: Ledger,
    cpu: int,
    since: int | datetime | None = None,
    until: int | datetime | None = None,
) -> Holders:
    """The period is the day up to `until`, or up to now, unless told."""
    if isinstance(since, int):
        since = ledger.state_at(since).time
    if isinstance(until, int):
        until = ledger.state_at(until).time
    began, end = ledger.state_at(max(1, ledger.first - 1)).time, until or datetime.now(UTC)
    if ledger.first > 1:
        ledger.seq_at(min(since or end, end))  # Raises `Pruned` if this is before the cut.
    since = max(began, since) if since else max(began + DEFAULT_PERIOD, end) - DEFAULT_PERIOD
    if since > (until or max(end, ledger.state.time)):
        raise Invalid(f"the period ends at {end}, before it or the log starts ({since})")
    state = ledger.state_at(since)
    spells = [Spell(*_use(state, cpu), state.seq, since)]
    accounts = accounts_of(state)  # Changed in place: a copy for each commit costs more.
    for commit in commits(ledger.events(after=state.seq, until=until)):
        last, after = spells[-1], fold(accounts, commit)
        if not _may_change(commit, cpu, last):
            continue
        if (use := _use(State(after), cpu)) != (last.use, last.pods):
            last.until = after.time
            if len(spells) == MAX_SPELLS:
                return Holders(cpu, spells, complete=False)
            spells.append(Spell(*use, after.seq, after.time))
    if [spell.use for spell in spells] == ["offline"] and cpu > max(state.topology.online):
        raise Invalid(f"there is no CPU {cpu}; this machine has {state.topology.online}")
    return Holders(cpu, spells, complete=True)


def _may_change(commit: Sequence[Event], cpu: int, spell: Spell) -> bool:
    owners = [pod.uid for pod in spell.pods]
    return any(
        type(event) is Configure
        or touched(event)[0] >> cpu & 1
        or (event.pod and event.pod.uid in owners)
        for event in commit
    )


def _use(state: State, cpu: int) -> tuple[Use, Sequence[Pod]]:
    if cpu not in state.topology.online:
        return "offline", []
    if cpu in state.owned:
        pods, bit = state.allocations.values(), 1 << cpu
        held = [one for one in pods if one.cpus.mask & bit or one.withheld.mask & bit]
        owners = [one.pod for one in held]
        if cpu in state.reclaim:
            return "lent", owners
        return "dedicated" if any(cpu in one.cpus for one in held) else "withheld", owners
    if cpu in state.reclaim:
        return "reclaim", []
    if cpu in state.reserved:
        return "reserved", []
    return "isolated" if cpu in state.topology.isolated else "shared", []
