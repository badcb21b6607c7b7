"""Live events and exports. Each holds a thread for as long as it runs, so each is capped."""

import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from flask import Response, request

from ..audit import export
from ..store import chain
from ..store.errors import Busy, Invalid, LedgerError
from ..store.ledger import Ledger
from ..store.records import to_json
from .access import needs
from .schemas import ExportQuery, FollowQuery
from .web import Blueprint, bearer_token, node

POLL_SECONDS = 0.1
HEARTBEAT_SECONDS = 1  # A listener that has gone is noticed only by writing to it.
EVENTS_PER_CHUNK = 256

streams = Blueprint("streams", __name__, url_prefix="/v1", description="Long answers")
LAST_EVENT_ID = {"name": "Last-Event-ID", "in": "header", "schema": {"type": "integer"}}


@streams.get("/events/stream")
@streams.arguments(FollowQuery, location="query", as_kwargs=True)
@streams.doc(
    parameters=[LAST_EVENT_ID],
    responses={200: {"description": "One message an event", "content": {"text/event-stream": {}}}},
)
def follow(after: int | None = None, **filters: Any) -> Response:
    """Events as they are written: from now, or after `Last-Event-ID` or `after`"""
    here, token = node(), bearer_token()
    if resumed := request.headers.get("Last-Event-ID"):
        if not (resumed.isdecimal() and len(resumed) < 19):
            raise Invalid("Last-Event-ID must be an event's seq")
        after = int(resumed)
    start = here.ledger.seq if after is None else after and here.ledger.seq_at(after)
    messages = _messages(here.ledger, start, filters, lambda: bool(here.authenticate(token)))
    headers = {"X-Accel-Buffering": "no"}
    return _capped(here.listeners, "streams", Response(messages, 200, headers, "text/event-stream"))


def _messages(
    ledger: Ledger, cursor: int, filters: dict[str, Any], still_allowed: Callable[[], bool]
) -> Iterator[bytes]:
    heartbeat = 0.0
    while True:
        if time.monotonic() >= heartbeat:
            if not still_allowed():
                return
            heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            yield b":\n\n"
        try:
            head = ledger.seq
            lines = list(ledger.lines(after=cursor, limit=EVENTS_PER_CHUNK, **filters))
        except LedgerError as error:
            yield b"event: error\ndata: %b\n\n" % to_json(
                {"code": error.code, "detail": str(error)}
            )
            return
        seqs = [chain.decode(line).seq for line in lines]
        if lines:
            yield b"".join(b"id: %d\ndata: %b\n\n" % pair for pair in zip(seqs, lines, strict=True))
        if len(lines) == EVENTS_PER_CHUNK:
            cursor = seqs[-1]
        else:
            cursor = max(head, *seqs, cursor)
            time.sleep(POLL_SECONDS)


@streams.get("/export")
@streams.arguments(ExportQuery, location="query", as_kwargs=True)
@streams.doc(responses={200: {"description": "JSON Lines", "content": {"application/jsonl": {}}}})
@needs("auditor")
def export_log(format: str = "jsonl", until: int | datetime | None = None) -> Response:
    """The history, streamed as a file that `numaledger verify` checks"""
    disposition = {"Content-Disposition": f'attachment; filename="numaledger.{format}"'}
    chunks = export(node().ledger, until)
    return _capped(
        node().exporters, "exports", Response(chunks, 200, disposition, "application/jsonl")
    )


def _capped(slots: threading.Semaphore, what: str, response: Response) -> Response:
    if not slots.acquire(blocking=False):
        raise Busy(f"this server has as many {what} open as it allows; try again")
    response.call_on_close(slots.release)
    return response
