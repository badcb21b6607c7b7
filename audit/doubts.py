"""When the kernel may not have done as the decisions say."""

from collections import deque
from collections.abc import Container, Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from ..store.accounts import Accounts
from ..store.decisions import Allocate, Event, Observe
from ..store.selectors import Pod

STATES_REMEMBERED = 4096


class Gap(Struct):
    """A time that the log cannot vouch for, from event `seq`. `until` is null if it never ends.

    `cause` is an observation's code, or `unwatched`, `silent`, `later`, `lost` or `unrecorded`.
    """

    cause: str
    since: datetime
    until: datetime | None
    seq: int | None = None
    pod: Pod | None = None


def casts_doubt(code: str | None, container: str | None) -> bool:
    """A degraded pod is where its allocation says. A degraded container is held somewhere else."""
    return bool(container) if code == "degraded" else code not in ("agreed", "started", "stopped")


class Doubts:
    """Follows a log. An agent tells of a gap only afterwards, so that takes all of the log."""

    def __init__(self, members: Container[str]) -> None:
        self._members = members
        self._open: dict[tuple[str, str], Gap] = {}
        self._reaches: deque[tuple[datetime, int, int]] = deque(maxlen=STATES_REMEMBERED)
        self._agents: set[str] = set()
        self.last_heard: datetime | None = None

    def remember(self, time: datetime, one: int, other: int) -> None:
        """Where each tenant could run from this time on."""
        self._reaches.append((time, one, other))

    def ended_by(self, commit: Sequence[Event], accounts: Accounts) -> Iterator[Gap]:
        for event in commit:
            if type(event) is Observe or (type(event) is Allocate and event.managed):
                self._agents.add(event.actor)
            if event.actor in self._agents:
                self.last_heard = event.time
            if type(event) is Observe and self._is_doubtful(event):
                gap = Gap(event.code or "", event.since or event.time, None, event.seq, event.pod)
                known = self._open.setdefault((gap.cause, event.uid or ""), gap)
                known.since = min(known.since, gap.since)
        lasting = dict(self._lasting(accounts))
        for key in [key for key in self._open if key not in lasting]:
            gap = self._open.pop(key)
            gap.until = accounts.time
            yield gap
        for key, pod in lasting.items():
            if key not in self._open:
                self._open[key] = Gap(key[0], accounts.time, None, accounts.seq, pod)

    def left(self, start: datetime, end: datetime, heard: datetime | None) -> Iterator[Gap]:
        """What is still in doubt at the end. A killed agent looks like an idle one."""
        yield from self._open.values()
        heard = max(filter(None, (heard, self.last_heard)), default=None)
        unwatched = self._open.get(("unwatched", ""))
        if unwatched and (heard or start) < min(end, unwatched.since):
            yield Gap("silent", heard or start, unwatched.since)
        elif not unwatched and (not heard or heard < end):
            yield Gap("silent", heard or start, None)

    def _lasting(self, accounts: Accounts) -> Iterator[tuple[tuple[str, str], Pod | None]]:
        if not (accounts.watched and accounts.config.mode):
            yield ("unwatched", ""), None
        for uid, findings in accounts.observed.items():
            for container, finding in findings.items():
                if uid in self._members and casts_doubt(finding.code, container):
                    yield (finding.code, uid), accounts.allocations[uid].pod

    def _is_doubtful(self, event: Observe) -> bool:
        if event.uid is not None:
            return event.uid in self._members and casts_doubt(event.code, event.container)
        if event.code == "applied":
            return self._may_have_met(event.since or event.time)
        return event.code == "downtime"

    def _may_have_met(self, since: datetime) -> bool:
        """Until a change is applied, each pod is on its old CPUs or its new ones."""
        one = other = 0
        for time, ones, others in reversed(self._reaches):
            one, other = one | ones, other | others
            if time < since:
                return bool(one & other)
        return True
