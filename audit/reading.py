"""Reading one export back, checking each line before it is believed."""

import gzip
import json
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from io import BufferedReader, TextIOWrapper
from os import PathLike
from pathlib import Path

from ..store import chain
from ..store.accounts import Accounts
from ..store.calls import MAX_DECISIONS
from ..store.decisions import Configure, Event
from ..store.errors import Damaged, Invalid, NewerVersion
from ..store.records import to_json
from ..store.state import State
from .frame import FORMAT, PREFIX, Closing, Frame, Opening, first_link, parse
from .heads import Head
from .lawful import bad_event, indexed, resettle

Source = str | PathLike[str] | Iterable[bytes]
MAX_LINE_BYTES = 2**26
MAX_COMMIT = 64 * MAX_DECISIONS  # The store adds events of its own to a commit's decisions.


class Reader:
    """An export from a file, or from any source of lines. Faults are `Damaged`, with the `line`.

    Of any `keys`, one must have signed it. `accounts` follow the commits read so far.
    """

    closing: Head
    accounts: Accounts

    def __init__(self, source: Source, keys: Collection[str] = ()) -> None:
        self.name = str(source) if isinstance(source, str | PathLike) else ""
        self.opening: State | None = None
        self.opening_line: bytes | None = None
        self._keys, self._number = keys, 0
        self._numbers: dict[int | None, int] = {}  # The line of each event of this commit.
        self._lines = self._counted(lines_of(source))
        with self.naming_the_line():
            if not (first := next(self._lines, b"")):
                raise Damaged("the file is empty")
            self.frame = frame = parse(first.removeprefix(BOM_UTF8), Frame)
            self._frame_line = self._number
            if frame.format != FORMAT:
                raise Damaged(f"there is no format {frame.format}")
            if frame.partial is not None:
                raise Damaged("this export is partial: it was filtered, so it proves nothing")
            if frame.start:
                self._open(frame.start)
            if (frame.first, frame.previous) != first_link(frame.start):
                raise Damaged("the range starts neither at event 1 nor at a signed state")

    def commits(
        self, each_step: Callable[[], None] | None = None
    ) -> Iterator[list[tuple[Event, bytes]]]:
        """Each commit's events and lines. Nothing is signed until the last has been read.

        `each_step` is called before each decision is judged, and may raise to give up.
        """
        commit: list[tuple[Event, bytes]] = []
        with self.naming_the_line():
            for event, line in self._events():
                commit.append((event, line))
                self._numbers[event.seq] = self._number
                if not event.more:
                    resettle(self.accounts, [event for event, _ in commit], each_step)
                    yield commit
                    commit = []
                    self._numbers.clear()
            if commit:
                raise Damaged("the last commit is cut short")
            self._close()

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        try:
            yield
        except (Damaged, NewerVersion) as error:
            seq = error.numbers.get("seq")
            line = error.numbers.get("line") or self._numbers.get(seq, self._number)
            found = {"line": line, "seq": seq, "file": self.name}
            raise type(error)(f"line {line}: {error}", numbers=found) from None

    def _open(self, start: Head) -> None:
        self._check_signature(start)
        self.opening_line = line = next(self._lines, b"")
        snapshot = parse(line, Opening).state
        signed = (start.state, start.seq, start.hash)
        if (sha256(line).hexdigest(), snapshot.seq, snapshot.head) != signed:
            raise Damaged("the opening state was changed or reformatted after it was signed")
        if snapshot.time != start.time:
            raise Damaged("the opening state is not of the time that its head gives")
        self.opening, self.accounts = State(Accounts(snapshot)), indexed(Accounts(snapshot))

    def _events(self) -> Iterator[tuple[Event, bytes]]:
        seq, previous, more = self.frame.first, self.frame.previous.encode(), 0
        time = self.opening.time if self.opening else None
        for line in self._lines:
            if line.startswith(PREFIX):
                if not (signed := parse(line, Closing).signed):
                    raise Damaged("the closing line is not signed")
                self.closing = signed
                return
            if not chain.follows(line, previous):
                changed = "it was changed or reformatted, or one before it is missing or misplaced"
                raise bad_event(seq, f"does not match its hash: {changed}")
            try:
                event = chain.decode(line)
            except (ValueError, RecursionError):
                raise bad_event(seq, "cannot be read") from None
            if event.seq != seq or event.time.tzinfo is None or (time and event.time < time):
                raise bad_event(seq, "is out of order")
            continues = not more or (event.more, event.time) == (more - 1, time)
            if not (continues and 0 <= event.more < MAX_COMMIT):
                raise bad_event(seq, "does not fit its commit")
            if seq == 1:
                if not isinstance(event, Configure):
                    raise bad_event(seq, "does not describe the machine")
                self.accounts = indexed(Accounts.before(event))
            seq, previous, more, time = seq + 1, line[chain.DIGITS], event.more, event.time
            yield event, line
        raise Damaged(f"the file is cut short: it should run to event {self.frame.last} and close")

    def _close(self) -> None:
        frame, head = self.frame, self.closing
        self._check_signature(head)
        if not hasattr(self, "accounts"):
            raise Damaged("the export has no events")
        end = self.accounts
        found = (end.config.log_id, end.seq, end.head)
        if found != (head.log_id, head.seq, head.hash):
            raise Damaged(
                f"the events end at seq {end.seq} with hash {end.head}, in log "
                f"{end.config.log_id}, which is not what was signed"
            )
        if to_json(frame) != to_json(Frame.between(frame.start, head, end.config.node)):
            raise Damaged("this line is not what was signed", numbers={"line": self._frame_line})
        if frame.start and frame.start.key != head.key:
            raise Damaged("the opening state was signed by another key")
        if any(self._lines):
            raise Damaged("something follows the closing line")

    def _check_signature(self, head: Head) -> None:
        if not head.is_genuine():
            raise Damaged("the signature does not match what it signs")
        if self._keys and head.fingerprint not in self._keys:
            raise Damaged(
                f"this was signed by {head.fingerprint}, not by {' or '.join(self._keys)}"
            )

    def _counted(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        self._number = 1
        for line in lines:
            if line.strip():
                yield line.rstrip(b"\r\n") if line.endswith(b"\n") else line
            self._number += 1


def lines_of(source: Source) -> Iterator[bytes]:
    """A path or an open file may be gzipped."""
    try:
        if isinstance(source, str | PathLike):
            with Path(source).open("rb") as file:
                yield from _unzipped(file)
        else:
            yield from _unzipped(source) if isinstance(source, BufferedReader) else source
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Damaged(f"the gzip data is cut short or damaged: {error}") from None
    except UnicodeError as error:
        raise Damaged(f"the text is cut short or damaged: {error}") from None
    except OSError as error:
        raise Invalid(f"cannot read {source}: {error.strerror}") from error


def _unzipped(file: BufferedReader) -> Iterator[bytes]:
    plain = gzip.GzipFile(fileobj=file) if file.peek(1).startswith(b"\x1f") else file
    encoding = json.detect_encoding(plain.peek(4))  # PowerShell's `>` writes UTF-16.
    with TextIOWrapper(plain, encoding, "surrogateescape", "\n") as text:
        for line in iter(partial(text.readline, MAX_LINE_BYTES), ""):
            yield line.encode(errors="surrogateescape")
