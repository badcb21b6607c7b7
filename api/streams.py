"""Following the log, as server-sent events."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from flask import Response, request

from ..store import chain
from ..store.errors import Invalid, LedgerError
from ..store.ledger import Ledger
from ..store.records import to_json
from .parsing import Blueprint, bearer_token, seq_in
from .schemas import FollowQuery
from .stopping import stopping
from .web import capped, node

POLL_SECONDS = 0.1
HEARTBEAT_SECONDS = 1  # A listener that has gone is noticed only by writing to it.
EVENTS_PER_CHUNK = 256

streams = Blueprint("streams", __name__, url_prefix="/v1", description="Live events")
LAST_EVENT_ID = {"name": "Last-Event-ID", "in": "header", "schema": {"type": "integer"}}


@streams.get("/events/stream")
@streams.query(FollowQuery)
@streams.doc(
    parameters=[LAST_EVENT_ID],
    responses={200: {"description": "One message an event", "content": {"text/event-stream": {}}}},
)
def follow(after: int | None = None, **filters: Any) -> Response:
    """Events as they are written: from now, or after `Last-Event-ID` or `after`"""
    here, token = node(), bearer_token()
    if resumed := request.headers.get("Last-Event-ID"):
        after = seq_in(resumed)
        if after is None:
            raise Invalid("Last-Event-ID must be an event's seq")
    if after:
        here.ledger.seq_at(after)  # There must be such an event.
    start = here.ledger.seq if after is None else after
    here.ledger.lines(after=start, limit=0)  # A cursor that was pruned fails now, with its status.
    messages = _messages(here.ledger, start, filters, lambda: bool(here.authenticate(token)))
    headers = {"X-Accel-Buffering": "no"}
    return capped(here.listeners, "streams", Response(messages, 200, headers, "text/event-stream"))


def _messages(
    ledger: Ledger, cursor: int, filters: dict[str, Any], still_allowed: Callable[[], bool]
) -> Iterator[bytes]:
    heartbeat = 0.0
    while not stopping.is_set():
        try:
            if time.monotonic() >= heartbeat:
                if not still_allowed():
                    return
                heartbeat = time.monotonic() + HEARTBEAT_SECONDS
                yield b":\n\n"
            head = ledger.seq
            lines = list(ledger.lines(after=cursor, limit=EVENTS_PER_CHUNK, **filters))
        except LedgerError as error:
            failure = to_json({"code": error.code, "detail": str(error)})
            yield b"event: error\ndata: %b\n\n" % failure
            return
        seqs = [chain.decode(line).seq for line in lines]
        if lines:
            yield b"".join(b"id: %d\ndata: %b\n\n" % pair for pair in zip(seqs, lines, strict=True))
        if len(lines) == EVENTS_PER_CHUNK:
            cursor = seqs[-1]
        else:
            cursor = max(head, *seqs, cursor)
            stopping.wait(POLL_SECONDS)
