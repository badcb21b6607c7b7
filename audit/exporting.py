"""A ledger's history as JSON Lines: the stored bytes of each event, between two frame lines."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..store.decisions import GENESIS
from ..store.errors import LedgerError
from ..store.records import to_json
from .frame import FORMAT, Failure, Frame

if TYPE_CHECKING:
    from ..store.ledger import Ledger

LINES_PER_CHUNK = 512


def export(ledger: "Ledger", until: int | datetime | None = None) -> Iterator[bytes]:
    """Chunks of whole lines, from the first event to the latest, or to a seq or a time."""
    state = ledger.state if until is None else ledger.state_at(until)
    log_id = state.config.log_id
    frame = Frame("begin", FORMAT, log_id, state.node, 1, state.seq, GENESIS, state.head)
    return _chunks(frame, ledger.lines(limit=state.seq))


def _chunks(frame: Frame, lines: Iterator[bytes]) -> Iterator[bytes]:
    chunk = [to_json(frame)]
    try:
        while chunk:
            yield b"\n".join(chunk) + b"\n"
            chunk = []
            chunk.extend(islice(lines, LINES_PER_CHUNK))
        chunk.append(to_json(replace(frame, export="end")))
    except LedgerError as error:  # The answer is under way, so only a line can tell of it.
        chunk.append(to_json(Failure("failed", str(error))))
    yield b"\n".join(chunk) + b"\n"
