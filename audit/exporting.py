"""A log's history as JSON Lines: the stored bytes of each event, between signed lines."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from hashlib import sha256
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ..store import chain
from ..store.decisions import Allocate, Configure
from ..store.errors import LedgerError, NotFound
from ..store.filters import Filter
from ..store.records import to_json
from .frame import Closing, Failure, Frame, Opening
from .heads import Head, Signer
from .stretch import Bounds, Moment, bounds
from .walk import accounts_of

if TYPE_CHECKING:
    from ..store.ledger import Ledger

LINES_PER_CHUNK = 512


def signed_head(ledger: "Ledger", heard: datetime | None = None) -> Head:
    """Where the log stands now. Kept off the node, it shows a later rewrite or rollback."""
    ends = bounds(ledger, heard=heard)
    return Signer(ledger).sign(ends.closing, ends.time, ends.heard)


def export(
    ledger: "Ledger",
    since: Moment = None,
    until: Moment = None,
    heard: datetime | None = None,
    **filters: Any,
) -> Iterator[bytes]:
    """Chunks of whole lines. With any of the history's `filters`, the export is partial."""
    ends = bounds(ledger, since, until, heard)
    signer, start, closing = Signer(ledger), None, ends.closing
    if opening := ends.opening:
        state = to_json(Opening("state", accounts_of(opening).snapshot()))
        start = signer.sign(opening, opening.time, digest=sha256(state).hexdigest()), state
    end = signer.sign(closing, ends.time, ends.heard, ends.doubted)
    if not filters:
        lines = ledger.lines(after=ends.after, limit=closing.seq - ends.after)
        return framed(closing.node, start, lines, end)
    chosen = ledger.lines(after=ends.after, until=ends.time, **filters)
    _check_known(ledger, filters)
    lines = takewhile(lambda line: chain.decode(line).seq <= closing.seq, chosen)
    return framed(closing.node, start, lines, end, filters, _log_ids(ledger, ends))


def framed(
    node: str,
    start: tuple[Head, bytes] | None,
    lines: Iterable[bytes],
    end: Head,
    partial: Mapping[str, Any] | None = None,
    log_ids: Mapping[int, str] | None = None,
) -> Iterator[bytes]:
    """An export of lines from any source, which takes no key: only the heads that a node signed.

    `start` is the head and the state line that the lines follow, unless they begin at event 1.
    """
    head, state = (start[0], [start[1]]) if start else (None, [])
    frame = replace(Frame.between(head, end, node), partial=partial, log_ids=log_ids)
    chunk, lines = [to_json(frame), *state], iter(lines)
    try:
        while chunk:
            yield b"\n".join([*chunk, b""])
            chunk = []  # Filled in place, to keep the lines before a damaged one.
            chunk.extend(islice(lines, LINES_PER_CHUNK))
        chunk.append(to_json(Closing("end", None if partial else end)))
    except LedgerError as error:  # The answer is under way, so only a line can tell of it.
        chunk.append(to_json(Failure("failed", str(error))))
    yield b"\n".join([*chunk, b""])


def _check_known(ledger: "Ledger", filters: Mapping[str, Any]) -> None:
    """An empty export of a misspelt pod or namespace would pass for one of a quiet one."""
    for field in "pod", "namespace", "name":
        if (name := filters.get(field)) is None or any(ledger.lines(limit=1, **{field: name})):
            continue
        elders = ledger.state_at(max(1, ledger.first - 1)).allocations.values()
        if not any(map(Filter(**{field: name}).passes, (Allocate(one.request) for one in elders))):
            hint = "; a pod is its UID or namespace/name, not its name alone" * (field == "pod")
            raise NotFound(f"no event in this log has the {field} {name!r}{hint}", "unknown_pod")


def _log_ids(ledger: "Ledger", ends: Bounds) -> dict[int, str]:
    firsts = {ends.opening.config.log_id: ends.after} if ends.opening else {}
    for event in ledger.events(kind="configure", after=ends.after, until=ends.time):
        if type(event) is Configure and event.seq <= ends.closing.seq:
            firsts.setdefault(event.log_id, event.seq)
    return {seq: log_id for log_id, seq in firsts.items()}
