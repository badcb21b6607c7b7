"""Folding events into accounts: each in turn or, in a long run, only the pods that outlive it."""

import itertools
from bisect import insort
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from . import chain
from .accounts import Accounts
from .cpuset import CpuSet
from .decisions import Event
from .records import decoder

MOST_LINES_HELD = 8192
_SEQ = attrgetter("seq")


def fold(accounts: Accounts, events: Sequence[Event]) -> Accounts:
    if events:
        _apply(accounts, events)
        accounts.advance(events)
    return accounts


def _apply(accounts: Accounts, events: Iterable[Event]) -> None:
    for event in events:
        try:
            accounts.apply(event)
        except KeyError:
            raise chain.damaged(event.seq, "names a pod that has no allocation") from None


def skim(accounts: Accounts, chunks: Iterator[list[bytes]]) -> Accounts:
    """Change the accounts as the events of these checked lines do."""
    while _skim_some(accounts, chunks):
        pass
    return accounts


def _skim_some(accounts: Accounts, chunks: Iterator[list[bytes]]) -> bool:
    """Whether there may be more. A pod's events cancel out, unless they end a refusal."""
    kept: list[bytes] = []
    visits: dict[str, list[bytes]] = {}
    refused, last_release, full = set(accounts.refusals), b"", False
    outline = decoder(_outline(Event)).decode
    for lines in chunks:
        for line in lines:
            try:
                event = outline(line)
            except msgspec.DecodeError as error:
                raise chain.unreadable(error) from None
            kind = event.kind
            if kind == "release" and visits.pop(event.uid, None):
                last_release = line
            elif kind == "allocate" and (uid := event.request.pod.uid) not in refused:
                visits[uid] = [line]
            elif kind in ("move", "observe", "resize"):
                uid = event.request.pod.uid if kind == "resize" else event.uid
                visits.get(uid, kept).append(line)
            else:
                kept.append(line)
                if kind == "refuse":
                    refused.add(event.request.pod.uid)
        if full := len(kept) + sum(map(len, visits.values())) > MOST_LINES_HELD:
            break
    events = sorted(map(chain.decode, itertools.chain(kept, *visits.values())), key=_SEQ)
    _apply(accounts, events)
    if last_release:
        insort(events, chain.decode(last_release), key=_SEQ)
    if events:
        accounts.advance(events)
    return full


@cache
def _outline(shape: Any) -> Any:
    """A type with the same fields and limits, which is decoded without calling any Python."""
    if isinstance(shape, type) and issubclass(shape, msgspec.Struct):
        config = shape.__struct_config__
        return msgspec.defstruct(
            shape.__name__,
            [
                (field.name, _outline(field.type), msgspec.NODEFAULT if field.required else None)
                for field in msgspec.structs.fields(shape)
            ],
            namespace={"kind": config.tag},
            tag=config.tag,
            tag_field=config.tag_field,
            forbid_unknown_fields=True,
            kw_only=True,
            gc=False,
        )
    generic: Any = get_origin(shape)
    if generic in (None, Literal):
        return str if shape is CpuSet else shape
    return (Union if generic is UnionType else generic)[tuple(map(_outline, get_args(shape)))]
