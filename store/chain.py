"""An event's stored bytes, and the SHA-256 chain that runs through them.

A line ends `,"hash":"<64 digits>"}`. Those digits are the hash of the digits of the line before,
followed by all of this line that precedes them.
"""

from binascii import hexlify
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256

import msgspec

from .decisions import Event
from .errors import Damaged, NewerVersion
from .records import decoder, stamp, to_json

DIGITS = slice(-66, -2)
_HASHED, _ENDING = slice(-66), slice(-66, None)
Row = tuple[int, bytes | bytearray]
_decode = decoder(Event).decode
_fresh_hash = sha256().copy  # `sha256()` would look the algorithm up in OpenSSL each time.


def seal(events: Sequence[Event], seq: int, head: str, time: datetime, actor: str) -> list[Row]:
    """Stamp a commit's events, which nobody else has seen yet, and return their rows."""
    rows: list[Row] = []
    previous, last = head.encode(), seq + len(events)
    for event in events:
        seq += 1
        stamp(event, "seq", seq)
        stamp(event, "time", time)
        stamp(event, "actor", actor)
        stamp(event, "more", last - seq)
        stamp(event, "hash", "")
        if not event.reason:
            stamp(event, "reason", "no reason given")
        line = bytearray(to_json(event))  # The driver binds this type without adapting it.
        line[-1:] = b',"hash":"'
        digest = _fresh_hash()
        digest.update(previous)
        digest.update(line)
        stamp(event, "hash", digits := digest.hexdigest())
        previous = digits.encode()
        line += previous + b'"}'
        rows.append((seq, line))
    return rows


def sound(lines: Sequence[bytes], previous: bytes) -> int:
    """How many of these lines, from the first, the chain holds for."""
    for number, line in enumerate(lines):
        digest = _fresh_hash()
        digest.update(previous)
        digest.update(line[_HASHED])
        previous = hexlify(digest.digest())
        if line[_ENDING] != previous + b'"}':
            return number
    return len(lines)


def follows(line: bytes, previous: bytes) -> bool:
    return sound([line], previous) == 1


def decode(line: bytes) -> Event:
    """Read a line whose hash holds."""
    try:
        event: Event = _decode(line)
    except msgspec.DecodeError as error:
        raise unreadable(error) from None
    return event


def unreadable(error: msgspec.DecodeError) -> NewerVersion:
    return NewerVersion(
        f"an event is whole, but this numaledger cannot read it ({error}); "
        "it may be from a newer version"
    )


def damaged(seq: int, fault: str) -> Damaged:
    advice = "`numaledger salvage` keeps this file, and goes on from the last sound event"
    return Damaged(f"event {seq} is damaged: it {fault}. {advice}", numbers={"seq": seq})
