"""Folding a long run of lines quickly, by passing over the pods that came and went within it."""

from collections.abc import Iterable
from operator import attrgetter

import msgspec

from . import chain
from .accounts import Accounts
from .decisions import Event

MOST_LINES_HELD = 8192


class _Pod(msgspec.Struct, gc=False):
    uid: str


class _Request(msgspec.Struct, gc=False):
    pod: _Pod


class _Heading(msgspec.Struct, gc=False):
    """What an event is, and whom it is about. It is read in a quarter of the time of the whole."""

    kind: str
    seq: int
    uid: str = ""
    request: _Request | None = None


_heading = msgspec.json.Decoder(_Heading).decode


def apply(accounts: Accounts, events: Iterable[Event]) -> None:
    for event in events:
        try:
            accounts.apply(event)
        except KeyError:
            raise chain.damaged(event.seq, "names a pod that has no allocation") from None


def skim(accounts: Accounts, chunks: Iterable[list[bytes]]) -> Accounts:
    """Change the accounts as the events of these checked lines do.

    From its allocate to its release, a pod's events cancel out, unless they end a refusal.
    """
    chunks = iter(chunks)
    while _skim_some(accounts, chunks):
        pass
    return accounts


def _skim_some(accounts: Accounts, chunks: Iterable[list[bytes]]) -> bool:
    """Whether there may be more."""
    kept: dict[int, bytes] = {}
    visits: dict[str, list[int]] = {}
    refused, last_release = set(accounts.refusals), b""
    for lines in chunks:
        for line, heading in zip(lines, chain.decode_all(lines, _heading), strict=True):
            kind, uid = heading.kind, heading.request.pod.uid if heading.request else heading.uid
            if kind == "release" and uid in visits:
                for seq in visits.pop(uid):
                    del kept[seq]
                last_release = line
                continue
            kept[heading.seq] = line
            if kind == "allocate" and uid not in refused:
                visits[uid] = [heading.seq]
            elif kind == "refuse":
                refused.add(uid)
            elif uid in visits:
                visits[uid].append(heading.seq)
        if len(kept) > MOST_LINES_HELD:
            break
    events = chain.decode_all(kept.values())
    apply(accounts, events)
    if last_release:
        events = sorted([*events, chain.decode(last_release)], key=attrgetter("seq"))
    if events:
        accounts.advance(events)
    return len(kept) > MOST_LINES_HELD
