"""Exports as evidence: each sound, joined end to end, and true to a key and a head kept apart."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from ..store.decisions import Event
from ..store.errors import Damaged, Invalid
from ..store.state import State
from .heads import Head
from .lawful import bad_event
from .reading import Reader, Source
from .stretch import Stretch

Keys = str | Sequence[str] | None
CLOCK_SLACK = timedelta(minutes=5)  # For a commit in flight at a signing, and a clock's step back.


class Verified(Struct):
    """`facts` counts the events that record what was found, which the rules do not bind."""

    log_id: str
    node: str
    first: int
    last: int
    head: str
    time: datetime
    facts: int
    signers: list[str]
    signer_checked: bool
    other_keys: list[str]


class Evidence:
    """Exports in any order, which may overlap. They are checked as they are read, once.

    `key` is one or more fingerprints. A `kept` head must be on their chain, and gives the default.
    """

    def __init__(self, *sources: Source, key: Keys = None, kept: Head | None = None) -> None:
        if not sources:
            raise Invalid("give at least one export")
        key = key or (kept.fingerprint if kept else ())
        self._keys, self._kept, self._facts = [key] if isinstance(key, str) else key, kept, 0
        readers = [Reader(source, self._keys) for source in sources]
        self._readers = sorted(readers, key=lambda one: (one.frame.first, one.frame.last))
        self._latest = max(self._readers, key=lambda one: (one.frame.last, one.frame.time))
        self.opening = self._readers[0].opening
        # The state wherever an export starts or ends, or the kept head is, once it has been read.
        seqs = [seq for one in readers for seq in (one.frame.first - 1, one.frame.last)]
        self._marks: dict[int, State | None] = dict.fromkeys([*seqs, kept.seq if kept else 0])
        self._seq = self._readers[0].frame.first - 1
        self._marks[self._seq] = self.opening

    def stretch(self) -> Stretch:
        events, end = (event for event, _ in self._read()), self._latest.frame
        return Stretch(self.opening, events, end.time, end.heard, end.doubted)

    def lines(self) -> Iterator[bytes]:
        return (line for _, line in self._read())

    def verify(self) -> Verified:
        deque(self._read(), maxlen=0)
        return self.verified()

    def verified(self) -> Verified:
        """What the exports came to, once they have been read."""
        first, end = self._readers[0].frame.first, self._latest.frame
        heads = [reader.closing for reader in self._readers]
        signers = list(dict.fromkeys(head.fingerprint for head in heads))
        others = sorted({key for head in heads for key in head.other_keys} - {*signers})
        return Verified(
            log_id=end.log_id,
            node=end.node,
            first=first,
            last=end.last,
            head=end.head,
            time=end.time,
            facts=self._facts,
            signers=signers,
            signer_checked=bool(self._keys),
            other_keys=others,
        )

    @property
    def closing(self) -> State:
        return State(self._latest.accounts.copy())

    def _read(self) -> Iterator[tuple[Event, bytes]]:
        kept = self._kept
        quiet = {kept.seq: kept.time} if kept else {}  # Up to when nothing followed each seq.
        for reader in self._readers:
            with reader.naming_the_line():
                self._check_joined(reader)
            for commit in reader.commits():
                (first, _), (last, _) = commit[0], commit[-1]
                if last.seq in self._marks or first.seq <= self._seq or self._seq in quiet:
                    with reader.naming_the_line():
                        check_time(first, quiet.get(first.seq - 1))
                        if first.seq <= self._seq < last.seq or not self._agrees(reader):
                            raise Damaged(f"another export has a different past at {last.seq}")
                if last.seq > self._seq:
                    self._facts += sum(getattr(event, "fact", False) for event, _ in commit)
                    self._seq = last.seq
                    yield from commit
            head = reader.closing
            quiet[head.seq] = max(head.time, quiet.get(head.seq, head.time))
        if kept and not ((state := self._marks[kept.seq]) and state.head == kept.hash):
            raise Damaged(self._against(kept), numbers={"seq": kept.seq})

    def _check_joined(self, reader: Reader) -> None:
        if (first := reader.frame.first) > self._seq + 1:
            raise Damaged(
                f"this starts at event {first}, and the export before ends at {self._seq}"
            )
        if reader.opening and reader.opening != self._marks[first - 1]:
            raise Damaged("the opening state is not the one that the export before ends with")

    def _agrees(self, reader: Reader) -> bool:
        """At a mark, whether any export that came this far before was in the same state."""
        if (seq := reader.accounts.seq) not in self._marks:
            return True
        state = State(reader.accounts.copy())
        if seq > self._seq:
            self._marks[seq] = state
        return self._marks[seq] == state

    def _against(self, kept: Head) -> str:
        first, end = self._readers[0].frame.first, self._latest.frame
        if kept.seq < first - 1:
            return f"the kept head is of seq {kept.seq}, before {first}; add the earlier exports"
        if kept.log_id != end.log_id:
            return (
                f"the kept head is of log {kept.log_id}, and log {end.log_id} does not have its "
                f"event {kept.seq}: it is another node's, or was restored from before then"
            )
        if kept.seq <= end.last:
            return f"event {kept.seq} does not have the kept head's hash: the log was rewritten"
        cause = "the log was rolled back" if end.time >= kept.time else "add the later exports"
        return f"the kept head is of seq {kept.seq}, and the events end at {end.last}: {cause}"


def verify(*sources: Source, key: Keys = None, kept: Head | None = None) -> Verified:
    """Check files, or their lines. Raises `Damaged`, with the `file` and `line` if it has one."""
    return Evidence(*sources, key=key, kept=kept).verify()


def read_export(source: Source) -> Iterator[Event]:
    """The events of an export, ending in `Damaged` at the first line that is not sound."""
    return iter(Evidence(source).stretch().events)


def check_time(event: Event, quiet_until: datetime | None) -> None:
    """The event that follows a head must not be dated well before it."""
    if quiet_until and quiet_until - event.time > CLOCK_SLACK:
        raise bad_event(
            event.seq,
            f"is backdated: its time is {event.time}, but a signed head says that the log still "
            f"ended before it at {quiet_until}",
        )
