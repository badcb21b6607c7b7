"""The lines of an export that are not events."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from ..store.accounts import Snapshot
from ..store.decisions import GENESIS
from ..store.errors import Damaged, NewerVersion
from ..store.records import Record, T, decoder, to_json
from .heads import Head, Time

FORMAT = 1
PREFIX = b'{"export":'


class Frame(Record, frozen=True):
    """Events `first` to `last` of one log, whose chain runs from `previous` to `head`.

    They are all that it had up to `time`, unless `partial` holds the filters that chose some.
    Those may leave out a restore, so then `log_ids` has the log's id from each seq on.
    """

    export: Literal["begin"]
    format: int
    log_id: str
    node: str
    first: int
    last: int
    previous: str
    head: str
    time: Time
    heard: Time | None = None
    doubted: Time | None = None
    start: Head | None = None
    partial: Mapping[str, Any] | None = None
    log_ids: Mapping[int, str] | None = None

    @staticmethod
    def between(start: Head | None, end: Head, node: str) -> "Frame":
        first, previous = first_link(start)
        return Frame(
            export="begin",
            format=FORMAT,
            log_id=end.log_id,
            node=node,
            first=first,
            last=end.seq,
            previous=previous,
            head=end.hash,
            time=end.time,
            heard=end.heard,
            doubted=end.doubted,
            start=start,
        )


class Opening(Record, frozen=True):
    """The state before the first event, unless that is event 1. The frame's `start` signs it."""

    export: Literal["state"]
    state: Snapshot


class Closing(Record, frozen=True):
    """A partial export is not signed."""

    export: Literal["end"]
    signed: Head | None = None


class Failure(Record, frozen=True):
    """In place of the closing line, if the log could not be read to the end."""

    export: Literal["failed"]
    detail: str


def first_link(start: Head | None) -> tuple[int, str]:
    """The seq of the event after this head, or of a log's first, and the hash that it follows."""
    return (start.seq + 1, start.hash) if start else (1, GENESIS)


def parse(line: bytes, shape: type[T]) -> T:
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        if fields.get("export") == "failed":
            raise Damaged(f"the export failed here: {fields.get('detail')}")
        if type(version := fields.get("format")) is int and version > FORMAT:
            raise NewerVersion(f"this export has format {version}; upgrade numaledger to read it")
        parsed: T = decoder(shape).decode(line)  # type: ignore[arg-type]
    except (msgspec.MsgspecError, ValueError, RecursionError):
        names: dict[type, str] = {Frame: "first line", Opening: "state", Closing: "closing line"}
        raise Damaged(
            f"this is not the {names[shape]} of a numaledger export. Only JSON Lines can be "
            "verified, and not once a spreadsheet or another program has rewritten it"
        ) from None
    if shape is not Opening and to_json(parsed) != line:  # A state has its digest signed.
        raise Damaged("this line was changed or reformatted")
    return parsed
