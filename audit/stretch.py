"""A run of whole commits and the state before them: what is exported, and what is audited."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from ..store.decisions import Allocate, Configure, Event, Observe
from ..store.errors import Damaged, Invalid, NotFound
from ..store.filters import MAX_SEQ
from ..store.state import State
from ..store.times import aware, check_period
from .doubts import casts_doubt

if TYPE_CHECKING:
    from ..store.ledger import Ledger

Moment = int | datetime | None


class Stretch(NamedTuple):
    """All that a log had up to `time`, after `opening`, or from its first event if that is None.

    `heard` is when the node's agent was last alive with nothing to add to them, if that is known.
    `doubted` is how far back the observations after them cast doubt, if they reach `time`.
    """

    opening: State | None
    events: Iterable[Event]
    time: datetime
    heard: datetime | None = None
    doubted: datetime | None = None


class Bounds(NamedTuple):
    """The states on either side of a stretch."""

    opening: State | None
    closing: State
    time: datetime
    heard: datetime | None
    doubted: datetime | None = None

    @property
    def after(self) -> int:
        return self.opening.seq if self.opening else 0


def stretch_of(
    ledger: "Ledger", since: Moment = None, until: Moment = None, heard: datetime | None = None
) -> Stretch:
    ends = bounds(ledger, since, until, heard)
    events = ledger.events(after=ends.after, limit=ends.closing.seq - ends.after)
    return Stretch(ends.opening, events, ends.time, ends.heard, ends.doubted)


def bounds(
    ledger: "Ledger", since: Moment = None, until: Moment = None, heard: datetime | None = None
) -> Bounds:
    """A range of seqs or times, ends included, widened to whole commits.

    `heard` is the agent's word on the whole log.
    """
    from ..store.recovery import is_copy  # An export is verified without loading SQLAlchemy.

    if isinstance(since, datetime) and isinstance(until, datetime):
        check_period(aware(since), aware(until))
    now = aware(ledger.clock())  # Read first, so that no event before it is left out.
    closing = ledger.state if until is None else ledger.state_at(_commit_end(ledger, until))
    if isinstance(until, datetime):
        now = min(now, aware(until))
    time = closing.time if isinstance(until, int) else max(now, closing.time)
    if (after := _before(ledger, since)) > closing.seq:
        raise Invalid(f"that range would start after seq {after}, and end at seq {closing.seq}")
    if is_copy(ledger):
        heard, time = None, closing.time if closing.seq == ledger.seq else time
    opening = ledger.state_at(after) if after else None
    ends = Bounds(opening, closing, time, heard and aware(heard))
    return ends if until is None else _with_hindsight(ledger, ends)


def _with_hindsight(ledger: "Ledger", ends: Bounds) -> Bounds:
    """What the events after a range say of it. An agent tells of a gap only afterwards."""
    closing, time = ends.closing, ends.time
    loss, heard, doubted = MAX_SEQ, None, None  # Events were lost just before seq `loss`.
    try:
        for event in ledger.events(after=closing.seq, kind=("observe", "configure")):
            if type(event) is Configure and event.log_id != closing.config.log_id:
                loss = min(loss, event.seq)
            elif type(event) is Observe:
                heard = event.time if event.seq < loss else heard
                since = event.since or event.time
                if casts_doubt(event.code, event.container) and since <= (doubted or time):
                    doubted = since
    except Damaged as damage:
        loss = min(loss, damage.seq or closing.seq + 1)
    if loss == MAX_SEQ:
        heard = max(filter(None, (heard, ends.heard)), default=None)
    elif loss <= closing.seq + 1:
        time = closing.time
    if closing.watched and not (heard and heard >= time):
        with suppress(Damaged):
            arrivals = ledger.events(after=closing.seq, kind="allocate")
            kept = takewhile(lambda one: one.seq < loss, arrivals)
            heard = next((one.time for one in kept if type(one) is Allocate and one.managed), heard)
    return Bounds(ends.opening, closing, time, heard, doubted)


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
