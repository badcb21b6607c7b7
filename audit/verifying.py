"""Exports as evidence: each sound, joined end to end, and true to a key and a head kept apart."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from ..store.decisions import Event
from ..store.errors import Damaged
from ..store.state import State
from .heads import Head
from .reading import Reader, Source
from .stretch import Stretch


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
    """One or more exports, in any order. They are checked as they are read, once.

    `key` is a fingerprint. A `kept` head must be on their chain, and its key is the default.
    """

    def __init__(self, *sources: Source, key: str | None = None, kept: Head | None = None) -> None:
        self._key, self._kept, self._facts = key or (kept.fingerprint if kept else None), kept, 0
        readers = [Reader(source, self._key) for source in sources]
        self._readers = sorted(readers, key=lambda one: (one.frame.first, one.frame.last))
        self.opening = self._readers[0].opening

    def stretch(self) -> Stretch:
        events = (event for event, _ in self._read())
        end = self._readers[-1].frame
        return Stretch(self.opening, events, end.time, end.heard)

    def lines(self) -> Iterator[bytes]:
        return (line for _, line in self._read())

    def verify(self) -> Verified:
        deque(self._read(), maxlen=0)
        return self.verified()

    def verified(self) -> Verified:
        """What the exports came to, once they have been read."""
        first, end = self._readers[0].frame.first, self._readers[-1].frame
        heads = [reader.closing for reader in self._readers]
        signers = list(dict.fromkeys(head.fingerprint for head in heads))
        others = sorted({key for head in heads for key in head.other_keys} - {*signers})
        span = first, end.last, end.head, end.time
        return Verified(end.log_id, end.node, *span, self._facts, signers, bool(self._key), others)

    @property
    def closing(self) -> State:
        return State(self._readers[-1].accounts)

    def _read(self) -> Iterator[tuple[Event, bytes]]:
        kept, before = self._kept, None
        found = self.opening.head if self.opening and kept and kept.seq == self.opening.seq else ""
        for reader in self._readers:
            if before:
                with reader.naming_the_line():
                    _check_joined(State(before.accounts), reader)
            for commit in reader.commits():
                for event, line in commit:
                    self._facts += getattr(event, "fact", False)
                    if kept and event.seq == kept.seq:
                        found = event.hash
                    yield event, line
            before = reader
        if kept and found != kept.hash:
            raise Damaged(self._against(kept), numbers={"seq": kept.seq})

    def _against(self, kept: Head) -> str:
        first, end = self._readers[0].frame.first, self._readers[-1].frame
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


def verify(*sources: Source, key: str | None = None, kept: Head | None = None) -> Verified:
    """Check files, or their lines. Raises `Damaged`, with the `file` and `line` if it has one."""
    return Evidence(*sources, key=key, kept=kept).verify()


def read_export(source: Source) -> Iterator[Event]:
    """The events of an export, ending in `Damaged` at the first line that is not sound."""
    return iter(Evidence(source).stretch().events)


def _check_joined(before: State, reader: Reader) -> None:
    if reader.frame.first != before.seq + 1:
        first = reader.frame.first
        raise Damaged(f"this starts at event {first}, and the export before ends at {before.seq}")
    if reader.opening != before:
        raise Damaged("the opening state is not the one that the export before ends with")
