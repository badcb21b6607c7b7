"""An event's stored bytes, and the SHA-256 chain that runs through them.

A line ends `,"hash":"<64 digits>"}`. Those digits are the hash of the digits of the line before,
followed by all of this line that precedes them.
"""

from binascii import hexlify
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256

import msgspec
from msgspec.structs import force_setattr

from .decisions import Event
from .errors import Damaged, NewerVersion
from .records import decoder, to_json

DIGITS = slice(-66, -2)
_decode = decoder(Event).decode


def seal(events: Sequence[Event], seq: int, head: str, time: datetime, actor: str) -> list[bytes]:
    """Stamp a commit's events, which nobody else has seen yet, and return their lines."""
    lines, previous, last = [], head.encode(), seq + len(events)
    for number, event in enumerate(events, seq + 1):
        force_setattr(event, "seq", number)
        force_setattr(event, "time", time)
        force_setattr(event, "actor", actor)
        force_setattr(event, "more", last - number)
        force_setattr(event, "hash", "")
        if not event.reason:
            force_setattr(event, "reason", "no reason given")
        hashed = to_json(event)[:-1] + b',"hash":"'
        digits = sha256(previous + hashed).hexdigest()
        force_setattr(event, "hash", digits)
        previous = digits.encode()
        lines.append(b'%b%b"}' % (hashed, previous))
    return lines


def checked(lines: Iterable[bytes], seq: int, previous: bytes) -> Iterator[bytes]:
    """These lines, the first of which is event `seq`, for as long as the chain holds."""
    for number, line in enumerate(lines, seq):
        previous = hexlify(sha256(previous + line[:-66]).digest())
        if line[-66:] != previous + b'"}':
            raise damaged(number, "does not match its hash")
        yield line


def follows(line: bytes, previous: bytes) -> bool:
    return line[-66:] == hexlify(sha256(previous + line[:-66]).digest()) + b'"}'


def decode(line: bytes) -> Event:
    """Read a line whose hash holds."""
    try:
        event: Event = _decode(line)
    except msgspec.DecodeError as error:
        raise NewerVersion(
            f"an event is whole, but this numaledger cannot read it ({error}); "
            "it may be from a newer version"
        ) from None
    return event


def damaged(seq: int, fault: str) -> Damaged:
    advice = "`numaledger salvage` keeps this file, and goes on from the last sound event"
    return Damaged(f"event {seq} is damaged: it {fault}. {advice}", numbers={"seq": seq})
