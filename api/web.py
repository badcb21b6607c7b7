"""What every view shares: the node that it serves, and how it writes and answers."""

import threading
from collections.abc import Callable
from typing import cast

from flask import Response, current_app, g, request
from werkzeug.exceptions import PreconditionFailed

from ..kube.heartbeat import Heartbeat
from ..store.calls import Call, Commit, Policy
from ..store.errors import Busy, Stale
from ..store.ledger import Ledger
from ..store.records import to_json
from ..store.state import State
from .access import Authenticate
from .assignment import AssignmentEncoder
from .enforcement import heartbeat_for
from .parsing import seq_in
from .tally import Decisions, Latencies

# Together they are fewer than the server's threads, so that some are always left for reads.
MAX_WRITERS, MAX_LISTENERS, MAX_EXPORTS = 32, 16, 2


class Node:
    """All that one application serves from."""

    def __init__(self, ledger: Ledger, place: Policy, authenticate: Authenticate) -> None:
        self.ledger, self.place, self.authenticate = ledger, place, authenticate
        self.decisions, self.latencies = Decisions(ledger), Latencies()
        self.assignment = AssignmentEncoder()
        self.writers = threading.Semaphore(MAX_WRITERS)
        self.listeners = threading.Semaphore(MAX_LISTENERS)
        self.exporters = threading.Semaphore(MAX_EXPORTS)


def node() -> Node:
    return cast(Node, current_app.extensions["numaledger"])


def heartbeat(state: State) -> Heartbeat | None:
    return heartbeat_for(state, node().ledger.path) if state.config.mode else None


def decide(
    policy: Policy, *arguments: object, dry_run: bool, expect_seq: int | None = None
) -> Commit:
    """Write as the caller, under the call's `Idempotency-Key` and `If-Match`."""
    key = request.headers.get("Idempotency-Key")
    Call(g.identity.actor, idempotency_key=key).checked()  # Bad input comes before a stale tag.
    here, matching = node(), _seq_to_match()
    if not here.writers.acquire(timeout=0.25):
        raise Busy("too many writes are waiting, so nothing was written; try again")
    try:
        return here.ledger.decide(
            policy,
            *arguments,
            actor=g.identity.actor,
            dry_run=dry_run,
            expect_seq=min((s for s in (expect_seq, matching) if s is not None), default=None),
            idempotency_key=key,
        )
    except Stale as error:
        if matching is None:
            raise
        raise PreconditionFailed(str(error)) from error
    finally:
        here.writers.release()


def _seq_to_match() -> int | None:
    if "If-Match" not in request.headers or request.if_match.star_tag:
        return None
    ledger = node().ledger
    for tag in filter(None, request.if_match):
        seq, of_state = seq_in(tag.partition("-")[0]), tag.partition("+")[0]
        if seq and seq <= ledger.state.seq and _etag(ledger.state_at(seq)) == of_state:
            return seq
    raise PreconditionFailed("If-Match holds no ETag of this ledger")


def _etag(state: State) -> str:
    return f"{state.seq}-{state.head[:16]}"


def answer(body: object, status: int = 200, kind: str = "application/json") -> Response:
    """Passed through as a list, which the server sends whole instead of streaming it."""
    data = body if isinstance(body, bytes) else to_json(body)
    return Response(data, status, content_type=kind, direct_passthrough=True)


def tagged(
    state: State, body: Callable[[State], object], beat: Heartbeat | None = None
) -> Response:
    """An answer about one state and heartbeat, or 304 if the caller has it already."""
    tag = _etag(state) + (f"+{beat.time.timestamp():.3f}-{beat.alive:d}" if beat else "")
    unchanged = "If-None-Match" in request.headers and request.if_none_match.contains_weak(tag)
    response = Response(status=304) if unchanged else answer(body(state))
    response.headers["ETag"] = f'"{tag}"'
    return response


def capped(slots: threading.Semaphore, what: str, response: Response) -> Response:
    """A streamed answer holds a thread for as long as it runs, so it needs a free slot."""
    if not slots.acquire(blocking=False):
        raise Busy(f"this server has as many {what} open as it allows; try again")
    response.call_on_close(slots.release)
    return response
