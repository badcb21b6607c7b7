"""Reading an export back, checking each line before it is believed."""

from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..store import chain
from ..store.decisions import GENESIS, NEVER, Configure, Event
from ..store.errors import Damaged, Invalid, NewerVersion
from .frame import FORMAT, PREFIX, Frame

MAX_LINE_BYTES = 2**24
MAX_FRAME_BYTES = 2**14


def read_export(path: str | PathLike[str]) -> Iterator[Event]:
    """The events of an export, ending in `Damaged` at the first line that is not sound."""
    return Reader(_lines_of(path)).events()


def verify(source: str | PathLike[str] | Iterable[bytes]) -> Frame:
    """Check a file, or its lines. Returns what it holds, or raises `Damaged` with the `line`."""
    reader = Reader(_lines_of(source) if isinstance(source, str | PathLike) else source)
    deque(reader.events(), maxlen=0)
    return reader.frame


def whole(chunks: Iterable[bytes]) -> Frame:
    """Check only that a download ran to its closing line. Its node checked the hashes."""
    tail = b""
    for chunk in chunks:
        tail = (tail + chunk)[-MAX_FRAME_BYTES:]
    try:
        last = msgspec.json.decode(tail.rstrip().rpartition(b"\n")[2], type=dict[str, Any])
        if last.get("export") == "end":
            return msgspec.convert(last, Frame)
    except (msgspec.MsgspecError, ValueError):
        last = {}
    raise Damaged(last.get("detail", "the export was cut short"))


def _lines_of(path: str | PathLike[str]) -> Iterator[bytes]:
    try:
        with Path(path).open("rb") as file:
            yield from iter(partial(file.readline, MAX_LINE_BYTES), b"")
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from error


class Reader:
    def __init__(self, lines: Iterable[bytes]) -> None:
        self._number = 0
        self._lines = self._counted(lines)
        if not (first := next(self._lines, b"")):
            raise self._bad("the file is empty")
        self.frame = self._frame(first.removeprefix(BOM_UTF8))
        if (self.frame.export, self.frame.first, self.frame.previous) != ("begin", 1, GENESIS):
            raise self._bad("an export opens with a line that starts its range at event 1")

    def events(self) -> Iterator[Event]:
        frame = self.frame
        seq, time, head, log_id, node = frame.first - 1, NEVER, frame.previous, "", ""
        lines = chain.checked(self._event_lines(), frame.first, frame.previous.encode())
        try:
            for event in map(chain.decode, lines):
                if event.seq != seq + 1 or event.time < time:
                    raise self._bad(f"event {event.seq} is out of order", seq + 1)
                seq, time, head = event.seq, event.time, event.hash
                if isinstance(event, Configure):
                    log_id, node = event.log_id, event.node
                yield event
        except Damaged as error:
            if "line" in error.numbers:
                raise
            changed = "it was changed, or an event before it was removed, repeated or moved"
            raise self._bad(
                f"event {seq + 1} does not match its hash: {changed}", seq + 1
            ) from None
        if replace(frame, last=seq, head=head, log_id=log_id, node=node) != frame:
            raise self._bad(
                f"the events end at seq {seq} with hash {head}, in log {log_id} of {node}, "
                "which is not what this line states"
            )
        if any(self._lines):
            raise self._bad("something follows the closing line")

    def _counted(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        for line in map(bytes.strip, lines):
            self._number += 1
            if line:
                yield line
        self._number += 1

    def _event_lines(self) -> Iterator[bytes]:
        for line in self._lines:
            if not line.startswith(PREFIX):
                yield line
            elif self._frame(line) == replace(self.frame, export="end"):
                return
            else:
                raise self._bad("the closing line does not match the opening one")
        raise self._bad(
            f"the file is cut short: it should run to event {self.frame.last} and close"
        )

    def _frame(self, line: bytes) -> Frame:
        try:
            fields = msgspec.json.decode(line, type=dict[str, Any])
            if fields.get("export") == "failed":
                raise self._bad(f"the export failed here: {fields.get('detail')}")
            if type(version := fields.get("format")) is int and version > FORMAT:
                raise NewerVersion(
                    f"this export has format {version}; upgrade numaledger to read it"
                )
            return msgspec.convert(fields, Frame)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            what = "a numaledger export's opening or closing line, in UTF-8"
            raise self._bad(f"this is not {what}") from None

    def _bad(self, fault: str, seq: int | None = None) -> Damaged:
        return Damaged(f"line {self._number}: {fault}", numbers={"line": self._number, "seq": seq})
