"""A run of whole commits and the state before them: what is exported, and what is audited."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from ..store.decisions import Event
from ..store.errors import Invalid, NotFound
from ..store.state import State
from ..store.times import aware

if TYPE_CHECKING:
    from ..store.ledger import Ledger

Moment = int | datetime | None


class Stretch(NamedTuple):
    """All that a log had up to `time`, after `opening`, or from its first event if that is None.

    `heard` is when the node's agent was last alive with nothing to add to them, if that is known.
    """

    opening: State | None
    events: Iterable[Event]
    time: datetime
    heard: datetime | None = None


class Bounds(NamedTuple):
    """The states on either side of a stretch."""

    opening: State | None
    closing: State
    time: datetime
    heard: datetime | None

    @property
    def after(self) -> int:
        return self.opening.seq if self.opening else 0


def stretch_of(
    ledger: "Ledger", since: Moment = None, until: Moment = None, heard: datetime | None = None
) -> Stretch:
    ends = bounds(ledger, since, until, heard)
    events = ledger.events(after=ends.after, limit=ends.closing.seq - ends.after)
    return Stretch(ends.opening, events, ends.time, ends.heard)


def bounds(
    ledger: "Ledger", since: Moment = None, until: Moment = None, heard: datetime | None = None
) -> Bounds:
    """A range of seqs or times, ends included, widened to whole commits.

    The agent's word, `heard`, counts only if none of what it wrote is left off the end.
    """
    if isinstance(since, datetime) and isinstance(until, datetime) and aware(since) > aware(until):
        raise Invalid(f"since ({since}) is later than until ({until})")
    now = aware(ledger.clock())  # Read first, so that no event before it is left out.
    closing = ledger.state if until is None else ledger.state_at(_commit_end(ledger, until))
    if isinstance(until, datetime):
        now = min(now, aware(until))
    time = closing.time if isinstance(until, int) else max(now, closing.time)
    if (after := _before(ledger, since)) > closing.seq:
        raise Invalid(f"that range would start after seq {after}, and end at seq {closing.seq}")
    heard = heard if until is None or closing.seq == ledger.seq else None
    return Bounds(ledger.state_at(after) if after else None, closing, time, heard and aware(heard))


def _commit_end(ledger: "Ledger", moment: int | datetime) -> int:
    if (seq := ledger.seq_at(moment)) < ledger.first:
        return seq
    return seq + next(ledger.events(after=seq - 1, limit=1)).more


def _before(ledger: "Ledger", since: Moment) -> int:
    """The end of the last commit that lies wholly before a moment."""
    if since is None:
        return ledger.first - 1
    if isinstance(since, datetime):
        head, following = ledger.seq, next(ledger.events(since=aware(since), limit=1), None)
        seq = following.seq - 1 if following else head
    elif (seq := max(0, since - 1)) > ledger.seq:
        raise NotFound(f"there is no seq {seq}: the log ends at {ledger.seq}", "unknown_moment")
    while seq >= ledger.first and next(ledger.events(after=seq - 1, limit=1)).more:
        seq -= 1
    ledger.lines(after=seq, limit=0)  # Raises `Pruned` if this is before the cut.
    return seq
